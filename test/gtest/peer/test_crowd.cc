/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Many sending processes and one receiver */

#include "partner.h"
#include "sleeper.h"

#include <malloc.h>
#include <random>

/*
 * Each sender writes its chunks repeatedly, and reports how many it has flushed
 */
class crowd : public pair_test {
protected:
    static constexpr size_t NUM_SENDERS = 64, CHUNK = 20 * KIB, NUM_CHUNKS = 8;
    static constexpr size_t SHARE = NUM_CHUNKS * CHUNK;

    void send_until_told()
    {
        const size_t index    = number_in(receive());
        const place local     = (index % 4 == 0) ? pageable(SHARE) :
                                                   registered(kind::SHARED, SHARE);
        const size_t put_size = (index % 8 < 4) ? CHUNK : (CHUNK / 16);
        const sleeper sleep(*e);

        e->reconnect(receive());
        const place batch = accept();
        other->send(local.memory->model);
        for (size_t count = 0; !other->has_message(); ++count) {
            const size_t first = (count % NUM_CHUNKS) * CHUNK;
            for (size_t at = first; at < (first + CHUNK); at += put_size) {
                UCS_CHECK(e->put(batch + at, local + at, put_size));
            }

            sleep.sleep_until(
                    [&] { return e->poll_flush(false) != UCS_INPROGRESS; });
            UCS_CHECK(e->poll_flush(false));
            if (count < NUM_CHUNKS) {
                other->send(count + 1);
            } else {
                usleep(20000);
            }
        }
    }

    struct sender {
        partner process{child_has::NO_DRIVER};
        place batch = {};
        bytes data;
        size_t num_flushed = 0;
        /* Killed after this many chunks; at NUM_CHUNKS, told to exit */
        size_t last_chunk = 0;
        bool is_gone      = false;
    };

    void introduce(sender &one, size_t index)
    {
        other = &one.process;
        other->send(index);
        other->send(e->address());
        offer(one.batch);
        one.data = other->receive([] { usleep(1000); });
    }

    /* Reads a sender's report, and ends the sender after its last chunk.
     * Returns whether it has been ended. */
    static bool follow(sender &one)
    {
        if (!one.is_gone && (one.num_flushed < one.last_chunk) &&
            one.process.has_message()) {
            one.num_flushed = number_in(one.process.receive([] {}));
        }

        if (!one.is_gone && (one.num_flushed == one.last_chunk)) {
            (one.last_chunk < NUM_CHUNKS) ? one.process.kill() :
                                            one.process.send(bytes());
            one.is_gone = true;
        }

        return one.is_gone;
    }

    void receive_from_all(const std::vector<place> &batches)
    {
        std::deque<sender> senders(batches.size());
        std::mt19937 random(batches.size());

        for (size_t i = 0; i < senders.size(); ++i) {
            senders[i].batch      = batches[i];
            senders[i].last_chunk = (random() % 2 == 0) ?
                                            NUM_CHUNKS :
                                            (random() % NUM_CHUNKS);
            introduce(senders[i], i);
        }

        e->wait([&] {
            return size_t(std::count_if(senders.begin(), senders.end(),
                                        follow)) == senders.size();
        });
        for (sender &one : senders) {
            EXPECT_TRUE(one.process.join([this] { step_while_waiting(); }));
            bytes received = one.batch.memory->read();
            received.resize(one.num_flushed * CHUNK);
            one.data.resize(received.size());
            EXPECT_BYTES(one.data, received);
        }

        e->wait([] {
            return (connection_memory() + mapped_size("test buffer")) == 0;
        });
    }
};

TEST_P(crowd,
       senders_that_are_killed_at_random_lose_no_flushed_byte_and_leave_nothing)
{
    if (partner::is_child()) {
        return split([] {}, [this] { send_until_told(); });
    }

    std::vector<place> batches(IS_SANITIZED ? 12 : NUM_SENDERS);
#if __GLIBC_PREREQ(2, 33)
    const auto heap = [] {
        return long(mallinfo2().uordblks + mallinfo2().hblkhd);
    };
#else
    const auto heap = [] {
        return long(mallinfo().uordblks + mallinfo().hblkhd);
    };
#endif

    std::generate(batches.begin(), batches.end(),
                  [this] { return target(SHARE); });
    /* Warm up, because the worker and the driver keep what their first copies
     * allocate. Senders may write directly, so make one copy here too. */
    UCS_CHECK(e->put(target(SHARE), pageable(SHARE), SHARE));
    UCS_CHECK(e->flush());
    receive_from_all({batches.begin(), batches.begin() + 8});

    const size_t num_fds = count_fds();
    const int heap_size  = heap();
    receive_from_all(batches);
    e->wait([&] { return count_fds() == num_fds; });
    /* The bound is less than the memory that four peers take */
    EXPECT_LT(heap() - heap_size, int(256 * KIB));
}

ENGINE_SUITE(crowd, main_engines);
