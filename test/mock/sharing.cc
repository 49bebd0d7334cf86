/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The mock's virtual memory management (VMM), and its import of other APIs'
 * memory and semaphores. Each object is a memfd, so that processes can share
 * it. The memfd's name gives its type.
 */

#include "mock.h"

#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr size_t GRANULE = size_t(2) << 20;

namespace {
struct shared_file {
    int fd;
    int ordinal;
    bool is_exportable;

    ~shared_file()
    {
        close(fd);
    }

    size_t size() const
    {
        struct stat status = {};

        fstat(fd, &status);
        return status.st_size;
    }

    char *map(void *at = nullptr) const
    {
        return static_cast<char *>(
                mmap(at, size(), PROT_READ | PROT_WRITE,
                     MAP_SHARED | ((at != nullptr) ? MAP_FIXED : 0), fd, 0));
    }
};

using files = std::map<uint64_t, std::shared_ptr<shared_file>>;
} // namespace

static files &handles   = *new files;
static files &mappings  = *new files;
static auto &semaphores = *new std::map<void *, uint64_t *>;

size_t count_shared_objects()
{
    return handles.size() + mappings.size() + semaphores.size();
}

static bool is_named(int fd, const std::string &name)
{
    std::error_code ignored;

    return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd),
                                         ignored) ==
           ("/memfd:" + name + " (deleted)");
}

static std::string vmm_name(int ordinal)
{
    return "mock VMM " + std::to_string(ordinal);
}

static uint64_t add_handle(std::shared_ptr<shared_file> file)
{
    return handles.emplace(uint64_t(new_handle()), std::move(file))
            .first->first;
}

static uint64_t add_handle(int fd, int ordinal, bool is_exportable)
{
    return add_handle(std::shared_ptr<shared_file>(
            new shared_file{fd, ordinal, is_exportable}));
}

static int remove_handle(uint64_t handle, int outcome)
{
    return (handles.erase(handle) == 0) ?
                   driver().violation("released a handle that is gone") :
                   outcome;
}

std::pair<uint64_t, size_t> find_mapping(uint64_t address)
{
    for (const auto &[start, file] : mappings) {
        if ((address - start) < file->size()) {
            return {start, file->size()};
        }
    }

    return {};
}

int cuMemGetAllocationGranularity(size_t *granule,
                                  const uct_replay_cu_allocation_t *, int)
{
    MOCK_CALL
    *granule = GRANULE;
    return 0;
}

int cuMemAddressReserve(uint64_t *address, size_t size, size_t, uint64_t,
                        uint64_t)
{
    MOCK_CALL
    if ((size % GRANULE) != 0) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    *address                        = uint64_t(map_anonymous(size, PROT_NONE));
    driver().reservations[*address] = size;
    return 0;
}

int cuMemAddressFree(uint64_t address, size_t size)
{
    MOCK_FINAL_CALL;
    driver().reservations.erase(address);
    munmap(reinterpret_cast<void *>(address), size);
    return outcome;
}

int cuMemCreate(uint64_t *handle, size_t size,
                const uct_replay_cu_allocation_t *properties, uint64_t)
{
    MOCK_CALL
    const int ordinal = properties->location.ordinal;

    if (size > DEVICE_CAPACITY) {
        return UCT_CUDA_ERROR_OUT_OF_MEMORY;
    }

    const int fd = memfd_create(vmm_name(ordinal).c_str(), MFD_CLOEXEC);
    *handle      = add_handle(fd, ordinal, properties->handle_types != 0);
    return ftruncate(fd, size);
}

int cuMemRelease(uint64_t handle)
{
    MOCK_FINAL_CALL;
    return remove_handle(handle, outcome);
}

int cuMemMap(uint64_t address, size_t size, size_t, uint64_t handle, uint64_t)
{
    MOCK_CALL
    if (size != handles.at(handle)->size()) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    mappings[address] = handles.at(handle);
    return 0;
}

/* Joins the mappings in the range into one allocation, because a copy may cross
 * from one to the next */
int cuMemSetAccess(uint64_t address, size_t size,
                   const uct_replay_cu_access_t *access, size_t)
{
    MOCK_CALL
    char *backing = map_anonymous(size, PROT_NONE);

    for (size_t offset  = 0; offset < size;
         offset        += mappings.at(address + offset)->size()) {
        mappings.at(address + offset)->map(backing + offset);
    }

    driver().memories[address] = {memory_kind::VMM, size, backing, nullptr,
                                  access->location.ordinal};
    return 0;
}

int cuMemUnmap(uint64_t address, size_t size)
{
    MOCK_FINAL_CALL;
    mappings.erase(mappings.lower_bound(address),
                   mappings.lower_bound(address + size));
    if (find_memory(address) != nullptr) {
        free_allocation(address);
    }

    return outcome;
}

int cuMemRetainAllocationHandle(uint64_t *handle, void *address)
{
    MOCK_CALL
    const uint64_t start = find_mapping(uint64_t(address)).first;

    if (start == 0) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    *handle = add_handle(mappings.at(start));
    return 0;
}

