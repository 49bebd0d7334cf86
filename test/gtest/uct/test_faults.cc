/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* When the driver fails, each operation delivers its bytes or an error */

#include "fixture.h"

class faults : public engine_test {
protected:
    struct attempt {
        place dst;
        completion comp;
        ucs_status_t status = UCS_OK;
    };

    static void fail(const char *function, unsigned nth = 1)
    {
        the_mock.fail(function, nth, false);
    }

    /* Copies by every path, with the nth driver call failing. Returns whether
     * that call was reached. */
    bool run_with_failure(unsigned nth, bool is_sticky)
    {
        constexpr size_t ROWS = 8 * KIB, LARGE = 200 * KIB;

        clear();
        open({{"COPY_THREADS", "0"},
              {"STAGING_SIZE", "1M"},
              {"STAGING_THRESH", "1K"},
              {"KERNEL", (GetParam() == engine::GPU) ? "try" : "n"}});
        place table = pageable(LARGE), source = unregistered(kind::POOL, LARGE);
        const place cold = pageable(LARGE);
        std::deque<attempt> attempts;
        for (const kind type :
             {kind::DEVICE, kind::DEVICE, gpu().device_kinds.back(), kind::HOST,
              kind::DEVICE}) {
            attempts.emplace_back().dst = unregistered(type, LARGE);
        }
        const auto scatter = [&](attempt &op, const place &src) {
            op.status = e->put_sgl({op.dst, op.dst + ROWS, op.dst + (2 * ROWS)},
                                   {src + 1, src, src + 5}, {868, 868, 868},
                                   &op.comp);
        };

        gpu().set_context(nullptr);
        the_mock.fail(nullptr, nth, is_sticky);
        bool has_error = e->try_register(table.pointer(), LARGE, table.keys) !=
                         UCS_OK;
        has_error |= e->try_register(source.pointer(), LARGE, source.keys) !=
                     UCS_OK;

        attempts[0].status = e->put(attempts[0].dst, table, LARGE,
                                    &attempts[0].comp);
        scatter(attempts[1], table);
        attempts[2].status = e->put(attempts[2].dst, cold, LARGE,
                                    &attempts[2].comp);
        attempts[3].status = e->get(attempts[3].dst, source, LARGE,
                                    &attempts[3].comp);
        uct_iface_event_arm(e->iface, UCT_EVENT_SEND_COMP);
        attempts[4].status = e->put_short(attempts[4].dst, cold, 100);

        const ucs_status_t flushed = e->flush();
        e.reset();
        const bool has_failed = the_mock.heal();
        EXPECT_EQ(nullptr, current_context());
        gpu().set_context(gpu().primary_context(0));

        has_error |= check(attempts, flushed);
        EXPECT_TRUE(has_failed || !has_error);
        EXPECT_TRUE(!take_log().empty() || !has_error)
                << "an error came with no message";
        return has_failed;
    }

    /* Returns whether any attempt failed */
    static bool check(const std::deque<attempt> &attempts, ucs_status_t flushed)
    {
        bool has_error = false, has_late_error = false;

        for (const attempt &op : attempts) {
            const bool was_started    = (op.status == UCS_INPROGRESS);
            const ucs_status_t status = was_started ? op.comp.status :
                                                      op.status;

            EXPECT_EQ(was_started ? 1u : 0u, op.comp.num_calls);
            EXPECT_TRUE(op.dst.memory->is_right() || (status != UCS_OK));
            has_error      |= (status != UCS_OK);
            has_late_error |= was_started && (status != UCS_OK);
        }

        EXPECT_EQ(has_late_error, flushed != UCS_OK);
        return has_error;
    }

    void fail_each_call(bool is_sticky)
    {
        unsigned nth = 1;
        char violation[256];

        the_mock.set_pace(GPU_MOCK_STEPPED);
        while (run_with_failure(nth, is_sticky)) {
            ASSERT_FALSE(the_mock.take_violation(violation, sizeof(violation)))
                    << violation << " after call " << nth << " failed";
            ASSERT_FALSE(HasFailure()) << "after call " << nth << " failed";
            ++nth;
        }

        EXPECT_GT(nth, 200u);
    }
};

TEST_P(faults, each_driver_call_fails_in_turn)
{
    fail_each_call(false);
}

