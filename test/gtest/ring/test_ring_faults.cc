/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Invalid calls to a ring, and failures of the driver beneath it */

#include "ring_fixture.h"

#include <cmath>
#include <sys/mman.h>

class ring_refuses : public ring_test {
protected:
    void SetUp() override
    {
        ring_test::SetUp();
        create(2, 1000);
        rows   = add_table(kind::HOST, 10, 100);
        source = &host_slot(1000);
    }

    /* Checks that no refused call issued a ticket, wrote a byte or broke the
     * ring */
    void TearDown() override
    {
        EXPECT_EQ(num_issued, attributes().issued);
        EXPECT_OK(wait(submit(0, *source)));
        EXPECT_TRUE(all_buffers_are_right());
        ring_test::TearDown();
    }

    ucs_status_t try_submit(unsigned slot, const void *from, size_t length,
                            const transfer_params &params = {})
    {
        return ucx_replay_submit(ring, slot, from, length, &params, nullptr);
    }

    ucs_status_t try_gather(const std::vector<ucx_replay_table_t> &tables,
                            size_t count, const transfer_params &params = {},
                            size_t index_size = 8)
    {
        static const uint64_t zeros[16] = {};

        return ucx_replay_gather(ring, 0, tables.data(), tables.size(), zeros,
                                 index_size, count, &params, nullptr);
    }

    ucs_status_t try_append(const std::vector<ucx_replay_table_t> &tables,
                            const std::vector<size_t> &lengths,
                            const void *from = nullptr)
    {
        const std::vector<const void *> sources(
                tables.size(), (from != nullptr) ? from : source->at());

        return ucx_replay_append(ring, tables.data(), tables.size(),
                                 sources.data(), lengths.data(), nullptr,
                                 nullptr);
    }

    static ucs_status_t try_create(const ucx_replay_ring_params_t &params)
    {
        ucx_replay_ring_h never   = nullptr;
        const ucs_status_t status = ucx_replay_ring_create(&params, &never);

        EXPECT_EQ(nullptr, never);
        return status;
    }

    static ucs_status_t try_adopt(std::vector<void *> addresses, size_t size)
    {
        ucx_replay_ring_params_t params = ring_params(addresses.size(), size);

        params.field_mask |= UCX_REPLAY_RING_FIELD_SLOTS;
        params.slots       = addresses.data();
        return try_create(params);
    }

    table rows;
    buffer *source    = nullptr;
    ticket num_issued = 0;
};
ENGINE_SUITE(ring_refuses, main_engines);

TEST_P(ring_refuses, a_slot_that_is_in_use_or_not_there)
{
    num_issued = submit(1, *source);
    EXPECT_OK(wait(num_issued));
    EXPECT_REFUSED(UCS_ERR_BUSY, "slot 1 is still in use",
                   try_submit(1, source->at(), 1));
    EXPECT_EQ(UCS_ERR_BUSY,
              try_submit(1, source->at(), 1, transfer_params().within(MOMENT)));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "there is no slot 2",
                   try_submit(2, source->at(), 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "there is no slot 2", release(2));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "slot 0 is free already", release(0));
}

TEST_P(ring_refuses, a_ticket_that_was_never_issued)
{
    for (const ticket never : {0ul, 1ul, ~0ul}) {
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "was never issued", wait(never));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "was never issued",
                       ucx_replay_ticket_query(ring, never, nullptr));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "was never issued",
                       ucx_replay_stream_wait(ring, never,
                                              user_stream().handle));
    }
}

TEST_P(ring_refuses, a_batch_of_the_wrong_size)
{
    const buffer &large = allocate(kind::HOST, 2000);

    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "needs 1001 bytes",
                   try_submit(0, large.at(), 1001));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "past the end of its host slot",
                   try_submit(0, source->at(1), 1000));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "has 0 bytes",
                   try_submit(0, source->at(), 0));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "64 TiB",
                   try_submit(0, source->at(), SIZE_MAX));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the source is NULL",
                   try_submit(0, nullptr, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap",
                   try_submit(0, slots[0]->at(1), 2));
    if (is_gpu()) {
        EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "past the end of its allocation",
                       try_submit(0, allocate(kind::DEVICE, 512).at(), 1000));
    }
}

