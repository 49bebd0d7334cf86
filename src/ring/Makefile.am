lib_LTLIBRARIES = src/libucx_replay.la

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
    src/util/maps.c

EXTRA_DIST += src/ring/libucx_replay.map
