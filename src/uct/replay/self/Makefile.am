src_libcore_la_SOURCES += \
    src/uct/replay/self/amo.c \
    src/uct/replay/self/ep.c \
    src/uct/replay/self/ep.h \
    src/uct/replay/self/mailbox.c \
    src/uct/replay/self/mailbox.h \
    src/uct/replay/self/rma.c \
    src/uct/replay/self/rma.h
