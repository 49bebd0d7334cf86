/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Gathering from tables, and appending to them */

#include "ring_fixture.h"
#include "seeds.h"

#include <numeric>
#include <random>

class ring_tables : public ring_test {
protected:
    size_t below(size_t end)
    {
        return m_random() % end;
    }

    std::vector<uint64_t> draw(size_t count, size_t num_rows)
    {
        std::vector<uint64_t> indices(count);

        std::generate(indices.begin(), indices.end(),
                      [&] { return below(num_rows); });
        return indices;
    }

    kind any_kind()
    {
        return below(2) ? target_kind() : kind::HOST;
    }

    ucs_status_t gather_stored(const std::vector<table> &tables,
                               const buffer &indices, size_t index_size,
                               const transfer_params &params, ticket *issued)
    {
        return ucx_replay_gather(ring, 0, ids(tables).data(), tables.size(),
                                 indices.at(), index_size,
                                 indices.size() / index_size, &params, issued);
    }

    void gather_at_random(const std::vector<table> &tables)
    {
        const size_t num_rows   = tables[0].num_rows();
        const size_t run_length = below(2) ?
                                          1 :
                                          (1 + below(std::min(num_rows, 9ul)));
        const size_t index_size = below(2) ? 4 : 8;
        const auto indices      = draw(1 + below((run_length == 1) ? 200 : 40),
                                       num_rows);
        std::vector<size_t> offsets(tables.size());
        transfer_params params = transfer_params().in_runs_of(run_length);
        size_t end             = 0;

        for (size_t i = tables.size(); i-- > 0;) {
            offsets[i] = end + below(20);
            end        = offsets[i] +
                  (indices.size() * run_length * tables[i].row_size);
        }

        if (below(2)) {
            params.at(offsets);
        }

        EXPECT_OK(gather_stored(tables, store(any_kind(), indices, index_size),
                                index_size, params, nullptr));
        expect_gather(0, tables, indices, params);
        EXPECT_OK(release(0));
    }

    void append_at_random(std::vector<table> &tables)
    {
        const size_t count = 1 + below(tables[0].num_rows());
        std::vector<const void *> sources;
        std::vector<size_t> lengths;

        for (table &to : tables) {
            const size_t length = count * to.row_size;
            const buffer &rows  = below(2) ? host_slot(length) :
                                             allocate(any_kind(), length);

            sources.push_back(rows.at());
            lengths.push_back(length);
            to.expect_append(rows.model);
        }

        EXPECT_OK(ucx_replay_append(ring, ids(tables).data(), tables.size(),
                                    sources.data(), lengths.data(), nullptr,
                                    nullptr));
    }

    std::mt19937_64 m_random;
};
ENGINE_SUITE(ring_tables, all_engines);

TEST_P(ring_tables, match_a_model_whatever_is_done_to_them)
{
    static const size_t sizes[] = {1,   4,   8,   12,   16,  17,
                                   100, 868, 897, 1720, 4097};

    for_seeds(24, [this](unsigned seed) {
        m_random.seed(seed);
        create(1, 5 * MIB,
               below(2) ? UCX_REPLAY_RING_FLAG_THREAD :
                          UCX_REPLAY_RING_FLAG_TIMED);

        const size_t num_rows = 1 + below(below(2) ? 5 : 100);
        std::vector<table> tables(1 + below(3));
        for (table &one : tables) {
            one = add_table(any_kind(), num_rows,
                            sizes[below(std::size(sizes))]);
        }

        for (int step = 0; step < 8; ++step) {
            below(3) ? gather_at_random(tables) : append_at_random(tables);
        }

        EXPECT_OK(wait(attributes().issued));
        EXPECT_EQ(tables[0].head, attributes(tables[0]).head);
        EXPECT_TRUE(all_buffers_are_right());
        close();
        clear();
    });
}

