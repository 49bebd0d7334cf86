/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Shared memory that another process reads in place, with no extra copy */

#include "partner.h"

#include <ucx_replay/shareable.h>

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>

static constexpr size_t SIZE = 2 * MIB;

class sharing : public pair_test {
protected:
    /* Runs in_child, which calls is_copied() for each source. The parent checks
     * its target each time, and replies with its count of staged bytes. */
    void feed(const role &in_child)
    {
        split(
                [&] {
                    const place batch = target(SIZE);
                    connect_pair();
                    offer(batch);
                    for (bytes model = receive(); !model.empty();
                         model       = receive()) {
                        EXPECT_BYTES(model, batch.memory->read());
                        other->send(e->counter("staged_bytes"));
                    }
                },
                [&] {
                    connect_pair();
                    m_batch = accept();
                    in_child();
                    other->send(bytes());
                });
    }

    /* Puts the source, and returns whether it took an extra copy: by the
     * sender's CPU, or through the receiver's staging buffer. */
    bool is_copied(void *source)
    {
        const bytes model          = random_bytes(SIZE);
        const uct_iov_t iov        = {source, SIZE, nullptr, 0, 1};
        const unsigned long before = e->counter("batches");

        memcpy(source, model.data(), SIZE);
        UCS_CHECK(uct_ep_put_zcopy(e->ep, &iov, 1, m_batch.address(),
                                   m_batch.keys.rkey, nullptr));
        EXPECT_OK(e->flush());
        other->send(model);
        return (number_in(receive()) + (e->counter("batches") - before)) > 0;
    }

    static bool sees_unmaps()
    {
        return getenv("UCX_MEM_EVENTS") == nullptr;
    }

private:
    place m_batch = {};
};

static void *map_file(int fd, void *address = nullptr)
{
    EXPECT_EQ(0, ftruncate(fd, SIZE));
    return mmap(address, SIZE, PROT_READ | PROT_WRITE,
                MAP_SHARED | ((address != nullptr) ? MAP_FIXED : 0), fd, 0);
}

TEST_P(sharing, each_kind_of_shareable_memory_needs_no_copy)
{
    feed([this] {
        const std::string name = "/ucx_replay_test." + std::to_string(getpid());
        const int fd = shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600);
        void *named  = map_file(fd);
        uct_allocated_memory_t allocated;

        close(fd);
        e->register_range(named, SIZE);
        EXPECT_FALSE(is_copied(named));
        shm_unlink(name.c_str());

        UCS_CHECK(e->allocate(UCS_MEMORY_TYPE_HOST, SIZE, allocated));
        EXPECT_FALSE(is_copied(allocated.address));
        EXPECT_OK(uct_mem_free(&allocated));

        const buffer &whole = allocate(kind::SHARED, 2 * SIZE);
        e->register_range(whole.at(4097), SIZE);
        EXPECT_FALSE(is_copied(whole.at(4097)));

        EXPECT_EQ(!sees_unmaps(), is_copied(allocate(kind::SHARED, SIZE).at()));
        EXPECT_TRUE(is_copied(pinned(SIZE).pointer()));

        const buffer &segment = allocate(kind::SYSV, 2 * SIZE);
        EXPECT_EQ(!sees_unmaps(), is_copied(segment.at(5000)));
    });
}

TEST_P(sharing, memory_that_is_allocated_for_it_has_no_size_limit)
{
    open({{"SHARE_MAX", "1M"}});
    feed([this] {
        void *table;

        UCS_CHECK(ucx_replay_shareable_alloc(SIZE, &table));
        EXPECT_EQ(!sees_unmaps(), is_copied(table));
        EXPECT_OK(ucx_replay_shareable_free(table));
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucx_replay_shareable_free(table));
        expect_log("has been freed");
    });
}

TEST_P(sharing, peers_that_send_from_one_segment_share_its_mapping)
{
    constexpr size_t ROW = 20000;

    SKIP_UNLESS(sees_unmaps(), "UCX's memory events are off");
    split(
            [this] {
                const place batch   = target(SIZE);
                const size_t before = mapped_size("SYSV");
                connect_pair();
                offer(batch);
                for (int i = 0; i < 2; ++i) {
                    expect_model(batch);
                    EXPECT_TRUE(all_buffers_are_right());
                    EXPECT_EQ(before + SIZE, mapped_size("SYSV"));
                    sync();
                }
                e->wait([&] { return mapped_size("SYSV") == before; });
            },
            [this] {
                const place table = unregistered(kind::SYSV, SIZE);
                connect_pair();
                const place batch = accept();
                uct_ep_h first    = e->ep;
                for (int i = 0; i < 2; ++i) {
                    /* No put is large, but together they are */
                    for (size_t at = 0; at < (SIZE - ROW); at += ROW) {
                        UCS_CHECK(e->retry([&] {
                            return e->put(batch + at, table + at + i, ROW);
                        }));
                    }
                    finish();
                    report_model(batch);
                    sync();
                    UCS_CHECK(e->try_connect(other_address, e->ep));
                }
                uct_ep_destroy(first);
            });
}

