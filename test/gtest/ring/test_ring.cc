/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A ring's devices, slots, host memory and tickets */

#include "ring_fixture.h"

#include <cstring>
#include <sys/wait.h>
#include <unistd.h>

class ring_slots : public ring_test {};
ENGINE_SUITE(ring_slots, all_engines);

TEST_P(ring_slots, take_a_batch_from_any_memory)
{
    std::vector<kind> kinds = {kind::HOST, kind::SHARED};

    if (is_gpu()) {
        kinds.push_back(kind::HOST_ALLOC);
        kinds.insert(kinds.end(), gpu().device_kinds.begin(),
                     gpu().device_kinds.end());
    }

    create(1, (3 * MIB) + 1);
    for (const size_t size : {size_t(1), 100 * KIB, (3 * MIB) + 1}) {
        std::vector<buffer *> sources = {&host_slot(size),
                                         &host_slot(size, kind::SHARED)};

        for (const kind type : kinds) {
            sources.push_back(&allocate(type, size));
        }

        for (const buffer *source : sources) {
            EXPECT_OK(wait(submit(0, *source)));
            EXPECT_TRUE(slots[0]->is_right());
            EXPECT_OK(release(0));
        }
    }
}

TEST_P(ring_slots, are_allocated_unless_they_are_given)
{
    const ucx_replay_ring_params_t params = ring_params(5, 100 * KIB);
    void *source;

    ASSERT_EQ(UCS_OK, ucx_replay_ring_create(&params, &ring));
    ASSERT_EQ(UCS_OK, ucx_replay_host_alloc(ring, 500 * KIB, &source));
    const bytes batches = random_bytes(500 * KIB);
    memcpy(source, batches.data(), batches.size());
    table copy = add_table(target_kind(), 5, 100 * KIB);

    for (unsigned slot = 0; slot < 5; ++slot) {
        EXPECT_OK(
                ucx_replay_submit(ring, slot,
                                  UCS_PTR_BYTE_OFFSET(source, 100 * KIB * slot),
                                  100 * KIB, nullptr, nullptr));
    }

    for (unsigned slot = 0; slot < 5; ++slot) {
        EXPECT_OK(ucx_replay_append(ring, &copy.id, 1,
                                    &attributes().slots[slot], &copy.row_size,
                                    nullptr, nullptr));
    }

    close();
    EXPECT_BYTES(batches, copy.memory->read());
}

TEST_P(ring_slots, are_filled_and_taken_in_turn)
{
    unsigned slot;
    ticket filled;

    create(3, KIB);
    const buffer &source = host_slot(KIB);
    const auto fill_any  = [&] {
        return ucx_replay_submit(ring, UCX_REPLAY_ANY_SLOT, source.at(), KIB,
                                  nullptr, nullptr);
    };

    EXPECT_EQ(UCS_ERR_TIMED_OUT, ucx_replay_acquire(ring, 0, &slot, &filled));
    submit(1, source);
    EXPECT_OK(fill_any());
    EXPECT_OK(fill_any());
    EXPECT_REFUSED(UCS_ERR_BUSY, "all 3 slots are still in use", fill_any());

    /* Slot 0 is refilled without having been acquired, so it moves to the back
     * of the order */
    EXPECT_OK(release(0));
    EXPECT_OK(fill_any());
    for (const auto &expected : {std::pair{1u, 1ul}, {2, 3}, {0, 4}}) {
        EXPECT_OK(ucx_replay_acquire(ring, 0, &slot, &filled));
        EXPECT_EQ(expected, std::pair(slot, filled));
    }

    EXPECT_EQ(UCS_ERR_TIMED_OUT,
              ucx_replay_acquire(ring, MOMENT, &slot, &filled));
}

TEST_P(ring_slots, report_metadata_bytes_paths_and_times)
{
    create(2, 2 * MIB);
    const buffer &source = host_slot(2 * MIB);
    const stopwatch watch;
    const ticket timed = submit(0, source,
                                transfer_params().timed().about(7, ~0ul, 9));
    const ticket plain = submit(1, allocate(kind::HOST, MIB));

    EXPECT_OK(wait(plain));
    const ucx_replay_ticket_attr_t attr = details(timed);
    EXPECT_EQ(std::tuple(0u, 2 * MIB, 7ul, ~0ul, 9ul),
              std::tuple(attr.slot, attr.bytes, attr.tick, attr.seed,
                         attr.sample_count));
    EXPECT_EQ(is_gpu() ? UCX_REPLAY_PATH_DMA : UCX_REPLAY_PATH_CPU, attr.path);
    EXPECT_GT(attr.submit_duration, 0);
    EXPECT_GT(attr.device_duration, 0);
    EXPECT_LT(attr.device_duration, watch.seconds());
    EXPECT_GE(attr.device_time, attr.submit_time);
    EXPECT_LT(attr.device_time, attr.submit_time + watch.seconds());

    EXPECT_EQ(0, details(plain).device_duration);
    EXPECT_TRUE(details(plain).path &
                (is_gpu() ? UCX_REPLAY_PATH_STAGED : UCX_REPLAY_PATH_CPU));
    EXPECT_EQ(std::tuple(plain, plain, 0ul, 3 * MIB),
              std::tuple(attributes().issued, attributes().completed,
                         attributes().num_failed, attributes().num_bytes));
}

