/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Other processes and threads that fill a ring and append to its tables */

#include "ring_sharing_fixture.h"

#include <fstream>

#include <cstring>
#include <random>
#include <unistd.h>

class ring_producer : public ring_sharing_test {};
ENGINE_SUITE(ring_producer, main_engines);

TEST_P(ring_producer, submits_with_no_context_and_waits_for_its_slot)
{
    constexpr size_t size    = (3 * MIB) + 5;
    constexpr unsigned ticks = 9;

    split(
            [&] {
                create(2, size);
                invite(*other);
                buffer &consumed = allocate(target_kind(), size);
                const std::vector<bytes> batches = {receive(), receive(),
                                                    receive()};
                const user_stream stream;

                for (unsigned tick = 0; tick < ticks; ++tick) {
                    unsigned slot;
                    ticket filled;

                    ASSERT_EQ(UCS_OK, ucx_replay_acquire(ring, MAX_WAIT, &slot,
                                                         &filled));
                    EXPECT_OK(ucx_replay_stream_wait(ring, filled,
                                                     stream.handle));
                    stream.copy(consumed, *slots[slot], size);
                    EXPECT_OK(ucx_replay_release(ring, slot, stream.handle));
                    stream.finish();
                    EXPECT_BYTES(batches[tick % 3], consumed.read());
                    EXPECT_OK(wait(filled));
                    EXPECT_EQ(tick, details(filled).tick);
                    EXPECT_TRUE(details(filled).path & UCX_REPLAY_PATH_REMOTE);
                }
            },
            [&] {
                attach(2 * size);
                const buffer *batches[] = {&allocate(kind::HOST, size),
                                           &allocate(kind::SHARED, size),
                                           &host_slot(size, kind::SHARED)};

                for (const buffer *batch : batches) {
                    other->send(batch->model);
                }

                for (unsigned tick = 0; tick < ticks; ++tick) {
                    EXPECT_OK(ucx_replay_submit(
                            ring, UCX_REPLAY_ANY_SLOT, batches[tick % 3]->at(),
                            size, &transfer_params().about(tick, 0, 0).timed(),
                            nullptr));
                }

                EXPECT_OK(wait(ticks));
                EXPECT_EQ(0u, details(ticks).slot);
                EXPECT_GT(details(ticks).device_duration, 0);
                EXPECT_FALSE(has_gpu() && gpu().has_primary_context(0));
            },
            child_has::NO_CONTEXT);
}

TEST_P(ring_producer, appends_while_the_owner_makes_no_call)
{
    constexpr size_t ticks = 300;

    split(
            [&] {
                create(0, 0, UCX_REPLAY_RING_FLAG_THREAD);
                table wide   = add_table(target_kind(), 1000, 1720),
                      narrow = add_table(kind::HOST, 1000, 4);

                invite(*other);
                for (table *rows : {&wide, &narrow}) {
                    rows->expect_append(other->receive([] { usleep(1000); }));
                    EXPECT_EQ(rows->head, attributes(*rows).head);
                }

                EXPECT_TRUE(all_buffers_are_right());

                /* Both this thread and the ring's are idle, so they should use
                 * no CPU */
                const double before = cpu_seconds();
                usleep(300000);
                EXPECT_LT(cpu_seconds() - before, 0.1);
                sync();
            },
            [&] {
                const ucx_replay_table_t tables[] = {1, 2};
                const buffer &wide     = allocate(kind::HOST, ticks * 7 * 1720);
                const buffer &narrow   = allocate(kind::HOST, ticks * 7 * 4);
                const size_t lengths[] = {7ul * 1720, 7ul * 4};

                /* The window is not a multiple of a transfer's size, so the
                 * transfers wrap around in it */
                attach(100000, UCX_REPLAY_RING_FLAG_THREAD);
                for (size_t tick = 0; tick < ticks; ++tick) {
                    const void *sources[] = {wide.at(tick * lengths[0]),
                                             narrow.at(tick * lengths[1])};
                    EXPECT_OK(ucx_replay_append(ring, tables, 2, sources,
                                                lengths, nullptr, nullptr));
                }

                EXPECT_OK(wait(ticks));
                other->send(wide.model);
                other->send(narrow.model);
                sync();
            });
}

/* Each append repeats one byte value, and the table holds three appends. So a
 * partial append would leave two values in one third of the table. */