TEST_P(ring_refuses, an_unsuitable_destination)
{
    const transfer_params into = transfer_params().into(
            allocate(target_kind(), 10));

    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "its destination has 10",
                   try_submit(UCX_REPLAY_NO_SLOT, source->at(), 11, into));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "go together",
                   try_submit(0, source->at(), 1, into));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "go together",
                   try_submit(UCX_REPLAY_NO_SLOT, source->at(), 1));
    if (is_gpu()) {
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is in host memory",
                       try_submit(UCX_REPLAY_NO_SLOT, source->at(), 1,
                                  transfer_params().into(*rows.memory)));
    }
}

TEST_P(ring_refuses, a_gather_of_the_wrong_shape)
{
    const ucx_replay_table_t id      = rows.id,
                             shorter = add_table(kind::HOST, 9, 1).id;

    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "needs 1100 bytes",
                   try_gather({id}, 11));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "needs 1012 bytes",
                   try_gather({id, id}, 5));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "a slot has 1000",
                   try_gather({id}, 1, transfer_params().at({SIZE_MAX})));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap in the slot",
                   try_gather({id, id}, 1, transfer_params().at({99, 0})));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "have 10 and 9 rows",
                   try_gather({id, shorter}, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "there is no table 0",
                   try_gather({0}, 1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "4 or 8 bytes",
                   try_gather({id}, 1, {}, 0));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not aligned",
                   ucx_replay_gather(ring, 0, &id, 1, source->at(2), 4, 1,
                                     nullptr, nullptr));
    for (const size_t count : {0ul, UCX_REPLAY_MAX_INDICES + 1}) {
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "from 1 to 1048576 indices",
                       try_gather({id}, count));
    }

    for (const size_t length : {0ul, 11ul, (1ul << 32) + 1}) {
        EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "a run has",
                       try_gather({id}, 1,
                                  transfer_params().in_runs_of(length)));
    }

    for (const size_t count : {0, UCX_REPLAY_MAX_TABLES + 1}) {
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "from 1 to 32 tables",
                       try_gather(std::vector(count, id), 1));
    }
}

TEST_P(ring_refuses, an_append_of_the_wrong_shape)
{
    const ucx_replay_table_t id     = rows.id,
                             narrow = add_table(target_kind(), 5, 10).id;

    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "cannot append 150 bytes",
                   try_append({id}, {150}));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "cannot append 60 bytes",
                   try_append({narrow}, {60}));
    EXPECT_REFUSED(UCS_ERR_OUT_OF_RANGE, "2 rows for table 1, but 3",
                   try_append({id, narrow}, {200, 30}));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "table 1 twice",
                   try_append({id, id}, {100, 100}));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap",
                   try_append({id}, {100}, rows.memory->at(500)));
    EXPECT_EQ(0u, attributes(rows).num_appended);

    EXPECT_OK(ucx_replay_table_remove(ring, narrow));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "there is no table 2",
                   try_append({narrow}, {10}));
}

TEST_P(ring_refuses, memory_that_cannot_be_a_table_or_a_host_slot)
{
    const size_t page = getpagesize();
    const buffer &cut = allocate(kind::HOST, page);
    void *gone = mmap(nullptr, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                      0);
    ucx_replay_table_params_t params = {UCX_REPLAY_TABLE_FIELD_ADDRESS, nullptr,
                                        0, 0};
    ucx_replay_table_t id;

    munmap(gone, page);
    params.address = gone;
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not all readable host memory",
                   ucx_replay_table_add(ring, 1, 1, &params, &id));
    params.address = nullptr;
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not all readable host memory",
                   ucx_replay_host_register(ring, gone, page));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the start of no host slot",
                   ucx_replay_host_release(ring, cut.at()));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "address is NULL",
                   ucx_replay_table_add(ring, 1, 1, &params, &id));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "has 0 rows",
                   ucx_replay_table_add(ring, 0, 1, nullptr, &id));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "a row has 0 bytes",
                   ucx_replay_table_add(ring, 1, 0, nullptr, &id));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "64 TiB",
                   ucx_replay_table_add(ring, 1ul << 30, 1ul << 40, nullptr,
                                        &id));
}