TEST_P(faults, device_breaks_at_each_driver_call_in_turn)
{
    fail_each_call(true);
}

TEST_P(faults, failed_event_creation_fails_one_operation)
{
    const place remote = target(64), local = pinned(64);
    completion failed, next;

    fail(gpu().calls.event_create);
    UCS_CHECK(e->put(remote, local, 64, &failed));
    EXPECT_EQ(UCS_ERR_IO_ERROR, e->wait(failed));
    expect_failed(gpu().calls.event_create);

    UCS_CHECK(e->put(remote, local, 64, &next));
    EXPECT_OK(e->wait(next));
    EXPECT_TRUE(all_buffers_are_right());
}

/* UCP's staging copies have no key either, and their failure aborts the
 * program. This copy must not be mistaken for one of them. */
TEST_P(faults, failed_copy_with_no_key_reaches_the_error_handler_once)
{
    const place remote = unregistered(kind::DEVICE, 64), local = pinned(64);
    completion failed;

    fail(gpu().calls.copy);
    UCS_CHECK(e->put(remote, local, 64, &failed));
    EXPECT_EQ(UCS_ERR_IO_ERROR, e->wait(failed));
    EXPECT_EQ(UCS_ERR_IO_ERROR, e->flush());
    expect_failed(gpu().calls.copy);

    UCS_CHECK(e->put(remote, local, 64));
    finish();
    EXPECT_EQ(std::vector<ucs_status_t>{UCS_ERR_IO_ERROR}, e->failures);
}

TEST_P(faults, failure_with_no_completion_reaches_the_next_flush_once)
{
    const place remote = target(64), local = pinned(64);

    for (const bool is_iface : {false, true}) {
        fail(gpu().calls.copy);
        UCS_CHECK(e->put(remote, local, 64));
        e->progress();
        EXPECT_EQ(UCS_ERR_IO_ERROR, e->poll_flush(is_iface));
        EXPECT_OK(e->poll_flush(is_iface));
        expect_failed(gpu().calls.copy);
    }
}

TEST_P(faults, nothing_behind_a_fence_succeeds_after_a_failed_put)
{
    const place data = target(64), flag = target(8), local = pinned(64);
    const bytes unset = flag.memory->model;
    completion comp;

    the_mock.set_pace(GPU_MOCK_HELD);
    UCS_CHECK(e->put(data, local, 64));
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    UCS_CHECK(e->put(flag, local, 8, &comp));
    fail(gpu().calls.stream_query);
    EXPECT_EQ(UCS_ERR_IO_ERROR, e->wait(comp));
    EXPECT_EQ(UCS_ERR_IO_ERROR, send_number(e->ep, 0));
    EXPECT_EQ(UCS_ERR_IO_ERROR, e->put_short(flag, local, 8));
    EXPECT_BYTES(unset, flag.memory->read());
    expect_failed(gpu().calls.stream_query);

    EXPECT_EQ(UCS_ERR_IO_ERROR, e->flush());
    EXPECT_OK(send_number(e->ep, 0));
}

TEST_P(faults, kernel_that_cannot_load_leaves_dma_unless_it_is_required)
{
    const auto put_rows = [&] {
        const place remote = target(KIB), local = pinned(KIB);
        fail(gpu().calls.module_load);
        return e->put_sgl({remote, remote + 100, remote + 200, remote + 300},
                          {local, local, local, local}, {50, 50, 50, 50});
    };

    open({{"KERNEL", "try"}});
    UCS_CHECK(put_rows());
    finish();
    EXPECT_EQ(0u, e->counter("kernels"));
    if (gpu().has_kernels) {
        expect_log("there is no copy kernel, so small copies are slower");
    }

    open({{"KERNEL", "y"}});
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, put_rows());
    expect_log("UCX_REPLAY_COPY_KERNEL=y");
}

TEST_P(faults, staging_buffer_that_cannot_be_pinned_still_copies)
{
    const place remote = target(MIB), local = pageable(MIB);

    UCS_CHECK(e->put(remote, local, 1));
    finish();
    fail(gpu().calls.pin);
    for (size_t at = 0; at < MIB; at += 4 * KIB) {
        UCS_CHECK(e->put(remote + at, local + at, 3 * KIB));
    }

    finish();
    expect_log("is not pinned, so its copies are slower");
}

ENGINE_SUITE(faults, mock_engines);
