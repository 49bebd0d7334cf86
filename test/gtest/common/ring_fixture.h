/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The fixture for tests of ucx_replay/ring.h */

#ifndef TEST_RING_FIXTURE_H_
#define TEST_RING_FIXTURE_H_

#include "partner.h"

#include <ucx_replay/ring.h>

using ticket = ucx_replay_ticket_t;

/* Seconds to wait for what must happen. No passing test comes near it. */
constexpr double MAX_WAIT = 30;

/* Seconds to wait for what must not happen: long enough to see it if it does */
constexpr double MOMENT = 0.03;

/* One of the program's own streams, in the current context. If there is no
 * context, handle is UCX_REPLAY_NO_STREAM and copy() is a memcpy. */
class user_stream {
public:
    user_stream();
    ~user_stream();
    user_stream(const user_stream &) = delete;

    /* Makes work that is queued after this call wait until resume() */
    void pause();
    void resume();

    void copy(const buffer &dst, const buffer &src, size_t length) const;
    void finish() const;
    bool is_idle() const;

    void *handle = UCX_REPLAY_NO_STREAM;

private:
    uint32_t *m_word      = nullptr;
    uint32_t m_num_pauses = 0;
};

/* A ring's table, with a buffer that models what has been appended to it */
struct table {
    ucx_replay_table_t id;
    buffer *memory;
    size_t row_size;
    size_t head = 0;

    size_t num_rows() const
    {
        return memory->size() / row_size;
    }

    void expect_append(const bytes &rows);
};

/*
 * Builds a transfer's parameters, as in transfer_params().after(stream).timed()
 */
struct transfer_params : ucx_replay_transfer_params_t {
    transfer_params() : ucx_replay_transfer_params_t()
    {
    }

    transfer_params &after(void *handle);
    transfer_params &within(double seconds); /* the timeout */
    transfer_params &timed();
    transfer_params &
    about(uint64_t new_tick, uint64_t new_seed, uint64_t count);
    transfer_params &into(const buffer &memory);
    transfer_params &in_runs_of(size_t rows);
    transfer_params &at(const std::vector<size_t> &places);
};

/*
 * A test calls create(), starts transfers, waits for their tickets, and checks
 * all_buffers_are_right(). The ring opens the transport itself, so "e" is null.
 * As in any pair_test, split() gives a second process.
 */
class ring_test : public pair_test {
protected:
    void SetUp() override;
    void TearDown() override;
    void step_while_waiting() const override;

    static ucx_replay_ring_params_t
    ring_params(unsigned depth, size_t slot_size, uint64_t flags = 0);

    /* Replaces "ring" with a new one. Its slots are the test buffers in
     * "slots", so all_buffers_are_right() checks them. */
    void create(unsigned depth, size_t slot_size, uint64_t flags = 0);
    void close(ucs_status_t expected = UCS_OK);

    /* Returns a new buffer that is registered with the ring */
    buffer &host_slot(size_t size, kind type = kind::HOST);
    table add_table(kind type, size_t num_rows, size_t row_size);

    /* These three start a transfer, update the models to match, and return the
     * ticket. They throw if the call fails. */
    ticket submit(unsigned slot, const buffer &source,
                  const transfer_params &params = {});
    ticket gather(unsigned slot, const std::vector<table> &tables,
                  const std::vector<uint64_t> &indices,
                  const transfer_params &params = {});
    ticket
    append(table &to, const buffer &source, const transfer_params &params = {});

    /* Updates the slot's model for a gather that the test has started itself */
    void expect_gather(unsigned slot, const std::vector<table> &tables,
                       const std::vector<uint64_t> &indices,
                       const transfer_params &params = {});

    ucs_status_t wait(ticket awaited, double timeout = MAX_WAIT) const;
    ucs_status_t release(unsigned slot) const;
    ucx_replay_ring_attr_t attributes() const;
    ucx_replay_table_attr_t attributes(const table &of) const;
    ucx_replay_ticket_attr_t details(ticket of) const;

    /* Returns a new buffer that holds the indices, in index_size bytes each */
    buffer &
    store(kind type, const std::vector<uint64_t> &indices, size_t index_size);

    /* Sets both the memory and the model */
    static void write(buffer &to, const bytes &content);
    static std::vector<ucx_replay_table_t>
    ids(const std::vector<table> &tables);

    ucx_replay_ring_h ring = nullptr;
    std::vector<buffer *> slots;
};

/* Expects the call to return the status and to log the text */
#define EXPECT_REFUSED(_status, _text, _call) \
    do { \
        EXPECT_EQ(_status, _call); \
        expect_log(_text); \
    } while (0)

#endif
