/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Calls that wait must sleep, on no timer, and be woken by what they wait for
 */

#include "ring_sharing_fixture.h"

#include <array>
#include <future>
#include <sys/resource.h>
#include <unistd.h>

/* A call that waits in a thread of its own */
class waiter {
public:
    explicit waiter(const std::function<ucs_status_t()> &call) :
        m_status(std::async(std::launch::async, [this, call] {
            const ucs_status_t status = call();

            getrusage(RUSAGE_THREAD, &m_usage);
            return status;
        }))
    {
    }

    /* A wait that polled would wake up hundreds of times in this while */
    void expect_blocked() const
    {
        EXPECT_EQ(std::future_status::timeout,
                  m_status.wait_for(std::chrono::milliseconds(60)));
    }

    void expect_woken()
    {
        EXPECT_EQ(std::future_status::ready,
                  m_status.wait_for(
                          std::chrono::duration<double>(MAX_WAIT / 2)));
        EXPECT_OK(m_status.get());
        EXPECT_LT(m_usage.ru_nvcsw, 50);
        EXPECT_LT(m_usage.ru_utime.tv_usec + m_usage.ru_stime.tv_usec, 30000);
    }

private:
    rusage m_usage = {};
    std::future<ucs_status_t> m_status;
};

class ring_sleeper : public ring_sharing_test {
protected:
    static constexpr uint64_t FLAGS[] = {0, UCX_REPLAY_RING_FLAG_THREAD};

    ucs_status_t acquire(double timeout = MAX_WAIT) const
    {
        unsigned slot;
        ticket filled;

        return ucx_replay_acquire(ring, timeout, &slot, &filled);
    }
};
ENGINE_SUITE(ring_sleeper, main_engines);

TEST_P(ring_sleeper, is_woken_by_a_fill_and_by_a_release)
{
    for (const uint64_t flags : FLAGS) {
        create(1, KIB, flags);
        const buffer &batch = host_slot(KIB);

        waiter consumer([&] { return acquire(); });
        consumer.expect_blocked();
        submit(0, batch);
        consumer.expect_woken();

        waiter filler([&] {
            return ucx_replay_submit(ring, 0, batch.at(), KIB,
                                     &transfer_params().within(MAX_WAIT),
                                     nullptr);
        });
        filler.expect_blocked();
        EXPECT_OK(release(0));
        filler.expect_woken();
    }
}

/* The device waits for the stream if the source is pinned, and otherwise the
 * CPU does */
TEST_P(ring_sleeper, is_woken_by_the_device)
{
    SKIP_UNLESS(is_gpu(), "it needs streams");
    for (const uint64_t flags : FLAGS) {
        create(1, KIB, flags);
        for (const buffer *batch :
             {&host_slot(KIB), &allocate(kind::HOST, KIB)}) {
            user_stream stream;

            /* The first transfer of a kind may wait for the whole device */
            EXPECT_OK(wait(submit(0, *batch)));
            EXPECT_OK(release(0));
            stream.pause();
            const ticket held = submit(0, *batch,
                                       transfer_params().after(stream.handle));

            waiter consumer([&] { return wait(held); });
            consumer.expect_blocked();
            stream.resume();
            consumer.expect_woken();
            EXPECT_OK(release(0));
        }
    }

    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_sleeper, is_woken_by_its_owner)
{
    split(
            [&] {
                create(1, KIB, UCX_REPLAY_RING_FLAG_THREAD);
                submit(0, host_slot(KIB));
                for (size_t i = 0; i < std::size(FLAGS); ++i) {
                    invite(*other);
                    sync();
                    EXPECT_OK(release(0));
                }

                sync();
            },
            [&] {
                const buffer &batch = allocate(kind::HOST, KIB);

                for (const uint64_t flags : FLAGS) {
                    attach(0, flags);
                    EXPECT_OK(ucx_replay_submit(ring, 0, batch.at(), KIB,
                                                nullptr, nullptr));

                    waiter collector([&] { return wait(1); });
                    collector.expect_blocked();
                    other->send(bytes());
                    collector.expect_woken();
                    other->receive(sched_yield);
                    close();
                }

                sync();
            });
}

TEST_P(ring_sleeper, takes_over_the_producers_from_a_call_that_returns)
{
    create(1, KIB);
    const std::string handle = share();
    const buffer &batch      = allocate(kind::HOST, KIB);
    ucx_replay_ring_h guest  = nullptr;

    waiter first([&] {
        return (acquire(0.1) == UCS_ERR_TIMED_OUT) ? UCS_OK : UCS_ERR_IO_ERROR;
    });
    usleep(10000);
    waiter second([&] { return acquire(); });
    first.expect_woken();

    ASSERT_EQ(UCS_OK, try_attach(handle, &guest, 0, MAX_WAIT / 2,
                                 UCX_REPLAY_RING_FLAG_THREAD));
    EXPECT_OK(ucx_replay_submit(guest, 0, batch.at(), KIB, nullptr, nullptr));
    second.expect_woken();
    spin_until(
            [&] {
                return ucx_replay_ticket_query(guest, 1, nullptr) == UCS_OK;
            },
            [this] { step_while_waiting(); });
    EXPECT_OK(ucx_replay_ring_close(guest));
}

/* Together, the guests send more requests than the owner's mailbox holds */
TEST_P(ring_sleeper, is_woken_by_room_to_send)
{
    create(0, 0, UCX_REPLAY_RING_FLAG_THREAD);
    const table rows                        = add_table(kind::HOST, 10, 8);
    const uint64_t row                      = 0;
    std::array<ucx_replay_ring_h, 6> guests = {};

    for (ucx_replay_ring_h &guest : guests) {
        ASSERT_EQ(UCS_OK, try_attach(share(), &guest, KIB, MAX_WAIT,
                                     UCX_REPLAY_RING_FLAG_THREAD));
    }

    for (unsigned i = 0; i < 500; ++i) {
        for (ucx_replay_ring_h guest : guests) {
            ASSERT_EQ(UCS_OK, send_rows(guest, rows.id, &row, sizeof(row)));
        }
    }

    for (ucx_replay_ring_h guest : guests) {
        EXPECT_OK(ucx_replay_ring_close(guest));
    }

    EXPECT_EQ(500 * guests.size(), attributes(rows).num_appended);
}
