src_libcore_la_SOURCES += \
    src/uct/replay/config/builtin.c \
    src/uct/replay/config/builtin.h \
    src/uct/replay/config/cores.c \
    src/uct/replay/config/cores.h \
    src/uct/replay/config/parser.c \
    src/uct/replay/config/parser.h \
    src/uct/replay/config/select.c \
    src/uct/replay/config/select.h \
    src/uct/replay/config/settings.c \
    src/uct/replay/config/settings.h
