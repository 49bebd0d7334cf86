/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCP with this transport alone */

#include "fixture.h"

#include <ucp/api/ucp.h>

#include <poll.h>
#include <random>

static constexpr size_t SIZES[] = {0, 1, 1720, 9000, 70001, 3 * MIB};
static constexpr size_t ROOM    = 3 * MIB;

/* A sender and a receiver, each with a worker of its own */
class ucp : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        start();
    }

    void TearDown() override
    {
        stop();
        engine_test::TearDown();
    }

    void start(const settings &extra = {})
    {
        const ucp_worker_params_t worker_params = {};
        ucp_worker_attr_t attr                  = {};
        ucp_ep_params_t ep_params               = {};
        ucp_params_t params                     = {};
        ucp_config_t *config;

        stop();
        UCS_CHECK(ucp_config_read(nullptr, nullptr, &config));
        for (const auto &[name, value] : engine_settings({})) {
            UCS_CHECK(ucp_config_modify(config, ("REPLAY_COPY_" + name).c_str(),
                                        value.c_str()));
        }
        for (const auto &[name, value] : extra) {
            UCS_CHECK(ucp_config_modify(config, name.c_str(), value.c_str()));
        }

        params.field_mask = UCP_PARAM_FIELD_FEATURES;
        params.features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                          UCP_FEATURE_WAKEUP;
        UCS_CHECK(ucp_init(&params, config, &context));
        ucp_config_release(config);
        UCS_CHECK(ucp_worker_create(context, &worker_params, &sender));
        UCS_CHECK(ucp_worker_create(context, &worker_params, &receiver));

        attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
        UCS_CHECK(ucp_worker_query(receiver, &attr));
        ep_params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        ep_params.address    = attr.address;
        UCS_CHECK(ucp_ep_create(sender, &ep_params, &ep));
        ucp_worker_release_address(receiver, attr.address);
    }

    void stop()
    {
        if (context == nullptr) {
            return;
        }

        std::for_each(m_keys.begin(), m_keys.end(), ucp_rkey_destroy);
        EXPECT_OK(wait(ucp_ep_close_nbx(ep, &plain)));
        for (ucp_mem_h memh : m_handles) {
            EXPECT_OK(ucp_mem_unmap(context, memh));
        }

        ucp_worker_destroy(sender);
        ucp_worker_destroy(receiver);
        ucp_cleanup(std::exchange(context, nullptr));
        m_keys.clear();
        m_handles.clear();
    }

    void step() const
    {
        pollfd fds[] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}};

        if (sleeps && (ucp_worker_arm(sender) == UCS_OK) &&
            (ucp_worker_arm(receiver) == UCS_OK)) {
            UCS_CHECK(ucp_worker_get_efd(sender, &fds[0].fd));
            UCS_CHECK(ucp_worker_get_efd(receiver, &fds[1].fd));
            if (poll(fds, 2, 20000) < 1) {
                throw std::runtime_error("never woken");
            }
        }

        while ((ucp_worker_progress(sender) + ucp_worker_progress(receiver)) >
               0) {
        }
    }

    ucs_status_t wait(ucs_status_ptr_t request) const
    {
        if (!UCS_PTR_IS_PTR(request)) {
            return UCS_PTR_STATUS(request);
        }

        while ((ucp_worker_progress(sender) + ucp_worker_progress(receiver)) >
               0) {
        }

        spin_until(
                [=] {
                    return ucp_request_check_status(request) != UCS_INPROGRESS;
                },
                [this] { step(); });
        const ucs_status_t status = ucp_request_check_status(request);
        ucp_request_free(request);
        return status;
    }

    void post(ucs_status_ptr_t request) const
    {
        UCS_CHECK(UCS_PTR_IS_PTR(request) ? UCS_OK : UCS_PTR_STATUS(request));
        if (request != nullptr) {
            ucp_request_free(request);
        }
    }

    void flush() const
    {
        EXPECT_OK(wait(ucp_worker_flush_nbx(sender, &plain)));
    }

    ucp_mem_h map(const place &where)
    {
        ucp_mem_map_params_t params = {};

        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                            UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        params.address = where.pointer();
        params.length  = where.memory->size();
        UCS_CHECK(ucp_mem_map(context, &params, &m_handles.emplace_back()));
        return m_handles.back();
    }

    ucp_rkey_h key_of(const place &where)
    {
        size_t size;
        void *packed;

        UCS_CHECK(ucp_rkey_pack(context, map(where), &packed, &size));
        UCS_CHECK(ucp_ep_rkey_unpack(ep, packed, &m_keys.emplace_back()));
        ucp_rkey_buffer_release(packed);
        return m_keys.back();
    }

    void send_every_size(const place &dst, const place &src)
    {
        for (const size_t length : SIZES) {
            for (const bool is_expected : {true, false}) {
                const auto receive = [&] {
                    return ucp_tag_recv_nbx(receiver, dst.pointer(), length, 7,
                                            ~0ul, &plain);
                };

                src.memory->refill();
                void *received = is_expected ? receive() : nullptr;
                void *sent     = ucp_tag_send_nbx(ep, src.pointer(), length, 7,
                                                  &plain);
                ucp_worker_progress(receiver);
                EXPECT_OK(wait(is_expected ? received : receive()));
                dst.expect(src, length);
                ASSERT_TRUE(dst.memory->is_right()) << length;
                EXPECT_OK(wait(sent));
            }
        }
    }

    void send_every_way()
    {
        const place host   = pageable(ROOM),
                    device = unregistered(target_kind(), ROOM);

        send_every_size(device, host);
        send_every_size(host, device);
        send_every_size(unregistered(is_gpu() ? kind::MANAGED : kind::HOST,
                                     ROOM),
                        device);
        EXPECT_FALSE(is_gpu() && is_pinned(host.pointer()));
    }

    const ucp_request_param_t plain = {};

    ucp_context_h context = nullptr;
    ucp_worker_h sender   = nullptr;
    ucp_worker_h receiver = nullptr;
    ucp_ep_h ep           = nullptr;
    bool sleeps           = false;

