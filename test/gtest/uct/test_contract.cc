/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Details of the contract that UCT sets for every transport */

#include "partner.h"
#include "sleeper.h"

/*
 * "e" is connected to another interface of this process, which the test closes
 */
class closed_peer : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        m_peer = std::make_unique<entity>();
        e->reconnect(m_peer->address());
    }

    void close_peer()
    {
        m_peer.reset();
    }

    void fill_mailbox() const
    {
        while (send_number(e->ep, 0) == UCS_OK) {
        }
    }

    void expect_one_report() const
    {
        e->wait([&] { return !e->failures.empty(); });
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, send_number(e->ep, 0));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, uct_ep_check(e->ep, 0, nullptr));
        e->progress();
        EXPECT_EQ(std::vector<ucs_status_t>{UCS_ERR_CONNECTION_RESET},
                  e->failures);
    }

    /* A pending request that sends one message, and records the status */
    struct request : uct_pending_req_t {
        explicit request(uct_ep_h to) : uct_pending_req_t{run, {}}, ep(to)
        {
        }

        static ucs_status_t run(uct_pending_req_t *req)
        {
            auto *self = static_cast<request *>(req);

            self->status = send_number(self->ep, 0);
            return (self->status == UCS_ERR_NO_RESOURCE) ? self->status :
                                                           UCS_OK;
        }

        uct_ep_h ep;
        ucs_status_t status = UCS_ERR_NO_RESOURCE;
    };

private:
    std::unique_ptr<entity> m_peer;
};

TEST_P(closed_peer, copy_brings_the_report_and_later_ones_fail)
{
    const place remote = target(KIB), local = pinned(KIB);
    completion comp;

    close_peer();
    UCS_CHECK(e->put(remote, local, KIB, &comp));
    EXPECT_OK(e->wait(comp));
    expect_one_report();

    local.memory->refill();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->put(remote, local, KIB));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->get(local, remote, KIB));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->put_short(remote, local, KIB));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->get_short(local, remote, KIB));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, e->put_sgl({remote}, {local}, {KIB}));
    finish();
}

TEST_P(closed_peer, short_copy_wakes_a_sleeper_for_the_report)
{
    const sleeper sleep(*e);

    close_peer();
    EXPECT_OK(sleep.arm());
    EXPECT_OK(e->put_short(target(KIB), pinned(KIB), KIB));
    EXPECT_TRUE(sleep.is_woken(0));
    expect_one_report();
}

TEST_P(closed_peer, no_message_fails_before_the_report)
{
    close_peer();
    EXPECT_OK(uct_ep_check(e->ep, 0, nullptr));
    EXPECT_OK(send_number(e->ep, 0));
    fill_mailbox();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, send_number(e->ep, 0));
    expect_one_report();
}

TEST_P(closed_peer, refused_message_can_wait_for_the_report)
{
    request req(e->ep);

    fill_mailbox();
    close_peer();
    ASSERT_EQ(UCS_OK, uct_ep_pending_add(e->ep, &req, 0));
    e->wait([&] { return req.status != UCS_ERR_NO_RESOURCE; });
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, req.status);
    expect_one_report();
}

TEST_P(closed_peer, sleeper_with_a_pending_request_gets_the_report_first)
{
    const sleeper sleep(*e);
    request req(e->ep);

    fill_mailbox();
    ASSERT_EQ(UCS_OK, uct_ep_pending_add(e->ep, &req, 0));
    EXPECT_OK(sleep.arm());
    close_peer();
    EXPECT_TRUE(sleep.is_woken(0));

    sleep.sleep_until([&] { return req.status != UCS_ERR_NO_RESOURCE; });
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, req.status);
    EXPECT_EQ(1u, e->failures.size());
}

ENGINE_SUITE(closed_peer, main_engines);

class keepalive : public pair_test {
protected:
    /* Runs "before", lets the child close and exit, then runs "after". The
     * parent makes no progress in between. */
    void split_around_close(const role &before, const role &after)
    {
        split(
                [&] {
                    connect_pair();
                    before();
                    other->send(0);
                    EXPECT_TRUE(other->join([] {}));
                    after();
                },
                [this] {
                    connect_pair();
                    receive();
                });
    }

    /* Handles all that has arrived. Arming forces a check of the sockets. */
    void catch_up() const
    {
        uct_iface_event_arm(e->iface, UCT_EVENT_RECV);
        while (e->progress() > 0) {
        }
    }
};

TEST_P(keepalive, one_check_finds_a_close_that_progress_has_not_seen)
{
    split_around_close([] {},
                       [this] {
                           EXPECT_OK(uct_ep_check(e->ep, 0, nullptr));
                           catch_up();
                           EXPECT_EQ(1u, e->failures.size());
                           EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
                                     uct_ep_check(e->ep, 0, nullptr));
                       });
}

TEST_P(keepalive, check_that_was_answered_makes_no_error_of_a_later_close)
{
    split_around_close(
            [this] {
                EXPECT_OK(uct_ep_check(e->ep, 0, nullptr));
                catch_up();
            },
            [this] {
                catch_up();
                EXPECT_TRUE(e->failures.empty());
            });
}

ENGINE_SUITE(keepalive, main_engines);

class contract : public engine_test {
protected:
    ucs_status_t
    try_alignment(uint64_t fields, size_t alignment, size_t offset) const
    {
        uct_iface_params_t params = {};
        uct_iface_config_t *config;
        uct_iface_h iface;

        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                            UCT_IFACE_PARAM_FIELD_DEVICE | fields;
        params.open_mode       = UCT_IFACE_OPEN_MODE_DEVICE;
        params.mode.device     = {"replay_co", "replay"};
        params.am_alignment    = alignment;
        params.am_align_offset = offset;
        UCS_CHECK(uct_md_iface_config_read(e->md, "replay_co", nullptr, nullptr,
                                           &config));

        const ucs_status_t status = uct_iface_open(e->md, e->worker, &params,
                                                   config, &iface);
        uct_config_release(config);
        if (status == UCS_OK) {
            uct_iface_close(iface);
        }

        return status;
    }
};

TEST_P(contract, impossible_message_alignment_is_refused)
{
    constexpr uint64_t ALIGNMENT = UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT;
    constexpr uint64_t OFFSET    = UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;

    for (const size_t alignment : {0, 24}) {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                  try_alignment(ALIGNMENT, alignment, 0));
        expect_log("is not a power of two");
    }

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, try_alignment(OFFSET, 64, 16));
    expect_log("needs an alignment");

    EXPECT_OK(try_alignment(ALIGNMENT, 4096, 0));
    /* UCP's offset is the size of its header, however small the alignment */
    EXPECT_OK(try_alignment(ALIGNMENT | OFFSET, 2, 8));
}

TEST_P(contract, refusal_of_a_long_message_gives_its_length)
{
    const bytes payload(8249);

    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_ep_am_short(e->ep, entity::AM_ID, 0, payload.data(),
                              payload.size()));
    expect_log("after 8 bytes comes one of length 8249");
}

ENGINE_SUITE(contract, main_engines);
