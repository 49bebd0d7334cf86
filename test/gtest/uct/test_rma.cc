/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Every form of put and get copies the right bytes, and no others */

#include "fixture.h"

#include <cstring>
#include <random>
#include <unistd.h>

static constexpr size_t SIZES[] = {1,    15,    16,     17,         868,
                                   4097, 70001, 300007, 5 * MIB + 3};
static constexpr size_t ROOM    = 5 * MIB + 64;

class rma : public engine_test {
protected:
    /* Returns one local buffer of each kind */
    std::vector<place> locals(size_t size)
    {
        std::vector<place> result = {pinned(size), pageable(size)};

        if (is_gpu()) {
            result.push_back(unregistered(kind::HOST_ALLOC, size));
            result.push_back(unregistered(kind::DEVICE, size));
        }

        return result;
    }

    using transfer = std::function<void(const place &local, const place &remote,
                                        size_t length)>;

    void for_each_size(const transfer &run, bool changes_local)
    {
        const place remote = target(ROOM);

        for (const place &local : locals(ROOM)) {
            for (const size_t length : SIZES) {
                run(local + (length % 13), remote + (length % 7), length);
                ASSERT_TRUE((changes_local ? local : remote).memory->is_right())
                        << length;
            }
        }

        finish();
    }
};

TEST_P(rma, put_zcopy)
{
    for_each_size(
            [&](const place &local, const place &remote, size_t length) {
                completion comp;
                ASSERT_EQ(UCS_INPROGRESS, e->put(remote, local, length, &comp));
                EXPECT_OK(e->wait(comp));
            },
            false);
}

TEST_P(rma, get_zcopy)
{
    for_each_size(
            [&](const place &local, const place &remote, size_t length) {
                completion comp;
                ASSERT_EQ(UCS_INPROGRESS, e->get(local, remote, length, &comp));
                EXPECT_OK(e->wait(comp));
            },
            true);
}

TEST_P(rma, put_short_is_done_before_it_returns)
{
    for_each_size(
            [&](const place &local, const place &remote, size_t length) {
                EXPECT_OK(e->put_short(remote, local, length));
            },
            false);
}

TEST_P(rma, get_short_is_done_before_it_returns)
{
    for_each_size(
            [&](const place &local, const place &remote, size_t length) {
                EXPECT_OK(e->get_short(local, remote, length));
            },
            true);
}

TEST_P(rma, bcopy)
{
    const place remote = target(8 * KIB);
    bytes data         = random_bytes(8 * KIB);
    bytes fetched;

    const auto pack = [](void *dst, void *arg) {
        const bytes &src = *static_cast<bytes *>(arg);
        memcpy(dst, src.data(), src.size());
        return src.size();
    };
    const auto unpack = [](void *arg, const void *src, size_t length) {
        static_cast<bytes *>(arg)->assign(static_cast<const uint8_t *>(src),
                                          static_cast<const uint8_t *>(src) +
                                                  length);
    };

    EXPECT_EQ(ssize_t(data.size()),
              uct_ep_put_bcopy(e->ep, pack, &data, remote.address(),
                               remote.keys.rkey));
    EXPECT_BYTES(data, remote.memory->read());
    EXPECT_OK(uct_ep_get_bcopy(e->ep, unpack, &fetched, data.size(),
                               remote.address(), remote.keys.rkey, nullptr));
    EXPECT_BYTES(data, fetched);

    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_ep_get_bcopy(e->ep, unpack, &fetched, data.size() + 1,
                               remote.address(), remote.keys.rkey, nullptr));
    expect_log("exceeds the limit of 8192");
}

TEST_P(rma, every_pair_of_alignments)
{
    constexpr size_t SLOT  = 384;
    const size_t lengths[] = {1, 2, 15, 16, 17, 31, 33, 127, 129, 300};
    const size_t room      = size_t(17 * 17) * std::size(lengths) * SLOT;
    const place remote     = target(room);

    for (const place &local : locals(room)) {
        for (const bool is_get : {false, true}) {
            size_t slot = 0;
            for (size_t i = 0; i < size_t(17 * 17); ++i) {
                for (const size_t length : lengths) {
                    const place near = local + slot + (i % 17);
                    const place far  = remote + slot + (i / 17);
                    UCS_CHECK(is_get ? e->get(near, far, length) :
                                       e->put(far, near, length));
                    slot += SLOT;
                }
            }

            finish();
            remote.memory->refill();
        }
    }
}

TEST_P(rma, most_iovs_of_mixed_memory_complete_once)
{
    constexpr size_t SLOT = 100;
    uct_iface_attr_t attr;

    UCS_CHECK(uct_iface_query(e->iface, &attr));
    const size_t count               = attr.cap.put.max_iov;
    const std::vector<place> sources = locals(count * SLOT);
    const place remote               = target(count * SLOT);

    for (const bool is_get : {false, true}) {
        std::vector<uct_iov_t> iovs;
        size_t offset = 0;
        completion comp;

        remote.memory->refill();
        for (size_t i = 0; i < count; ++i) {
            const place local = sources[(i / 5) % sources.size()] + (i * SLOT);
            const size_t length = (i * 7) % SLOT;
            iovs.push_back(local.iov(length));
            is_get ? local.expect(remote + offset, length) :
                     (remote + offset).expect(local, length);
            offset += length;
        }

        ASSERT_EQ(UCS_INPROGRESS,
                  (is_get ? uct_ep_get_zcopy :
                            uct_ep_put_zcopy)(e->ep, iovs.data(), count,
                                              remote.address(),
                                              remote.keys.rkey, &comp));
        EXPECT_OK(e->wait(comp));
        EXPECT_TRUE(all_buffers_are_right());
        finish();
        EXPECT_EQ(1u, comp.num_calls);
        EXPECT_EQ(0, comp.count);
    }
}

