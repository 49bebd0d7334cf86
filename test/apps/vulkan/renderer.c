/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "renderer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVIDIA_VENDOR_ID 0x10de
#define MAX_LISTED       32

#define VK_CHECK(_call) \
    do { \
        const VkResult _result = (_call); \
        if (_result != VK_SUCCESS) { \
            fprintf(stderr, "%s gave %d\n", #_call, _result); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)

#define VK_FUNCTION(_renderer, _name) \
    ((PFN_##_name)vkGetDeviceProcAddr((_renderer)->device, #_name))

static int find_gpu(renderer_t *renderer)
{
    VkPhysicalDeviceIDProperties ids = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 facts = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &ids};
    VkPhysicalDevice gpus[MAX_LISTED];
    uint32_t count = MAX_LISTED, i;

    if (vkEnumeratePhysicalDevices(renderer->instance, &count, gpus) < 0) {
        return 0;
    }

    for (i = 0; i < count; ++i) {
        vkGetPhysicalDeviceProperties2(gpus[i], &facts);
        if (facts.properties.vendorID == NVIDIA_VENDOR_ID) {
            renderer->gpu = gpus[i];
            memcpy(renderer->uuid, ids.deviceUUID, VK_UUID_SIZE);
            return 1;
        }
    }

    return 0;
}

/* Every queue family can copy, so this uses the first */
static void create_device(renderer_t *renderer)
{
    const char *extensions[] = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME};
    const float priority     = 1;
    const VkDeviceQueueCreateInfo queue = {
        .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueCount       = 1,
        .pQueuePriorities = &priority};
    const VkPhysicalDeviceVulkan12Features features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE};
    const VkDeviceCreateInfo device = {
        .sType                   = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext                   = &features,
        .queueCreateInfoCount    = 1,
        .pQueueCreateInfos       = &queue,
        .enabledExtensionCount   = 2,
        .ppEnabledExtensionNames = extensions};
    const VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};

    VK_CHECK(vkCreateDevice(renderer->gpu, &device, NULL, &renderer->device));
    vkGetDeviceQueue(renderer->device, renderer->family, 0, &renderer->queue);
    VK_CHECK(vkCreateCommandPool(renderer->device, &pool, NULL,
                                 &renderer->pool));
}

static uint32_t find_memory_type(const renderer_t *renderer, uint32_t allowed,
                                 VkMemoryPropertyFlags wanted)
{
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t i;

    vkGetPhysicalDeviceMemoryProperties(renderer->gpu, &memory);
    for (i = 0; i < memory.memoryTypeCount; ++i) {
        if (((allowed >> i) & 1) &&
            ((memory.memoryTypes[i].propertyFlags & wanted) == wanted)) {
            return i;
        }
    }

    fprintf(stderr, "no type of memory has the properties 0x%x\n", wanted);
    exit(EXIT_FAILURE);
}

static renderer_buffer_t create_buffer(const renderer_t *renderer, size_t size,
                                       int is_exported, int is_dedicated)
{
    const VkExternalMemoryBufferCreateInfo external = {
        .sType       = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
        .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    const VkBufferCreateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = is_exported ? &external : NULL,
        .size  = size,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkMemoryDedicatedAllocateInfo dedicated = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO};
    const VkExportMemoryAllocateInfo exported = {
        .sType       = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
        .pNext       = is_dedicated ? &dedicated : NULL,
        .handleTypes = external.handleTypes};
    VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .pNext = is_exported ? &exported : NULL};
    VkMemoryRequirements needs;
    renderer_buffer_t made;

    VK_CHECK(vkCreateBuffer(renderer->device, &buffer, NULL, &made.buffer));
    vkGetBufferMemoryRequirements(renderer->device, made.buffer, &needs);
    dedicated.buffer      = made.buffer;
    memory.allocationSize = made.size = needs.size;
    memory.memoryTypeIndex =
            find_memory_type(renderer, needs.memoryTypeBits,
                             is_exported ?
                                     VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT :
                                     (VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
                                      VK_MEMORY_PROPERTY_HOST_CACHED_BIT));
    VK_CHECK(vkAllocateMemory(renderer->device, &memory, NULL, &made.memory));
    VK_CHECK(vkBindBufferMemory(renderer->device, made.buffer, made.memory, 0));
    return made;
}

static void create_timeline(renderer_t *renderer)
{
    const VkExportSemaphoreCreateInfo exported = {
        .sType       = VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO,
        .handleTypes = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};
    const VkSemaphoreTypeCreateInfo type = {
        .sType         = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
        .pNext         = &exported,
        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo semaphore = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};

    VK_CHECK(vkCreateSemaphore(renderer->device, &semaphore, NULL,
                               &renderer->timeline));
}