TEST_P(ring_slots, are_refilled_more_times_than_the_history_holds)
{
    ucx_replay_ticket_attr_t attr = {};

    create(2, 64);
    const buffer &source = host_slot(64);
    for (ticket expected = 1; expected <= (UCX_REPLAY_HISTORY + 2);
         ++expected) {
        ASSERT_EQ(expected, submit(expected % 2, source));
        EXPECT_OK(release(expected % 2));
    }

    EXPECT_OK(wait(attributes().issued));
    EXPECT_OK(wait(1));
    EXPECT_OK(ucx_replay_ticket_query(ring, 3, &attr));
    EXPECT_REFUSED(UCS_ERR_NO_ELEM, "older than the last",
                   ucx_replay_ticket_query(ring, 2, &attr));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_slots, keep_the_details_of_a_fill_for_as_long_as_they_hold_it)
{
    create(1, 64);
    table rows           = add_table(target_kind(), 1, 64);
    const buffer &source = host_slot(64);
    const ticket filled  = submit(0, source, transfer_params().about(5, 0, 0));

    for (int count = 0; count < UCX_REPLAY_HISTORY; ++count) {
        append(rows, source);
    }

    EXPECT_EQ(5u, details(filled).tick);
    EXPECT_EQ(uint64_t(UCX_REPLAY_HISTORY), attributes(rows).num_issued);
}

