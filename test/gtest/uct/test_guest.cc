/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A GPU engine must work with whatever the program does on the GPU: its kinds
 * of memory, contexts, threads, graph captures and resets. */

#include "fixture.h"

#include <thread>

static constexpr size_t SIZE = 3 * MIB;

/*
 * Constructed before the driver loads, so destroyed after its exit handler runs
 */
static std::unique_ptr<entity> closed_at_exit;

class guest : public engine_test {
protected:
    /* Copies both ways by every path, and checks that the caller's context is
     * still current */
    void copy_every_way(const place &remote, const place &local)
    {
        void *const context = current_context();

        for (const bool is_get : {false, true}) {
            (is_get ? remote : local).memory->refill();
            for (size_t at = 0; at < (200 * KIB); at += KIB) {
                UCS_CHECK(is_get ? e->get(local + at, remote + at, 868) :
                                   e->put(remote + at, local + at, 868));
            }

            UCS_CHECK(is_get ? e->get(local + MIB, remote + MIB, 2 * MIB) :
                               e->put(remote + MIB, local + MIB, 2 * MIB));
            EXPECT_OK(is_get ? e->get_short(local + (512 * KIB),
                                            remote + (512 * KIB), 100) :
                               e->put_short(remote + (512 * KIB),
                                            local + (512 * KIB), 100));
            EXPECT_OK(e->flush());
            EXPECT_TRUE((is_get ? local : remote).memory->is_right());
        }

        EXPECT_EQ(context, current_context());
    }

    void copy_with_host(const place &remote)
    {
        copy_every_way(remote, pinned(SIZE));
        copy_every_way(remote, pageable(SIZE));
    }

    void reset_device(const place &lost)
    {
        lost.memory->forget();
        gpu().reset_device(0);
    }
};

TEST_P(guest, every_kind_of_device_memory)
{
    const place plain = target(SIZE);

    for (const kind type : gpu().device_kinds) {
        const place remote = registered(type, SIZE);
        ucs_memory_type_t detected;

        EXPECT_OK(uct_md_detect_memory_type(e->md, remote.pointer(), SIZE,
                                            &detected));
        EXPECT_EQ((type == kind::MANAGED) ? gpu().managed_type :
                                            gpu().plain_type,
                  detected);
        copy_with_host(remote);
        copy_with_host({remote.memory});
        copy_every_way(plain, {remote.memory});
    }
}

TEST_P(guest, copy_past_the_end_of_device_memory_is_refused)
{
    const place local = pinned(6 * MIB);

    for (const kind type : gpu().device_kinds) {
        const place remote = unregistered(type, 4 * MIB - 2);

        EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, e->put(remote, local, (4 * MIB) + 1));
        expect_log("runs past the end");
        if (type == kind::VMM) {
            EXPECT_EQ(UCS_ERR_INVALID_ADDR,
                      e->put(remote + (5 * MIB), local, 1));
            expect_log("not mapped");
        }
    }

    finish();
}

TEST_P(guest, registration_that_ucp_rounded_up_works)
{
    place remote = unregistered(kind::DEVICE, 100);

    remote.keys = e->register_range(remote.pointer(), 112);
    UCS_CHECK(e->put(remote, pageable(100), 100));
    EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, e->put(remote, pageable(112), 112));
    expect_log("runs past the end");
    finish();
}

TEST_P(guest, fresh_thread_with_no_context)
{
    buffer &plain = allocate(kind::DEVICE, SIZE);
    buffer &pool  = allocate(kind::POOL, SIZE);

    std::thread([&] {
        open();
        EXPECT_TRUE(gpu().is_pinned(pinned(KIB).pointer()));
        copy_with_host(e->register_buffer(plain));
        copy_with_host({&pool});
        e.reset();
        EXPECT_EQ(nullptr, current_context());
    }).join();
}

TEST_P(guest, context_that_the_program_created_and_then_destroys)
{
    const place primary = target(SIZE);
    void *const usual   = current_context();
    void *const context = gpu().create_context(false);

    SKIP_UNLESS(context != nullptr, "it needs a second context");
    gpu().set_context(context);
    const place remote = target(SIZE);
    const place local  = pinned(SIZE);
    copy_every_way(remote, local);

    gpu().set_context(usual);
    copy_with_host(remote);
    copy_every_way(remote, primary);
    copy_every_way(primary, local);

    /* Destroying a context may remove the pins that were made in it, including
     * the staging buffer's */
    remote.memory->forget();
    gpu().destroy_context(context);
    copy_every_way(primary, local);
    copy_with_host(primary);
}

