src_libcore_la_SOURCES += \
    src/uct/replay/mem/alloc.c \
    src/uct/replay/mem/alloc.h \
    src/uct/replay/mem/arena.c \
    src/uct/replay/mem/arena.h \
    src/uct/replay/mem/key_table.c \
    src/uct/replay/mem/key_table.h \
    src/uct/replay/mem/pin.c \
    src/uct/replay/mem/pin.h \
    src/uct/replay/mem/pin_table.c \
    src/uct/replay/mem/pin_table.h \
    src/uct/replay/mem/region.c \
    src/uct/replay/mem/region.h \
    src/uct/replay/mem/resolve.c \
    src/uct/replay/mem/resolve.h \
    src/uct/replay/mem/share.c \
    src/uct/replay/mem/share.h \
    src/uct/replay/mem/shm.c \
    src/uct/replay/mem/shm.h \
    src/uct/replay/mem/staging.c \
    src/uct/replay/mem/staging.h \
    src/uct/replay/mem/unmap.c \
    src/uct/replay/mem/unmap.h