TEST_P(rma, strided_iov)
{
    const place local   = pinned(64 * KIB);
    const place remote  = target(64 * KIB);
    const uct_iov_t iov = {local.pointer(), 33, local.keys.memh, 500, 100};

    for (size_t i = 0; i < iov.count; ++i) {
        (remote + (i * iov.length))
                .expect(local + (i * iov.stride), iov.length);
    }

    UCS_CHECK(uct_ep_put_zcopy(e->ep, &iov, 1, remote.address(),
                               remote.keys.rkey, nullptr));
    finish();
}

TEST_P(rma, scatter_gather_of_random_rows_from_several_tables)
{
    constexpr size_t ROW = 1720, NUM_ROWS = 3000;
    const std::vector<place> tables = locals(1000 * ROW);
    const place batches[] = {target(NUM_ROWS * ROW), target(NUM_ROWS * ROW)};
    std::vector<place> dsts, srcs;
    std::vector<size_t> lengths;
    std::mt19937 random(1);
    completion comp;

    for (size_t i = 0; i < NUM_ROWS; ++i) {
        srcs.push_back(tables[(i / 100) % tables.size()] +
                       ((random() % 1000) * ROW));
        dsts.push_back(batches[(i / 70) % 2] + (i * ROW));
        lengths.push_back(((i % 500) == 7) ? 0 : ROW);
    }

    ASSERT_EQ(UCS_INPROGRESS, e->put_sgl(dsts, srcs, lengths, &comp));
    EXPECT_OK(e->wait(comp));
    EXPECT_TRUE(all_buffers_are_right());
}

TEST_P(rma, more_operations_than_the_queues_hold)
{
    constexpr size_t COUNT = 100000;
    const place local      = pinned(COUNT * 4);
    const place remote     = target(COUNT * 3);
    bool was_refused       = false;
    completion comp(COUNT);

    for (size_t i = 0; i < COUNT; ++i) {
        const auto put = [&] {
            return e->put(remote + (i * 3), local + (i * 4), 3, &comp);
        };
        if (put() == UCS_ERR_NO_RESOURCE) {
            was_refused = true;
            UCS_CHECK(e->retry(put));
        }
    }

    EXPECT_TRUE(was_refused);
    EXPECT_OK(e->wait(comp));
    finish();
}

TEST_P(rma, more_data_than_the_staging_buffer_holds)
{
    open({{"STAGING_SIZE", "1M"}});
    const place remote = target(9 * MIB);

    UCS_CHECK(e->put(remote + 1, pageable(9 * MIB), (9 * MIB) - 1));
    finish();
    UCS_CHECK(e->get(pageable(9 * MIB) + 2, remote, (9 * MIB) - 2));
    finish();
}

TEST_P(rma, copy_over_4_gib)
{
    constexpr size_t SIZE = (size_t(4) << 30) + (3 * MIB) + 8;

    SKIP_UNLESS(!IS_SANITIZED, "too large for a sanitizer");
    SKIP_UNLESS(size_t(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >
                        (3 * SIZE),
                "needs 13 GiB of memory");

    buffer host(kind::HOST, SIZE, false);
    buffer device(target_kind(), SIZE, false);
    auto *words         = reinterpret_cast<uint64_t *>(host.at());
    const place remote  = e->register_buffer(device);
    const uct_iov_t iov = {host.at(), SIZE, UCT_MEM_HANDLE_NULL, 0, 1};
    const auto word     = [](size_t index) {
        return (index + 1) * 0x9e3779b97f4a7c15;
    };

    for (size_t i = 0; i < (SIZE / 8); ++i) {
        words[i] = word(i);
    }

    /* One direction uses pinned memory and the other is staged. GPU and GPU_DMA
     * choose oppositely, so that together they cover all four cases. */
    for (const bool is_get : {false, true}) {
        const bool is_pinned    = (is_get == (GetParam() == engine::GPU));
        const registration keys = is_pinned ?
                                          e->register_range(host.at(), SIZE) :
                                          registration{};

        UCS_CHECK((is_get ? uct_ep_get_zcopy :
                            uct_ep_put_zcopy)(e->ep, &iov, 1, remote.address(),
                                              remote.keys.rkey, nullptr));
        EXPECT_OK(e->flush());
        if (is_pinned) {
            EXPECT_OK(e->deregister(keys));
        }
        if (!is_get) {
            memset(host.at(), 0, SIZE);
        }
    }

    size_t index = 0;
    while ((index < (SIZE / 8)) && (words[index] == word(index))) {
        ++index;
    }
    EXPECT_EQ(SIZE / 8, index);
}

ENGINE_SUITE(rma, all_engines);
