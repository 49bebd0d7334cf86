/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Back-pressure, pending requests and the progress budget */

#include "fixture.h"
#include "sleeper.h"

namespace {

struct request : uct_pending_req_t {
    explicit request(std::function<ucs_status_t()> operation) :
        uct_pending_req_t{resume, {}}, run(std::move(operation))
    {
    }

    static ucs_status_t resume(uct_pending_req_t *self)
    {
        const ucs_status_t status = static_cast<request *>(self)->run();

        return (status == UCS_INPROGRESS) ? UCS_OK : status;
    }

    std::function<ucs_status_t()> run;
};

} // namespace

class flow : public engine_test {
protected:
    /* Occupies the only event, with a copy too large to be done inline */
    void exhaust_events()
    {
        open({{"MAX_EVENTS", "1"}, {"COPY_THREADS", "0"}});
        remote = target(MIB);
        local  = pinned(MIB);
        UCS_CHECK(e->put(target(MIB), local, MIB));
    }

    void add_pending(const std::function<ucs_status_t()> &operation)
    {
        ASSERT_EQ(UCS_ERR_NO_RESOURCE, operation());
        ASSERT_EQ(UCS_OK,
                  uct_ep_pending_add(e->ep, &requests.emplace_back(operation),
                                     0));
    }

    /* Gets every copy done without running its callback. A short put behind a
     * fence has that effect. */
    void wait_until_done()
    {
        EXPECT_OK(uct_iface_fence(e->iface, 0));
        EXPECT_OK(uct_ep_put_short(e->ep, nullptr, 0, 0, UCT_INVALID_RKEY));
    }

    place remote{};
    place local{};
    std::deque<request> requests;
};

TEST_P(flow, exhausted_event_pool_refuses_and_recovers)
{
    exhaust_events();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, e->put(remote, local, 8));
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, e->put_sgl({remote}, {local}, {8}));
    EXPECT_EQ(UCS_INPROGRESS,
              e->retry([&] { return e->put(remote, local, 8); }));
    finish();
}

TEST_P(flow, ucp_staging_copies_are_never_refused)
{
    exhaust_events();
    EXPECT_OK(e->put({remote.memory}, local, 8));
    UCS_CHECK(e->retry([&] { return e->put(remote + KIB, local, MIB - KIB); }));
    EXPECT_OK(e->put_short(remote + 8, local, 8));
    finish();
}

TEST_P(flow, pending_add_is_busy_when_there_are_resources)
{
    request req([] { return UCS_OK; });

    EXPECT_EQ(UCS_ERR_BUSY, uct_ep_pending_add(e->ep, &req, 0));
}

TEST_P(flow, pending_requests_resume_in_order_and_are_not_overtaken)
{
    constexpr size_t CHUNK = 64 * KIB;
    std::vector<size_t> started;

    exhaust_events();
    for (size_t i = 0; i < (MIB / CHUNK); ++i) {
        add_pending([&, i] {
            const ucs_status_t status = e->put(remote + (i * CHUNK),
                                               local + (i * CHUNK), CHUNK);
            if (status == UCS_INPROGRESS) {
                started.push_back(i);
            }
            return status;
        });
    }

    EXPECT_OK(e->retry([&] { return send_number(e->ep, 0); }));
    EXPECT_EQ(requests.size(), started.size());
    EXPECT_TRUE(std::is_sorted(started.begin(), started.end()));
    finish();
}

TEST_P(flow, flush_waits_for_pending_requests)
{
    completion comp;

    exhaust_events();
    add_pending([&] { return e->put(remote, local, MIB); });
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, uct_ep_flush(e->ep, 0, &comp));
    e->wait([&] { return uct_iface_flush(e->iface, 0, nullptr) == UCS_OK; });
    EXPECT_BYTES(local.memory->model, remote.memory->read());
}

TEST_P(flow, worker_flush_is_never_refused_and_ends_after_pending_requests)
{
    completion comp;

    exhaust_events();
    add_pending([&] { return e->put(remote, local, MIB); });
    ASSERT_EQ(UCS_INPROGRESS, uct_iface_flush(e->iface, 0, &comp));
    sleeper(*e).sleep_until([&] { return comp.num_calls > 0; });
    EXPECT_OK(comp.status);
    EXPECT_BYTES(local.memory->model, remote.memory->read());
}

TEST_P(flow, fence_stands_behind_pending_requests)
{
    exhaust_events();
    const place last = pageable(8);

    add_pending([&] { return e->put(remote, local, MIB); });
    EXPECT_OK(uct_ep_fence(e->ep, 0));
    add_pending([&] { return e->put_short(remote + (MIB - 8), last, 8); });
    finish();
    EXPECT_BYTES(last.memory->model, bytes(remote.memory->model.end() - 8,
                                           remote.memory->model.end()));
}

TEST_P(flow, purge_hands_requests_back_unrun)
{
    std::vector<uct_pending_req_t *> purged;

    exhaust_events();
    add_pending([&] { return e->put(remote, local, 8); });
    add_pending([&] { return e->put(remote, local, 9); });
    uct_ep_pending_purge(
            e->ep,
            [](uct_pending_req_t *req, void *arg) {
                static_cast<decltype(purged) *>(arg)->push_back(req);
            },
            &purged);

    EXPECT_EQ((decltype(purged){&requests[0], &requests[1]}), purged);
    const bytes before = remote.memory->model;
    finish();
    EXPECT_BYTES(before, remote.memory->read());
}

