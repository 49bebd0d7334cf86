/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The fixture for tests of ucx_replay/interop.h: shared memory and timelines */

#ifndef TEST_INTEROP_FIXTURE_H_
#define TEST_INTEROP_FIXTURE_H_

#include "ring_fixture.h"

#include <ucx_replay/interop.h>

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

/* A descriptor that closes its fd when it is destroyed */
struct descriptor : ucx_replay_descriptor_t {
    descriptor() : ucx_replay_descriptor_t()
    {
        field_mask = UCX_REPLAY_DESCRIPTOR_FIELD_FD;
        fd         = -1;
    }

    descriptor(const descriptor &) = delete;

    ~descriptor()
    {
        if (fd >= 0) {
            close(fd);
        }
    }
};

/*
 * Memory or a timeline of another API, such as Vulkan, in the form that the
 * mock imports: a memfd named GPU_MOCK_FOREIGN_MEMORY or
 * GPU_MOCK_FOREIGN_TIMELINE. The test plays that API by reading and writing
 * "data".
 */
struct foreign_object : descriptor {
    foreign_object(const char *name, size_t file_size) : m_file_size(file_size)
    {
        fd   = memfd_create(name, MFD_CLOEXEC);
        size = (strcmp(name, GPU_MOCK_FOREIGN_MEMORY) == 0) ? file_size : 0;
        EXPECT_EQ(0, ftruncate(fd, file_size));
        data = static_cast<uint8_t *>(mmap(nullptr, file_size,
                                           PROT_READ | PROT_WRITE, MAP_SHARED,
                                           fd, 0));
        if (has_gpu()) {
            memcpy(uuid, gpu().uuid(0).data(), sizeof(uuid));
        }
    }

    ~foreign_object()
    {
        munmap(data, m_file_size);
    }

    uint8_t *data;

private:
    size_t m_file_size;
};

inline bool has_interop()
{
    return has_gpu() && (strcmp(gpu().name, "cuda") == 0);
}

inline std::vector<engine> interop_engines()
{
    return has_interop() ? main_engines() : std::vector<engine>{engine::HOST};
}

/* The engines that can import a foreign_object, which only CUDA's mock can */
inline std::vector<engine> foreign_engines()
{
    return (has_interop() && has_mock()) ? kernel_engines() :
                                           std::vector<engine>{};
}

class interop_test : public ring_test {
protected:
    /* Replaces "ring" with one that allocates exportable slots, which have no
     * model */
    void create_exportable(unsigned depth, size_t slot_size)
    {
        const ucx_replay_ring_params_t params =
                ring_params(depth, slot_size, UCX_REPLAY_RING_FLAG_EXPORTABLE);

        close();
        UCS_CHECK(ucx_replay_ring_create(&params, &ring));
    }

    void *import(const ucx_replay_descriptor_t &from) const
    {
        void *address;

        UCS_CHECK(ucx_replay_memory_import(ring, &from, &address));
        return address;
    }

    ucx_replay_timeline_t
    add_timeline(const ucx_replay_descriptor_t *from = nullptr) const
    {
        ucx_replay_timeline_t id;

        UCS_CHECK(ucx_replay_timeline_add(ring, from, &id));
        return id;
    }

    ucs_status_t
    signal(ucx_replay_timeline_t id, uint64_t value, ticket after = 0) const
    {
        return ucx_replay_timeline_signal(ring, id, value, after,
                                          UCX_REPLAY_NO_STREAM);
    }

    /* Waits on the host until the timeline reaches the value */
    ucs_status_t reach(ucx_replay_timeline_t id, uint64_t value,
                       double timeout = MAX_WAIT) const
    {
        return ucx_replay_timeline_wait(ring, id, value, UCX_REPLAY_NO_STREAM,
                                        timeout);
    }

    /* Like submit(), but updates no model, so it suits any source and slot */
    ticket fill(unsigned slot, const void *source, size_t length,
                const transfer_params &params = {}) const
    {
        ticket issued;

        UCS_CHECK(ucx_replay_submit(ring, slot, source, length, &params,
                                    &issued));
        return issued;
    }

    static bytes read(const void *address, size_t length)
    {
        bytes content(length);

        if (is_gpu()) {
            gpu_copy(content.data(), address, length);
        } else {
            memcpy(content.data(), address, length);
        }

        return content;
    }

    uint64_t num_device_copies() const
    {
        ucx_replay_ring_attr_t attr = {};

        attr.field_mask = UCX_REPLAY_RING_ATTR_FIELD_NUM_DEVICE_COPIES;
        UCS_CHECK(ucx_replay_ring_query(ring, &attr));
        return attr.num_device_copies;
    }
};

#endif