TEST_P(ring_refuses, parameters_that_make_no_sense)
{
    ucx_replay_ring_params_t params = ring_params(1, 1);
    transfer_params newer;

    newer.field_mask = UCS_BIT(40);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "field_mask",
                   try_submit(0, source->at(), 1, newer));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "field_mask",
                   try_submit(0, source->at(), 1,
                              transfer_params().in_runs_of(2)));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "time-out is -1", wait(1, -1));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "time-out is nan",
                   try_submit(0, source->at(), 1,
                              transfer_params().within(NAN)));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the ring is NULL",
                   ucx_replay_ring_progress(nullptr));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "flags",
                   try_create(ring_params(1, 1, UCS_BIT(40))));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "a slot has 0 bytes",
                   try_create(ring_params(1, 0)));
    EXPECT_REFUSED(UCS_ERR_EXCEEDS_LIMIT, "the depth is",
                   try_create(ring_params(~0u, 1)));
    EXPECT_REFUSED(UCS_ERR_NO_MEMORY, "fail",
                   try_create(ring_params(3, 60ul << 40)));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap",
                   try_adopt({slots[0]->at(9), slots[0]->at()}, 10));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "no possible range",
                   try_adopt({nullptr}, 10));

    params.field_mask |= UCX_REPLAY_RING_FIELD_TRACE_FILE;
    params.trace_file  = "/dev/null/trace";
    EXPECT_REFUSED(UCS_ERR_IO_ERROR, "cannot create the trace file",
                   try_create(params));
    params.trace_file = "/dev/full";
    EXPECT_REFUSED(UCS_ERR_IO_ERROR, "cannot write the trace",
                   try_create(params));
}

TEST_P(ring_refuses, memory_and_streams_of_another_device)
{
    SKIP_UNLESS(is_gpu(), "it needs a GPU");
    ucx_replay_ring_params_t params = ring_params(1, 1);

    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is in host memory",
                   try_adopt({source->at()}, 10));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "not all readable host",
                   ucx_replay_host_register(ring, slots[0]->at(), 1));
    params.field_mask |= UCX_REPLAY_RING_FIELD_SLOTS;
    params.slots       = attributes().slots;
    params.device      = "host";
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "on another device",
                   try_create(params));

    num_issued    = submit(1, *source);
    void *context = gpu().create_context(true);
    SKIP_UNLESS(context != nullptr, "it needs a second context");
    {
        const scoped_context scope(context);
        const buffer theirs(kind::DEVICE, 100);
        const user_stream stream;

        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the source at",
                       try_submit(0, theirs.at(), 100));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "the list of indices at",
                       ucx_replay_gather(ring, 0, &rows.id, 1, theirs.at(), 4,
                                         1, nullptr, nullptr));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "of another device",
                       try_gather({rows.id}, 1,
                                  transfer_params().after(stream.handle)));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "of another device",
                       ucx_replay_stream_wait(ring, 1, stream.handle));
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "of another device",
                       ucx_replay_release(ring, 1, stream.handle));
    }
    gpu().destroy_context(context);
}

TEST_P(ring_refuses, a_stream_that_is_capturing_and_leaves_its_graph_whole)
{
    SKIP_UNLESS(is_gpu(), "it needs a GPU");
    const user_stream stream;

    gpu().begin_capture(stream.handle);
    num_issued = submit(1, *source, transfer_params().timed());
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "is capturing",
                   ucx_replay_stream_wait(ring, 1, stream.handle));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "is capturing",
                   ucx_replay_release(ring, 1, stream.handle));
    EXPECT_OK(wait(num_issued));
    gpu().end_capture(stream.handle);
}