TEST_P(flow, pending_request_may_destroy_its_endpoint)
{
    bool has_run = false;

    exhaust_events();
    EXPECT_OK(uct_ep_pending_add(e->ep, &requests.emplace_back([&] {
        uct_ep_destroy(std::exchange(e->ep, e->connect(*e)));
        has_run = true;
        return UCS_OK;
    }),
                                 0));
    e->wait([&] { return has_run; });
    finish();
}

TEST_P(flow, progress_that_only_resumes_a_request_says_so)
{
    const entity peer;
    const auto send = [&] { return send_number(e->ep, 0); };

    uct_ep_destroy(std::exchange(e->ep, e->connect(peer)));
    while (send() == UCS_OK) {
    }

    add_pending(send);
    EXPECT_EQ(0u, e->progress());
    peer.progress();
    EXPECT_EQ(1u, e->progress());
}

TEST_P(flow, closing_endpoint_takes_no_more_work_or_requests)
{
    request req([] { return UCS_OK; });
    completion comp;

    exhaust_events();
    uct_ep_h closing    = e->connect(*e);
    const uct_iov_t iov = local.iov(8);
    const auto put      = [&](uct_completion_t *done) {
        return uct_ep_put_zcopy(closing, &iov, 1, remote.address(),
                                     remote.keys.rkey, done);
    };

    comp.on_done = [&] {
        UCS_CHECK(e->put(remote, local, MIB));
        EXPECT_EQ(UCS_ERR_CANCELED, put(nullptr));
        EXPECT_EQ(UCS_ERR_CANCELED, send_number(closing, 0));
        EXPECT_EQ(UCS_ERR_BUSY, uct_ep_pending_add(closing, &req, 0));
    };

    UCS_CHECK(e->retry([&] { return put(&comp); }));
    uct_ep_destroy(closing);
    EXPECT_EQ(1u, comp.num_calls);
    finish();
}

TEST_P(flow, max_poll_is_a_bound_shared_evenly_between_queues)
{
    constexpr unsigned COUNT = 60, MAX_POLL = 5;

    open({{"MAX_POLL", std::to_string(MAX_POLL)}});
    const place host = pinned(KIB), other = pinned(KIB), device = target(KIB);
    completion puts(COUNT), gets(COUNT);

    for (unsigned i = 0; i < COUNT; ++i) {
        UCS_CHECK(e->put(device + i, host, 1, &puts));
        UCS_CHECK(e->get(other + i, device + 512, 1, &gets));
    }
    wait_until_done();

    for (int left = 2 * COUNT; left > 0; left -= MAX_POLL) {
        ASSERT_EQ(left, puts.count + gets.count);
        ASSERT_EQ(MAX_POLL, e->progress());
        ASSERT_LE(std::abs(puts.count - gets.count), 2);
    }
    finish();
}

/* A peer that waits for the first of many copies must not wait for them all */
TEST_P(flow, progress_returns_between_copies_that_it_makes_itself)
{
    completion first, last;

    open({{"COPY_THREADS", "0"}, {"BATCH_SIZE", "128K"}});
    remote = pinned(MIB);
    local  = pinned(MIB);
    for (size_t at = 0; at < MIB; at += 128 * KIB) {
        const bool is_last = (at + (128 * KIB)) == MIB;
        UCS_CHECK(e->put(remote + at, local + at, 128 * KIB,
                         (at == 0) ? &first :
                         is_last   ? &last :
                                     nullptr));
    }

    EXPECT_OK(e->wait(first));
    EXPECT_EQ(0u, last.num_calls);
    finish();
}

TEST_P(flow, one_progress_call_completes_all_the_copies_that_are_done)
{
    unsigned count = 0;

    open({{"COPY_THREADS", "1"}});
    remote = pinned(16 * MIB);
    local  = pinned(16 * MIB);
    /* Give the thread more time until it has had enough */
    for (unsigned pause = 30000; (count < 8) && (pause < 4000000); pause *= 2) {
        completion comp(8);

        for (size_t at = 0; at < (16 * MIB); at += 2 * MIB) {
            UCS_CHECK(e->put(remote + at, local + at, 2 * MIB, &comp));
        }

        usleep(pause);
        count = e->progress();
        EXPECT_OK(e->wait(comp));
    }

    EXPECT_EQ(8u, count);
    finish();
}

TEST_P(flow, messages_and_completions_share_the_budget)
{
    open({{"MAX_POLL", "1"}});
    const place host = pinned(KIB), device = target(KIB);
    completion puts(10);

    for (int i = 0; i < 10; ++i) {
        EXPECT_OK(send_number(e->ep, i));
        UCS_CHECK(e->put(device + i, host, 1, &puts));
    }
    wait_until_done();

    for (int i = 0; i < 10; ++i) {
        EXPECT_EQ(1u, e->progress());
    }
    EXPECT_EQ(5u, e->messages.size());
    EXPECT_EQ(5, puts.count);
    finish();
}

ENGINE_SUITE(flow, all_engines);