TEST_P(ring_producer, leaves_no_partial_rows_when_it_is_killed)
{
    constexpr size_t row_size = 4 * KIB, length = 4 * MIB;

    if (partner::is_child()) {
        partner parent;
        bytes rows(length);
        ticket issued = 0;

        other = &parent;
        attach();
        for (uint8_t value = 1;; ++value) {
            memset(rows.data(), value, length);
            UCS_CHECK(send_rows(ring, 1, rows.data(), length, &issued));
            UCS_CHECK(wait(issued));
        }
    }

    create(1, row_size);
    const table rows = add_table(target_kind(), 3 * length / row_size,
                                 row_size);
    const user_stream stream;
    std::minstd_rand random;
    size_t num_fds = 0;

    write(*rows.memory, bytes(3 * length));
    for (int victim = 0; victim < (IS_SANITIZED ? 2 : 5); ++victim) {
        {
            partner child(child_has::NO_DRIVER);
            const ticket enough = attributes().completed + 4;

            invite(child);
            spin_until([&] { return attributes().completed >= enough; },
                       sched_yield);
            for (unsigned steps = random() % 300; steps > 0; --steps) {
                step_while_waiting();
            }
        }

        await_producers(0);
        EXPECT_OK(ucx_replay_stream_wait(ring, attributes().issued,
                                         stream.handle));
        stream.finish();
        EXPECT_OK(wait(attributes().issued));
        EXPECT_EQ(0u, attributes(rows).num_appended % (length / row_size));

        const bytes content = rows.memory->read();
        for (size_t start = 0; start < content.size(); start += length) {
            EXPECT_EQ(0,
                      memcmp(&content[start], &content[start + 1], length - 1));
        }

        num_fds = (victim == 0) ? count_fds() : num_fds;
    }

    spin_until([&] { return count_fds() <= num_fds; },
               [this] { step_while_waiting(); });
}

TEST_P(ring_producer, learns_that_its_owner_has_died)
{
    if (partner::is_child()) {
        const partner parent;

        create(1, KIB, UCX_REPLAY_RING_FLAG_THREAD);
        invite(parent);
        pause();
    }

    partner owner(child_has::NO_DRIVER);
    const buffer &batch = allocate(kind::HOST, KIB);
    const auto fill     = [&] {
        return ucx_replay_submit(ring, 0, batch.at(), KIB, nullptr, nullptr);
    };

    other = &owner;
    attach();
    EXPECT_OK(fill());
    EXPECT_OK(fill());
    EXPECT_OK(wait(1));
    EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(2, MOMENT));

    owner.kill();
    EXPECT_REFUSED(UCS_ERR_CONNECTION_RESET, "to the owner has failed",
                   wait(2, 2));
    EXPECT_REFUSED(UCS_ERR_CONNECTION_RESET, "to the owner has failed", fill());
}

/* These producers are in the owner's process, which is quicker to set up */
class ring_guest : public ring_producer {
protected:
    void SetUp() override
    {
        ring_producer::SetUp();
        create(1, 1000, UCX_REPLAY_RING_FLAG_THREAD);
        rows = add_table(target_kind(), 10, 100);
    }

    table rows;
    ucx_replay_ring_h guest = nullptr;
};
ENGINE_SUITE(ring_guest, main_engines);

TEST_P(ring_guest, is_told_of_its_mistakes_and_can_go_on)
{
    const buffer &source = allocate(kind::HOST, 3000);
    ticket issued        = 0;

    ASSERT_EQ(UCS_OK, try_attach(" " + share() + "\r\n", &guest, 2000));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "a slot has 1000",
                   ucx_replay_submit(guest, 0, source.at(), 1001, nullptr,
                                     nullptr));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "no slot 1",
                   ucx_replay_submit(guest, 1, source.at(), 1, nullptr,
                                     nullptr));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "window of 2000",
                   send_rows(guest, rows.id, source.at(), 3000));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "not for a producer",
                   ucx_replay_release(guest, 0, nullptr));

    EXPECT_OK(send_rows(guest, 77, source.at(), 100, &issued));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "there is no table 77",
                   ucx_replay_ticket_wait(guest, issued, MAX_WAIT));
    EXPECT_OK(send_rows(guest, rows.id, source.at(), 150, &issued));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "cannot append 150",
                   ucx_replay_ticket_wait(guest, issued, MAX_WAIT));

    EXPECT_OK(send_rows(guest, rows.id, source.at(), 300));
    rows.expect_append(bytes(source.at(), source.at(300)));

    /* Closing reports the one failure whose ticket nobody waited for */
    EXPECT_OK(send_rows(guest, rows.id, source.at(), 1));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "cannot append 1 ",
                   ucx_replay_ring_close(guest));
    EXPECT_EQ(3u, attributes(rows).size);
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_guest, needs_the_handle_of_a_ring_that_answers)
{
    const std::string handle = share();

    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is no handle",
                   try_attach("", &guest));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "of another release",
                   try_attach("ucx-replay-999-00", &guest));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "cut short",
                   try_attach(handle.substr(0, 50), &guest));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "damaged",
                   try_attach(handle + "x", &guest));
    /* A kernel that always overcommits may grant any window on the host */
    if (is_gpu() ||
        (std::ifstream("/proc/sys/vm/overcommit_memory").get() != '1')) {
        EXPECT_REFUSED(UCS_ERR_NO_MEMORY, "why it refused",
                       try_attach(handle, &guest, 60ul << 40));
    }

    create(0, 0);
    EXPECT_REFUSED(UCS_ERR_UNREACHABLE, "has closed",
                   try_attach(handle, &guest));
    EXPECT_REFUSED(UCS_ERR_TIMED_OUT, "did not answer",
                   try_attach(share(), &guest, 0, MOMENT));
    close();
    EXPECT_EQ(nullptr, guest);
}

