lib_LTLIBRARIES = src/libucx_replay.la

ringincludedir      = $(includedir)/ucx_replay
ringinclude_HEADERS = src/ring/include/ucx_replay/interop.h src/ring/include/ucx_replay/ring.h \
    src/ring/include/ucx_replay/sample.h src/ring/include/ucx_replay/shareable.h \
    src/ring/include/ucx_replay/snapshot.h

# It must never be unloaded, because it starts threads.
src_libucx_replay_la_CPPFLAGS = $(tool_cppflags)
src_libucx_replay_la_LDFLAGS  = $(AM_LDFLAGS) -version-info 3:0:3 -Wl,-z,nodelete \
    -Wl,--version-script=$(srcdir)/src/ring/libucx_replay.map
src_libucx_replay_la_LIBADD   = -lucp -luct -lucs
src_libucx_replay_la_SOURCES  = \
    src/ring/api/interop.c \
    src/ring/api/memory.c \
    src/ring/api/memory.h \
    src/ring/api/network_writer.c \
    src/ring/api/network_writer.h \
    src/ring/api/owner.c \
    src/ring/api/owner.h \
    src/ring/api/params.h \
    src/ring/api/ring.c \
    src/ring/api/sample.c \
    src/ring/api/sampler.c \
    src/ring/api/shareable.c \
    src/ring/api/slots.c \
    src/ring/api/snapshot.c \
    src/ring/api/table.c \
    src/ring/api/tickets.c \
    src/ring/api/transfer.c \
    src/ring/api/writer.c \
    src/ring/core/check.c \
    src/ring/core/check.h \
    src/ring/core/lock.c \
    src/ring/core/lock.h \
    src/ring/core/memory.c \
    src/ring/core/memory.h \
    src/ring/core/plugin.c \
    src/ring/core/plugin.h \
    src/ring/core/request.h \
    src/ring/core/sampler.c \
    src/ring/core/sampler.h \
    src/ring/core/slots.c \
    src/ring/core/slots.h \
    src/ring/core/start.c \
    src/ring/core/start.h \
    src/ring/core/state.h \
    src/ring/core/step_append.c \
    src/ring/core/step_append.h \
    src/ring/core/step_frames.c \
    src/ring/core/step_frames.h \
    src/ring/core/step_layout.c \
    src/ring/core/step_layout.h \
    src/ring/core/step_table.c \
    src/ring/core/step_table.h \
    src/ring/core/step_write.c \
    src/ring/core/step_write.h \
    src/ring/core/table.c \
    src/ring/core/table.h \
    src/ring/core/tickets.c \
    src/ring/core/tickets.h \
    src/ring/core/trace.c \
    src/ring/core/trace.h \
    src/ring/progress/network_service.c \
    src/ring/progress/network_service.h \
    src/ring/progress/progress.c \
    src/ring/progress/progress.h \
    src/ring/progress/sleep.c \
    src/ring/progress/sleep.h \
    src/ring/progress/thread.c \
    src/ring/progress/thread.h \
    src/ring/progress/wait.c \
    src/ring/progress/wait.h \
    src/ring/progress/writer_service.c \
    src/ring/progress/writer_service.h \
    src/ring/remote/channel.c \
    src/ring/remote/channel.h \
    src/ring/remote/client.c \
    src/ring/remote/client.h \
    src/ring/remote/handle.c \
    src/ring/remote/handle.h \
    src/ring/remote/local_rings.c \
    src/ring/remote/local_rings.h \
    src/ring/remote/network.c \
    src/ring/remote/network.h \
    src/ring/remote/network_server.c \
    src/ring/remote/network_server.h \
    src/ring/remote/server.c \
    src/ring/remote/server.h \
    src/ring/remote/wire.h \
    src/ring/remote/writer_server.c \
    src/ring/remote/writer_server.h \
    src/ring/remote/writer_wire.h \
    src/uct/abi/loader.c \
    src/util/fd.c \
    src/util/fork.c \
    src/util/identity.c \
    src/util/maps.c \
    src/util/memfd.c \
    src/util/unix_socket.c

# The same objects with no link to UCX, which Python binds to the renamed UCX of NIXL.
plugin_LTLIBRARIES += src/libucx_replay_unbound.la

src_libucx_replay_unbound_la_SOURCES =
src_libucx_replay_unbound_la_LIBADD  = $(src_libucx_replay_la_OBJECTS)
src_libucx_replay_unbound_la_LDFLAGS = $(plugin_ldflags) \
    -Wl,--version-script=$(srcdir)/src/ring/libucx_replay.map
EXTRA_src_libucx_replay_unbound_la_DEPENDENCIES = $(src_libucx_replay_la_OBJECTS)

EXTRA_DIST += src/ring/libucx_replay.map
