/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ring_fixture.h"

#include <cstring>

user_stream::user_stream()
{
    if (current_context() != nullptr) {
        handle = gpu().create_stream();
        m_word = static_cast<uint32_t *>(
                gpu().allocate(kind::HOST_ALLOC, sizeof(*m_word)));
        *m_word = 0;
    }
}

user_stream::~user_stream()
{
    if (m_word != nullptr) {
        resume();
        clean_up([this] {
            gpu().destroy_stream(handle);
            gpu().release(kind::HOST_ALLOC, m_word, sizeof(*m_word));
        });
    }
}

void user_stream::pause()
{
    gpu().hold(handle, m_word, ++m_num_pauses);
}

void user_stream::resume()
{
    __atomic_store_n(m_word, m_num_pauses, __ATOMIC_RELEASE);
    if (has_mock()) {
        the_mock.set_pace(GPU_MOCK_FREE);
    }
}

void user_stream::copy(const buffer &dst, const buffer &src,
                       size_t length) const
{
    if (m_word == nullptr) {
        memcpy(dst.at(), src.at(), length);
    } else {
        gpu().copy(dst.at(), src.at(), length, handle);
    }
}

void user_stream::finish() const
{
    if (m_word != nullptr) {
        gpu().finish(handle);
    }
}

bool user_stream::is_idle() const
{
    return gpu().is_idle(handle);
}

void table::expect_append(const bytes &rows)
{
    for (size_t offset = 0; offset < rows.size(); offset += row_size) {
        memcpy(&memory->model[head * row_size], &rows[offset], row_size);
        head = (head + 1) % num_rows();
    }
}

transfer_params &transfer_params::after(void *handle)
{
    field_mask |= UCX_REPLAY_TRANSFER_FIELD_STREAM;
    stream      = handle;
    return *this;
}

transfer_params &transfer_params::within(double seconds)
{
    field_mask |= UCX_REPLAY_TRANSFER_FIELD_TIMEOUT;
    timeout     = seconds;
    return *this;
}

transfer_params &transfer_params::timed()
{
    field_mask |= UCX_REPLAY_TRANSFER_FIELD_FLAGS;
    flags       = UCX_REPLAY_TRANSFER_FLAG_TIMED;
    return *this;
}

transfer_params &
transfer_params::about(uint64_t new_tick, uint64_t new_seed, uint64_t count)
{
    field_mask   |= UCX_REPLAY_TRANSFER_FIELD_METADATA;
    tick          = new_tick;
    seed          = new_seed;
    sample_count  = count;
    return *this;
}

transfer_params &transfer_params::into(const buffer &memory)
{
    field_mask       |= UCX_REPLAY_TRANSFER_FIELD_DESTINATION;
    destination       = memory.at();
    destination_size  = memory.size();
    return *this;
}

transfer_params &transfer_params::in_runs_of(size_t rows)
{
    field_mask |= UCX_REPLAY_TRANSFER_FIELD_RUN_LENGTH;
    run_length  = rows;
    return *this;
}

transfer_params &transfer_params::at(const std::vector<size_t> &places)
{
    field_mask |= UCX_REPLAY_TRANSFER_FIELD_OFFSETS;
    offsets     = places.data();
    return *this;
}

void ring_test::SetUp()
{
    pair_test::SetUp();
    e.reset();
    for (const auto &[name, value] : engine_settings({})) {
        setenv(("UCX_REPLAY_COPY_" + name).c_str(), value.c_str(), 1);
    }
}

void ring_test::TearDown()
{
    close();
    for (const auto &[name, value] : engine_settings({})) {
        unsetenv(("UCX_REPLAY_COPY_" + name).c_str());
    }

    pair_test::TearDown();
}

void ring_test::step_while_waiting() const
{
    if (ring != nullptr) {
        ucx_replay_ring_progress(ring);
    }

    sched_yield();
}

ucx_replay_ring_params_t
ring_test::ring_params(unsigned depth, size_t slot_size, uint64_t flags)
{
    ucx_replay_ring_params_t params = {};

    params.field_mask = UCX_REPLAY_RING_FIELD_FLAGS |
                        UCX_REPLAY_RING_FIELD_DEVICE |
                        UCX_REPLAY_RING_FIELD_DEPTH |
                        UCX_REPLAY_RING_FIELD_SLOT_SIZE;
    params.flags     = flags;
    params.device    = is_gpu() ? "0" : "host";
    params.depth     = depth;
    params.slot_size = slot_size;
    return params;
}

void ring_test::create(unsigned depth, size_t slot_size, uint64_t flags)
{
    ucx_replay_ring_params_t params = ring_params(depth, slot_size, flags);
    std::vector<void *> addresses;

    close();
    slots.clear();
    while (slots.size() < depth) {
        slots.push_back(&allocate(target_kind(), slot_size));
        addresses.push_back(slots.back()->at());
    }

    params.field_mask |= UCX_REPLAY_RING_FIELD_SLOTS;
    params.slots       = addresses.data();
    UCS_CHECK(ucx_replay_ring_create(&params, &ring));
}

