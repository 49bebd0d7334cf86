plugin_LTLIBRARIES = src/libuct_replay.la src/libucs_replay.la src/libreplay_preload.la \
    src/libucx_replay_transport.la

# These must never be unloaded, because the transport starts threads and installs hooks.
plugin_cflags  = $(AM_CFLAGS) -fno-semantic-interposition -fno-strict-aliasing
plugin_ldflags = -module -version-info 0:0:0 -Wl,-z,nodelete

src_libucs_replay_la_CFLAGS  = $(plugin_cflags)
src_libucs_replay_la_LDFLAGS = $(plugin_ldflags) \
    -Wl,--version-script=$(srcdir)/src/ucs/libucs_replay.map
src_libucs_replay_la_SOURCES = \
    src/ucs/defaults.c \
    src/ucs/defaults.h \
    src/ucs/module.c \
    src/ucs/tls_name.c \
    src/ucs/tls_name.h

tool_cppflags = $(AM_CPPFLAGS) -DUCX_REPLAY_PLUGIN_DIR='"$(plugindir)"'

src_libreplay_preload_la_CPPFLAGS = $(tool_cppflags)
src_libreplay_preload_la_LDFLAGS  = $(plugin_ldflags) \
    -Wl,--version-script=$(srcdir)/src/uct/abi/libreplay_preload.map
src_libreplay_preload_la_SOURCES  = $(src_libucs_replay_la_SOURCES) \
    src/uct/abi/loader.c \
    src/uct/abi/loader.h \
    src/uct/abi/preload.c

# Neither the plugin nor the transport links UCX. See src/uct/abi/plugin.c.
plugin_exports = -Wl,--version-script=$(srcdir)/src/uct/abi/libuct_replay.map

src_libuct_replay_la_CFLAGS  = $(plugin_cflags)
src_libuct_replay_la_LDFLAGS = $(plugin_ldflags) $(plugin_exports)
src_libuct_replay_la_SOURCES = \
    src/ucs/defaults.c \
    src/ucs/tls_name.c \
    src/uct/abi/identify.c \
    src/uct/abi/identify.h \
    src/uct/abi/link.c \
    src/uct/abi/link.h \
    src/uct/abi/plugin.c

# All of the transport but the ROCm engine, which a test builds a second time.
noinst_LTLIBRARIES = src/libcore.la

transport_cflags  = $(plugin_cflags) $(LTO_FLAGS)
transport_ldflags = $(plugin_ldflags) -Wl,--version-script=$(srcdir)/src/uct/transport.map

src_libucx_replay_transport_la_CFLAGS  = $(transport_cflags) $(HIP_CPPFLAGS)
src_libucx_replay_transport_la_LDFLAGS = $(transport_ldflags)
src_libucx_replay_transport_la_LIBADD  = src/libcore.la

rocm_sources = \
    src/uct/rocm_copy/rocm_calls.c \
    src/uct/rocm_copy/rocm_context.c \
    src/uct/rocm_copy/rocm_engine.c \
    src/uct/rocm_copy/rocm_engine.h \
    src/uct/rocm_copy/rocm_memory.c \
    src/uct/rocm_copy/runtime.c \
    src/uct/rocm_copy/runtime.h

if HAVE_ROCM
src_libucx_replay_transport_la_SOURCES = $(rocm_sources) \
    src/uct/rocm_copy/library.c \
    src/uct/rocm_copy/rocm_image.S
else
src_libucx_replay_transport_la_SOURCES = src/uct/rocm_copy/rocm_absent.c
endif

