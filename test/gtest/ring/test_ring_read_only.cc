/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tables and sources that must not be written to */

#include "ring_fixture.h"

#include <sys/mman.h>

class ring_read_only : public ring_test {
protected:
    static constexpr size_t NUM_ROWS = 256, ROW_SIZE = KIB;

    void SetUp() override
    {
        ring_test::SetUp();
        create(1, NUM_ROWS * ROW_SIZE, UCX_REPLAY_RING_FLAG_THREAD);
    }

    table adopt(buffer &memory, uint64_t flags = 0)
    {
        const ucx_replay_table_params_t params = {
            UCX_REPLAY_TABLE_FIELD_ADDRESS | UCX_REPLAY_TABLE_FIELD_FLAGS,
            memory.at(), flags, 0};
        table added = {0, &memory, ROW_SIZE};

        UCS_CHECK(ucx_replay_table_add(ring, NUM_ROWS, ROW_SIZE, &params,
                                       &added.id));
        return added;
    }

    /* Checks that the table can be read in both ways, and written in none */
    void expect_read_only(const table &rows)
    {
        const buffer &source = allocate(kind::HOST, ROW_SIZE);
        const void *row      = source.at();
        char handle[UCX_REPLAY_HANDLE_SIZE];
        ucx_replay_ring_h producer;

        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is read-only",
                       ucx_replay_append(ring, &rows.id, 1, &row, &ROW_SIZE,
                                         nullptr, nullptr));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the destination at",
                       ucx_replay_submit(ring, UCX_REPLAY_NO_SLOT, row,
                                         ROW_SIZE,
                                         &transfer_params().into(*rows.memory),
                                         nullptr));

        UCS_CHECK(ucx_replay_ring_share(ring, handle));
        UCS_CHECK(ucx_replay_ring_attach(handle, nullptr, &producer));
        EXPECT_OK(ucx_replay_append(producer, &rows.id, 1, &row, &ROW_SIZE,
                                    nullptr, nullptr));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is read-only",
                       ucx_replay_ring_close(producer));
        EXPECT_EQ(0u, attributes(rows).num_issued);

        EXPECT_OK(wait(submit(0, *rows.memory)));
        EXPECT_TRUE(all_buffers_are_right());
        EXPECT_OK(release(0));
        EXPECT_OK(wait(gather(0, {rows}, {NUM_ROWS - 1, 0, 7, 7})));
        EXPECT_TRUE(all_buffers_are_right());
        EXPECT_OK(release(0));
    }
};
ENGINE_SUITE(ring_read_only, all_engines);

TEST_P(ring_read_only, by_its_flag)
{
    const ucx_replay_table_params_t no_rows = {UCX_REPLAY_TABLE_FIELD_FLAGS,
                                               nullptr,
                                               UCX_REPLAY_TABLE_FLAG_READ_ONLY,
                                               0};
    ucx_replay_table_t id;

    for (const kind type : {kind::HOST, target_kind()}) {
        expect_read_only(adopt(allocate(type, NUM_ROWS * ROW_SIZE),
                               UCX_REPLAY_TABLE_FLAG_READ_ONLY));
    }

    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "needs the address",
                   ucx_replay_table_add(ring, 1, 1, &no_rows, &id));
}

TEST_P(ring_read_only, by_its_mapping_or_a_part_of_it)
{
    for (const size_t start : {0ul, NUM_ROWS * ROW_SIZE / 2}) {
        buffer &memory = allocate(kind::SHARED, NUM_ROWS * ROW_SIZE);

        ASSERT_EQ(0,
                  mprotect(memory.at(start), memory.size() - start, PROT_READ));
        expect_read_only(adopt(memory));
    }
}
