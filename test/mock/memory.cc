/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The mock's allocations and pins */

#include "mock.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

char *map_anonymous(size_t size, int protection)
{
    return static_cast<char *>(mmap(nullptr, size, protection,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                                    -1, 0));
}

template<typename Map, typename Size>
static auto find_range(Map &ranges, uint64_t address, Size size_of)
        -> decltype(&*ranges.begin())
{
    auto it = ranges.upper_bound(address);

    if (it == ranges.begin()) {
        return nullptr;
    }

    --it;
    return ((address - it->first) < size_of(it->second)) ? &*it : nullptr;
}

memory_entry *find_memory(uint64_t address)
{
    return find_range(driver().memories, address,
                      [](const memory &m) { return m.size; });
}

uint64_t dev_offset(int ordinal)
{
    /* As on some real platforms, the second device sees host memory at other
     * addresses than the CPU does */
    return uint64_t(ordinal) << 60;
}

char *find_backing(uint64_t address, size_t length)
{
    const memory_entry *entry = find_memory(address);

    if ((entry == nullptr) ||
        (length > (entry->first + entry->second.size - address))) {
        return nullptr;
    }

    if (entry->second.is_stale) {
        driver().violation("used a pin whose pages were replaced");
    }

    return entry->second.backing + (address - entry->first);
}

/*
 * The address of device memory is a mapping that the CPU cannot access. The
 * bytes are in a second mapping, the backing.
 */
static int allocate(uint64_t *address, size_t size, memory_kind kind)
{
    context *ctx          = current_context();
    const bool is_visible = (kind == memory_kind::MANAGED) ||
                            (kind == memory_kind::HOST_ALLOC);

    if (ctx == nullptr) {
        return driver().violation("allocated with no context");
    }

    if (size > DEVICE_CAPACITY) {
        return UCT_CUDA_ERROR_OUT_OF_MEMORY;
    }

    char *backing = map_anonymous(size, PROT_READ | PROT_WRITE);
    madvise(backing, size, MADV_HUGEPAGE);
    *address = uint64_t(is_visible ? backing : map_anonymous(size, PROT_NONE));
    driver().memories[*address] = {kind, size, backing,
                                   (kind == memory_kind::POOL) ? nullptr : ctx,
                                   ctx->ordinal};
    return 0;
}

static void release(uint64_t address)
{
    const memory gone = driver().memories.at(address);

    driver().memories.erase(address);
    if (gone.kind != memory_kind::PINNED) {
        munmap(gone.backing, gone.size);
    }

    if ((gone.kind == memory_kind::DEVICE) ||
        (gone.kind == memory_kind::POOL)) {
        munmap(reinterpret_cast<void *>(address), gone.size);
    }
}

void release_memories(const context *owner)
{
    for (auto it = driver().memories.begin(); it != driver().memories.end();) {
        const memory_entry &entry = *(it++);
        if (entry.second.owner == owner) {
            release(entry.first);
        }
    }
}

int free_allocation(uint64_t address)
{
    if (driver().memories.count(address) == 0) {
        return driver().violation("freed what is no allocation");
    }

    for (context &ctx : driver().primary) {
        ctx.kept_byte = (ctx.kept_byte == address) ? 0 : ctx.kept_byte;
    }

    release(address);
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
    MOCK_CALL
    return allocate(address, size, memory_kind::DEVICE);
}

int cuMemAllocManaged(uint64_t *address, size_t size, unsigned)
{
    MOCK_CALL
    return allocate(address, size, memory_kind::MANAGED);
}

int cuMemAllocAsync(uint64_t *address, size_t size, void *)
{
    MOCK_CALL
    return allocate(address, size, memory_kind::POOL);
}

int cuMemHostAlloc(void **address, size_t size, unsigned)
{
    MOCK_CALL
    return allocate(reinterpret_cast<uint64_t *>(address), size,
                    memory_kind::HOST_ALLOC);
}

int cuMemFree_v2(uint64_t address)
{
    MOCK_FINAL_CALL;
    const int result = free_allocation(address);

    return (result != 0) ? result : outcome;
}

int cuMemFreeHost(void *address)
{
    MOCK_CALL
    return free_allocation(uint64_t(address));
}

static bool is_writable(void *address)
{
    const uintptr_t page = uintptr_t(address) & -uintptr_t(getpagesize());
    FILE *maps           = fopen("/proc/self/maps", "r");
    bool result          = false;
    char line[512];

    while (fgets(line, sizeof(line), maps) != nullptr) {
        char *rest;
        const uintptr_t start = strtoul(line, &rest, 16);
        const uintptr_t end   = strtoul(rest + 1, &rest, 16);
        result |= (page >= start) && (page < end) && (rest[2] == 'w');
    }

    fclose(maps);
    return result;
}

