/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The fixture for tests that drive the transport through UCP */

#ifndef TEST_UCP_FIXTURE_H_
#define TEST_UCP_FIXTURE_H_

#include "partner.h"

#include <ucp/api/ucp.h>

#include <poll.h>

/* A UCP context with two workers, "sender" and "receiver", and an endpoint "ep"
 * from the first to the second. Pass each request to wait() or post(). */
class ucp_test : public pair_test {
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

    /* Creates the context and workers anew. The names in extra are UCP's,
     * without the prefix UCX_. */
    void start(const settings &extra = {})
    {
        ucp_worker_params_t worker_params = {};
        ucp_params_t params               = {};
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
                          UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP;
        UCS_CHECK(uct_replay_ucp_init(&params, config, &context));
        ucp_config_release(config);
        worker_params.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        worker_params.thread_mode = thread_mode;
        UCS_CHECK(ucp_worker_create(context, &worker_params, &sender));
        UCS_CHECK(ucp_worker_create(context, &worker_params, &receiver));
        connect(receiver_address(), UCP_ERR_HANDLING_MODE_NONE);
    }

    bytes receiver_address() const
    {
        ucp_worker_attr_t attr = {};

        attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
        UCS_CHECK(ucp_worker_query(receiver, &attr));
        const auto *first = reinterpret_cast<const uint8_t *>(attr.address);
        bytes address(first, first + attr.address_length);
        ucp_worker_release_address(receiver, attr.address);
        return address;
    }

    void connect(const bytes &address, ucp_err_handling_mode_t mode)
    {
        ucp_ep_params_t params = {};

        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                            UCP_EP_PARAM_FIELD_ERR_HANDLER |
                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
        params.err_handler = {[](void *arg, ucp_ep_h, ucs_status_t status) {
                                  *static_cast<ucs_status_t *>(arg) = status;
                              },
                              &ep_error};
        params.err_mode    = mode;
        params.address     = reinterpret_cast<const ucp_address_t *>(
                address.data());
        UCS_CHECK(ucp_ep_create(sender, &params, &ep));
    }

    void stop()
    {
        if (context == nullptr) {
            return;
        }

        std::for_each(m_keys.begin(), m_keys.end(), ucp_rkey_destroy);
        if (ep != nullptr) {
            const ucs_status_t status = wait(ucp_ep_close_nbx(ep, &plain));
            EXPECT_TRUE((status == UCS_OK) || (ep_error != UCS_OK));
        }

        for (ucp_mem_h memh : m_handles) {
            EXPECT_OK(ucp_mem_unmap(context, memh));
        }

        ucp_worker_destroy(sender);
        ucp_worker_destroy(receiver);
        ucp_cleanup(std::exchange(context, nullptr));
        m_keys.clear();
        m_handles.clear();
    }

    /* Progresses both workers until neither has anything to do */
    void drain() const
    {
        while ((ucp_worker_progress(sender) + ucp_worker_progress(receiver)) >
               0) {
        }
    }

    /* Like drain(), but first waits for a wake-up if "sleeps" is set */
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

        drain();
    }

    /* Waits for a request, frees it, and returns its status */
    ucs_status_t wait(ucs_status_ptr_t request) const
    {
        if (!UCS_PTR_IS_PTR(request)) {
            return UCS_PTR_STATUS(request);
        }

        drain();

        spin_until(
                [=] {
                    return ucp_request_check_status(request) != UCS_INPROGRESS;
                },
                [this] { step(); });
        const ucs_status_t status = ucp_request_check_status(request);
        ucp_request_free(request);
        return status;
    }

    /* Lets a request run without waiting for it. Throws if it was refused. */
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

    bytes packed_key_of(const place &where)
    {
        size_t size;
        void *packed;

        UCS_CHECK(ucp_rkey_pack(context, map(where), &packed, &size));
        bytes key(static_cast<uint8_t *>(packed),
                  static_cast<uint8_t *>(packed) + size);
        ucp_rkey_buffer_release(packed);
        return key;
    }

    ucp_rkey_h unpack(const bytes &key)
    {
        UCS_CHECK(ucp_ep_rkey_unpack(ep, key.data(), &m_keys.emplace_back()));
        return m_keys.back();
    }

    /* Maps the buffer, and returns its remote key for "ep" */
    ucp_rkey_h key_of(const place &where)
    {
        return unpack(packed_key_of(where));
    }

    /* Puts a whole buffer as one list of rows, last row first. Returns
     * false if this UCX has no such call. */
    bool put_as_list(const place &local, uint64_t address, ucp_rkey_h key) const
    {
#ifdef ucp_dt_make_sgl
        constexpr size_t ROW = 100;
        std::vector<void *> rows;
        std::vector<uint64_t> addresses;
        std::vector<size_t> lengths;

        if (ucx_minor() < UCT_REPLAY_UCX_WITH_PUT_SGL) {
            return false;
        }

        for (size_t at = local.memory->size(); at > 0; at -= lengths.back()) {
            lengths.push_back(std::min(at, ROW));
            rows.push_back((local + (at - lengths.back())).pointer());
            addresses.push_back(address + at - lengths.back());
        }

        const std::vector<ucp_rkey_h> keys(rows.size(), key);
        const ucp_dt_remote_sgl_t remote = {
            UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                    UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                    UCP_DT_REMOTE_SGL_FIELD_RKEYS,
            addresses.data(), lengths.data(), keys.data()};
        ucp_dt_local_sgl_t list   = {};
        ucp_request_param_t param = {};

        list.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                          UCP_DT_LOCAL_SGL_FIELD_LENGTHS;
        list.buffers       = rows.data();
        list.lengths       = lengths.data();
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                             UCP_OP_ATTR_FIELD_REMOTE |
                             UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                             UCP_OP_ATTR_FIELD_REMOTE_COUNT;
        param.datatype = param.remote_datatype = ucp_dt_make_sgl();
        param.remote                           = &remote;
        param.remote_count                     = rows.size();
        EXPECT_OK(wait(ucp_put_nbx(ep, &list, rows.size(),
                                   UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID,
                                   &param)));
        flush();
        return true;
#else
        return false;
#endif
    }

    const ucp_request_param_t plain = {};

    ucp_context_h context         = nullptr;
    ucp_worker_h sender           = nullptr;
    ucp_worker_h receiver         = nullptr;
    ucp_ep_h ep                   = nullptr;
    bool sleeps                   = false;
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;

    /* The status that the endpoint's error callback received */
    ucs_status_t ep_error = UCS_OK;

private:
    std::vector<ucp_mem_h> m_handles;
    std::vector<ucp_rkey_h> m_keys;
};

#endif