int renderer_open(renderer_t *renderer, size_t batch_size, unsigned num_batches,
                  int is_dedicated)
{
    const VkApplicationInfo program = {
        .sType      = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance = {
        .sType            = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &program};

    *renderer = (renderer_t){.batch_size  = batch_size,
                             .num_batches = num_batches};
    if ((vkCreateInstance(&instance, NULL, &renderer->instance) !=
         VK_SUCCESS) ||
        !find_gpu(renderer)) {
        return 0;
    }

    create_device(renderer);
    create_timeline(renderer);
    renderer->slot = create_buffer(renderer, batch_size, 1, is_dedicated);
    renderer->log  = create_buffer(renderer, batch_size * num_batches, 0, 0);
    VK_CHECK(vkMapMemory(renderer->device, renderer->log.memory, 0,
                         VK_WHOLE_SIZE, 0, (void **)&renderer->seen));
    return 1;
}

static void
destroy_buffer(const renderer_t *renderer, const renderer_buffer_t *buffer)
{
    vkDestroyBuffer(renderer->device, buffer->buffer, NULL);
    vkFreeMemory(renderer->device, buffer->memory, NULL);
}

void renderer_close(renderer_t *renderer)
{
    destroy_buffer(renderer, &renderer->slot);
    destroy_buffer(renderer, &renderer->log);
    vkDestroySemaphore(renderer->device, renderer->timeline, NULL);
    vkDestroyCommandPool(renderer->device, renderer->pool, NULL);
    vkDestroyDevice(renderer->device, NULL);
    vkDestroyInstance(renderer->instance, NULL);
}

int renderer_export_slot(const renderer_t *renderer)
{
    const VkMemoryGetFdInfoKHR request = {
        .sType      = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
        .memory     = renderer->slot.memory,
        .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    int fd;

    VK_CHECK(VK_FUNCTION(renderer, vkGetMemoryFdKHR)(renderer->device, &request,
                                                     &fd));
    return fd;
}

int renderer_export_timeline(const renderer_t *renderer)
{
    const VkSemaphoreGetFdInfoKHR request = {
        .sType      = VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR,
        .semaphore  = renderer->timeline,
        .handleType = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};
    int fd;

    VK_CHECK(VK_FUNCTION(renderer, vkGetSemaphoreFdKHR)(renderer->device,
                                                        &request, &fd));
    return fd;
}

/*
 * Transfers the slot's ownership to this queue from the external API, or back
 */
static void
pass_slot(const renderer_t *renderer, VkCommandBuffer commands, int is_taken)
{
    const VkBufferMemoryBarrier barrier = {
        .sType               = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
        .dstAccessMask       = is_taken ? VK_ACCESS_TRANSFER_READ_BIT : 0,
        .srcQueueFamilyIndex = is_taken ? VK_QUEUE_FAMILY_EXTERNAL :
                                          renderer->family,
        .dstQueueFamilyIndex = is_taken ? renderer->family :
                                          VK_QUEUE_FAMILY_EXTERNAL,
        .buffer              = renderer->slot.buffer,
        .size                = VK_WHOLE_SIZE};

    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 1,
                         &barrier, 0, NULL);
}

static VkCommandBuffer record_batch(const renderer_t *renderer, unsigned batch)
{
    const VkCommandBufferAllocateInfo request = {
        .sType              = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool        = renderer->pool,
        .commandBufferCount = 1};
    const VkCommandBufferBeginInfo begin = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    const VkBufferCopy copy       = {0, batch * renderer->batch_size,
                                     renderer->batch_size};
    const VkMemoryBarrier to_host = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask =
                                             VK_ACCESS_TRANSFER_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    VkCommandBuffer commands;

    VK_CHECK(vkAllocateCommandBuffers(renderer->device, &request, &commands));
    VK_CHECK(vkBeginCommandBuffer(commands, &begin));
    pass_slot(renderer, commands, 1);
    vkCmdCopyBuffer(commands, renderer->slot.buffer, renderer->log.buffer, 1,
                    &copy);
    pass_slot(renderer, commands, 0);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0,
                         NULL);
    VK_CHECK(vkEndCommandBuffer(commands));
    return commands;
}

void renderer_consume(const renderer_t *renderer, unsigned batch,
                      int does_signal)
{
    const uint64_t filled = (2ul * batch) + 1, consumed = filled + 1;
    const VkPipelineStageFlags stage           = VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkCommandBuffer commands                   = record_batch(renderer, batch);
    const VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount   = 1,
        .pWaitSemaphoreValues      = &filled,
        .signalSemaphoreValueCount = does_signal,
        .pSignalSemaphoreValues    = &consumed};
    const VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .pNext = &values,
                                 .waitSemaphoreCount   = 1,
                                 .pWaitSemaphores      = &renderer->timeline,
                                 .pWaitDstStageMask    = &stage,
                                 .commandBufferCount   = 1,
                                 .pCommandBuffers      = &commands,
                                 .signalSemaphoreCount = does_signal,
                                 .pSignalSemaphores    = &renderer->timeline};

    VK_CHECK(vkQueueSubmit(renderer->queue, 1, &submit, VK_NULL_HANDLE));
}

void renderer_finish(const renderer_t *renderer)
{
    VK_CHECK(vkQueueWaitIdle(renderer->queue));
}
