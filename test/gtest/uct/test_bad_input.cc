/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Bad input gets an error that names the cause, and copies nothing */

#include "fixture.h"

class bad_input : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        local  = pinned(SIZE);
        remote = target(SIZE);
    }

    ucs_status_t put(uct_iov_t iov, uint64_t address, uct_rkey_t rkey)
    {
        return uct_ep_put_zcopy(e->ep, &iov, 1, address, rkey, &comp);
    }

    void expect_refusal(ucs_status_t expected, ucs_status_t status,
                        const std::string &cause)
    {
        EXPECT_EQ(expected, status);
        expect_log(cause);
        finish();
        EXPECT_EQ(0u, comp.num_calls);
        EXPECT_EQ(1, comp.count);
    }

    static constexpr size_t SIZE = 4096;

    place local{};
    place remote{};
    completion comp;
};

TEST_P(bad_input, zero_length_is_done_at_once)
{
    EXPECT_OK(e->put(remote, local, 0, &comp));
    EXPECT_OK(e->get(local, remote, 0, &comp));
    EXPECT_OK(e->put_sgl({}, {}, {}, &comp));
    EXPECT_OK(e->put_sgl({remote, remote}, {local, local}, {0, 0}, &comp));
    EXPECT_OK(uct_ep_put_zcopy(e->ep, nullptr, 0, 0, remote.keys.rkey, &comp));
    EXPECT_OK(uct_ep_put_short(e->ep, nullptr, 0, 0, UCT_INVALID_RKEY));
    EXPECT_OK(uct_ep_get_short(e->ep, nullptr, 0, 0, UCT_INVALID_RKEY));
    finish();
    EXPECT_EQ(0u, comp.num_calls);
}

TEST_P(bad_input, length_that_overflows)
{
    uct_iov_t iov = pageable(SIZE).iov(0);

    for (const size_t length : {SIZE_MAX, SIZE_MAX - 100, SIZE_MAX / 2}) {
        iov.length = length;
        for (const uct_rkey_t rkey : {remote.keys.rkey, UCT_INVALID_RKEY}) {
            expect_refusal(UCS_ERR_INVALID_PARAM,
                           put(iov, remote.address(), rkey),
                           "no possible range");
        }
    }

    iov.length = size_t(1) << 63;
    iov.count  = 2;
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   put(iov, remote.address(), remote.keys.rkey),
                   "no possible range");
}

TEST_P(bad_input, null_buffer)
{
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   put({nullptr, 8, UCT_MEM_HANDLE_NULL, 0, 1},
                       remote.address(), remote.keys.rkey),
                   "the local buffer");
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   put(local.iov(8), 0, UCT_INVALID_RKEY), "the remote buffer");
}

TEST_P(bad_input, range_outside_its_registration)
{
    place inner = remote + 100;

    inner.keys = e->register_range(inner.pointer(), 100);
    expect_refusal(UCS_ERR_OUT_OF_RANGE, e->put(inner, local, 101, &comp),
                   "outside its registration");
    expect_refusal(UCS_ERR_OUT_OF_RANGE,
                   put(local.iov(1), inner.address() - 1, inner.keys.rkey),
                   "the remote buffer");
    expect_refusal(UCS_ERR_OUT_OF_RANGE, e->get(local + 1, remote, SIZE, &comp),
                   "the local buffer");
    expect_refusal(UCS_ERR_OUT_OF_RANGE, e->put_short(inner, local, 101),
                   "outside its registration");
}

TEST_P(bad_input, one_bad_element_stops_the_whole_list)
{
    const place other = unregistered(target_kind(), SIZE);

    expect_refusal(
            UCS_ERR_OUT_OF_RANGE,
            e->put_sgl({remote, remote + 8, remote + 16, remote + (SIZE - 7)},
                       {other, local, local, local}, {8, 8, 8, 8}, &comp),
            "outside its registration");

    UCS_CHECK(e->put(remote + 100, local, 8));
    finish();
}

TEST_P(bad_input, stale_or_made_up_key)
{
    const registration old = remote.keys;

    EXPECT_OK(e->deregister(old));
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   put(remote.iov(8), local.address(), local.keys.rkey),
                   "has been deregistered");

    /* The new registration reuses the old one's entry in the table of keys */
    remote = e->register_buffer(*remote.memory);
    for (const uct_rkey_t rkey :
         {old.rkey, uct_rkey_t(0), uct_rkey_t(0xdeadbeef), ~uct_rkey_t(1)}) {
        expect_refusal(UCS_ERR_INVALID_PARAM,
                       put(local.iov(8), remote.address(), rkey),
                       "not that of any registered memory");
    }
}

TEST_P(bad_input, key_of_another_process)
{
    uct_rkey_bundle_t bundle;
    uint8_t packed[256];

    UCS_CHECK(uct_md_mkey_pack(e->md, remote.keys.memh, packed));
    ++packed[0];
    EXPECT_OK(uct_rkey_unpack(replay_component(), packed, &bundle));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              put(local.iov(8), remote.address(), bundle.rkey));
    expect_log("not that of any registered memory");
}

TEST_P(bad_input, source_and_destination_overlap)
{
    expect_refusal(UCS_ERR_INVALID_PARAM, e->put(remote + 7, remote, 8, &comp),
                   "overlap");
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   e->put_sgl({remote + 100, remote + 207},
                              {remote, remote + 200}, {8, 8}, &comp),
                   "overlap");
    EXPECT_OK(e->put(remote, remote, SIZE, &comp));
}

TEST_P(bad_input, too_many_iovs)
{
    const std::vector<uct_iov_t> iovs(4097, local.iov(0));

    expect_refusal(UCS_ERR_EXCEEDS_LIMIT,
                   uct_ep_put_zcopy(e->ep, iovs.data(), iovs.size(),
                                    remote.address(), remote.keys.rkey, &comp),
                   "at most 4096 iovs");
}

TEST_P(bad_input, active_message_too_long_or_with_a_bad_id)
{
    const bytes payload(9000);

    expect_refusal(UCS_ERR_INVALID_PARAM,
                   uct_ep_am_short(e->ep, entity::AM_ID, 0, payload.data(),
                                   payload.size()),
                   "takes up to 8256 bytes");
    expect_refusal(UCS_ERR_INVALID_PARAM,
                   uct_ep_am_short(e->ep, UCT_AM_ID_MAX, 0, nullptr, 0),
                   "active message id");
}

TEST_P(bad_input, registration_of_no_range_and_double_deregistration)
{
    registration keys;

    expect_refusal(UCS_ERR_INVALID_PARAM,
                   e->try_register(local.pointer(), SIZE_MAX - 5, keys),
                   "no such range");
    EXPECT_OK(e->deregister(local.keys));
    expect_refusal(UCS_ERR_INVALID_PARAM, e->deregister(local.keys),
                   "not the handle of registered");
}

ENGINE_SUITE(bad_input, all_engines);
