/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Vulkan owns one buffer and one timeline. A ring fills the buffer repeatedly,
 * and Vulkan's queue consumes each fill. The host waits only at the end.
 */

#include "renderer.h"

#include <ucx_replay/interop.h>

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NUM_FILLS  1000
#define BATCH_SIZE (256ul * 1024)
/*
 * Each batch starts one byte further into a random source, so no two are equal
 */
#define SOURCE_SIZE (BATCH_SIZE + NUM_FILLS)

#define CHECK(_call) \
    do { \
        if ((_call) != UCS_OK) { \
            fprintf(stderr, "%s failed\n", #_call); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)

static void open_renderer(renderer_t *renderer, int is_dedicated)
{
    if (!renderer_open(renderer, BATCH_SIZE, NUM_FILLS, is_dedicated)) {
        puts("there is no Vulkan device of NVIDIA's");
        exit(EXIT_FAILURE);
    }
}

/* Opens a ring on the renderer's GPU, with the given slot or with none */
static ucx_replay_ring_h open_ring(const renderer_t *renderer, void *slot)
{
    char uuid[(2 * VK_UUID_SIZE) + 1];
    const ucx_replay_ring_params_t params = {
        .field_mask = UCX_REPLAY_RING_FIELD_DEVICE |
                      UCX_REPLAY_RING_FIELD_DEPTH |
                      UCX_REPLAY_RING_FIELD_SLOT_SIZE |
                      UCX_REPLAY_RING_FIELD_SLOTS,
        .device    = uuid,
        .depth     = (slot != NULL),
        .slot_size = BATCH_SIZE,
        .slots     = &slot};
    ucx_replay_ring_h ring;
    size_t i;

    for (i = 0; i < VK_UUID_SIZE; ++i) {
        snprintf(&uuid[2 * i], 3, "%02x", renderer->uuid[i]);
    }

    CHECK(ucx_replay_ring_create(&params, &ring));
    return ring;
}

static ucx_replay_descriptor_t describe(const renderer_t *renderer, int fd)
{
    ucx_replay_descriptor_t descriptor = {
        .field_mask = UCX_REPLAY_DESCRIPTOR_FIELD_FD,
        .fd         = fd,
        .type       = UCX_REPLAY_DESCRIPTOR_OPAQUE};

    memcpy(descriptor.uuid, renderer->uuid, VK_UUID_SIZE);
    return descriptor;
}

static ucx_replay_descriptor_t
describe_slot(const renderer_t *renderer, int is_dedicated)
{
    ucx_replay_descriptor_t descriptor =
            describe(renderer, renderer_export_slot(renderer));

    descriptor.size  = renderer->slot.size;
    descriptor.flags = is_dedicated ? UCX_REPLAY_DESCRIPTOR_FLAG_DEDICATED : 0;
    return descriptor;
}

static void fill_and_consume(const renderer_t *renderer, ucx_replay_ring_h ring,
                             ucx_replay_timeline_t timeline,
                             const uint8_t *source, int is_ordered)
{
    ucx_replay_ticket_t ticket;
    uint64_t i;

    for (i = 0; i < NUM_FILLS; ++i) {
        CHECK(ucx_replay_submit(ring, 0, source + i, BATCH_SIZE, NULL,
                                &ticket));
        CHECK(ucx_replay_timeline_signal(ring, timeline, (2 * i) + 1, ticket,
                                         UCX_REPLAY_NO_STREAM));
        renderer_consume(renderer, i, is_ordered);
        CHECK(is_ordered ?
                      ucx_replay_release_at(ring, 0, timeline, (2 * i) + 2) :
                      ucx_replay_release(ring, 0, UCX_REPLAY_NO_STREAM));
    }

    renderer_finish(renderer);
}

/* Returns the number of wrong batches */
static unsigned run(const char *name, int is_dedicated, int is_ordered)
{
    ucx_replay_ring_attr_t attr = {
        .field_mask = UCX_REPLAY_RING_ATTR_FIELD_NUM_DEVICE_COPIES};
    ucx_replay_descriptor_t memory, semaphore;
    ucx_replay_timeline_t timeline;
    ucx_replay_ring_h keeper, ring;
    unsigned num_wrong = 0;
    renderer_t renderer;
    uint8_t *source;
    void *slot;
    size_t i;

    open_renderer(&renderer, is_dedicated);
    memory    = describe_slot(&renderer, is_dedicated);
    semaphore = describe(&renderer, renderer_export_timeline(&renderer));
    keeper    = open_ring(&renderer, NULL);
    CHECK(ucx_replay_memory_import(keeper, &memory, &slot));
    ring = open_ring(&renderer, slot);
    CHECK(ucx_replay_timeline_add(ring, &semaphore, &timeline));
    close(memory.fd);
    close(semaphore.fd);

    CHECK(ucx_replay_host_alloc(ring, SOURCE_SIZE, (void **)&source));
    for (i = 0; i < SOURCE_SIZE; ++i) {
        source[i] = random();
    }

    fill_and_consume(&renderer, ring, timeline, source, is_ordered);
    for (i = 0; i < NUM_FILLS; ++i) {
        num_wrong += (memcmp(renderer.seen + (i * BATCH_SIZE), source + i,
                             BATCH_SIZE) != 0);
    }

    CHECK(ucx_replay_ring_query(ring, &attr));
    printf("%s: %d fills, %u wrong, %lu device copies\n", name, NUM_FILLS,
           num_wrong, attr.num_device_copies);
    CHECK(ucx_replay_ring_close(ring));
    CHECK(ucx_replay_ring_close(keeper));
    renderer_close(&renderer);
    return num_wrong;
}

static int count_fds(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count   = 0;

    while ((folder != NULL) && (readdir(folder) != NULL)) {
        ++count;
    }

    return (folder != NULL) ? (count + closedir(folder)) : -1;
}

static void make_mistakes(void)
{
    ucx_replay_descriptor_t memory, semaphore, too_large, elsewhere, mixed_up;
    ucx_replay_timeline_t timeline;
    int num_refused, before;
    ucx_replay_ring_h ring;
    renderer_t renderer;
    void *address;

    open_renderer(&renderer, 0);
    ring   = open_ring(&renderer, NULL);
    memory = too_large = elsewhere = describe_slot(&renderer, 0);
    semaphore       = describe(&renderer, renderer_export_timeline(&renderer));
    mixed_up        = memory;
    mixed_up.fd     = semaphore.fd;
    too_large.size *= 1024;
    elsewhere.uuid[0] ^= 1;

    before = count_fds();
    num_refused =
            (ucx_replay_memory_import(ring, &too_large, &address) != UCS_OK) +
            (ucx_replay_memory_import(ring, &elsewhere, &address) != UCS_OK) +
            (ucx_replay_memory_import(ring, &mixed_up, &address) != UCS_OK) +
            (ucx_replay_timeline_add(ring, &elsewhere, &timeline) != UCS_OK) +
            (ucx_replay_timeline_add(ring, &memory, &timeline) != UCS_OK);

    CHECK(ucx_replay_memory_import(ring, &memory, &address));
    CHECK(ucx_replay_memory_free(ring, address));
    CHECK(ucx_replay_timeline_add(ring, &semaphore, &timeline));
    CHECK(ucx_replay_timeline_remove(ring, timeline));
    printf("refused %d mistakes, and leaked %d descriptors\n", num_refused,
           count_fds() - before);
    CHECK(ucx_replay_ring_close(ring));
    renderer_close(&renderer);
}

int main(void)
{
    unsigned num_wrong;

    setvbuf(stdout, NULL, _IOLBF, 0);
    num_wrong = run("shared", 0, 1) + run("dedicated", 1, 1);

    /* A control: when fills do not wait for the queue, batches must be wrong */
    run("unordered", 0, 0);
    make_mistakes();
    return (num_wrong == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