int cuMemGetAllocationPropertiesFromHandle(
        uct_replay_cu_allocation_t *properties, uint64_t handle)
{
    MOCK_CALL
    properties->location.ordinal = handles.at(handle)->ordinal;
    return 0;
}

int cuMemExportToShareableHandle(void *fd, uint64_t handle, int, uint64_t)
{
    MOCK_CALL
    if (!handles.at(handle)->is_exportable) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    *static_cast<int *>(fd) = fcntl(handles.at(handle)->fd, F_DUPFD_CLOEXEC, 0);
    return 0;
}

int cuMemImportFromShareableHandle(uint64_t *handle, void *shareable, int)
{
    MOCK_CALL
    const int fd = int(intptr_t(shareable));

    for (int ordinal = 0; ordinal < NUM_DEVICES; ++ordinal) {
        if (is_named(fd, vmm_name(ordinal))) {
            *handle = add_handle(fcntl(fd, F_DUPFD_CLOEXEC, 0), ordinal, true);
            return 0;
        }
    }

    return UCT_CUDA_ERROR_INVALID_VALUE;
}

int cuImportExternalMemory(void **handle,
                           const uct_replay_cu_external_memory_t *memory)
{
    MOCK_CALL
    const int fd = memory->handle.fd;

    if (!is_named(fd, GPU_MOCK_FOREIGN_MEMORY) ||
        (off_t(memory->size) != lseek(fd, 0, SEEK_END))) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    *handle = reinterpret_cast<void *>(
            add_handle(fd, current_context()->ordinal, false));
    return 0;
}

int cuExternalMemoryGetMappedBuffer(uint64_t *address, void *handle,
                                    const uct_replay_cu_external_buffer_t *)
{
    MOCK_CALL
    const shared_file &file = *handles.at(uint64_t(handle));

    *address = uint64_t(map_anonymous(file.size(), PROT_NONE));
    driver().memories[*address] = {memory_kind::DEVICE, file.size(), file.map(),
                                   current_context(), file.ordinal};
    return 0;
}

int cuDestroyExternalMemory(void *handle)
{
    MOCK_FINAL_CALL;
    return remove_handle(uint64_t(handle), outcome);
}

int cuImportExternalSemaphore(
        void **handle, const uct_replay_cu_external_semaphore_t *semaphore)
{
    MOCK_CALL
    if (!is_named(semaphore->handle.fd, GPU_MOCK_FOREIGN_TIMELINE)) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }

    *handle             = new_handle();
    semaphores[*handle] = reinterpret_cast<uint64_t *>(
            shared_file{semaphore->handle.fd, 0, false}.map());
    return 0;
}

int cuDestroyExternalSemaphore(void *handle)
{
    MOCK_FINAL_CALL;
    munmap(semaphores.at(handle), sizeof(uint64_t));
    semaphores.erase(handle);
    return outcome;
}

/*
 * Finds a timeline's word when a task runs, since it may be freed before then
 */
using word_finder = std::function<uint64_t *()>;

static uint64_t *checked(const word_finder &find)
{
    static uint64_t nowhere = UINT64_MAX;
    uint64_t *word          = find();

    if (word == nullptr) {
        driver().violation("a stream used a timeline that is gone");
    }

    return (word != nullptr) ? word : &nowhere;
}

static int enqueue_store(void *handle, const word_finder &find, uint64_t value)
{
    return enqueue(handle, {{}, [=] {
                                __atomic_store_n(checked(find), value,
                                                 __ATOMIC_RELEASE);
                            }});
}

static int enqueue_wait(void *handle, const word_finder &find, uint64_t value)
{
    return enqueue(handle,
                   {[=] {
                        return driver().is_broken ||
                               (__atomic_load_n(checked(find),
                                                __ATOMIC_ACQUIRE) >= value);
                    },
                    [] {}});
}

static word_finder in_semaphore(void *semaphore)
{
    return [=] {
        return (semaphores.count(semaphore) > 0) ? semaphores.at(semaphore) :
                                                   nullptr;
    };
}

static word_finder in_memory(uint64_t address)
{
    return [address, ctx = current_context()] {
        return reinterpret_cast<uint64_t *>(
                kernel_address(ctx, address, sizeof(uint64_t), true));
    };
}

int cuSignalExternalSemaphoresAsync(void *const *semaphore,
                                    const uct_replay_cu_semaphore_step_t *step,
                                    unsigned, void *handle)
{
    MOCK_CALL
    return enqueue_store(handle, in_semaphore(*semaphore), step->value);
}

int cuWaitExternalSemaphoresAsync(void *const *semaphore,
                                  const uct_replay_cu_semaphore_step_t *step,
                                  unsigned, void *handle)
{
    MOCK_CALL
    return enqueue_wait(handle, in_semaphore(*semaphore), step->value);
}

int cuStreamWriteValue64_v2(void *handle, uint64_t address, uint64_t value,
                            unsigned)
{
    MOCK_CALL
    return enqueue_store(handle, in_memory(address), value);
}

int cuStreamWaitValue64_v2(void *handle, uint64_t address, uint64_t value,
                           unsigned)
{
    MOCK_CALL
    return enqueue_wait(handle, in_memory(address), value);
}
