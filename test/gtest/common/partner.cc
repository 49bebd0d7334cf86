/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "partner.h"

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CHILD_VARIABLE "UCX_REPLAY_TEST_CHILD"

static constexpr int PARENT_SOCKET = 3;

static std::string filter_for(child_has what)
{
    const auto *test = ::testing::UnitTest::GetInstance()->current_test_info();
    std::string name = std::string(test->test_suite_name()) + "." +
                       test->name();

    if (what != child_has::THIS_ENGINE) {
        name = name.substr(0, name.rfind('/')) + "/host";
    }

    return "--gtest_filter=" + name;
}

partner::partner(child_has what) :
    m_output(memfd_create("child's output", MFD_CLOEXEC))
{
    std::string self   = std::filesystem::read_symlink("/proc/self/exe"),
                filter = filter_for(what);
    std::string mark = CHILD_VARIABLE "=1", no_cuda = "CUDA_VISIBLE_DEVICES=",
                no_hip            = "HIP_VISIBLE_DEVICES=-1";
    char *const arguments[]       = {self.data(), filter.data(), nullptr};
    std::vector<char *> variables = {mark.data()};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (what == child_has::NO_DRIVER) {
        variables.insert(variables.end(), {no_cuda.data(), no_hip.data()});
    }
    for (char **variable = environ; *variable != nullptr; ++variable) {
        /* A child that ran only a shard of its one test might run nothing */
        if (strncmp(*variable, "GTEST_", strlen("GTEST_")) != 0) {
            variables.push_back(*variable);
        }
    }
    variables.push_back(nullptr);

    EXPECT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, m_output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, m_output, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], PARENT_SOCKET);
    EXPECT_EQ(0, posix_spawn(&m_pid, self.c_str(), &actions, nullptr, arguments,
                             variables.data()));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    m_socket = ends[0];
}

partner::partner() : m_socket(PARENT_SOCKET)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

partner::~partner()
{
    kill();
    if (m_output >= 0) {
        close(m_socket);
        close(m_output);
    }
}

bool partner::is_child()
{
    return getenv(CHILD_VARIABLE) != nullptr;
}

std::string partner::output() const
{
    std::ifstream file("/proc/self/fd/" + std::to_string(m_output));
    std::string text;

    /* Indent the lines, so that test/run does not count the child's test too */
    for (std::string line; std::getline(file, line);) {
        text += "\n    " + line;
    }

    return text;
}

void partner::send(const bytes &message) const
{
    const uint64_t length = message.size();

    ::send(m_socket, &length, sizeof(length), MSG_NOSIGNAL);
    ::send(m_socket, message.data(), length, MSG_NOSIGNAL);
}

void partner::send(uint64_t number) const
{
    const auto *first = reinterpret_cast<const uint8_t *>(&number);

    send(bytes(first, first + sizeof(number)));
}

namespace {
/* A message of one byte, with room for one file descriptor */
struct fd_message : msghdr {
    fd_message() : msghdr()
    {
        msg_iov        = &iov;
        msg_iovlen     = 1;
        msg_control    = control;
        msg_controllen = sizeof(control);
    }