TEST_P(ring_slots, are_not_needed_with_a_destination)
{
    create(0, 0);
    const table rows     = add_table(kind::HOST, 2, KIB);
    const buffer &source = allocate(kind::HOST, 2 * KIB);
    buffer &packed       = allocate(target_kind(), 3 * KIB),
           &gathered     = allocate(target_kind(), KIB);
    const uint32_t index = 1;

    /* The source spans two host slots */
    EXPECT_OK(ucx_replay_host_register(ring, source.at(), KIB));
    EXPECT_OK(ucx_replay_host_register(ring, source.at(KIB), KIB));
    EXPECT_OK(ucx_replay_submit(ring, UCX_REPLAY_NO_SLOT, source.at(), 2 * KIB,
                                &transfer_params().into(packed), nullptr));
    EXPECT_OK(ucx_replay_gather(ring, UCX_REPLAY_NO_SLOT, &rows.id, 1, &index,
                                4, 1, &transfer_params().into(gathered),
                                nullptr));
    packed.expect_copy(0, source, 0, 2 * KIB);
    gathered.expect_copy(0, *rows.memory, KIB, KIB);
    EXPECT_OK(wait(2));
    EXPECT_EQ(UCX_REPLAY_NO_SLOT, details(2).slot);
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_slots, are_filled_by_the_time_the_ring_is_closed)
{
    create(4, 4 * MIB);
    for (unsigned slot = 0; slot < 4; ++slot) {
        submit(slot,
               (slot % 2) ? host_slot(4 * MIB) : allocate(kind::HOST, 4 * MIB));
    }

    close();
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(ring_slots, are_filled_by_the_thread_with_no_further_call)
{
    create(2, 8 * MIB, UCX_REPLAY_RING_FLAG_THREAD);
    SKIP_UNLESS(!IS_SANITIZED, "it looks at slots that are being written");
    submit(0, allocate(kind::HOST, 8 * MIB));
    submit(1, allocate(kind::HOST, 8 * MIB));
    spin_until([this] { return bool(slots[1]->is_right()); }, sched_yield);
    EXPECT_TRUE(all_buffers_are_right());
}

class ring_host : public ring_test {};
ENGINE_SUITE(ring_host, main_engines);

TEST_P(ring_host, memory_is_pinned_until_it_is_released)
{
    SKIP_UNLESS(is_gpu(), "only a GPU pins");
    create(0, 0);
    const buffer &released = host_slot(MIB);
    const buffer &kept     = host_slot(MIB, kind::SHARED);
    const buffer &theirs   = host_slot(MIB, kind::HOST_ALLOC);
    const table removed    = add_table(kind::HOST, 100, 100);
    const table rows       = add_table(kind::HOST, 100, 100);
    const auto pins        = [&] {
        return std::vector<bool>{gpu().is_pinned(released.at()),
                                 gpu().is_pinned(removed.memory->at()),
                                 gpu().is_pinned(kept.at()),
                                 gpu().is_pinned(rows.memory->at()),
                                 gpu().is_pinned(theirs.at())};
    };

    EXPECT_EQ(std::vector<bool>(5, true), pins());
    EXPECT_OK(ucx_replay_host_release(ring, released.at()));
    EXPECT_OK(ucx_replay_table_remove(ring, removed.id));
    EXPECT_EQ((std::vector<bool>{false, false, true, true, true}), pins());
    close();
    EXPECT_EQ((std::vector<bool>{false, false, false, false, true}), pins());
}

TEST_P(ring_host, memory_is_not_released_under_a_transfer)
{
    void *source;

    create(1, 8 * MIB);
    ASSERT_EQ(UCS_OK, ucx_replay_host_alloc(ring, 8 * MIB, &source));
    EXPECT_OK(ucx_replay_submit(ring, 0, source, 8 * MIB, nullptr, nullptr));
    EXPECT_OK(ucx_replay_host_release(ring, source));
    EXPECT_BYTES(bytes(8 * MIB), slots[0]->read());
}

TEST_P(ring_host, slots_are_shared_with_a_child_that_cannot_use_the_ring)
{
    void *source;
    int status;

    create(1, KIB);
    ASSERT_EQ(UCS_OK, ucx_replay_host_alloc(ring, KIB, &source));
    const pid_t child = fork();
    if (child == 0) {
        memset(source, 7, KIB);
        _exit((ucx_replay_ring_close(ring) != UCS_ERR_INVALID_PARAM) ||
              (take_log().find("the parent process's") == std::string::npos));
    }

    ASSERT_EQ(child, waitpid(child, &status, 0));
    EXPECT_EQ(0, status);
    EXPECT_OK(ucx_replay_submit(ring, 0, source, KIB, nullptr, nullptr));
    close();
    EXPECT_BYTES(bytes(KIB, 7), slots[0]->read());
}

class ring_device : public ring_test {
protected:
    std::string open_by(const std::string &name)
    {
        ucx_replay_ring_params_t params = ring_params(1, KIB);

        close();
        params.device = name.c_str();
        return (ucx_replay_ring_create(&params, &ring) == UCS_OK) ?
                       attributes().device :
                       "";
    }

    static std::string uuid(int ordinal, const char *format)
    {
        std::string text;
        const auto raw = gpu().uuid(ordinal);
        char pair[3];

        for (size_t i = 0; i < raw.size(); ++i) {
            snprintf(pair, sizeof(pair), format, raw[i]);
            text += std::string(((i >= 4) && (i <= 10) && ((i % 2) == 0)) ?
                                        "-" :
                                        "") +
                    pair;
        }

        return text;
    }
};
ENGINE_SUITE(ring_device, main_engines);

TEST_P(ring_device, is_named_as_people_write_it)
{
    for (const char *name : {"host", "CPU", " Host\n"}) {
        EXPECT_EQ("host", open_by(name)) << name;
    }

    if (!is_gpu()) {
        return;
    }

    const std::string engine = gpu().name;
    for (const std::string &name :
         std::vector<std::string>{"", engine + ":0", "auto", "0", " 00 ",
                                  "cuda", "CUDA:0", "cuda: 0", "gpu0",
                                  "GPU-" + uuid(0, "%02x"), uuid(0, "%02X")}) {
        EXPECT_EQ(engine + ":0", open_by(name)) << name;
    }

    if (has_mock() && (engine == "rocm")) {
        EXPECT_EQ("rocm:0", open_by("HIP:0"));
        EXPECT_EQ("rocm:0", open_by("GPU-aaaaaaaaaaaaaaaa"));
    }

    if (has_mock() && (gpu().num_devices() > 1)) {
        gpu().primary_context(1);
        EXPECT_EQ(engine + ":1", open_by("GPU-" + uuid(1, "%02x")));
        EXPECT_EQ(engine + ":1", open_by("1"));
    }
}

TEST_P(ring_device, must_exist)
{
    for (const std::string &name : std::vector<std::string>{
             "99", "-1", "cuda:", "cuda:x", "0,1", "4294967296", "tpu", "hosts",
             "GPU-" + std::string(32, '0'), std::string(200, '0')}) {
        EXPECT_EQ("", open_by(name));
        expect_log("there is no device '" + name + "'");
    }
}

TEST_P(ring_device, needs_no_current_context)
{
    SKIP_UNLESS(is_gpu(), "the host has no context");
    const buffer &source = allocate(kind::HOST, KIB);
    void *context        = current_context();

    create(1, KIB);
    gpu().set_context(nullptr);
    EXPECT_OK(ucx_replay_host_register(ring, source.at(), KIB));
    EXPECT_OK(wait(submit(0, source, transfer_params().timed())));
    close();
    EXPECT_EQ(nullptr, current_context());
    gpu().set_context(context);
    EXPECT_TRUE(all_buffers_are_right());
}
