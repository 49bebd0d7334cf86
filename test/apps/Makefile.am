if HAVE_MPI
check_PROGRAMS += test/mpi_collectives test/mpi_crowd
endif

if HAVE_VULKAN
check_PROGRAMS += test/vulkan_consumer
endif

test_vulkan_consumer_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
test_vulkan_consumer_LDFLAGS  = $(AM_LDFLAGS) -no-install
test_vulkan_consumer_LDADD    = src/libucx_replay.la $(VULKAN_LIBS)
test_vulkan_consumer_SOURCES  = test/apps/vulkan/consumer.c test/apps/vulkan/renderer.c test/apps/vulkan/renderer.h

test_mpi_collectives_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
test_mpi_collectives_LDADD    = $(MPI_LIBS)
test_mpi_collectives_SOURCES  = examples/replay.c test/apps/mpi/collectives.c

test_mpi_crowd_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
test_mpi_crowd_LDADD    = $(MPI_LIBS)
test_mpi_crowd_SOURCES  = examples/replay.c test/apps/mpi/crowd.c

EXTRA_DIST += \
    test/apps/test_arm.py \
    test/apps/test_launcher.py \
    test/apps/test_layers.py \
    test/apps/test_layouts.py \
    test/apps/test_loading.py \
    test/apps/test_mpi.py \
    test/apps/test_nixl.py \
    test/apps/test_processes.py \
    test/apps/test_ring.py \
    test/apps/test_rocm.py \
    test/apps/test_selection.py \
    test/apps/test_settings.py \
    test/apps/test_soak.py \
    test/apps/test_tools.py
