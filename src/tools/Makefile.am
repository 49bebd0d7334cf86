bin_PROGRAMS = ucx_replay_bench ucx_replay_info ucx_replay_run

ucx_replay_info_CPPFLAGS = $(tool_cppflags)
ucx_replay_info_LDADD    = -lucp -luct -lucs
ucx_replay_info_SOURCES  = \
    src/tools/info.c \
    src/tools/plugin_path.c \
    src/tools/plugin_path.h \
    src/uct/abi/loader.c

ucx_replay_run_CPPFLAGS = $(tool_cppflags)
ucx_replay_run_SOURCES  = \
    src/tools/plugin_path.c \
    src/tools/run/main.c \
    src/tools/run/mpi.c \
    src/tools/run/report.c \
    src/tools/run/run.h \
    src/tools/run/settings.c \
    src/ucs/defaults.c \
    src/ucs/tls_name.c \
    src/uct/abi/loader.c

ucx_replay_bench_CPPFLAGS = $(tool_cppflags)
ucx_replay_bench_LDADD    = src/libucx_replay.la -lucp -luct -lucs
ucx_replay_bench_SOURCES  = \
    src/tools/bench/bench.h \
    src/tools/bench/cases.c \
    src/tools/bench/crowd.c \
    src/tools/bench/device.c \
    src/tools/bench/lane.c \
    src/tools/bench/main.c \
    src/tools/bench/measure.c \
    src/tools/bench/mpi_cases.c \
    src/tools/bench/mpi_works.c \
    src/tools/bench/mpi_works.h \
    src/tools/bench/mpirun.c \
    src/tools/bench/mpirun.h \
    src/tools/bench/output.c \
    src/tools/bench/overlap.c \
    src/tools/bench/ring.c \
    src/tools/bench/ring.h \
    src/tools/bench/session.c \
    src/tools/bench/session.h \
    src/tools/bench/sgl.c \
    src/tools/bench/soak.c \
    src/tools/bench/sweep.c \
    src/tools/bench/targets.def \
    src/tools/bench/util.c \
    src/tools/bench/xproc.c \
    src/tools/bench/xproc_cases.c \
    src/tools/bench/xproc_cases.h \
    src/uct/abi/loader.c \
    src/uct/cuda_copy/driver.c \
    src/uct/replay/config/parser.c

if HAVE_MPI
bin_PROGRAMS += ucx_replay_bench_mpi ucx_replay_bench_pair
endif

ucx_replay_bench_mpi_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
ucx_replay_bench_mpi_LDADD    = src/libucx_replay.la $(MPI_LIBS) -lucs
ucx_replay_bench_mpi_SOURCES  = \
    src/tools/bench/device.c \
    src/tools/bench/mpi/main.c \
    src/tools/bench/mpi/moves.c \
    src/tools/bench/mpi/rank.h \
    src/tools/bench/mpi_works.c \
    src/tools/bench/util.c \
    src/uct/cuda_copy/driver.c

ucx_replay_bench_pair_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
ucx_replay_bench_pair_LDADD    = src/libucx_replay.la $(MPI_LIBS) -lucp -lucs
ucx_replay_bench_pair_SOURCES  = \
    src/tools/bench/device.c \
    src/tools/bench/pair/cases.c \
    src/tools/bench/pair/connect.c \
    src/tools/bench/pair/main.c \
    src/tools/bench/pair/pair.h \
    src/tools/bench/session.c \
    src/tools/bench/util.c \
    src/tools/bench/xproc_cases.c \
    src/tools/bench/xproc_cases.h \
    src/uct/cuda_copy/driver.c
