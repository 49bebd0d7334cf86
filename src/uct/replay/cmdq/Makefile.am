src_libcore_la_SOURCES += \
    src/uct/replay/cmdq/allocations.c \
    src/uct/replay/cmdq/arm.c \
    src/uct/replay/cmdq/cmdq.c \
    src/uct/replay/cmdq/cmdq.h \
    src/uct/replay/cmdq/device_name.c \
    src/uct/replay/cmdq/gather.c \
    src/uct/replay/cmdq/host_interop.c \
    src/uct/replay/cmdq/launch.c \
    src/uct/replay/cmdq/memory.c \
    src/uct/replay/cmdq/push.c \
    src/uct/replay/cmdq/sample.c \
    src/uct/replay/cmdq/sample.h \
    src/uct/replay/cmdq/sample_append.c \
    src/uct/replay/cmdq/sample_setup.c \
    src/uct/replay/cmdq/sample_state.c \
    src/uct/replay/cmdq/timelines.c
