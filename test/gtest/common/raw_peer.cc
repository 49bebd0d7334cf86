/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "raw_peer.h"

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace {

struct socket_name {
    explicit socket_name(const wire_address &address) :
        length(offsetof(sockaddr_un, sun_path) + 1 +
               snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
                        "replay_copy-%lx-%lx", address.process_id,
                        address.iface_id))
    {
    }

    const sockaddr *get() const
    {
        return reinterpret_cast<const sockaddr *>(&name);
    }

    sockaddr_un name = {AF_UNIX, {}};
    socklen_t length;
};

/* A control message, with room for one file descriptor */
struct envelope {
    envelope()                 = default;
    envelope(const envelope &) = delete;

    cmsghdr *header()
    {
        return reinterpret_cast<cmsghdr *>(control);
    }

    wire_note note;
    iovec iov = {&note, sizeof(note)};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message = {nullptr, 0, &iov, 1, control, sizeof(control), 0};
};

wire_ring *map_ring(int fd)
{
    return static_cast<wire_ring *>(mmap(nullptr, sizeof(wire_ring),
                                         PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                                         0));
}

} // namespace

wire_address wire_address::of(const entity &owner)
{
    const bytes packed = owner.address();
    wire_address address;

    EXPECT_EQ(sizeof(address), packed.size());
    memcpy(&address, packed.data(), sizeof(address));
    return address;
}

bytes wire_address::packed() const
{
    const auto *first = reinterpret_cast<const uint8_t *>(this);

    return {first, first + sizeof(*this)};
}

int raw_peer::connect_to(const wire_address &address)
{
    const socket_name name(address);
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    return (connect(fd, name.get(), name.length) == 0) ? fd : -1;
}

raw_peer::raw_peer(entity &other, bool is_server)
{
    wire_address address = wire_address::of(other);

    if (!is_server) {
        m_socket = connect_to(address);
        return;
    }

    address.process_id = ~address.process_id;
    const socket_name name(address);
    const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    EXPECT_EQ(0, bind(listener, name.get(), name.length) | listen(listener, 1));
    other.reconnect(address.packed());
    m_socket = accept(listener, nullptr, nullptr);
    close(listener);
}

void raw_peer::take_ring()
{
    envelope first;
    int fd;

    EXPECT_EQ(ssize_t(sizeof(wire_note)), recvmsg(m_socket, &first.message, 0));
    memcpy(&fd, CMSG_DATA(first.header()), sizeof(fd));
    client_ring = map_ring(fd);
    close(fd);
}

raw_peer::~raw_peer()
{
    close(m_socket);
    for (wire_ring *one : {ring, client_ring}) {
        if (one != nullptr) {
            munmap(one, sizeof(*one));
        }
    }
}

int raw_peer::make_file(size_t size, bool is_sealed)
{
    const int fd = memfd_create("raw file", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    EXPECT_EQ(0, ftruncate(fd, size));
    EXPECT_EQ(0, fcntl(fd, F_ADD_SEALS, is_sealed ? F_SEAL_SHRINK : 0));
    return fd;
}

void raw_peer::send(wire_note note, int fd) const
{
    envelope one;

    one.note                    = note;
    one.message.msg_controllen *= (fd >= 0);
    one.header()->cmsg_len      = CMSG_LEN(sizeof(fd));
    one.header()->cmsg_level    = SOL_SOCKET;
    one.header()->cmsg_type     = SCM_RIGHTS;
    memcpy(CMSG_DATA(one.header()), &fd, sizeof(fd));
    sendmsg(m_socket, &one.message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (fd >= 0) {
        close(fd);
    }
}

void raw_peer::send_ring()
{
    const int fd = make_file(sizeof(wire_ring));

    ring            = map_ring(fd);
    ring->cancel_at = UINT64_MAX;
    send({2, note_type::RING}, fd);
}

void raw_peer::write(const wire_record &record)
{
    const size_t at      = tail % wire_ring::SIZE;
    const uint64_t stamp = tail ^ wire_note().salt;
    const size_t size    = (record.type == record_type::MESSAGE) ?
                                   (16ul + record.length) :
                           (record.type == record_type::INLINE) ?
                                   (48ul + record.length) :
                           (record.type == record_type::PAD) ?
                                   (wire_ring::SIZE - at) :
                                   1;

    memcpy(&ring->records[at + sizeof(stamp)], &record, sizeof(record));
    memcpy(&ring->records[at], &stamp, sizeof(stamp));
    tail       += (size + 63) & ~63ul;
    ring->tail  = tail;
}

std::optional<ucs_status_t> raw_peer::ending() const
{
    wire_note note;
    ssize_t length;

    while (((length = recv(m_socket, &note, sizeof(note), MSG_DONTWAIT)) > 0) ||
           ((length < 0) && (errno == ECONNRESET))) {
        if ((length > 0) && (note.type == note_type::BYE)) {
            return ucs_status_t(note.status);
        }
    }

    return {};
}
