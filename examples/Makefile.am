noinst_PROGRAMS = examples/ring examples/ring_collectors examples/sampler \
    examples/ucp_collector examples/ucp_learner

if HAVE_MPI
noinst_PROGRAMS += examples/mpi_replay
endif

if HAVE_UCC
noinst_PROGRAMS += examples/ucc_replay
endif

EXTRA_DIST += examples/dqn.py examples/graph_dqn.py examples/mpi_learner.py \
    examples/nixl_blocks.py

example_sources = examples/replay.c examples/replay.h

# -no-install has libtool link real programs, and not scripts that wrap them.
examples_ring_LDADD   = src/libucx_replay.la -lucs
examples_ring_LDFLAGS = $(AM_LDFLAGS) -no-install

examples_ring_collectors_LDADD   = src/libucx_replay.la
examples_ring_collectors_LDFLAGS = $(AM_LDFLAGS) -no-install

examples_sampler_LDADD   = src/libucx_replay.la
examples_sampler_LDFLAGS = $(AM_LDFLAGS) -no-install

examples_ucp_collector_LDADD   = -lucp -lucs
examples_ucp_collector_SOURCES = $(example_sources) examples/ucp_collector.c examples/ucp_common.h

examples_ucp_learner_LDADD   = -lucp -lucs
examples_ucp_learner_SOURCES = $(example_sources) examples/ucp_learner.c examples/ucp_common.h

examples_mpi_replay_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
examples_mpi_replay_LDADD    = $(MPI_LIBS)
examples_mpi_replay_SOURCES  = $(example_sources) examples/mpi_replay.c

examples_ucc_replay_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(UCC_CFLAGS)
examples_ucc_replay_LDADD    = $(UCC_LIBS) $(MPI_LIBS)
examples_ucc_replay_SOURCES  = $(example_sources) examples/ucc_replay.c
