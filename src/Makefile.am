plugin_LTLIBRARIES = src/libuct_replay.la src/libucs_replay.la src/libreplay_preload.la
lib_LTLIBRARIES    = src/libucx_replay.la
bin_PROGRAMS       = ucx_replay_bench ucx_replay_info

# The plugin's threads and hooks forbid unloading it.
plugin_cflags  = $(AM_CFLAGS) -fno-semantic-interposition -fno-strict-aliasing
plugin_ldflags = -module -version-info 0:0:0 -Wl,-z,lazy -Wl,-z,nodelete

src_libucs_replay_la_CFLAGS  = $(plugin_cflags)
src_libucs_replay_la_LDFLAGS = $(plugin_ldflags) \
    -Wl,--version-script=$(srcdir)/src/ucs/libucs_replay.map
src_libucs_replay_la_SOURCES = \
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

# All of the transport but the ROCm engine, which a test builds a second time.
noinst_LTLIBRARIES = src/libcore.la

transport_cflags  = $(plugin_cflags) $(LTO_FLAGS)
transport_ldflags = $(AM_LDFLAGS) $(plugin_ldflags) \
    -Wl,--version-script=$(srcdir)/src/uct/libuct_replay.map

src_libuct_replay_la_CFLAGS  = $(transport_cflags) $(HIP_CPPFLAGS)
src_libuct_replay_la_LDFLAGS = $(transport_ldflags)
src_libuct_replay_la_LIBADD  = src/libcore.la

rocm_sources = \
    src/uct/rocm_copy/rocm_calls.c \
    src/uct/rocm_copy/rocm_context.c \
    src/uct/rocm_copy/rocm_engine.c \
    src/uct/rocm_copy/rocm_engine.h \
    src/uct/rocm_copy/rocm_memory.c \
    src/uct/rocm_copy/runtime.c \
    src/uct/rocm_copy/runtime.h

if HAVE_ROCM
src_libuct_replay_la_SOURCES = $(rocm_sources) \
    src/uct/rocm_copy/library.c \
    src/uct/rocm_copy/rocm_image.S
else
src_libuct_replay_la_SOURCES = src/uct/rocm_copy/rocm_absent.c
endif

src_libcore_la_CFLAGS  = $(transport_cflags) $(NVTX_CPPFLAGS)
src_libcore_la_LIBADD  = -luct -lucs -lucm
src_libcore_la_SOURCES = \
    src/ucs/tls_name.c \
    src/uct/abi/abi.c \
    src/uct/abi/abi.h \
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
    src/uct/cuda_copy/cuda_vmm.c \
    src/uct/cuda_copy/driver.c \
    src/uct/cuda_copy/driver.h \
    src/uct/engine/engine.c \
    src/uct/engine/engine.h \
    src/uct/engine/gather.h \
    src/uct/engine/handle.h \
    src/uct/engine/util.h \
    src/uct/gpu/driver.h \
    src/uct/gpu/gpu.h \
    src/uct/gpu/gpu_context.c \
    src/uct/gpu/gpu_device.c \
    src/uct/gpu/gpu_kernel.c \
    src/uct/gpu/gpu_order.c \
    src/uct/gpu/gpu_signal.c \
    src/uct/gpu/gpu_stream.c \
    src/uct/host_copy/host_engine.c \
    src/uct/host_copy/streaming.c \
    src/uct/host_copy/streaming.h \
    src/uct/replay/address.c \
    src/uct/replay/address.h \
    src/uct/replay/alloc.c \
    src/uct/replay/alloc.h \
    src/uct/replay/am.c \
    src/uct/replay/bounds.h \
    src/uct/replay/caps.c \
    src/uct/replay/component.c \
    src/uct/replay/ep.c \
    src/uct/replay/ep.h \
    src/uct/replay/extension.h \
    src/uct/replay/gate.c \
    src/uct/replay/gate.h \
    src/uct/replay/identity.c \
    src/uct/replay/identity.h \
    src/uct/replay/iface.c \
    src/uct/replay/iface.h \
    src/uct/replay/mailbox.c \
    src/uct/replay/mailbox.h \
    src/uct/replay/md.c \
    src/uct/replay/md.h \
    src/uct/replay/mover.c \
    src/uct/replay/mover.h \
    src/uct/replay/parser.c \
    src/uct/replay/parser.h \
    src/uct/replay/peer/client.c \
    src/uct/replay/peer/client.h \
    src/uct/replay/peer/client_send.c \
    src/uct/replay/peer/descriptor.c \
    src/uct/replay/peer/descriptor.h \
    src/uct/replay/peer/guard.c \
    src/uct/replay/peer/guard.h \
    src/uct/replay/peer/hub.c \
    src/uct/replay/peer/inbox.c \
    src/uct/replay/peer/inbox.h \
    src/uct/replay/peer/inbox_steps.c \
    src/uct/replay/peer/link.c \
    src/uct/replay/peer/link.h \
    src/uct/replay/peer/maps.c \
    src/uct/replay/peer/maps.h \
    src/uct/replay/peer/outbox.c \
    src/uct/replay/peer/outbox.h \
    src/uct/replay/peer/outbox_bulk.c \
    src/uct/replay/peer/outbox_share.c \
    src/uct/replay/peer/segment.c \
    src/uct/replay/peer/segment.h \
    src/uct/replay/peer/server.c \
    src/uct/replay/peer/share.c \
    src/uct/replay/peer/share.h \
    src/uct/replay/peer/shrink.c \
    src/uct/replay/peer/shrink.h \
    src/uct/replay/peer/socket.c \
    src/uct/replay/peer/socket.h \
    src/uct/replay/peer/wire.h \
    src/uct/replay/pending.c \
    src/uct/replay/pin.c \
    src/uct/replay/pin.h \
    src/uct/replay/plan.c \
    src/uct/replay/plan.h \
    src/uct/replay/plan_lists.c \
    src/uct/replay/progress.c \
    src/uct/replay/pump.c \
    src/uct/replay/queue.h \
    src/uct/replay/region.c \
    src/uct/replay/region.h \
    src/uct/replay/report.h \
    src/uct/replay/resolve.c \
    src/uct/replay/resolve.h \
    src/uct/replay/retire.c \
    src/uct/replay/rma.c \
    src/uct/replay/sequence/blocks.c \
    src/uct/replay/sequence/device_name.c \
    src/uct/replay/sequence/gather.c \
    src/uct/replay/sequence/host_block.c \
    src/uct/replay/sequence/intake.c \
    src/uct/replay/sequence/launch.c \
    src/uct/replay/sequence/memory.c \
    src/uct/replay/sequence/sequence.c \
    src/uct/replay/sequence/sequence.h \
    src/uct/replay/sequence/timelines.c \
    src/uct/replay/settings.c \
    src/uct/replay/settings.h \
    src/uct/replay/staging.c \
    src/uct/replay/staging.h \
    src/uct/replay/stock.c \
    src/uct/replay/stock.h \
    src/uct/replay/submit.c

