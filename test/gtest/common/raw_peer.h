/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A peer that the test implements, so that it can break any rule of the
 * protocol. The wire format of peer/wire.h is declared again here on purpose,
 * so that a change to it makes the tests fail.
 */

#ifndef TEST_RAW_PEER_H_
#define TEST_RAW_PEER_H_

#include "entity.h"

#include <atomic>
#include <optional>

struct __attribute__((packed)) wire_address {
    uint8_t version;
    uint64_t system_id;
    uint32_t net_namespace, user_namespace, user;
    uint64_t process_id, iface_id;

    static wire_address of(const entity &owner);
    bytes packed() const;
};

enum class elem_type : uint8_t {
    PAD,
    MESSAGE,
    INLINE,
    SHARED,
    GET,
    MAP,
    UNMAP,
    AMO,
    FETCH,
    ATTACH
};

struct wire_header {
    elem_type type;
    uint8_t is_fenced;
    uint16_t id;
    uint32_t length;
    uint64_t key, address, offset, origin = 0;
};

enum class ctrl_type : uint8_t {
    FIFO,
    SHARED_FILE,
    DOORBELL,
    BYE
};

constexpr uint8_t WIRE_VERSION = 4;

struct wire_ctrl {
    uint8_t version   = WIRE_VERSION;
    ctrl_type type    = ctrl_type::DOORBELL;
    int8_t status     = 0;
    uint8_t unused[5] = {};
    uint64_t salt = 1, process_id = 0;
};

struct wire_fifo {
    static constexpr size_t SIZE = 256 * KIB;

    alignas(128) std::atomic<uint64_t> tail;
    alignas(128) std::atomic<uint64_t> done;
    alignas(128) std::atomic<uint32_t> reader_sleeps;
    std::atomic<uint32_t> writer_sleeps;
    std::atomic<uint64_t> cancel_at, taken_end;
    alignas(128) std::atomic<uint64_t> puts_lock;
    std::atomic<uint64_t> head;
    alignas(4096) uint8_t elems[SIZE];
};

class raw_peer {
public:
    /* Connects to the entity as a client. With is_server, reconnects the
     * entity's "ep" to this peer instead. */
    raw_peer(entity &other, bool is_server);
    ~raw_peer();
    raw_peer(const raw_peer &) = delete;

    /* Returns a new memfd, which by default is sealed against shrinking */
    static int make_file(size_t size, bool is_sealed = true);

    /* Returns a socket connected to that interface, or -1 */
    static int connect_to(const wire_address &address);

    /* Sends a control message, and closes fd if one goes with it. An empty one,
     * {}, is a doorbell. */
    void send(wire_ctrl ctrl, int fd = -1) const;

    /* Creates "fifo", and passes it to the other side */
    void send_fifo();

    /* As a server, maps "client_fifo". The client must have posted an
     * operation. */
    void receive_fifo();

    /*
     * Appends an element to "fifo". Writes no payload, and rings no doorbell.
     */
    void write(const wire_header &header);

    /* The status in the other side's BYE message, if one has arrived */
    std::optional<ucs_status_t> bye_status() const;

    wire_fifo *fifo        = nullptr;
    wire_fifo *client_fifo = nullptr; /* only in a server */
    uint64_t tail          = 0;

private:
    int m_socket = -1;
};

#endif