TEST_P(ring_guest, does_not_wait_for_ever_for_a_slot)
{
    const buffer &source = allocate(kind::HOST, 1000);

    submit(0, source);
    for (const bool owner_closes : {false, true}) {
        ASSERT_EQ(UCS_OK, try_attach(share(), &guest, 1000, 1,
                                     UCX_REPLAY_RING_FLAG_THREAD));
        EXPECT_OK(ucx_replay_submit(guest, 0, source.at(), 1000, nullptr,
                                    nullptr));
        EXPECT_EQ(UCS_ERR_TIMED_OUT, ucx_replay_ticket_wait(guest, 1, MOMENT));
        if (owner_closes) {
            close();
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
                      ucx_replay_ticket_wait(guest, 1, MAX_WAIT));
        }

        EXPECT_REFUSED(owner_closes ? UCS_OK : UCS_ERR_TIMED_OUT, "1 transfers",
                       ucx_replay_ring_close(guest));
    }
}

TEST_P(ring_guest, stops_copying_before_its_owner_frees_the_window)
{
    const buffer &source = allocate(kind::HOST, 16 * MIB);

    create(1, source.size(), UCX_REPLAY_RING_FLAG_THREAD);
    ASSERT_EQ(UCS_OK, try_attach(share(), &guest));
    EXPECT_OK(ucx_replay_submit(guest, 0, source.at(), source.size(), nullptr,
                                nullptr));
    close();
    EXPECT_REFUSED(UCS_ERR_CONNECTION_RESET, "to the owner has failed",
                   ucx_replay_ring_close(guest));
}

TEST_P(ring_guest, shares_the_slots_fairly_with_others)
{
    constexpr unsigned num_guests = 4, ticks = 20;
    std::vector<ucx_replay_ring_h> guests(num_guests);
    std::vector<unsigned> counts(num_guests);
    const buffer &source = allocate(kind::HOST, 8);

    submit(0, source);
    for (unsigned i = 0; i < num_guests; ++i) {
        ASSERT_EQ(UCS_OK, try_attach(share(), &guests[i], KIB, MAX_WAIT,
                                     UCX_REPLAY_RING_FLAG_THREAD));
        for (unsigned tick = 0; tick < ticks; ++tick) {
            EXPECT_OK(ucx_replay_submit(guests[i], 0, source.at(), 8,
                                        &transfer_params().about(tick, i, 0),
                                        nullptr));
        }
    }

    EXPECT_EQ(UCS_ERR_TIMED_OUT,
              ucx_replay_ticket_wait(guests.back(), 1, 10 * MOMENT));
    for (unsigned turn = 0; turn < (num_guests * ticks); ++turn) {
        unsigned slot;
        ticket filled;

        EXPECT_OK(release(0));
        ASSERT_EQ(UCS_OK, ucx_replay_acquire(ring, MAX_WAIT, &slot, &filled));
        EXPECT_OK(wait(filled));
        EXPECT_EQ(counts[details(filled).seed]++, details(filled).tick);
    }

    /* No producer had all its fills served while another was still waiting */
    EXPECT_GE(details(attributes().issued - num_guests + 1).tick, ticks / 2);
    for (ucx_replay_ring_h one : guests) {
        EXPECT_OK(ucx_replay_ring_close(one));
    }

    await_producers(0);
}
