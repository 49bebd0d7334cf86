# -rpath makes libtool build a shared library even though it is not installed.
mock_ldflags = $(AM_LDFLAGS) -module -rpath /nowhere

check_LTLIBRARIES = \
    test/libbig_pages.la \
    test/libcuda.la \
    test/libforked_ucx.la \
    test/libmodel.la \
    test/libnewer_ucx.la \
    test/libprofiler.la \
    test/libstats_ucx.la \
    test/libuct_rivals.la

# The mock of CUDA's driver.
test_libmodel_la_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden -fno-strict-aliasing
test_libmodel_la_SOURCES  = \
    test/mock/context.cc \
    test/mock/controls.h \
    test/mock/cuda_test_api.h \
    test/mock/green.cc \
    test/mock/kernels.cc \
    test/mock/linger.cc \
    test/mock/memory.cc \
    test/mock/mock.h \
    test/mock/sampler.cc \
    test/mock/sharing.cc \
    test/mock/stream.cc

test_libcuda_la_LDFLAGS = $(mock_ldflags) -version-number 1:0:0
test_libcuda_la_LIBADD  = test/libmodel.la
test_libcuda_la_SOURCES =
nodist_EXTRA_test_libcuda_la_SOURCES = link_as_cxx.cc

# It is loaded before a sanitizer could start.
test_libbig_pages_la_CFLAGS  = -std=gnu11 $(WARNING_FLAGS)
test_libbig_pages_la_LDFLAGS = $(mock_ldflags)
test_libbig_pages_la_SOURCES = test/mock/big_pages.c

test_libnewer_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) -DOTHER_UCX_IS_NEWER
test_libnewer_ucx_la_LDFLAGS  = $(mock_ldflags)
test_libnewer_ucx_la_LIBADD   = -luct
test_libnewer_ucx_la_SOURCES  = test/mock/other_ucx.c

test_libprofiler_la_CPPFLAGS = $(AM_CPPFLAGS) $(NVTX_CPPFLAGS)
test_libprofiler_la_LDFLAGS  = $(mock_ldflags)
test_libprofiler_la_SOURCES  = test/mock/profiler.c

test_libstats_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) -DOTHER_UCX_HAS_STATS
test_libstats_ucx_la_LDFLAGS  = $(mock_ldflags)
test_libstats_ucx_la_SOURCES  = test/mock/other_ucx.c

# test_layouts.py reads our declarations from the DWARF of this one.
test_libforked_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) -fno-eliminate-unused-debug-types
test_libforked_ucx_la_LDFLAGS  = $(mock_ldflags)
test_libforked_ucx_la_LIBADD   = -luct
test_libforked_ucx_la_SOURCES  = test/mock/other_ucx.c

%forked_ucx_la-other_ucx.lo: override CFLAGS += -g2

test_libuct_rivals_la_CFLAGS  = $(AM_CFLAGS) -fno-strict-aliasing
test_libuct_rivals_la_LDFLAGS = $(mock_ldflags)
test_libuct_rivals_la_LIBADD  = -lucp -luct -lucs
test_libuct_rivals_la_SOURCES = test/mock/rivals.c src/uct/abi/compat.c

check_DATA =

if HAVE_NVCC
have_kernels = 1
check_DATA  += test/cuda_header_check.o

test/cuda_header_check.o: test/cuda_header_check.cc src/uct/cuda_copy/driver.h
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) $(NVCC_FLAGS) $(AM_CPPFLAGS) -c $< -o $@
else
have_kernels = 0
endif

if HAVE_ROCM
check_LTLIBRARIES += test/libamdhip64.la test/libvendor_hip.la
endif

if HAVE_HIP_ON_NVIDIA
check_LTLIBRARIES += test/hip_on_nvidia/libuct_replay.la \
    test/hip_on_nvidia/libucx_replay_transport.la test/libvendor_hip_on_nvidia.la
endif

if HAVE_HIPCC
have_rocm_kernels = 1
else
have_rocm_kernels = 0
endif

