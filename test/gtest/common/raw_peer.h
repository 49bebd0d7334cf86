/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A peer that is played by the test, and may break any rule. It states the wire
 * format a second time, so a change to that shows here.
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

enum class record_type : uint8_t {
    PAD,
    MESSAGE,
    INLINE,
    SHARED,
    GET,
    MAP,
    UNMAP
};

struct wire_record {
    record_type type;
    uint8_t is_fenced;
    uint16_t id;
    uint32_t length;
    uint64_t key, address, offset;
};

enum class note_type : uint8_t {
    RING,
    SEGMENT,
    KICK,
    BYE
};

struct wire_note {
    uint8_t version   = 2;
    note_type type    = note_type::KICK;
    int8_t status     = 0;
    uint8_t unused[5] = {};
    uint64_t salt = 1, process_id = 0;
};

struct wire_ring {
    static constexpr size_t SIZE = 256 * KIB;

    alignas(128) std::atomic<uint64_t> tail;
    alignas(128) std::atomic<uint64_t> done;
    alignas(128) std::atomic<uint32_t> reader_sleeps;
    std::atomic<uint32_t> writer_sleeps;
    std::atomic<uint64_t> cancel_at;
    alignas(4096) uint8_t records[SIZE];
};

class raw_peer {
public:
    /* As a client of the entity, or as the server of its "ep" */
    raw_peer(entity &other, bool is_server);
    ~raw_peer();
    raw_peer(const raw_peer &) = delete;

    static int make_file(size_t size, bool is_sealed = true);
    /* Returns a socket, or -1 */
    static int connect_to(const wire_address &address);

    /* This closes the descriptor */
    void send(wire_note note, int fd = -1) const;
    void send_ring();
    /* As a server, once the client has posted an operation */
    void take_ring();
    /* Leaves the payload as it is, and does not kick */
    void write(const wire_record &record);
    /* The status with which the other side has ended, if it has */
    std::optional<ucs_status_t> ending() const;

    wire_ring *ring        = nullptr;
    wire_ring *client_ring = nullptr; /* if this is the server */
    uint64_t tail          = 0;

private:
    int m_socket = -1;
};

#endif
