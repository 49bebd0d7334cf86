/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The transport as a UCT program sees it */

#ifndef TEST_ENTITY_H_
#define TEST_ENTITY_H_

#include "buffer.h"
#include "uct/abi/uct_v2.h"

#include <functional>
#include <list>
#include <map>
#include <string>

using settings = std::map<std::string, std::string>;

void ucs_check(ucs_status_t status, const char *call);

#define UCS_CHECK(_call) ucs_check(_call, #_call)
#define EXPECT_OK(_call) EXPECT_EQ(UCS_OK, _call)

/* Throws if that takes longer than any test should */
void spin_until(const std::function<bool()> &is_done,
                const std::function<void()> &step);

struct completion : uct_completion_t {
    explicit completion(int expected = 1);
    completion(const completion &) = delete;

    unsigned num_calls = 0;
    std::function<void()> on_done;
};

struct registration {
    uct_mem_h memh  = UCT_MEM_HANDLE_NULL;
    uct_rkey_t rkey = UCT_INVALID_RKEY;
};

/* A place in a buffer, with or without a registration */
struct place {
    buffer *memory;
    size_t offset     = 0;
    registration keys = {};

    place operator+(size_t distance) const
    {
        return {memory, offset + distance, keys};
    }

    uint8_t *pointer() const
    {
        return memory->at(offset);
    }

    uint64_t address() const
    {
        return memory->address(offset);
    }

    uct_iov_t iov(size_t length) const
    {
        return {pointer(), length, keys.memh, 0, 1};
    }

    /* Does a copy to here on the models */
    void expect(const place &src, size_t length) const
    {
        memory->expect_copy(offset, *src.memory, src.offset, length);
    }
};

uct_component_h replay_component();

/* A memory domain, a worker and an interface, with an endpoint to itself */
class entity {
public:
    static constexpr uint8_t AM_ID = 3;

    explicit entity(const settings &config = {});
    ~entity();
    entity(const entity &) = delete;

    bytes address() const;
    uct_ep_h connect(const entity &peer) const;
    ucs_status_t try_connect(const bytes &peer_address, uct_ep_h &result) const;
    /* Replaces "ep" */
    void reconnect(const bytes &peer_address);
    bool can_reach(const bytes &peer_address) const;
    bytes pack_key(const registration &keys) const;
    void close_iface();

    ucs_status_t try_register(void *address, size_t length, registration &keys,
                              unsigned flags = 0);
    registration
    register_range(void *address, size_t length, unsigned flags = 0);
    place register_buffer(buffer &memory);
    ucs_status_t allocate(ucs_memory_type_t type, size_t length,
                          uct_allocated_memory_t &memory);
    ucs_status_t deregister(const registration &keys);

    /* These do the copy on the models too, unless it is refused */
    ucs_status_t put(const place &remote, const place &local, size_t length,
                     uct_completion_t *comp = nullptr) const;
    ucs_status_t get(const place &local, const place &remote, size_t length,
                     uct_completion_t *comp = nullptr) const;
    ucs_status_t
    put_short(const place &remote, const place &local, size_t length) const;
    ucs_status_t
    get_short(const place &local, const place &remote, size_t length) const;
    ucs_status_t put_sgl(const std::vector<place> &remotes,
                         const std::vector<place> &locals,
                         const std::vector<size_t> &lengths,
                         uct_completion_t *comp = nullptr) const;

    unsigned progress() const;
    void wait(const std::function<bool()> &is_done) const;
    ucs_status_t wait(const completion &comp) const;
    /* Progresses for as long as the operation gets UCS_ERR_NO_RESOURCE */
    ucs_status_t retry(const std::function<ucs_status_t()> &operation) const;
    ucs_status_t flush() const;
    /* One flush with no completion, of the interface or of the endpoint */
    ucs_status_t poll_flush(bool is_iface) const;
    unsigned long counter(const std::string &name) const;

    uct_md_h md         = nullptr;
    uct_worker_h worker = nullptr;
    uct_iface_h iface   = nullptr;
    uct_ep_h ep         = nullptr;

    std::vector<ucs_status_t> failures; /* as told to the error handler */
    std::vector<bytes> messages;
    std::function<void(const bytes &)> on_message;

private:
    ucs_async_context_t *m_async = nullptr;
    std::list<uct_mem_h> m_handles;
};

uct_rkey_t unpack_key(const bytes &packed);

/* An active message that holds only this number */
ucs_status_t send_number(uct_ep_h ep, uint64_t number);
uint64_t number_in(const bytes &message);

#endif