TEST_P(ring_tables, give_more_rows_than_a_tile_or_the_scheduler_holds)
{
    const size_t count = (IS_SANITIZED || has_mock()) ? 70001 :
                                                        UCX_REPLAY_MAX_INDICES;

    create(1, (count * 24) + UCX_REPLAY_TABLE_ALIGN);
    const std::vector<table> tables = {add_table(kind::HOST, 50000, 20),
                                       add_table(kind::HOST, 50000, 4)};
    EXPECT_OK(wait(gather(0, tables, draw(count, 50000))));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_tables, give_a_few_long_runs_that_wrap)
{
    create(1, 3ul * 65 * 12289);
    const table frames = add_table(kind::HOST, 65, 12289);

    EXPECT_OK(wait(gather(0, {frames}, {64, 0, 30},
                          transfer_params().in_runs_of(65))));
    EXPECT_EQ(has_kernel(), details(1).path == UCX_REPLAY_PATH_KERNEL);
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_tables, share_indices_up_to_their_limit)
{
    std::vector<table> tables;

    create(1, MIB);
    while (tables.size() < UCX_REPLAY_MAX_TABLES) {
        tables.push_back(add_table(any_kind(), 7, 1 + (31 * tables.size())));
    }

    append_at_random(tables);
    append_at_random(tables);
    EXPECT_OK(wait(gather(0, tables, draw(20, 7))));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_tables, are_read_in_place_across_pins)
{
    create(1, MIB);
    table rows                       = {0, &allocate(kind::HOST, MIB), KIB};
    ucx_replay_table_params_t params = {UCX_REPLAY_TABLE_FIELD_ADDRESS,
                                        rows.memory->at(), 0, 0};
    std::vector<uint64_t> indices(KIB);

    std::iota(indices.rbegin(), indices.rend(), 0);
    EXPECT_OK(ucx_replay_host_register(ring, rows.memory->at(256 * KIB),
                                       256 * KIB));
    EXPECT_OK(ucx_replay_table_add(ring, KIB, KIB, &params, &rows.id));
    EXPECT_OK(wait(gather(0, {rows}, indices)));
    EXPECT_EQ(has_kernel(), details(1).path == UCX_REPLAY_PATH_KERNEL);
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_tables, count_what_was_appended)
{
    ucx_replay_table_params_t params = {
        UCX_REPLAY_TABLE_FIELD_FLAGS | UCX_REPLAY_TABLE_FIELD_NUM_APPENDED,
        nullptr, UCX_REPLAY_TABLE_FLAG_DEVICE, 2};
    table rows = {0, nullptr, 100};

    create(0, 0);
    const void *source  = host_slot(400).at();
    const size_t length = 400;
    EXPECT_OK(ucx_replay_table_add(ring, 10, 100, &params, &rows.id));
    for (const auto &expected :
         {std::tuple{6ul, 6ul, 6ul}, {0, 10, 10}, {4, 10, 14}}) {
        EXPECT_OK(ucx_replay_append(ring, &rows.id, 1, &source, &length,
                                    nullptr, nullptr));
        EXPECT_OK(wait(attributes().issued));

        const ucx_replay_table_attr_t attr = attributes(rows);
        EXPECT_EQ(expected,
                  std::tuple(attr.head, attr.size, attr.num_appended));
    }
}

/* The table is the middle of a buffer, so a read outside it would put the
 * surrounding bytes in the slot */
TEST_P(ring_tables, are_not_read_beyond_their_rows)
{
    create(1, 300);
    const buffer &around             = allocate(kind::HOST, 1200);
    ucx_replay_table_params_t params = {UCX_REPLAY_TABLE_FIELD_ADDRESS,
                                        around.at(100), 0, 0};
    table rows                       = {};

    EXPECT_OK(ucx_replay_table_add(ring, 10, 100, &params, &rows.id));
    for (const kind type : {kind::HOST, target_kind()}) {
        for (const auto &[index, size] : {std::pair{10ul, 4ul},
                                          {10, 8},
                                          {-1, 4},
                                          {-1, 8},
                                          {1ul << 32, 8}}) {
            ticket issued = 0;
            ucs_status_t status =
                    gather_stored({rows}, store(type, {3, index, 9}, size),
                                  size, {}, &issued);

            if (type != kind::HOST) {
                EXPECT_OK(status);
                status = wait(issued);

                EXPECT_EQ(status, ucx_replay_stream_wait(ring, issued,
                                                         user_stream().handle));
                EXPECT_OK(release(0));
            }

            EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE,
                           "position 1 of 3 is out of range", status);
            const bytes slot = slots[0]->read();
            EXPECT_TRUE(
                    std::equal(&slot[100], &slot[200], &slots[0]->model[100]));
        }
    }

    EXPECT_OK(wait(submit(0, host_slot(300))));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_tables, name_a_bad_index_anywhere_in_a_long_list)
{
    create(1, 200);
    const table rows = add_table(kind::HOST, 10, 1);

    for (const size_t position : {0, 63, 64, 130, 199}) {
        for (const auto &[index, size] : {std::pair{10ul, 4ul},
                                          {-1, 4},
                                          {1ul << 31, 4},
                                          {10, 8},
                                          {-1, 8},
                                          {1ul << 32, 8}}) {
            std::vector<uint64_t> indices(200, 9);

            indices[position] = index;
            EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE,
                           "position " + std::to_string(position) + " of 200",
                           gather_stored({rows},
                                         store(kind::HOST, indices, size), size,
                                         {}, nullptr));
        }
    }
}

TEST_P(ring_tables, never_pass_off_a_forgotten_failure_as_success)
{
    SKIP_UNLESS(has_kernel(),
                "it needs an index on the device, and one engine is enough");
    create(1, 8);
    const table rows     = add_table(kind::HOST, 1, 8);
    const buffer &source = host_slot(8);

    gather(0, {rows}, {0});
    EXPECT_OK(release(0));
    EXPECT_OK(
            gather_stored({rows}, store(kind::DEVICE, {1}, 4), 4, {}, nullptr));
    while (attributes().issued < (UCX_REPLAY_HISTORY + 3)) {
        EXPECT_OK(release(0));
        submit(0, source);
    }

    expect_log("out of range");
    EXPECT_OK(wait(1));
    EXPECT_REFUSED(UCS_ERR_NO_ELEM, "is not known", wait(2));
    EXPECT_OK(wait(3));
    EXPECT_EQ(1u, attributes().num_failed);
    close(UCS_ERR_OUT_OF_RANGE);
}
