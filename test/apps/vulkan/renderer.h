/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The Vulkan side of the test program, which uses neither CUDA nor the ring */

#ifndef TEST_VULKAN_RENDERER_H_
#define TEST_VULKAN_RENDERER_H_

#include <vulkan/vulkan.h>

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceSize size; /* of the allocation */
} renderer_buffer_t;

typedef struct {
    VkInstance instance;
    VkPhysicalDevice gpu;
    VkDevice device;
    VkQueue queue;
    uint32_t family;
    VkCommandPool pool;
    uint8_t uuid[VK_UUID_SIZE];

    size_t batch_size;
    unsigned num_batches;
    VkSemaphore timeline;
    renderer_buffer_t slot; /* on the GPU, and exportable */
    renderer_buffer_t log;  /* a copy of each batch that the queue read */
    const uint8_t *seen;
} renderer_t;

/*
 * Returns zero if there is no NVIDIA GPU. Any other failure ends the program.
 */
int renderer_open(renderer_t *renderer, size_t batch_size, unsigned num_batches,
                  int is_dedicated);

void renderer_close(renderer_t *renderer);

int renderer_export_slot(const renderer_t *renderer);

int renderer_export_timeline(const renderer_t *renderer);

/* Queues the reading of batch i. It waits for the timeline to reach 2i + 1, and
 * with does_signal it then signals 2i + 2. */
void renderer_consume(const renderer_t *renderer, unsigned batch,
                      int does_signal);

void renderer_finish(const renderer_t *renderer);

#endif