    char byte                                              = 0;
    iovec iov                                              = {&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
};
} // namespace

void partner::send_fd(int fd) const
{
    fd_message sent;
    auto *header = reinterpret_cast<cmsghdr *>(sent.control);

    header->cmsg_len   = CMSG_LEN(sizeof(fd));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type  = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    EXPECT_EQ(1, sendmsg(m_socket, &sent, MSG_NOSIGNAL));
}

int partner::receive_fd() const
{
    fd_message received;
    int fd;

    EXPECT_EQ(1, recvmsg(m_socket, &received, MSG_CMSG_CLOEXEC));
    memcpy(&fd, CMSG_DATA(reinterpret_cast<cmsghdr *>(received.control)),
           sizeof(fd));
    return fd;
}

bool partner::has_message() const
{
    pollfd wanted = {m_socket, POLLIN, 0};

    return poll(&wanted, 1, 0) == 1;
}

bytes partner::receive(const std::function<void()> &step) const
{
    const auto read_all = [this](void *buffer, size_t length) {
        if ((length > 0) &&
            (recv(m_socket, buffer, length, MSG_WAITALL) != ssize_t(length))) {
            throw std::runtime_error("the partner has ended: " + output());
        }
    };
    uint64_t length = 0;

    spin_until([this] { return has_message(); }, step);
    read_all(&length, sizeof(length));
    bytes message(length);
    read_all(message.data(), length);
    return message;
}

void partner::stop() const
{
    ::kill(m_pid, SIGSTOP);
    waitpid(m_pid, nullptr, WUNTRACED);
}

void partner::resume() const
{
    ::kill(m_pid, SIGCONT);
}

void partner::kill()
{
    if (m_pid > 0) {
        ::kill(m_pid, SIGKILL);
        waitpid(std::exchange(m_pid, 0), nullptr, 0);
    }
}

::testing::AssertionResult partner::join(const std::function<void()> &step)
{
    int status = 0;

    spin_until(
            [&] {
                return (m_pid == 0) || (waitpid(m_pid, &status, WNOHANG) != 0);
            },
            step);
    m_pid = 0;
    return (status == 0) ? ::testing::AssertionSuccess() :
                           (::testing::AssertionFailure()
                            << "the child failed: " << output());
}

void pair_test::split(const role &in_parent, const role &in_child,
                      child_has what)
{
    const auto one = partner::is_child() ? std::make_unique<partner>() :
                                           std::make_unique<partner>(what);

    other = one.get();
    (partner::is_child() ? in_child : in_parent)();
    EXPECT_TRUE(other->join([this] { step_while_waiting(); }));
    other = nullptr;
}

void pair_test::step_while_waiting() const
{
    if ((e == nullptr) || (e->progress() == 0)) {
        sched_yield();
    }
}

bytes pair_test::receive() const
{
    return other->receive([this] { step_while_waiting(); });
}

void pair_test::sync() const
{
    other->send(bytes());
    receive();
}

void pair_test::connect_pair()
{
    other->send(e->address());
    other_address = receive();
    e->reconnect(other_address);
    sync();
}

void pair_test::offer(const place &memory) const
{
    other->send(memory.memory->address());
    other->send(memory.memory->model);
    other->send(e->pack_key(memory.keys));
}

place pair_test::accept()
{
    const uint64_t address = number_in(receive());
    buffer &memory         = adopt_foreign(address, receive());

    return {&memory, 0, {UCT_MEM_HANDLE_NULL, unpack_key(receive())}};
}

void pair_test::report_model(const place &memory) const
{
    other->send(memory.memory->model);
}

void pair_test::expect_model(const place &memory) const
{
    memory.memory->model = receive();
}

ucs_status_t pair_test::outcome(
        const std::function<ucs_status_t(uct_completion_t *)> &operation)
{
    completion comp;

    e->failures.clear();
    e->reconnect(other_address);
    UCS_CHECK(operation(&comp));

    const ucs_status_t status = e->flush();
    EXPECT_EQ(e->failures, std::vector<ucs_status_t>(status != UCS_OK, status));
    EXPECT_TRUE((comp.num_calls == 0) || (comp.status == status));
    take_log();
    return status;
}

ucs_status_t pair_test::put_outcome(uint64_t address, uct_rkey_t key,
                                    const place &local, size_t length)
{
    const uct_iov_t iov = local.iov(length);

    return outcome([&](uct_completion_t *comp) {
        return uct_ep_put_zcopy(e->ep, &iov, 1, address, key, comp);
    });
}

size_t count_fds()
{
    const std::filesystem::directory_iterator entries("/proc/self/fd");

    return std::distance(begin(entries), end(entries));
}

size_t mapped_size(const std::string &name)
{
    std::ifstream maps("/proc/self/maps");
    size_t total = 0;

    for (std::string line; std::getline(maps, line);) {
        if (line.find(name) != std::string::npos) {
            total += std::stoul(line.substr(line.find('-') + 1), nullptr, 16) -
                     std::stoul(line, nullptr, 16);
        }
    }

    return total;
}
