/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Carrying out an atomic operation on this process's memory */

#include "config.h"

#include "queue.h"

/* Makes an operation by DMA atomic with respect to those of other workers. A
 * forked child has no GPU engine, so it never takes this. */
static pthread_mutex_t uct_replay_amo_mutex = PTHREAD_MUTEX_INITIALIZER;

static ucs_status_t uct_replay_sched_amo_by_dma(uct_replay_sched_t *sched,
                                                const uct_replay_amo_t *amo,
                                                const uct_replay_mem_t *mem,
                                                uct_replay_amo_word_t *old)
{
    uct_replay_amo_word_t word  = {0};
    const uint64_t address      = (uintptr_t)&word;
    const uct_replay_mem_t host = uct_replay_host_mem(address,
                                                      address + sizeof(word));
    ucs_status_t status;

    status = uct_replay_sched_copy_now(
            sched, &(uct_replay_copy_t){address, amo->address, amo->size},
            &host, mem);
    if (status != UCS_OK) {
        return status;
    }

    *old = uct_replay_amo_apply(amo, &word);

    /* A comparison that fails must not undo what a kernel wrote meanwhile */
    if (memcmp(old, &word, amo->size) == 0) {
        return UCS_OK;
    }

    return uct_replay_sched_copy_now(sched,
                                     &(uct_replay_copy_t){amo->address, address,
                                                          amo->size},
                                     mem, &host);
}

ucs_status_t
uct_replay_sched_amo(uct_replay_sched_t *sched, const uct_replay_amo_t *amo,
                     const uct_replay_mem_t *mem, uct_replay_amo_word_t *old)
{
    uct_replay_dev_ctx_t *dev_ctx;
    ucs_status_t status;

    if (mem->type == UCS_MEMORY_TYPE_HOST) {
        *old = uct_replay_amo_apply(amo, (void *)amo->address);
        return UCS_OK;
    }

    status = uct_replay_dev_ctx_get(sched, &mem->context, &dev_ctx);
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&uct_replay_amo_mutex);
    status = mem->context.engine->amo(dev_ctx->device, amo, old);
    if (status == UCS_ERR_UNSUPPORTED) {
        status = uct_replay_sched_amo_by_dma(sched, amo, mem, old);
    }
    pthread_mutex_unlock(&uct_replay_amo_mutex);
    return status;
}