TEST_P(guest, several_devices)
{
    SKIP_UNLESS(gpu().num_devices() > 1, "needs two GPUs");
    const place first  = target(SIZE);
    const place local  = pinned(SIZE);
    const place second = [&] {
        const scoped_context context(gpu().primary_context(1));
        return target(SIZE);
    }();

    copy_every_way(first, local);
    copy_every_way(second, local);
    copy_with_host(second);
    copy_every_way(second, first);
}

TEST_P(guest, graph_capture_in_the_program_is_not_disturbed)
{
    const place remote = target(SIZE), local = pinned(SIZE);

    copy_every_way(remote, local);
    local.memory->refill();
    with_stream([&](void *stream) {
        gpu().begin_capture(stream);
        UCS_CHECK(e->put(remote, local, MIB));
        UCS_CHECK(e->put(remote + MIB, local + MIB, 2 * MIB));
        EXPECT_OK(e->flush());
        gpu().end_capture(stream);
    });
    finish();
}

TEST_P(guest, deregistering_during_a_graph_capture_waits_for_the_copies)
{
    const place remote = target(SIZE), local = pinned(SIZE);

    copy_every_way(remote, local);
    local.memory->refill();
    if (has_mock()) {
        the_mock.set_pace(GPU_MOCK_STEPPED);
    }

    with_stream([&](void *stream) {
        gpu().begin_capture(stream);
        UCS_CHECK(e->put(remote, local, SIZE));
        EXPECT_OK(e->deregister(local.keys));
        gpu().end_capture(stream);
    });
    finish();
}

TEST_P(guest, opening_and_closing_do_not_disturb_a_graph_capture)
{
    buffer &device = allocate(kind::DEVICE, SIZE);
    buffer &host   = allocate(kind::HOST, SIZE);

    with_stream([&](void *stream) {
        gpu().begin_capture(stream);
        open();
        const place remote = e->register_buffer(device);
        const place local  = e->register_buffer(host);
        for (size_t at = 0; at < (200 * KIB); at += KIB) {
            UCS_CHECK(e->put(remote + at, local + at, 868));
        }

        EXPECT_OK(e->flush());
        e.reset();
        gpu().end_capture(stream);
    });
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(guest, device_reset_fails_work_in_flight_and_the_next_context_works)
{
    SKIP_UNLESS(has_mock() || gpu().may_reset_with_pins,
                "this runtime may crash in such a reset");
    const place local = pinned(SIZE), old = target(SIZE);
    completion in_flight, later;

    copy_with_host(old);
    UCS_CHECK(e->put(old, local, SIZE, &in_flight));
    reset_device(old);
    EXPECT_EQ(UCS_ERR_NO_DEVICE, e->wait(in_flight));
    UCS_CHECK(e->put(old, local, SIZE, &later));
    EXPECT_EQ(UCS_ERR_NO_DEVICE, e->wait(later));
    EXPECT_EQ(UCS_ERR_NO_DEVICE, e->flush());
    expect_log("context was destroyed");

    gpu().primary_context(0);
    copy_every_way(target(SIZE), local);
    EXPECT_TRUE(gpu().is_pinned(local.pointer()));
    copy_with_host(target(SIZE));
}

TEST_P(guest, device_reset_before_close)
{
    SKIP_UNLESS(has_mock() || gpu().may_reset_with_pins,
                "this runtime may crash in such a reset");
    const place remote = target(SIZE);

    copy_with_host(remote);
    reset_device(remote);
    const bool stays_active = gpu().has_primary_context(0);
    e.reset();
    EXPECT_EQ(stays_active, gpu().has_primary_context(0));
    gpu().primary_context(0);
}

TEST_P(guest, host_copies_create_no_context)
{
    e.reset();
    for (int ordinal = 0; ordinal < gpu().num_devices(); ++ordinal) {
        if (gpu().has_primary_context(ordinal)) {
            gpu().reset_device(ordinal);
        }
    }
    SKIP_UNLESS(!gpu().has_primary_context(0),
                "this runtime stays active over a reset");
    gpu().set_context(nullptr);

    open();
    const place local = pinned(SIZE);
    copy_with_host(local);
    EXPECT_FALSE(gpu().has_primary_context(0));

    /* The registration gets pinned once a GPU is in use */
    gpu().set_context(gpu().primary_context(0));
    copy_every_way(target(SIZE), local);
    EXPECT_TRUE(gpu().is_pinned(local.pointer()));
}

TEST_P(guest, closing_in_an_exit_handler_after_the_driver_has_gone)
{
    EXPECT_EXIT(
            {
                copy_with_host(target(SIZE));
                UCS_CHECK(e->put(target(SIZE), pinned(SIZE), SIZE));
                closed_at_exit = std::move(e);
                exit(0);
            },
            ::testing::ExitedWithCode(0), "");
}

ENGINE_SUITE(guest, gpu_engines);
