/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Puts and gets that complete although the peer does not make progress */

#include "partner.h"
#include "sleeper.h"

#include <cstring>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <random>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Has the kernel refuse process_vm_readv and process_vm_writev for good, as a
 * container or Yama would */
static void forbid_ptrace()
{
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog program = {std::size(rules), rules};

    EXPECT_EQ(0, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_EQ(0, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

class direct : public pair_test {
protected:
    void SetUp() override
    {
        pair_test::SetUp();
        prctl(PR_SET_PTRACER, getppid());
    }

    /* Waits for the other process's word, with no progress */
    bytes compute() const
    {
        return other->receive([] { usleep(200); });
    }

    void progress_for(double seconds) const
    {
        for (const stopwatch clock; clock.seconds() < seconds;) {
            e->progress();
        }
    }

    void get(const place &local, const place &remote, size_t length) const
    {
        UCS_CHECK(e->retry([&] { return e->get(local, remote, length); }));
    }

    /* The child owns a buffer, and is stopped while the parent uses it. It then
     * catches up, and checks the buffer. */
    void with_stopped_owner(kind type, size_t size,
                            const std::function<void(const place &)> &use)
    {
        split(
                [&] {
                    connect_pair();
                    const place remote = accept();
                    other->stop();
                    use(remote);
                    finish();
                    other->resume();
                    EXPECT_OK(e->retry([&] { return send_number(e->ep, 0); }));
                    report_model(remote);
                    sync();
                },
                [&] {
                    const place owned = registered(type, size);
                    connect_pair();
                    offer(owned);
                    expect_model(owned);
                    e->wait([&] { return !e->messages.empty(); });
                    EXPECT_TRUE(all_buffers_are_right());
                    sync();
                });
    }
};

TEST_P(direct, sleeping_reader_gets_from_a_stopped_owner)
{
    static constexpr size_t SIZE = (17 * MIB) + 3;

    with_stopped_owner(kind::HOST, SIZE, [this](const place &remote) {
        const place local = target(SIZE);
        completion comp;

        EXPECT_EQ(UCS_INPROGRESS,
                  e->get(local + 1, remote + 2, SIZE - 2, &comp));
        sleeper(*e).sleep_until([&] { return comp.num_calls > 0; });
        EXPECT_OK(comp.status);
    });
}

TEST_P(direct, every_operation_goes_on_after_the_fifo_is_full)
{
    with_stopped_owner(kind::HOST, 4 * MIB, [this](const place &remote) {
        const place near = target(4 * MIB), host = pageable(MIB);
        const auto unpack = [](void *dst, const void *src, size_t length) {
            memcpy(dst, src, length);
        };
        completion comp;

        for (size_t at = 0; at < MIB; at += 4 * KIB) {
            UCS_CHECK(e->retry(
                    [&] { return e->put(remote + at, host + at, 4 * KIB); }));
        }

        UCS_CHECK(e->retry(
                [&] { return e->put(remote + MIB, near, (3 * MIB) - 9); }));
        EXPECT_OK(uct_ep_fence(e->ep, 0));
        EXPECT_OK(e->retry(
                [&] { return e->put_short(remote + 5, near + 7, 9000); }));
        EXPECT_OK(
                e->retry([&] { return e->get_short(near + 1, remote, 100); }));
        get(near + 200, remote + 3, 3 * MIB);
        UCS_CHECK(e->retry([&] {
            return uct_ep_get_bcopy(e->ep, unpack, host.pointer(), 500,
                                    (remote + 77).address(), remote.keys.rkey,
                                    &comp);
        }));
        host.expect(remote + 77, 500);
        EXPECT_OK(e->wait(comp));
    });
}

/* Only after a run of answered puts are buffered ones packed into the FIFO */
TEST_P(direct, buffered_puts_are_taken_over_from_an_owner_that_stops)
{
    with_stopped_owner(kind::HOST, MIB, [this](const place &remote) {
        const place host    = pageable(MIB);
        const auto put_rows = [&](size_t shift) {
            for (size_t at = 0; at < (MIB - 4096); at += 1001) {
                UCS_CHECK(e->retry([&] {
                    return e->put_bcopy(remote + at, host + at + shift, 1001);
                }));
            }
            EXPECT_OK(uct_ep_fence(e->ep, 0));
        };

        other->resume();
        put_rows(0);
        EXPECT_OK(e->flush());
        other->stop();
        put_rows(1);
        put_rows(2);
    });
}

TEST_P(direct, put_that_was_taken_over_does_not_land_again)
{
    with_stopped_owner(kind::HOST, MIB, [this](const place &remote) {
        for (int round = 0; round < 2; ++round) {
            UCS_CHECK(e->put(remote, pageable(100), 100));
            UCS_CHECK(e->put(remote + 100, registered(kind::SHARED, MIB),
                             MIB / 4));
            UCS_CHECK(e->put(remote + (MIB / 2), pageable(MIB), MIB / 2));
            finish();
        }
    });
}

TEST_P(direct, fenced_put_waits_for_an_unread_message)
{
    split(
            [this] {
                connect_pair();
                const place remote = accept();
                other->stop();
                EXPECT_OK(send_number(e->ep, 0));
                EXPECT_OK(uct_ep_fence(e->ep, 0));
                UCS_CHECK(e->put(remote, pageable(8), 8));
                progress_for(0.05);
                EXPECT_EQ(UCS_INPROGRESS, e->poll_flush(false));
                other->resume();
                finish();
                sync();
            },
            [this] {
                connect_pair();
                offer(pinned(8));
                sync();
            });
}

TEST_P(direct, short_puts_land_while_both_sides_only_watch_memory)
{
    const role both = [this] {
        const place own = pinned(1), word = pageable(1);
        const volatile uint8_t *seen = own.pointer();

        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        *own.pointer() = 0;
        connect_pair();
        offer(own);
        const place remote = accept();
        for (uint8_t turn = 1; turn < 40; ++turn) {
            if (partner::is_child() == (turn % 2)) {
                *word.pointer() = turn;
                EXPECT_OK(e->put_short(remote, word, 1));
            } else {
                spin_until([&] { return *seen == turn; }, sched_yield);
            }

            if (turn == 20) {
                progress_for(0.01);
                sync();
            }
        }
        sync();
    };

    split(both, both);
}

TEST_P(direct, without_ptrace_only_private_memory_waits)
{
    split(
            [this] {
                const place shared  = registered(kind::SHARED, 3 * MIB),
                            segment = registered(kind::SYSV, 3 * MIB);
                connect_pair();
                offer(shared);
                offer(segment);
                offer(pinned(KIB));
                shared.memory->model  = compute();
                segment.memory->model = compute();
                EXPECT_TRUE(all_buffers_are_right());
                sync();
            },
            [this] {
                const place local = target(3 * MIB);
                forbid_ptrace();
                connect_pair();
                const place shared = accept(), segment = accept(),
                            hidden = accept();
                progress_for(0.01);
                for (const place &remote : {shared, segment}) {
                    get(local, remote + 5, (3 * MIB) - 5);
                    finish();
                    UCS_CHECK(e->put(remote + 4097, local + 9, MIB));
                    finish();
                }

                get(local, hidden, KIB);
                progress_for(0.05);
                EXPECT_EQ(UCS_INPROGRESS, e->poll_flush(false));
                report_model(shared);
                report_model(segment);
                finish();
                sync();
            },
            child_has::THIS_ENGINE);
}

TEST_P(direct, key_range_and_access_are_checked)
{
    split(
            [this] {
                const place local = pageable(KIB);
                connect_pair();
                const place readable = accept(), writable = accept(),
                            stale                                = accept();
                const std::function<ucs_status_t()> operations[] = {
                    [&] { return e->put(readable + 8, local, 8); },
                    [&] { return e->get(pageable(8), writable + 8, 8); },
                    [&] { return e->put(stale + 8, local, 8); },
                    [&] { return e->get(pageable(8), stale + 8, 8); },
                    [&] { return e->put(writable + 7, local, 8); },
                    [&] { return e->get(pageable(8), readable + 101, 8); }};
                sync();
                other->stop();
                for (const auto &operation : operations) {
                    e->reconnect(other_address);
                    UCS_CHECK(operation());
                    progress_for(0.02);
                    EXPECT_EQ(UCS_INPROGRESS, e->poll_flush(false));
                }
                other->resume();
                other->send(bytes());
            },
            [this] {
                buffer &whole        = allocate(kind::HOST, KIB);
                const auto part_with = [&](unsigned access) {
                    return place{&whole, 0,
                                 e->register_range(whole.at(8), 100, access)};
                };
                const place stale = part_with(0);
                connect_pair();
                offer(part_with(UCT_MD_MEM_ACCESS_REMOTE_GET));
                offer(part_with(UCT_MD_MEM_ACCESS_REMOTE_PUT));
                offer(stale);
                EXPECT_OK(e->deregister(stale.keys));
                other->send(bytes());
                compute();
                compute();
                EXPECT_TRUE(all_buffers_are_right());
            });
}

/* The owner leaves in the middle of its reply, and frees the source as soon as
 * it hears that the get is done, before its next progress */
TEST_P(direct, half_answered_get_completes_and_its_source_may_go)
{
    static constexpr size_t SIZE = 16 * MIB;

    split(
            [this] {
                const place local = target(SIZE);
                connect_pair();
                get(local, accept(), SIZE);
                other->send(bytes());
                compute();
                finish();
                other->send(bytes());
                EXPECT_OK(send_number(e->ep, 0));
                sync();
                EXPECT_TRUE(e->failures.empty());
            },
            [this] {
                const place source = registered(kind::SHARED, SIZE);
                struct flock lock  = {F_WRLCK, SEEK_SET, 0, 0, 0};

                /* The lock keeps it from being read in place */
                EXPECT_EQ(0, fcntl(source.memory->file(), F_SETLK, &lock));
                connect_pair();
                offer(source);
                compute();
                e->wait([&] { return e->counter("batches") > 0; });
                other->send(bytes());
                compute();
                EXPECT_EQ(0, mprotect(source.pointer(), SIZE, PROT_NONE));
                e->wait([&] { return !e->messages.empty(); });
                sync();
                EXPECT_EQ(0, mprotect(source.pointer(), SIZE, PROT_READ));
            });
}

TEST_P(direct, shared_source_is_mapped_for_next_time_and_never_read_stale)
{
    static constexpr size_t SIZE = 2 * MIB;

    split(
            [this] {
                const place local = target(SIZE);
                connect_pair();
                for (int round = 0; round < 3; ++round) {
                    const place source  = accept();
                    const size_t blocks = mapped_size("replay_copy bounce");
                    get(local, source, SIZE);
                    finish();
                    EXPECT_TRUE((round != 1) ||
                                (blocks == mapped_size("replay_copy bounce")));
                    other->send(bytes());
                    if (round == 0) {
                        e->wait([] {
                            return mapped_size("test buffer") == SIZE;
                        });
                        sync();
                    }
                }
            },
            [this] {
                place source = registered(kind::SHARED, SIZE);
                connect_pair();
                offer(source);
                compute();
                sync();

                source.memory->refill();
                offer(source);
                compute();

                EXPECT_OK(e->deregister(source.keys));
                EXPECT_EQ(source.pointer(),
                          mmap(source.pointer(), SIZE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
                source.memory->refill();
                offer(e->register_buffer(*source.memory));
                compute();
            });
}

/* The owner comes and goes at random, so takeovers race with its answers */
TEST_P(direct, owner_that_comes_and_goes_changes_no_byte)
{
    static constexpr size_t SIZE = 6 * MIB;
    std::mt19937 random(partner::is_child());

    split(
            [&] {
                const place near = target(SIZE), host = pageable(SIZE);
                connect_pair();
                const place remotes[] = {accept(), accept()};
                for (int i = 0; i < 400; ++i) {
                    const size_t length = 1 + (random() % (size_t(SIZE / 2) >>
                                                           (random() % 16)));
                    const place remote  = remotes[random() % 2] +
                                         (random() % (SIZE - length));
                    const place local = ((random() % 2) ? near : host) +
                                        (random() % (SIZE - length));
                    const bool is_put = random() % 2;
                    UCS_CHECK(e->retry([&] {
                        return is_put ? e->put(remote, local, length) :
                                        e->get(local, remote, length);
                    }));
                    EXPECT_OK(e->flush());
                }
                finish();
                report_model(remotes[0]);
                report_model(remotes[1]);
                sync();
            },
            [&] {
                const place owned[] = {pinned(SIZE),
                                       registered(kind::SHARED, SIZE)};
                connect_pair();
                offer(owned[0]);
                offer(owned[1]);
                while (!other->has_message()) {
                    for (unsigned polls = random() % 200; polls > 0; --polls) {
                        e->progress();
                    }
                    usleep(random() % 5000);
                }
                expect_model(owned[0]);
                expect_model(owned[1]);
                sync();
                EXPECT_TRUE(all_buffers_are_right());
            });
}

ENGINE_SUITE(direct, main_engines);