# It has the version number that the engine looks for first.
test_libamdhip64_la_CPPFLAGS = $(AM_CPPFLAGS) $(HIP_CPPFLAGS)
test_libamdhip64_la_CXXFLAGS = $(AM_CXXFLAGS) -fno-strict-aliasing
test_libamdhip64_la_LDFLAGS  = $(mock_ldflags) -version-number 7:0:0 \
    -Wl,--version-script=$(srcdir)/test/mock/hip.map
test_libamdhip64_la_LIBADD   = test/libmodel.la
test_libamdhip64_la_SOURCES  = test/mock/hip.cc

consumer_fatbin    = test/vendor/consumer.fatbin
consumer_hsaco     = test/vendor/consumer.hsaco
vendor_hip_sources = test/vendor/hip.cc test/vendor/hip_library.c

test_libvendor_hip_la_CPPFLAGS = $(AM_CPPFLAGS) $(HIP_CPPFLAGS) \
    -DHAVE_KERNELS=$(have_rocm_kernels) -DCONSUMER_IMAGE='"$(consumer_hsaco)"'
test_libvendor_hip_la_LDFLAGS  = $(mock_ldflags) -Wl,-z,lazy
test_libvendor_hip_la_SOURCES  = $(vendor_hip_sources) src/uct/rocm_copy/library.c

on_nvidia_cppflags = $(AM_CPPFLAGS) $(HIP_NVIDIA_CPPFLAGS) -D_GNU_SOURCE \
    -include $(srcdir)/test/hip_on_nvidia/missing.h

test_libvendor_hip_on_nvidia_la_CPPFLAGS = $(on_nvidia_cppflags) \
    -DHAVE_KERNELS=1 -DCONSUMER_IMAGE='"$(consumer_fatbin)"'
test_libvendor_hip_on_nvidia_la_LDFLAGS  = $(mock_ldflags) -Wl,-z,lazy
test_libvendor_hip_on_nvidia_la_LIBADD   = $(HIP_NVIDIA_LIBS)
test_libvendor_hip_on_nvidia_la_SOURCES  = $(vendor_hip_sources) test/hip_on_nvidia/library.c

test_hip_on_nvidia_libuct_replay_la_CFLAGS  = $(plugin_cflags)
test_hip_on_nvidia_libuct_replay_la_LDFLAGS = $(plugin_ldflags) $(plugin_exports) -rpath /nowhere
test_hip_on_nvidia_libuct_replay_la_SOURCES = $(src_libuct_replay_la_SOURCES)

# The transport again, with the ROCm engine's own source driving an NVIDIA GPU.
test_hip_on_nvidia_libucx_replay_transport_la_CFLAGS  = $(transport_cflags) $(on_nvidia_cppflags)
test_hip_on_nvidia_libucx_replay_transport_la_LDFLAGS = $(transport_ldflags) -rpath /nowhere
test_hip_on_nvidia_libucx_replay_transport_la_LIBADD  = src/libcore.la $(HIP_NVIDIA_LIBS)
test_hip_on_nvidia_libucx_replay_transport_la_SOURCES = $(rocm_sources) \
    test/hip_on_nvidia/image.S \
    test/hip_on_nvidia/library.c \
    test/hip_on_nvidia/missing.h

test/hip_on_nvidia/image.lo: $(cuda_image)

check_PROGRAMS =

if HAVE_GTEST
check_PROGRAMS += test/ucx_replay_test
endif

include test/apps/Makefile.am
include test/python/Makefile.am
include test/weak_order/Makefile.am

test_ucx_replay_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS) -I$(srcdir)/test/gtest/common \
    -DHAVE_KERNELS=$(have_kernels)