cuda_image     = src/uct/cuda_copy/kernel.fatbin
rocm_image     = src/uct/rocm_copy/kernel.hsaco
kernel_sources = \
    src/uct/gpu/kernel.cu \
    src/uct/gpu/kernel.h \
    src/uct/gpu/kernel_lane.h \
    src/uct/gpu/kernel_row.h \
    src/uct/engine/copy.h \
    src/uct/engine/gather.h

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

ringincludedir      = $(includedir)/ucx_replay
ringinclude_HEADERS = src/ring/include/ucx_replay/interop.h src/ring/include/ucx_replay/ring.h

# Its threads forbid unloading it.
src_libucx_replay_la_CPPFLAGS = $(tool_cppflags)
src_libucx_replay_la_LDFLAGS  = $(AM_LDFLAGS) -version-info 1:0:1 -Wl,-z,nodelete \
    -Wl,--version-script=$(srcdir)/src/ring/libucx_replay.map
src_libucx_replay_la_LIBADD   = -luct -lucs
src_libucx_replay_la_SOURCES  = \
    src/ring/channel.c \
    src/ring/check.c \
    src/ring/client.c \
    src/ring/handle.c \
    src/ring/internal.h \
    src/ring/interop.c \
    src/ring/memory.c \
    src/ring/plugin.c \
    src/ring/progress.c \
    src/ring/remote.h \
    src/ring/ring.c \
    src/ring/roster.c \
    src/ring/server.c \
    src/ring/slots.c \
    src/ring/start.c \
    src/ring/table.c \
    src/ring/thread.c \
    src/ring/tickets.c \
    src/ring/trace.c \
    src/ring/transfer.c \
    src/uct/abi/loader.c \
    src/uct/replay/peer/maps.c

ucx_replay_info_CPPFLAGS = $(tool_cppflags)
ucx_replay_info_LDADD    = -lucp -luct -lucs
ucx_replay_info_SOURCES  = \
    src/tools/info.c \
    src/uct/abi/loader.c

ucx_replay_bench_CPPFLAGS = $(tool_cppflags)
ucx_replay_bench_LDADD    = src/libucx_replay.la -lucp -luct -lucs
ucx_replay_bench_SOURCES  = \
    src/uct/abi/loader.c \
    src/uct/cuda_copy/driver.c \
    src/uct/replay/parser.c \
    src/tools/bench/bench.h \
    src/tools/bench/cases.c \
    src/tools/bench/device.c \
    src/tools/bench/lane.c \
    src/tools/bench/main.c \
    src/tools/bench/measure.c \
    src/tools/bench/output.c \
    src/tools/bench/overlap.c \
    src/tools/bench/ring.c \
    src/tools/bench/ring.h \
    src/tools/bench/session.c \
    src/tools/bench/session.h \
    src/tools/bench/sgl.c \
    src/tools/bench/soak.c \
    src/tools/bench/sweep.c \
    src/tools/bench/util.c \
    src/tools/bench/xproc.c

if HAVE_MPI
bin_PROGRAMS += ucx_replay_bench_pair
endif

ucx_replay_bench_pair_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
ucx_replay_bench_pair_LDADD    = $(MPI_LIBS) -lucp -lucs
ucx_replay_bench_pair_SOURCES  = \
    src/uct/cuda_copy/driver.c \
    src/tools/bench/device.c \
    src/tools/bench/pair/cases.c \
    src/tools/bench/pair/connect.c \
    src/tools/bench/pair/main.c \
    src/tools/bench/pair/pair.h \
    src/tools/bench/session.c \
    src/tools/bench/util.c

CLEANFILES += $(cuda_image) $(rocm_image)
EXTRA_DIST += $(kernel_sources) src/uct/gpu/image.inc src/ring/libucx_replay.map \
    src/ucs/libucs_replay.map src/uct/abi/libreplay_preload.map src/uct/libuct_replay.map
