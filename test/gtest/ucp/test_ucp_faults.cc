/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How a driver failure appears to a UCP program */

#include "ucp_fixture.h"

static constexpr size_t SIZE = 100000;

class ucp_faults : public ucp_test {
protected:
    void start_rendezvous(const char *scheme)
    {
        start({{"RNDV_SCHEME", scheme},
               {"RNDV_THRESH", "4096"},
               {"RNDV_FRAG_ALLOC_COUNT", "host:8,cuda:2,rocm:2"}});
        src = unregistered(kind::DEVICE, SIZE);
        dst = unregistered(kind::DEVICE, SIZE);
    }

    void *start_receive() const
    {
        return ucp_tag_recv_nbx(receiver, dst.pointer(), SIZE, 7, ~0ul, &plain);
    }

    void *start_send() const
    {
        return ucp_tag_send_nbx(ep, src.pointer(), SIZE, 7, &plain);
    }

    place src{};
    place dst{};
};

TEST_P(ucp_faults,
       failed_put_fails_the_endpoint_although_a_worker_flush_hides_it)
{
    const place local  = pageable(SIZE),
                remote = unregistered(kind::DEVICE, SIZE);
    ucp_rkey_h key     = key_of(remote);
    const auto put     = [&] {
        return ucp_put_nbx(ep, local.pointer(), SIZE, remote.address(), key,
                               &plain);
    };

    post(put());
    flush();
    the_mock.fail(gpu().calls.copy, 1, false);
    post(put());
    wait(ucp_worker_flush_nbx(sender, &plain));
    EXPECT_EQ(UCS_ERR_IO_ERROR, ep_error);
    EXPECT_NE(UCS_OK, wait(put()));
    stop();
    expect_failed(gpu().calls.copy);
}

TEST_P(ucp_faults, failed_rendezvous_is_never_received)
{
    start_rendezvous("put_zcopy");
    the_mock.fail(gpu().calls.copy, 1, false);

    /* The receive never ends, so it would leak a registration of its own */
    ucp_request_param_t mapped = {};
    mapped.op_attr_mask        = UCP_OP_ATTR_FIELD_MEMH;
    mapped.memh                = map(dst);

    void *received = ucp_tag_recv_nbx(receiver, dst.pointer(), SIZE, 7, ~0ul,
                                      &mapped);
    EXPECT_NE(UCS_OK, wait(start_send()));
    EXPECT_EQ(UCS_ERR_IO_ERROR, ep_error);
    step();
    EXPECT_NE(UCS_OK, ucp_request_check_status(received));
    ucp_request_free(received);
    stop();
    expect_failed(gpu().calls.copy);
}

TEST_P(ucp_faults,
       failed_staging_copy_ends_the_program_before_wrong_bytes_arrive)
{
    for (const char *scheme : {"put_ppln", "get_ppln"}) {
        start_rendezvous(scheme);
        EXPECT_DEATH(
                {
                    the_mock.fail(gpu().calls.copy, 1, true);
                    post(start_send());
                    wait(start_receive());
                },
                "a staging copy of UCP failed");
    }
}

TEST_P(ucp_faults, destroying_a_worker_with_a_rendezvous_in_flight)
{
    /* The pipelined schemes are left out, because UCP crashes while it reports
     * their leaked requests */
    for (const char *scheme : {"put_zcopy", "get_zcopy"}) {
        start_rendezvous(scheme);
        post(start_send());
        EXPECT_OK(wait(start_receive()));

        EXPECT_EXIT(
                {
                    the_mock.set_pace(GPU_MOCK_HELD);
                    post(start_receive());
                    post(start_send());
                    step();
                    the_mock.set_pace(GPU_MOCK_FREE);
                    ucp_worker_destroy(sender);
                    ucp_worker_destroy(receiver);
                    _exit(0);
                },
                ::testing::ExitedWithCode(0), "")
                << scheme;
    }
}

ENGINE_SUITE(ucp_faults, mock_engines);