private:
    std::vector<ucp_mem_h> m_handles;
    std::vector<ucp_rkey_h> m_keys;
};

TEST_P(ucp, tagged_messages)
{
    send_every_way();
}

TEST_P(ucp, tagged_messages_by_each_rendezvous_scheme_with_one_event)
{
    for (const char *scheme :
         {"put_zcopy", "get_zcopy", "put_ppln", "get_ppln", "am"}) {
        SCOPED_TRACE(scheme);
        start({{"RNDV_SCHEME", scheme},
               {"RNDV_THRESH", "4096"},
               {"REPLAY_COPY_MAX_EVENTS", "1"},
               {"RNDV_FRAG_ALLOC_COUNT", "host:8,cuda:2"}});
        send_every_way();
    }
}

TEST_P(ucp, tagged_messages_to_sleeping_workers)
{
    sleeps = true;
    send_every_way();
}

TEST_P(ucp, put_fence_and_get)
{
    const place remote = unregistered(target_kind(), ROOM);
    const place src = pageable(ROOM), dst = pageable(ROOM);
    ucp_rkey_h key = key_of(remote);

    for (const size_t length : SIZES) {
        src.memory->refill();
        post(ucp_put_nbx(ep, src.pointer(), length, remote.address(), key,
                         &plain));
        EXPECT_OK(ucp_worker_fence(sender));
        EXPECT_OK(wait(ucp_get_nbx(ep, dst.pointer(), length, remote.address(),
                                   key, &plain)));
        remote.expect(src, length);
        dst.expect(src, length);
        flush();
        ASSERT_TRUE(all_buffers_are_right()) << length;
    }
}

TEST_P(ucp, put_for_each_row_and_one_scatter_gather_put)
{
    constexpr size_t ROW = 100, COUNT = 40000;
    const place table = pageable(COUNT * ROW),
                batch = unregistered(target_kind(), COUNT * ROW);
    const std::vector<ucp_rkey_h> keys(COUNT, key_of(batch));
    const std::vector<size_t> lengths(COUNT, ROW);
    std::vector<void *> rows;
    std::vector<uint64_t> addresses;
    std::mt19937 random(1);

    map(table);
    EXPECT_TRUE(!is_gpu() || is_pinned(table.pointer()));
    for (size_t i = 0; i < COUNT; ++i) {
        const place row = table + ((random() % COUNT) * ROW);
        rows.push_back(row.pointer());
        addresses.push_back(batch.address() + (i * ROW));
        (batch + (i * ROW)).expect(row, ROW);
        post(ucp_put_nbx(ep, rows[i], ROW, addresses[i], keys[i], &plain));
    }
    flush();
    EXPECT_TRUE(all_buffers_are_right());

    const bytes expected             = batch.memory->model;
    const ucp_dt_local_sgl_t local   = {UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                                                UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                                        rows.data(),
                                        lengths.data(),
                                        nullptr,
                                        nullptr,
                                        nullptr};
    const ucp_dt_remote_sgl_t remote = {
        UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                UCP_DT_REMOTE_SGL_FIELD_RKEYS,
        addresses.data(), lengths.data(), keys.data()};
    ucp_request_param_t param = {};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE |
                         UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                         UCP_OP_ATTR_FIELD_REMOTE_COUNT;
    param.datatype = param.remote_datatype = ucp_dt_make_sgl();
    param.remote                           = &remote;
    param.remote_count                     = COUNT;

    batch.memory->refill();
    EXPECT_OK(wait(ucp_put_nbx(ep, &local, COUNT, UCP_REMOTE_ADDR_INVALID,
                               UCP_RKEY_INVALID, &param)));
    flush();
    EXPECT_BYTES(expected, batch.memory->read());

    stop();
    EXPECT_FALSE(is_gpu() && is_pinned(table.pointer()));
}

ENGINE_SUITE(ucp, all_engines);
