check_PROGRAMS  += test/weak_order_check
check_LIBRARIES  = test/libweak_order.a

# The code that runs in the model. It is a library so that the program does not link the sanitizer.
# -fno-builtin keeps each memcpy a call, which the model sees.
test_libweak_order_a_CPPFLAGS = $(AM_CPPFLAGS) -include $(srcdir)/test/weak_order/hooks.h
test_libweak_order_a_CFLAGS   = -std=gnu11 $(WARNING_FLAGS) -fsanitize=thread -fno-builtin \
    -fno-strict-aliasing -ffunction-sections
test_libweak_order_a_SOURCES  = \
    src/uct/replay/peer/client.c \
    src/uct/replay/peer/client_direct.c \
    src/uct/replay/peer/client_send.c \
    src/uct/replay/peer/conn.c \
    src/uct/replay/peer/poller.c \
    src/uct/replay/peer/rx.c \
    src/uct/replay/peer/rx_steps.c \
    src/uct/replay/peer/server.c \
    src/uct/replay/peer/tx.c \
    test/weak_order/hooks.h \
    test/weak_order/scenarios.c \
    test/weak_order/scenarios.h \
    test/weak_order/world.c \
    test/weak_order/world.h

test_weak_order_check_CFLAGS  = -std=gnu11 $(WARNING_FLAGS) -fno-strict-aliasing
test_weak_order_check_LDFLAGS = -no-install -Wl,--gc-sections
test_weak_order_check_LDADD   = test/libweak_order.a
test_weak_order_check_SOURCES = \
    test/weak_order/main.c \
    test/weak_order/model.c \
    test/weak_order/model.h \
    test/weak_order/unreached.c
