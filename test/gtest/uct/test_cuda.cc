/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What only CUDA has: blocking copies that may return early, and green
 * contexts */

#include "ring_fixture.h"
#include "uct/cuda_copy/driver.h"

#include <atomic>
#include <cstring>
#include <thread>

class blocking_copies : public engine_test {
protected:
    void SetUp() override
    {
        engine_test::SetUp();
        /* UCX's own CUDA transport may have set the flag of the primary one */
        m_usual = current_context();
        gpu().set_context(gpu().create_context(false));
        word  = static_cast<uint32_t *>(gpu().allocate(kind::HOST_ALLOC, KIB));
        *word = 0;
    }

    void TearDown() override
    {
        void *const context = current_context();

        release_default_stream();
        gpu().finish(UCT_CU_STREAM_LEGACY);
        clear();
        gpu().set_context(m_usual);
        gpu().destroy_context(context);
        engine_test::TearDown();
    }

    static bool are_synchronous(const void *address)
    {
        int attribute    = UCT_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
        unsigned is_sync = 0;
        void *value      = &is_sync;

        uct_replay_cu.cuPointerGetAttributes(1, &attribute, &value,
                                             uint64_t(address));
        return is_sync != 0;
    }

    void detect(const place &where)
    {
        ucs_memory_type_t type;

        UCS_CHECK(uct_md_detect_memory_type(e->md, where.pointer(), 1, &type));
    }

    void release_default_stream()
    {
        __atomic_store_n(word, 1, __ATOMIC_RELEASE);
    }

    uint32_t *word = nullptr;

private:
    void *m_usual = nullptr;
};

TEST_P(blocking_copies, become_synchronous_without_a_flag_of_the_context)
{
    uct_allocated_memory_t memory;
    unsigned flags;

    for (const kind type : {kind::DEVICE, kind::MANAGED, kind::POOL}) {
        const place device = unregistered(type, MIB);
        detect(device + KIB);
        EXPECT_TRUE(are_synchronous(device.pointer()));
    }

    ASSERT_EQ(UCS_OK, e->allocate(UCS_MEMORY_TYPE_CUDA, MIB, memory));
    EXPECT_TRUE(are_synchronous(memory.address));
    EXPECT_OK(uct_mem_free(&memory));

    ASSERT_EQ(0, uct_replay_cu.cuCtxGetFlags(&flags));
    EXPECT_FALSE(flags & UCT_CU_CTX_SYNC_MEMOPS);
}

TEST_P(blocking_copies, from_before_a_buffer_was_first_seen_are_awaited)
{
    const place device = unregistered(kind::DEVICE, MIB);
    std::atomic<bool> is_released{false};

    gpu().hold(UCT_CU_STREAM_LEGACY, word, 1);
    std::thread other([&] {
        std::this_thread::sleep_for(std::chrono::duration<double>(MOMENT));
        is_released = true;
        release_default_stream();
    });

    detect(device);
    EXPECT_TRUE(is_released);
    other.join();
}

TEST_P(blocking_copies, are_not_awaited_for_ever)
{
    const place device = unregistered(kind::DEVICE, MIB);

    gpu().hold(UCT_CU_STREAM_LEGACY, word, 1);
    detect(device);
    EXPECT_TRUE(are_synchronous(device.pointer()));
}

ENGINE_SUITE(blocking_copies, cuda_engines);

class green_context : public ring_test {
protected:
    /* The ring waits for one stream of the current context, and has another
     * wait for the ring */
    void fill_between_streams()
    {
        const buffer &source = host_slot(MIB);
        buffer &consumed     = allocate(kind::DEVICE, MIB);
        user_stream producer, consumer;

        EXPECT_OK(wait(submit(1, source)));
        producer.pause();
        const ticket filled = submit(0, source,
                                     transfer_params().after(producer.handle));
        EXPECT_OK(ucx_replay_stream_wait(ring, filled, consumer.handle));
        consumer.copy(consumed, *slots[0], MIB);
        consumed.model = source.model;
        EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(filled, MOMENT));

        producer.resume();
        consumer.finish();
        EXPECT_OK(ucx_replay_release(ring, 0, consumer.handle));
        EXPECT_TRUE(all_buffers_are_right());
        close();
        clear();
    }
};

TEST_P(green_context, has_streams_that_a_ring_accepts)
{
    create(2, MIB);
    SKIP_UNLESS(gpu().with_green_context([this] { fill_between_streams(); }),
                "this driver has no green contexts");
}

TEST_P(green_context, may_be_current_when_a_ring_opens)
{
    SKIP_UNLESS(gpu().with_green_context([this] {
        create(2, MIB);
        fill_between_streams();
    }),
                "this driver has no green contexts");
}

ENGINE_SUITE(green_context, cuda_engines);