src_libcore_la_CFLAGS  = $(transport_cflags) $(NVTX_CPPFLAGS)
src_libcore_la_LIBADD  = -lm
src_libcore_la_SOURCES = \
    src/ucs/tls_name.c \
    src/uct/abi/abi.c \
    src/uct/abi/abi.h \
    src/uct/abi/compat.c \
    src/uct/abi/compat.h \
    src/uct/abi/release.h \
    src/uct/abi/uct_private.h \
    src/uct/abi/uct_v2.h \
    src/uct/cuda_copy/cuda_calls.c \
    src/uct/cuda_copy/cuda_context.c \
    src/uct/cuda_copy/cuda_engine.c \
    src/uct/cuda_copy/cuda_engine.h \
    src/uct/cuda_copy/cuda_image.S \
    src/uct/cuda_copy/cuda_interop.c \
    src/uct/cuda_copy/cuda_memory.c \
    src/uct/cuda_copy/cuda_sync.c \
    src/uct/cuda_copy/cuda_vmm.c \
    src/uct/cuda_copy/driver.c \
    src/uct/cuda_copy/driver.h \
    src/uct/engine/engine.c \
    src/uct/engine/engine.h \
    src/uct/engine/gather.h \
    src/uct/engine/handle.h \
    src/uct/gpu/driver.h \
    src/uct/gpu/gpu.h \
    src/uct/gpu/gpu_amo.c \
    src/uct/gpu/gpu_area.c \
    src/uct/gpu/gpu_context.c \
    src/uct/gpu/gpu_device.c \
    src/uct/gpu/gpu_kernel.c \
    src/uct/gpu/gpu_linger.c \
    src/uct/gpu/gpu_sampler.c \
    src/uct/gpu/gpu_signal.c \
    src/uct/gpu/gpu_stream.c \
    src/uct/gpu/gpu_stream_ops.c \
    src/uct/host_copy/host_engine.c \
    src/uct/host_copy/host_sampler.c \
    src/uct/host_copy/host_sampler.h \
    src/uct/replay/address.c \
    src/uct/replay/address.h \
    src/uct/replay/am.c \
    src/uct/replay/amo.c \
    src/uct/replay/api/bounds.h \
    src/uct/replay/api/extension.h \
    src/uct/replay/api/report.h \
    src/uct/replay/api/sampler.h \
    src/uct/replay/api/usage.h \
    src/uct/replay/base/amo.h \
    src/uct/replay/base/ep.c \
    src/uct/replay/base/ep.h \
    src/uct/replay/base/rma.h \
    src/uct/replay/base/wakeup.c \
    src/uct/replay/base/wakeup.h \
    src/uct/replay/burst.c \
    src/uct/replay/caps.c \
    src/uct/replay/component.c \
    src/uct/replay/ep.c \
    src/uct/replay/ep.h \
    src/uct/replay/flush.c \
    src/uct/replay/iface.c \
    src/uct/replay/iface.h \
    src/uct/replay/idle_iface.c \
    src/uct/replay/idle_iface.h \
    src/uct/replay/md.c \
    src/uct/replay/md.h \
    src/uct/replay/pending.c \
    src/uct/replay/progress.c \
    src/uct/replay/rkey.c \
    src/uct/replay/rkey.h \
    src/uct/replay/rma.c \
    src/util/circbuf.h \
    src/util/fd.c \
    src/util/fd.h \
    src/util/fork.c \
    src/util/fork.h \
    src/util/identity.c \
    src/util/identity.h \
    src/util/interval.c \
    src/util/interval.h \
    src/util/maps.c \
    src/util/maps.h \
    src/util/memfd.c \
    src/util/memfd.h \
    src/util/sigbus.c \
    src/util/sigbus.h \
    src/util/spin.h \
    src/util/streaming.c \
    src/util/streaming.h \
    src/util/sysv.c \
    src/util/sysv.h \
    src/util/unix_socket.c \
    src/util/unix_socket.h \
    src/util/util.h

include src/uct/replay/cmdq/Makefile.am
include src/uct/replay/config/Makefile.am
include src/uct/replay/mem/Makefile.am
include src/uct/replay/peer/Makefile.am
include src/uct/replay/sched/Makefile.am
include src/uct/replay/self/Makefile.am

cuda_image     = src/uct/cuda_copy/kernel.fatbin
rocm_image     = src/uct/rocm_copy/kernel.hsaco

# The first one is compiled, and includes the others.
kernel_sources = src/uct/gpu/kernels/module.cu $(kernel_parts)
kernel_parts   = \
    src/uct/engine/amo.h \
    src/uct/engine/copy.h \
    src/uct/engine/gather.h \
    src/uct/engine/sample.h \
    src/uct/gpu/kernels/amo.cu \
    src/uct/gpu/kernels/append_lane.h \
    src/uct/gpu/kernels/block.h \
    src/uct/gpu/kernels/copy.cu \
    src/uct/gpu/kernels/copy_lane.h \
    src/uct/gpu/kernels/gather.cu \
    src/uct/gpu/kernels/gather_row.h \
    src/uct/gpu/kernels/kernel.h \
    src/uct/gpu/kernels/linger.cu \
    src/uct/gpu/kernels/linger.h \
    src/uct/gpu/kernels/linger_lane.h \
    src/uct/gpu/kernels/priority_exchange.h \
    src/uct/gpu/kernels/priority_tree.h \
    src/uct/gpu/kernels/priority_update.h \
    src/uct/gpu/kernels/sample.cu \
    src/uct/gpu/kernels/sample_head.h \
    src/uct/gpu/kernels/sample_lane.h \
    src/uct/gpu/kernels/sample_row.h \
    src/uct/gpu/kernels/sample_tile.h

make_empty = $(AM_V_GEN)$(MKDIR_P) $(@D) && : > $@

if HAVE_NVCC
make_fatbin = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
    $(NVCC) $(NVCC_FLAGS) $(NVCC_ARCHS) -I$(srcdir)/src -fatbin $< -o $@
else
make_fatbin = $(make_empty)
endif

if HAVE_HIPCC
make_hsaco = $(AM_V_GEN)$(MKDIR_P) $(@D) && HIP_PLATFORM=amd \
    $(HIPCC) -std=c++17 $(HIPCC_ARCHS) -I$(srcdir)/src -include hip/hip_runtime.h --genco $< -o $@
else
make_hsaco = $(make_empty)
endif

$(cuda_image): $(kernel_sources) Makefile
	$(make_fatbin)

$(rocm_image): $(kernel_sources) Makefile
	$(make_hsaco)

src/uct/cuda_copy/cuda_image.lo: $(cuda_image)
src/uct/rocm_copy/rocm_image.lo: $(rocm_image)

CLEANFILES += $(cuda_image) $(rocm_image)
EXTRA_DIST += $(kernel_sources) src/uct/gpu/image.inc \
    src/ucs/libucs_replay.map src/uct/abi/libreplay_preload.map \
    src/uct/abi/libuct_replay.map src/uct/transport.map
