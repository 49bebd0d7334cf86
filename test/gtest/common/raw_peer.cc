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
struct ctrl_packet {
    ctrl_packet()                    = default;
    ctrl_packet(const ctrl_packet &) = delete;

    cmsghdr *cmsg()
    {
        return reinterpret_cast<cmsghdr *>(control);
    }

    wire_ctrl ctrl;
    iovec iov = {&ctrl, sizeof(ctrl)};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message = {nullptr, 0, &iov, 1, control, sizeof(control), 0};
};

wire_fifo *map_fifo(int fd)
{
    return static_cast<wire_fifo *>(mmap(nullptr, sizeof(wire_fifo),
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

void raw_peer::receive_fifo()
{
    ctrl_packet first;
    int fd;

    EXPECT_EQ(ssize_t(sizeof(wire_ctrl)), recvmsg(m_socket, &first.message, 0));
    memcpy(&fd, CMSG_DATA(first.cmsg()), sizeof(fd));
    client_fifo = map_fifo(fd);
    close(fd);
}

raw_peer::~raw_peer()
{
    close(m_socket);
    for (wire_fifo *one : {fifo, client_fifo}) {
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

void raw_peer::send(wire_ctrl ctrl, int fd) const
{
    ctrl_packet one;

    one.ctrl                    = ctrl;
    one.message.msg_controllen *= (fd >= 0);
    one.cmsg()->cmsg_len        = CMSG_LEN(sizeof(fd));
    one.cmsg()->cmsg_level      = SOL_SOCKET;
    one.cmsg()->cmsg_type       = SCM_RIGHTS;
    memcpy(CMSG_DATA(one.cmsg()), &fd, sizeof(fd));
    sendmsg(m_socket, &one.message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (fd >= 0) {
        close(fd);
    }
}

void raw_peer::send_fifo()
{
    const int fd = make_file(sizeof(wire_fifo));

    fifo            = map_fifo(fd);
    fifo->cancel_at = UINT64_MAX;
    send({WIRE_VERSION, ctrl_type::FIFO}, fd);
}

void raw_peer::write(const wire_header &header)
{
    const size_t at      = tail % wire_fifo::SIZE;
    const uint64_t stamp = tail ^ wire_ctrl().salt;
    const size_t size    = (header.type == elem_type::MESSAGE) ?
                                   (16ul + header.length) :
                           (header.type == elem_type::INLINE) ?
                                   (48ul + header.length) :
                           (header.type == elem_type::PAD) ?
                                   (wire_fifo::SIZE - at) :
                                   1;

    memcpy(&fifo->elems[at + sizeof(stamp)], &header, sizeof(header));
    memcpy(&fifo->elems[at], &stamp, sizeof(stamp));
    tail       += (size + 63) & ~63ul;
    fifo->tail  = tail;
}

std::optional<ucs_status_t> raw_peer::bye_status() const
{
    wire_ctrl ctrl;
    ssize_t length;

    while (((length = recv(m_socket, &ctrl, sizeof(ctrl), MSG_DONTWAIT)) > 0) ||
           ((length < 0) && (errno == ECONNRESET))) {
        if ((length > 0) && (ctrl.type == ctrl_type::BYE)) {
            return ucs_status_t(ctrl.status);
        }
    }

    return {};
}