TEST_P(sharing, large_private_sends_do_not_delay_the_sharing_of_small_ones)
{
    constexpr size_t ROW = 32 * KIB;

    SKIP_UNLESS(sees_unmaps(), "UCX's memory events are off");
    split(
            [this] {
                const place batch = target(SIZE);
                connect_pair();
                offer(batch);
                expect_model(batch);
                EXPECT_TRUE(all_buffers_are_right());
                EXPECT_EQ(SIZE, mapped_size("test buffer"));
                sync();
            },
            [this] {
                const place table = unregistered(kind::SHARED, SIZE);
                connect_pair();
                const place batch = accept();
                for (int i = 0; i < 6; ++i) {
                    UCS_CHECK(e->put(batch, pageable(SIZE), SIZE));
                    finish();
                }
                for (size_t at = 0; at < SIZE; at += ROW) {
                    UCS_CHECK(e->retry([&] {
                        return e->put(batch + at, table + at, ROW);
                    }));
                }
                finish();
                report_model(batch);
                sync();
            });
}

TEST_P(sharing,
       unregistered_mapping_over_the_limit_is_copied_until_it_is_registered)
{
    open({{"SHARE_MAX", "3M"}});
    feed([this] {
        const buffer &table = allocate(kind::SHARED, 2 * SIZE);

        EXPECT_TRUE(is_copied(table.at()));
        e->register_range(table.at(), SIZE);
        EXPECT_FALSE(is_copied(table.at()));
    });
}

TEST_P(sharing, locked_file_is_copied_and_keeps_its_lock)
{
    feed([this] {
        const place table = registered(kind::SHARED, SIZE);
        struct flock lock = {F_WRLCK, SEEK_SET, 0, 0, 0};

        EXPECT_EQ(0, fcntl(table.memory->file(), F_SETLK, &lock));
        EXPECT_TRUE(is_copied(table.pointer()));
        EXPECT_EQ(0, fcntl(table.memory->file(), F_OFD_GETLK, &lock));
        EXPECT_EQ(F_WRLCK, lock.l_type);
    });
}

TEST_P(sharing, reused_address_never_serves_the_old_pages)
{
    feed([this] {
        const int files[] = {memfd_create("one", 0), memfd_create("other", 0)};
        void *address     = map_file(files[0]);

        EXPECT_EQ(!sees_unmaps(), is_copied(address));
        map_file(files[1], address);
        EXPECT_EQ(!sees_unmaps(), is_copied(address));
        EXPECT_EQ(address,
                  mmap(address, SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        EXPECT_TRUE(is_copied(address));
    });
}

TEST_P(sharing, get_reads_in_place_and_deregistering_takes_the_mapping_back)
{
    /* A direct read may use the bounce buffer */
    open({{"DIRECT", "n"}});
    split(
            [this] {
                const place batch = target(SIZE);
                connect_pair();
                const place table = accept();
                for (size_t at = 0; at < (1000 * 1720ul); at += 1720) {
                    UCS_CHECK(e->retry([&] {
                        return e->get(batch + at, table + (SIZE - 1720 - at),
                                      1720);
                    }));
                }
                finish();
                EXPECT_EQ(SIZE, mapped_size("test buffer"));
                EXPECT_EQ(0u, mapped_size("replay_copy bounce"));
                EXPECT_TRUE(!has_kernel() || (e->counter("staged_bytes") == 0));

                sync();
                e->wait([] { return mapped_size("test buffer") == 0; });
                sync();
            },
            [this] {
                const place table = registered(kind::SHARED, SIZE);
                connect_pair();
                offer(table);
                sync();
                EXPECT_OK(e->deregister(table.keys));
                sync();
            });
}

TEST_P(sharing, more_registrations_than_a_peer_maps_at_once)
{
    static constexpr size_t COUNT = 270;
    static const size_t ROW       = getpagesize();

    split(
            [this] {
                const place batch = target(COUNT * ROW);
                connect_pair();
                offer(batch);
                expect_model(batch);
                EXPECT_TRUE(all_buffers_are_right());
                EXPECT_LT(mapped_size("test buffer"), COUNT * ROW);
                EXPECT_LT(count_fds(), COUNT / 2);
                sync();
            },
            [this] {
                const place table = unregistered(kind::SHARED, COUNT * ROW);
                connect_pair();
                const place batch = accept();
                for (size_t at = 0; at < (COUNT * ROW); at += ROW) {
                    e->register_range((table + at).pointer(), ROW);
                }
                UCS_CHECK(e->put(batch, table, COUNT * ROW));
                finish();
                UCS_CHECK(e->put(batch, table + 1, 20 * ROW));
                finish();
                EXPECT_EQ(0u, e->counter("batches"));
                report_model(batch);
                sync();
            });
}

ENGINE_SUITE(sharing, all_engines);
