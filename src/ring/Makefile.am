lib_LTLIBRARIES = src/libucx_replay.la

ringincludedir      = $(includedir)/ucx_replay
ringinclude_HEADERS = src/ring/include/ucx_replay/interop.h src/ring/include/ucx_replay/ring.h

# Its threads forbid unloading it.
src_libucx_replay_la_CPPFLAGS = $(tool_cppflags)
src_libucx_replay_la_LDFLAGS  = $(AM_LDFLAGS) -version-info 1:0:1 -Wl,-z,nodelete \
    -Wl,--version-script=$(srcdir)/src/ring/libucx_replay.map
src_libucx_replay_la_LIBADD   = -luct -lucs
src_libucx_replay_la_SOURCES  = \
    src/ring/api/interop.c \
    src/ring/api/ring.c \
    src/ring/api/transfer.c \
    src/ring/core/check.c \
    src/ring/core/memory.c \
    src/ring/core/plugin.c \
    src/ring/core/slots.c \
    src/ring/core/start.c \
    src/ring/core/state.h \
    src/ring/core/table.c \
    src/ring/core/tickets.c \
    src/ring/core/trace.c \
    src/ring/progress/progress.c \
    src/ring/progress/thread.c \
    src/ring/remote/channel.c \
    src/ring/remote/client.c \
    src/ring/remote/handle.c \
    src/ring/remote/local_producers.c \
    src/ring/remote/server.c \
    src/ring/remote/wire.h \
    src/uct/abi/loader.c \
    src/util/maps.c

EXTRA_DIST += src/ring/libucx_replay.map
