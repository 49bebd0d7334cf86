src_libcore_la_SOURCES += \
    src/uct/replay/peer/bounce.c \
    src/uct/replay/peer/bounce.h \
    src/uct/replay/peer/client.c \
    src/uct/replay/peer/client.h \
    src/uct/replay/peer/client_amo.c \
    src/uct/replay/peer/client_direct.c \
    src/uct/replay/peer/client_send.c \
    src/uct/replay/peer/conn.c \
    src/uct/replay/peer/conn.h \
    src/uct/replay/peer/direct.c \
    src/uct/replay/peer/direct.h \
    src/uct/replay/peer/ep.c \
    src/uct/replay/peer/ep.h \
    src/uct/replay/peer/poller.c \
    src/uct/replay/peer/rx.c \
    src/uct/replay/peer/rx.h \
    src/uct/replay/peer/rx_steps.c \
    src/uct/replay/peer/server.c \
    src/uct/replay/peer/socket.c \
    src/uct/replay/peer/socket.h \
    src/uct/replay/peer/tx.c \
    src/uct/replay/peer/tx.h \
    src/uct/replay/peer/tx_bounce.c \
    src/uct/replay/peer/tx_share.c \
    src/uct/replay/peer/wire.h
