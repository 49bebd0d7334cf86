/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Wrappers for driving the transport through UCT, as a program would */

#ifndef TEST_ENTITY_H_
#define TEST_ENTITY_H_

#include "buffer.h"
#include "uct/abi/uct_v2.h"

#include <functional>
#include <list>
#include <map>
#include <string>

/* Transport settings, by their names without the prefix UCX_REPLAY_COPY_ */
using settings = std::map<std::string, std::string>;

/* Throws if the status is an error. UCS_INPROGRESS is not one. */
void ucs_check(ucs_status_t status, const char *call);

#define UCS_CHECK(_call) ucs_check(_call, #_call)
#define EXPECT_OK(_call) EXPECT_EQ(UCS_OK, _call)

/* Calls step until is_done returns true. Throws after a minute. */
void spin_until(const std::function<bool()> &is_done,
                const std::function<void()> &step);

/* A completion for "expected" operations that counts calls of its callback */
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

/* A position in a buffer, with the keys of its registration if it has one. Add
 * a number to it to get a position further on. */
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

    /* Expects a copy from src to this place, by updating the model */
    void expect(const place &src, size_t length) const
    {
        memory->expect_copy(offset, *src.memory, src.offset, length);
    }
};

uct_component_h replay_component();

/* One UCT user: a memory domain, a worker, an interface, and an endpoint "ep"
 * that starts out connected to that same interface. Methods that return a
 * status leave it to the test to check. The others throw on an error. */
class entity {
public:
    static constexpr uint8_t AM_ID = 3;

    explicit entity(const settings &config = {});
    ~entity();
    entity(const entity &) = delete;

    bytes address() const;
    uct_ep_h connect(const entity &peer) const;
    ucs_status_t try_connect(const bytes &peer_address, uct_ep_h &result) const;

    /* Replaces "ep" with an endpoint to the given interface */
    void reconnect(const bytes &peer_address);

    bool can_reach(const bytes &peer_address) const;
    bytes pack_key(const registration &keys) const;
    void close_iface();

    /* Registrations last until deregister() or the end of the entity. If flags
     * has no access bit, all access is allowed. */
    ucs_status_t try_register(void *address, size_t length, registration &keys,
                              unsigned flags = 0);
    registration
    register_range(void *address, size_t length, unsigned flags = 0);
    place register_buffer(buffer &memory);
    ucs_status_t allocate(ucs_memory_type_t type, size_t length,
                          uct_allocated_memory_t &memory);
    ucs_status_t deregister(const registration &keys);

    /* These post an operation on "ep", with the destination first. Unless the
     * operation is refused, they also update the destination's model. */
    ucs_status_t put(const place &remote, const place &local, size_t length,
                     uct_completion_t *comp = nullptr) const;
    ucs_status_t get(const place &local, const place &remote, size_t length,
                     uct_completion_t *comp = nullptr) const;
    ucs_status_t
    put_short(const place &remote, const place &local, size_t length) const;
    ucs_status_t
    put_bcopy(const place &remote, const place &local, size_t length) const;
    ucs_status_t
    get_short(const place &local, const place &remote, size_t length) const;
    ucs_status_t put_sgl(const std::vector<place> &remotes,
                         const std::vector<place> &locals,
                         const std::vector<size_t> &lengths,
                         uct_completion_t *comp = nullptr) const;
    ucs_status_t get_sgl(const std::vector<place> &locals,
                         const std::vector<place> &remotes,
                         const std::vector<size_t> &lengths,
                         uct_completion_t *comp = nullptr) const;
    ucs_status_t rma_sgl(bool is_put, const std::vector<place> &remotes,
                         const std::vector<place> &locals,
                         const std::vector<size_t> &lengths,
                         uct_completion_t *comp) const;

    unsigned progress() const;

    /* These call progress until the condition holds or the callback has run */
    void wait(const std::function<bool()> &is_done) const;
    ucs_status_t wait(const completion &comp) const;

    /* Repeats the operation, with progress, while it returns
     * UCS_ERR_NO_RESOURCE */
    ucs_status_t retry(const std::function<ucs_status_t()> &operation) const;

    /* Flushes "ep" and waits for the result */
    ucs_status_t flush() const;

    /* Flushes the interface or the endpoint once, with no completion or
     * progress */
    ucs_status_t poll_flush(bool is_iface) const;

    /*
     * Reads one of the interface's counters from UCX's VFS, such as "batches"
     */
    unsigned long counter(const std::string &name) const;

    uct_md_h md         = nullptr;
    uct_worker_h worker = nullptr;
    uct_iface_h iface   = nullptr;
    uct_ep_h ep         = nullptr;

    std::vector<ucs_status_t> failures; /* from the error handler */

    /* The active messages received so far, and an optional hook for each */
    std::vector<bytes> messages;
    std::function<void(const bytes &)> on_message;
    ucs_status_t message_status = UCS_OK; /* what their handler returns */

private:
    ucs_async_context_t *m_async = nullptr;
    std::list<uct_mem_h> m_handles;
};

uct_rkey_t unpack_key(const bytes &packed);

/*
 * Sends an active message that holds only this number, for number_in() to read
 */
ucs_status_t send_number(uct_ep_h ep, uint64_t number);
uint64_t number_in(const bytes &message);

/* Of the UCX that is loaded */
unsigned ucx_minor();

#endif