# UBSan is left off for the tests' own code, where it would double the compile time.
test_ucx_replay_test_CXXFLAGS = $(AM_CXXFLAGS) -fno-sanitize=undefined
test_ucx_replay_test_LDFLAGS  = $(AM_LDFLAGS) $(SANITIZER_FLAGS) -no-install
test_ucx_replay_test_LDADD    = src/libucx_replay.la $(GTEST_LIBS) -lucp -luct -lucs -lucm -lrt
test_ucx_replay_test_SOURCES  = \
    src/uct/cuda_copy/driver.c \
    src/util/interval.c \
    test/gtest/common/buffer.h \
    test/gtest/common/entity.h \
    test/gtest/common/fixture.h \
    test/gtest/common/gpu.h \
    test/gtest/common/interop_fixture.h \
    test/gtest/common/partner.h \
    test/gtest/common/raw_peer.h \
    test/gtest/common/ring_fixture.cc \
    test/gtest/common/ring_fixture.h \
    test/gtest/common/ring_sharing_fixture.h \
    test/gtest/common/scoped_limit.h \
    test/gtest/common/seeds.h \
    test/gtest/common/sleeper.h \
    test/gtest/common/ucp_fixture.h \
    test/vendor/cuda.cc \
    test/vendor/vendor.h

fixtures = \
    test/gtest/common/amo.h \
    test/gtest/common/buffer.cc \
    test/gtest/common/entity.cc \
    test/gtest/common/fixture.cc \
    test/gtest/common/gpu.cc \
    test/gtest/common/main.cc \
    test/gtest/common/partner.cc \
    test/gtest/common/raw_peer.cc

suites =
include test/gtest/peer/Makefile.am
include test/gtest/ring/Makefile.am
include test/gtest/ucp/Makefile.am
include test/gtest/uct/Makefile.am

# Most of a suite's time to compile goes into gtest's headers, so the files are joined.
joined_suites = test/fixtures.cc test/ring_suites.cc test/other_suites.cc

nodist_test_ucx_replay_test_SOURCES = $(joined_suites)

# The bytes are made and checked in the fixtures, so the suites need no optimizing.
%_suites.$(OBJEXT): override CXXFLAGS += -O0

test/fixtures.cc: JOIN_FLAGS = --flat
test/fixtures.cc: $(fixtures)
test/ring_suites.cc: $(filter test/gtest/ring/%,$(suites))
test/other_suites.cc: $(filter-out test/gtest/ring/%,$(suites))
$(joined_suites): test/join_suites Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(srcdir)/test/join_suites $(JOIN_FLAGS) \
	    $(abspath $(filter %.cc,$^)) > $@

$(consumer_fatbin): test/vendor/consumer.cu Makefile
	$(make_fatbin)

$(consumer_hsaco): test/vendor/consumer.cu Makefile
	$(make_hsaco)

# These use patterns, because a rule that named an object would replace Automake's rule.
$(filter %-cuda.$(OBJEXT),$(test_ucx_replay_test_OBJECTS)): $(consumer_fatbin)
$(filter %-hip.lo,$(test_libvendor_hip_on_nvidia_la_OBJECTS)): $(consumer_fatbin)
$(filter %-hip.lo,$(test_libvendor_hip_la_OBJECTS)): $(consumer_hsaco)

# Two steps, so that a parallel make does not build the same library twice at once.
check-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_DATA)

# Before it is installed, the benchmark runs from .libs, and looks there for its pair.
check-local: check-programs
	for lt in '' lt-; do ln -sf ../ucx_replay_bench_pair .libs/$${lt}ucx_replay_bench_pair; done
	PATH="$(abs_builddir):$(UCX_PREFIX)/bin:$$PATH" \
	UCX_PLUGIN_PATH="$(abs_builddir)/src/.libs" \
	PYTHONPATH="$(abs_srcdir)/bindings/python" \
	UCX_REPLAY_TEST_SANITIZER="$(SANITIZER_FLAGS)" \
	    $(srcdir)/test/run test/ucx_replay_test test/.libs

.PHONY: check-programs

CLEANFILES += test/cuda_header_check.o $(consumer_fatbin) $(consumer_hsaco) $(joined_suites)
EXTRA_DIST += $(fixtures) $(suites) \
    test/.clang-tidy \
    test/conftest.py \
    test/cuda_header_check.cc \
    test/join_suites \
    test/lanes.sh \
    test/mock/hip.map \
    test/mock/process_vm.c \
    test/run \
    test/tally.sh \
    test/vendor/consumer.cu