class ring_survives : public ring_test {
protected:
    /* Makes each kind of call and closes the ring. Returns whether all
     * succeeded. */
    bool use(const buffer &pageable, const buffer &indices, void *stream)
    {
        const size_t length = 200;
        const void *rows    = pageable.at();
        ticket last         = 0;

        const transfer_params timed = transfer_params().timed().after(stream);
        const std::function<ucs_status_t()> calls[] = {
            [&] {
                return ucx_replay_submit(ring, 0, rows, pageable.size(), &timed,
                                         &last);
            },
            [&] { return ucx_replay_stream_wait(ring, last, stream); },
            [&] { return ucx_replay_release(ring, 0, stream); },
            [&] {
                return ucx_replay_append(ring, &m_table.id, 1, &rows, &length,
                                         nullptr, &last);
            },
            [&] {
                return ucx_replay_gather(ring, 0, &m_table.id, 1, indices.at(),
                                         4, 3, &timed, &last);
            },
            [&] { return wait(last); }};
        ucs_status_t status = UCS_OK;

        for (const auto &call : calls) {
            status = (status == UCS_OK) ? call() : status;
        }

        EXPECT_NE(UCS_ERR_TIMED_OUT, status);
        if (last > 0) {
            EXPECT_NE(UCS_ERR_TIMED_OUT, wait(last));
        }

        /* A failed append is not committed */
        EXPECT_EQ(((last >= 2) && (wait(2) == UCS_OK)) ? 2u : 0u,
                  attributes(m_table).size);
        return (ucx_replay_ring_close(std::exchange(ring, nullptr)) ==
                UCS_OK) &&
               (status == UCS_OK);
    }

    /* Uses a new ring with the nth driver call failing. Returns whether that
     * call was reached. */
    bool fail_call(unsigned nth, bool is_sticky)
    {
        create(1, 100 * KIB);
        m_table                = add_table(kind::DEVICE, 3, 100);
        const buffer &pageable = allocate(kind::HOST, 100 * KIB);
        const buffer &indices  = store(kind::DEVICE, {2, 0, 1}, 4);
        const user_stream stream;

        slots[0]->expect_copy(0, pageable, 0, pageable.size());
        m_table.expect_append(bytes(pageable.at(), pageable.at(200)));
        expect_gather(0, {m_table}, {2, 0, 1});

        the_mock.set_pace(GPU_MOCK_FREE);
        the_mock.fail(nullptr, nth, is_sticky);
        const bool went_well  = use(pageable, indices, stream.handle);
        const bool has_failed = the_mock.heal();

        if (went_well) {
            EXPECT_TRUE(all_buffers_are_right());
        } else {
            EXPECT_TRUE(has_failed);
            expect_log("replay");
        }

        take_log();
        return has_failed;
    }

private:
    table m_table;
};
ENGINE_SUITE(ring_survives, mock_engines);

TEST_P(ring_survives, a_failure_of_any_call_to_the_driver)
{
    const unsigned stride = IS_SANITIZED ? 13 : 1;

    for (const bool is_sticky : {false, true}) {
        for (unsigned nth = 1; !HasFailure(); nth += stride) {
            SCOPED_TRACE(std::to_string(nth) + (is_sticky ? ", sticky" : ""));
            const bool has_failed = fail_call(nth, is_sticky);

            clear();
            if (!has_failed) {
                break;
            }
        }
    }
}

class ring_outlives : public ring_test {};
ENGINE_SUITE(ring_outlives, gpu_engines);

TEST_P(ring_outlives, its_context)
{
    ucx_replay_ring_params_t params = ring_params(2, MIB,
                                                  UCX_REPLAY_RING_FLAG_TIMED);
    const buffer &source            = allocate(kind::HOST, MIB);
    void *context                   = gpu().create_context(false);

    SKIP_UNLESS(context != nullptr, "it needs a second context");
    params.device = "auto";
    {
        const scoped_context scope(context);
        ASSERT_EQ(UCS_OK, ucx_replay_ring_create(&params, &ring));
    }
    EXPECT_OK(ucx_replay_host_register(ring, source.at(), MIB));
    EXPECT_OK(ucx_replay_submit(ring, 0, source.at(), MIB, nullptr, nullptr));
    gpu().destroy_context(context);

    EXPECT_REFUSED(UCS_ERR_NO_DEVICE, "context was destroyed", wait(1));
    EXPECT_REFUSED(UCS_ERR_NO_DEVICE, "has failed",
                   ucx_replay_submit(ring, 1, source.at(), MIB, nullptr,
                                     nullptr));

    /* A consumer still acquires the failed fill. The next acquire then fails
     * instead of waiting. */
    unsigned slot;
    ticket filled;
    EXPECT_OK(ucx_replay_acquire(ring, MAX_WAIT, &slot, &filled));
    EXPECT_REFUSED(UCS_ERR_NO_DEVICE, "has failed",
                   ucx_replay_acquire(ring, MAX_WAIT, &slot, &filled));
}
