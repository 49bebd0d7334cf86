src_libcore_la_SOURCES += \
    src/uct/replay/sched/amo.c \
    src/uct/replay/sched/complete.c \
    src/uct/replay/sched/lock.c \
    src/uct/replay/sched/lock.h \
    src/uct/replay/sched/plan.c \
    src/uct/replay/sched/plan.h \
    src/uct/replay/sched/plan_lists.c \
    src/uct/replay/sched/poll.c \
    src/uct/replay/sched/queue.c \
    src/uct/replay/sched/queue.h \
    src/uct/replay/sched/sched.c \
    src/uct/replay/sched/sched.h \
    src/uct/replay/sched/submit.c \
    src/uct/replay/sched/usage.c