/* A pin covers exactly the given bytes, so two pins may share a page */
int cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags)
{
    MOCK_CALL
    const auto address = uint64_t(pointer);
    const auto next    = driver().memories.lower_bound(address);
    context *ctx       = current_context();

    if (ctx == nullptr) {
        return driver().violation("pinned with no context");
    }

    disturb_capture();
    if ((find_memory(address) != nullptr) ||
        ((next != driver().memories.end()) &&
         (next->first < (address + size)))) {
        return UCT_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }

    if (!(flags & UCT_CU_MEMHOSTREGISTER_READ_ONLY) && !is_writable(pointer)) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    driver().memories[address] = {memory_kind::PINNED,
                                  size,
                                  static_cast<char *>(pointer),
                                  ctx,
                                  ctx->ordinal,
                                  (flags & UCT_CU_MEMHOSTREGISTER_READ_ONLY) !=
                                          0};
    return 0;
}

/* Does not wait for queued work, because the real driver does not promise to */
int cuMemHostUnregister(void *pointer)
{
    MOCK_FINAL_CALL;
    const auto it = driver().memories.find(uint64_t(pointer));

    if ((it == driver().memories.end()) ||
        (it->second.kind != memory_kind::PINNED)) {
        return driver().violation("unpinned what is no pin",
                                  ERROR_NOT_REGISTERED);
    }

    release(it->first);
    return outcome;
}

int gpu_mock_remap(void *address, size_t length)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    for (auto &[start, entry] : driver().memories) {
        entry.is_stale |= (start < (uint64_t(address) + length)) &&
                          (uint64_t(address) < (start + entry.size));
    }

    return 0;
}

int gpu_mock_disown(void *address)
{
    const std::lock_guard<std::mutex> guard(driver().lock);

    find_memory(uint64_t(address))->second.is_disowned = true;
    return 0;
}

template<typename T> static void set(void *value, T to)
{
    *static_cast<T *>(value) = to;
}

static void
get_attribute(int attribute, void *value, uint64_t address, const memory &mem)
{
    const context *ctx = current_context();

    switch (attribute) {
    case UCT_CU_POINTER_ATTRIBUTE_CONTEXT:
        return set(value, mem.owner);
    case UCT_CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return set<int>(value, mem.is_host() ? UCT_CU_MEMORYTYPE_HOST :
                                               UCT_CU_MEMORYTYPE_DEVICE);
    case UCT_CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return set(value,
                   (ctx == nullptr) ?
                           0 :
                           address + (mem.is_host() ? dev_offset(ctx->ordinal) :
                                                      0));
    case UCT_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return set<int>(value, mem.is_synchronous);
    case UCT_CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return set<int>(value, mem.kind == memory_kind::MANAGED);
    case UCT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return set(value, mem.ordinal);
    case UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return set<int>(value,
                        mem.is_read_only ?
                                UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ :
                                UCT_CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    case UCT_CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return set(value, find_mapping(address).first);
    case UCT_CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return set(value, find_mapping(address).second);
    case UCT_CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return set(value,
                   (mem.kind == memory_kind::POOL) ? &driver() : nullptr);
    default:
        driver().violation("asked for an attribute that the mock lacks");
    }
}

int cuPointerSetAttribute(const void *value, int attribute, uint64_t address)
{
    MOCK_CALL
    memory_entry *entry = find_memory(address);

    disturb_capture();
    if ((entry == nullptr) ||
        (attribute != UCT_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    if (entry->second.kind == memory_kind::VMM) {
        return UCT_CUDA_ERROR_NOT_SUPPORTED;
    }

    entry->second.is_synchronous = *static_cast<const unsigned *>(value);
    return 0;
}

/* For an unknown address, leaves the values unchanged. For VMM memory, the
 * range that it reports is the whole reservation, mapped or not. */
int cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                           uint64_t address)
{
    MOCK_CALL
    const memory_entry *entry = find_memory(address);
    const auto *reserved      = find_range(driver().reservations, address,
                                           [](size_t size) { return size; });

    for (unsigned i = 0;
         (i < count) && ((entry != nullptr) || (reserved != nullptr)); ++i) {
        if (attributes[i] == UCT_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
            set(values[i],
                (reserved != nullptr) ? reserved->first : entry->first);
        } else if (attributes[i] == UCT_CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
            set(values[i],
                (reserved != nullptr) ? reserved->second : entry->second.size);
        } else if (entry != nullptr) {
            get_attribute(attributes[i], values[i], address, entry->second);
        }
    }

    return 0;
}
