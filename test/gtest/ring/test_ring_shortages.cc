/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A ring outlives a shortage, and gives back what a producer leaves behind */

#include "ring_sharing_fixture.h"
#include "scoped_limit.h"

#include <fstream>

static size_t address_space()
{
    size_t num_pages = 0;

    std::ifstream("/proc/self/statm") >> num_pages;
    return num_pages * getpagesize();
}

class ring_shortage : public ring_sharing_test {
protected:
    static constexpr size_t ROW = KIB, NUM_ROWS = 4096;

    ucs_status_t send_and_wait(ucx_replay_table_t id, const buffer &rows) const
    {
        ticket issued;
        const ucs_status_t status = send_rows(ring, id, rows.at(), rows.size(),
                                              &issued);

        return (status == UCS_OK) ? wait(issued) : status;
    }
};
ENGINE_SUITE(ring_shortage, main_engines);

/* For a producer's first large transfer, the owner must take a file from it */
TEST_P(ring_shortage, of_fds_in_the_owner_fails_a_producer_only_meanwhile)
{
    split(
            [&] {
                create(0, 0, UCX_REPLAY_RING_FLAG_THREAD);
                table rows = add_table(target_kind(), NUM_ROWS, ROW);
                invite(*other);
                other->send(rows.id);
                rows.expect_append(receive());
                {
                    const scoped_limit shortage(RLIMIT_NOFILE, fd_limit(0));
                    sync();
                    sync();
                }
                sync();
                rows.expect_append(receive());
                expect_log("ulimit -n");
                EXPECT_TRUE(all_buffers_are_right());
                await_producers(1);
                sync();
            },
            [&] {
                const buffer &small = allocate(kind::HOST, ROW),
                             &large = allocate(kind::HOST, MIB);
                attach();
                const ucx_replay_table_t id = number_in(receive());
                EXPECT_OK(send_and_wait(id, small));
                other->send(small.model);
                sync();
                EXPECT_REFUSED(UCS_ERR_EXCEEDS_LIMIT, "to the owner has failed",
                               send_and_wait(id, large));
                sync();
                sync();
                EXPECT_OK(send_and_wait(id, large));
                other->send(large.model);
                sync();
            });
}

/* The last of them is for the connection on which the owner answers */
TEST_P(ring_shortage, of_each_fd_that_attaching_needs_is_reported_at_once)
{
    split(
            [&] {
                create(0, 0, UCX_REPLAY_RING_FLAG_THREAD);
                const std::string handle = share();
                other->send(bytes(handle.begin(), handle.end()));
                sync();
                close();
                take_log();
            },
            [&] {
                const bytes text = receive();
                const std::string handle(text.begin(), text.end());
                ucs_status_t status = UCS_ERR_EXCEEDS_LIMIT;
                ucx_replay_ring_h guest;

                UCS_CHECK(try_attach(handle, &guest));
                EXPECT_OK(ucx_replay_ring_close(guest));
                for (int spare = 0; (spare < 30) && (status != UCS_OK);
                     ++spare) {
                    const scoped_limit shortage(RLIMIT_NOFILE, fd_limit(spare));
                    status = try_attach(handle, &guest);
                    EXPECT_NE(UCS_ERR_TIMED_OUT, status) << spare;
                }

                UCS_CHECK(status);
                EXPECT_OK(ucx_replay_ring_close(guest));
                expect_log("ulimit -n");
                sync();
            });
}

TEST_P(ring_shortage, of_memory_fails_a_transfer_only_meanwhile)
{
    SKIP_UNLESS(!IS_SANITIZED && !is_gpu(),
                "a sanitizer or a driver may abort without address space");
    create(1, MIB);
    const table rows     = add_table(kind::HOST, NUM_ROWS, ROW);
    const uint64_t index = 7;
    ticket issued;
    {
        const scoped_limit shortage(RLIMIT_AS, address_space() + MIB);
        const ucs_status_t status = ucx_replay_gather(ring, 0, &rows.id, 1,
                                                      &index, sizeof(index), 1,
                                                      nullptr, &issued);
        EXPECT_REFUSED(UCS_ERR_NO_MEMORY, "Cannot allocate memory",
                       (status == UCS_OK) ? wait(issued) : status);
        if (status == UCS_OK) {
            EXPECT_OK(release(0));
        }
    }

    EXPECT_OK(wait(gather(0, {rows}, {index})));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_shortage, is_not_caused_by_the_windows_of_producers_that_have_gone)
{
    static constexpr size_t WINDOW = 256 * MIB;
    SKIP_UNLESS(!IS_SANITIZED && !is_gpu(), "it watches the address space");
    std::vector<ucx_replay_ring_h> guests(4);

    create(0, 0, UCX_REPLAY_RING_FLAG_THREAD);
    for (ucx_replay_ring_h &guest : guests) {
        UCS_CHECK(try_attach(share(), &guest, WINDOW));
    }

    const size_t with_windows = address_space();
    for (ucx_replay_ring_h guest : guests) {
        EXPECT_OK(ucx_replay_ring_close(guest));
    }

    await_producers(0);
    EXPECT_LE(address_space(), with_windows - (guests.size() * WINDOW));
}