void ring_test::close(ucs_status_t expected)
{
    EXPECT_EQ(expected, ucx_replay_ring_close(std::exchange(ring, nullptr)));
}

buffer &ring_test::host_slot(size_t size, kind type)
{
    buffer &memory = allocate(type, size);

    UCS_CHECK(ucx_replay_host_register(ring, memory.at(), size));
    return memory;
}

table ring_test::add_table(kind type, size_t num_rows, size_t row_size)
{
    table added = {0, &allocate(type, num_rows * row_size), row_size};
    ucx_replay_table_params_t params = {};

    params.field_mask = UCX_REPLAY_TABLE_FIELD_ADDRESS;
    params.address    = added.memory->at();
    UCS_CHECK(
            ucx_replay_table_add(ring, num_rows, row_size, &params, &added.id));
    return added;
}

ticket ring_test::submit(unsigned slot, const buffer &source,
                         const transfer_params &params)
{
    ticket issued = 0;

    UCS_CHECK(ucx_replay_submit(ring, slot, source.at(), source.size(), &params,
                                &issued));
    slots[slot]->expect_copy(0, source, 0, source.size());
    return issued;
}

void ring_test::expect_gather(unsigned slot, const std::vector<table> &tables,
                              const std::vector<uint64_t> &indices,
                              const transfer_params &params)
{
    const size_t align = UCX_REPLAY_TABLE_ALIGN;
    size_t offset      = 0;

    for (size_t i = 0; i < tables.size(); ++i) {
        const table &from = tables[i];

        offset = (params.offsets != nullptr) ?
                         params.offsets[i] :
                         ((offset + align - 1) / align * align);
        for (const uint64_t index : indices) {
            for (size_t step = 0; step < std::max(params.run_length, 1ul);
                 ++step) {
                slots[slot]->expect_copy(offset, *from.memory,
                                         ((index + step) % from.num_rows()) *
                                                 from.row_size,
                                         from.row_size);
                offset += from.row_size;
            }
        }
    }
}

ticket ring_test::gather(unsigned slot, const std::vector<table> &tables,
                         const std::vector<uint64_t> &indices,
                         const transfer_params &params)
{
    ticket issued = 0;

    UCS_CHECK(ucx_replay_gather(ring, slot, ids(tables).data(), tables.size(),
                                indices.data(), sizeof(uint64_t),
                                indices.size(), &params, &issued));
    expect_gather(slot, tables, indices, params);
    return issued;
}

ticket ring_test::append(table &to, const buffer &source,
                         const transfer_params &params)
{
    const void *rows    = source.at();
    const size_t length = source.size();
    ticket issued       = 0;

    UCS_CHECK(ucx_replay_append(ring, &to.id, 1, &rows, &length, &params,
                                &issued));
    to.expect_append(source.model);
    return issued;
}

ucs_status_t ring_test::wait(ticket awaited, double timeout) const
{
    return ucx_replay_ticket_wait(ring, awaited, timeout);
}

ucs_status_t ring_test::release(unsigned slot) const
{
    return ucx_replay_release(ring, slot, UCX_REPLAY_NO_STREAM);
}

ucx_replay_ring_attr_t ring_test::attributes() const
{
    ucx_replay_ring_attr_t attr = {};

    attr.field_mask = (2ul * UCX_REPLAY_RING_ATTR_FIELD_COUNTERS) - 1;
    UCS_CHECK(ucx_replay_ring_query(ring, &attr));
    return attr;
}

ucx_replay_table_attr_t ring_test::attributes(const table &of) const
{
    ucx_replay_table_attr_t attr = {};

    attr.field_mask = (2ul * UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED) - 1;
    UCS_CHECK(ucx_replay_table_query(ring, of.id, &attr));
    return attr;
}

ucx_replay_ticket_attr_t ring_test::details(ticket of) const
{
    ucx_replay_ticket_attr_t attr = {};

    attr.field_mask = (2ul * UCX_REPLAY_TICKET_ATTR_FIELD_PATH) - 1;
    UCS_CHECK(ucx_replay_ticket_query(ring, of, &attr));
    return attr;
}

void ring_test::write(buffer &to, const bytes &content)
{
    to.model = content;
    if (is_gpu()) {
        gpu_copy(to.at(), content.data(), content.size());
    } else {
        memcpy(to.at(), content.data(), content.size());
    }
}

buffer &ring_test::store(kind type, const std::vector<uint64_t> &indices,
                         size_t index_size)
{
    bytes content(indices.size() * index_size);
    buffer &stored = allocate(type, content.size());

    for (size_t i = 0; i < indices.size(); ++i) {
        memcpy(&content[i * index_size], &indices[i], index_size);
    }

    write(stored, content);
    return stored;
}

std::vector<ucx_replay_table_t> ring_test::ids(const std::vector<table> &tables)
{
    std::vector<ucx_replay_table_t> result(tables.size());

    std::transform(tables.begin(), tables.end(), result.begin(),
                   [](const table &one) { return one.id; });
    return result;
}
