/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls for shareable memory. The transport knows such memory by its
 * file's name, so they need no plugin. */

#include "config.h"

#include <ucx_replay/shareable.h>

#include "ring/core/check.h"
#include "util/maps.h"
#include "util/memfd.h"

#include <ucs/datastruct/khash.h>

#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    size_t length;
    int file; /* -1 if there was none to spare */
} ring_shareable_t;

KHASH_MAP_INIT_INT64(ring_shareables, ring_shareable_t)

static pthread_mutex_t ring_shareables_mutex = PTHREAD_MUTEX_INITIALIZER;
static khash_t(ring_shareables) ring_shareables;

static void ring_shareables_lock(void)
{
    pthread_mutex_lock(&ring_shareables_mutex);
}

static void ring_shareables_unlock(void)
{
    pthread_mutex_unlock(&ring_shareables_mutex);
}

static void __attribute__((constructor)) ring_shareables_init(void)
{
    pthread_atfork(ring_shareables_lock, ring_shareables_unlock,
                   ring_shareables_unlock);
}

static int ring_shareables_add(void *address, ring_shareable_t memory)
{
    khiter_t entry;
    int result;

    ring_shareables_lock();
    entry = kh_put(ring_shareables, &ring_shareables, (uintptr_t)address,
                   &result);
    if (result != UCS_KH_PUT_FAILED) {
        kh_value(&ring_shareables, entry) = memory;
    }
    ring_shareables_unlock();

    return result != UCS_KH_PUT_FAILED;
}

static int ring_shareables_take(void *address, ring_shareable_t *memory)
{
    khiter_t entry;
    int is_found;

    ring_shareables_lock();
    entry    = kh_get(ring_shareables, &ring_shareables, (uintptr_t)address);
    is_found = (entry != kh_end(&ring_shareables));
    if (is_found) {
        *memory = kh_value(&ring_shareables, entry);
        kh_del(ring_shareables, &ring_shareables, entry);
    }
    ring_shareables_unlock();

    return is_found;
}

static void ring_shareable_release(void *address, ring_shareable_t memory)
{
    if (address != MAP_FAILED) {
        munmap(address, memory.length);
    }

    if (memory.file >= 0) {
        close(memory.file);
    }
}

ucs_status_t ucx_replay_shareable_alloc(size_t length, void **address_p)
{
    const ucs_status_t status = ring_check_pointer(address_p, "address_p");
    ring_shareable_t memory   = {.length = length};
    void *address;

    if (status != UCS_OK) {
        return status;
    }

    if (length == 0) {
        *address_p = NULL;
        return UCS_OK;
    }

    /* A memfd would accept any size, and fill the machine's memory */
    if (length > uct_replay_memory_limit()) {
        return ring_error(
                UCS_ERR_NO_MEMORY,
                "cannot allocate %zu shareable bytes in %lu bytes of memory",
                length, uct_replay_memory_limit());
    }

    memory.file = uct_replay_memfd_make_shareable(length);
    if ((memory.file < 0) && ((errno == ENOMEM) || (errno == ENOSPC))) {
        return ring_error(UCS_ERR_NO_MEMORY,
                          "cannot allocate %zu shareable bytes: %m", length);
    }

    if (memory.file < 0) {
        ucs_diag("ucx_replay: peers cannot map an allocation of %zu bytes: %m",
                 length);
    }

    address = mmap(NULL, length, PROT_READ | PROT_WRITE,
                   MAP_SHARED | ((memory.file < 0) ? MAP_ANONYMOUS : 0),
                   memory.file, 0);
    if ((address == MAP_FAILED) || !ring_shareables_add(address, memory)) {
        ring_shareable_release(address, memory);
        return ring_error(UCS_ERR_NO_MEMORY,
                          "cannot map %zu shareable bytes; check 'ulimit -v'",
                          length);
    }

    *address_p = address;
    return UCS_OK;
}

ucs_status_t ucx_replay_shareable_free(void *address)
{
    ring_shareable_t memory;

    if (address == NULL) {
        return UCS_OK;
    }

    if (!ring_shareables_take(address, &memory)) {
        return ring_error(
                UCS_ERR_INVALID_PARAM,
                "%p is not from ucx_replay_shareable_alloc, or has been freed",
                address);
    }

    ring_shareable_release(address, memory);
    return UCS_OK;
}
