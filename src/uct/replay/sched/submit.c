/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Putting operations on the queues */

#include "config.h"

#include "queue.h"

#include <string.h>

static UCS_F_ALWAYS_INLINE const uct_replay_context_t *
uct_replay_copy_context(const uct_replay_mem_t *dst,
                        const uct_replay_mem_t *src)
{
    return (dst->type == UCS_MEMORY_TYPE_HOST) ? &src->context : &dst->context;
}

static UCS_F_ALWAYS_INLINE int
uct_replay_copy_is_foreign(const uct_replay_mem_t *dst,
                           const uct_replay_mem_t *src)
{
    return (dst->type != UCS_MEMORY_TYPE_HOST) &&
           (src->type != UCS_MEMORY_TYPE_HOST) &&
           !uct_replay_context_is_equal(&src->context, &dst->context);
}

static UCS_F_NOINLINE ucs_status_t
uct_replay_switch_queue(uct_replay_sched_t *sched, const uct_replay_mem_t *dst,
                        const uct_replay_mem_t *src, int is_short)
{
    const uct_replay_queue_key_t key = {
        .context    = *uct_replay_copy_context(dst, src),
        .dst_type   = dst->type,
        .src_type   = src->type,
        .is_foreign = uct_replay_copy_is_foreign(dst, src),
        .is_short   = is_short};

    return uct_replay_queue_get(sched, &key, &sched->last_queue);
}

/* Sets last_queue to the queue for these two kinds of memory. It compares field
 * by field, because building a key and reading it back would stall on store
 * forwarding. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_replay_select_queue(uct_replay_sched_t *sched, const uct_replay_mem_t *dst,
                        const uct_replay_mem_t *src, int is_short)
{
    const uct_replay_queue_t *last = sched->last_queue;

    if (ucs_likely((last != NULL) && (last->key.dst_type == dst->type) &&
                   (last->key.is_short == is_short) &&
                   (last->key.src_type == src->type) &&
                   uct_replay_context_is_equal(&last->key.context,
                                               uct_replay_copy_context(dst,
                                                                       src)) &&
                   (last->key.is_foreign ==
                    uct_replay_copy_is_foreign(dst, src)))) {
        return UCS_OK;
    }

    return uct_replay_switch_queue(sched, dst, src, is_short);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_replay_op_reserve(
        uct_replay_op_t *op, const uint64_t *dst_addrs,
        const uint64_t *src_addrs, const size_t *lengths, size_t count,
        const uct_replay_mem_t *dst, const uct_replay_mem_t *src, int is_short)
{
    const uint64_t dst_start = dst->start;
    const uint64_t src_start = src->start;
    size_t length            = 0;
    uct_replay_queue_t *queue;
    uct_replay_copy_t copy;
    uint64_t first;
    ucs_status_t status;
    size_t i;

    status = uct_replay_select_queue(op->sched, dst, src, is_short);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    queue = op->sched->last_queue;
    first = queue->segments_tail + queue->num_reserved;
    if (queue->num_reserved == 0) {
        queue->next_reserved = op->queues;
        op->queues           = queue;
    }

    for (i = 0; i < count; ++i) {
        copy    = (uct_replay_copy_t){dst_addrs[i], src_addrs[i], lengths[i]};
        length += copy.length;
        *uct_replay_queue_segment(queue, first + i) = (uct_replay_segment_t){
            copy,
            ((copy.dst > dst_start) ? UCT_REPLAY_SEGMENT_DST_INTERIOR : 0) |
                    ((copy.src > src_start) ? UCT_REPLAY_SEGMENT_SRC_INTERIOR :
                                              0)};
    }

    queue->num_reserved   += count;
    queue->reserved_bytes += length;
    return UCS_OK;
}

ucs_status_t uct_replay_op_add(uct_replay_op_t *op, const uint64_t *dst_addrs,
                               const uint64_t *src_addrs, const size_t *lengths,
                               size_t count, const uct_replay_mem_t *dst,
                               const uct_replay_mem_t *src)
{
    return uct_replay_op_reserve(op, dst_addrs, src_addrs, lengths, count, dst,
                                 src, 0);
}

ucs_status_t uct_replay_op_add_one(uct_replay_op_t *op, uint64_t dst_addr,
                                   uint64_t src_addr, size_t length,
                                   const uct_replay_mem_t *dst,
                                   const uct_replay_mem_t *src)
{
    return uct_replay_op_reserve(op, &dst_addr, &src_addr, &length, 1, dst, src,
                                 0);
}

void uct_replay_op_abort(uct_replay_op_t *op)
{
    uct_replay_queue_t *queue;

    for (queue = op->queues; queue != NULL; queue = queue->next_reserved) {
        queue->num_reserved   = 0;
        queue->reserved_bytes = 0;
    }
}

static void uct_replay_queue_commit(uct_replay_queue_t *queue,
                                    const uct_replay_op_t *op,
                                    uint64_t fence_sn)
{
    uct_replay_sched_t *sched   = op->sched;
    const uint64_t segments_end = queue->segments_tail + queue->num_reserved;

    *uct_replay_queue_entry(queue, queue->tail++) =
            (uct_replay_entry_t){op->comp, op->submitter, sched->last_sn,
                                 fence_sn, segments_end,  op->is_ucp_staging};
    ++sched->num_ops;
    ++op->submitter->num_ops;
    sched->num_flushable_ops += !op->submitter->is_internal;
    sched->num_open_segments += queue->num_reserved;
    queue->open_bytes        += queue->reserved_bytes;
    queue->segments_tail      = segments_end;
    queue->num_reserved       = 0;
    queue->reserved_bytes     = 0;
}

/* Launch now if the queue was idle or the batch is full; otherwise keep
 * batching */
static int uct_replay_queue_should_launch(const uct_replay_queue_t *queue,
                                          const uct_replay_op_t *op)
{
    return ((((queue->head + 1) == queue->tail) ||
             (queue->open_bytes >= queue->sched->settings.batch_size)) &&
            (queue->open_bytes >= op->submitter->min_batch)) ||
           ((queue->segments_tail - queue->issued.segment) >=
            UCT_REPLAY_MAX_OP_SEGMENTS);
}

ucs_status_t uct_replay_op_commit(uct_replay_op_t *op)
{
    const uint64_t fence_sn = uct_replay_sched_fence(op->sched, op->submitter);
    uct_replay_queue_t *queue;

    if (op->queues == NULL) {
        return UCS_OK;
    }

    op->submitter->last_sn = ++op->sched->last_sn;
    for (queue = op->queues; queue != NULL; queue = queue->next_reserved) {
        uct_replay_queue_commit(queue, op, fence_sn);

        /* Each queue decrements the completion's count once */
        if ((queue != op->queues) && (op->comp != NULL)) {
            ++op->comp->count;
        }
    }

    for (queue = op->queues; queue != NULL; queue = queue->next_reserved) {
        if (uct_replay_queue_should_launch(queue, op)) {
            uct_replay_queue_issue(queue);
        }
    }

    return UCS_INPROGRESS;
}

ucs_status_t uct_replay_sched_copy(uct_replay_sched_t *sched,
                                   uct_replay_submitter_t *submitter,
                                   const uct_replay_copy_t *copy,
                                   const uct_replay_mem_t *dst,
                                   const uct_replay_mem_t *src)
{
    uct_replay_op_t op        = {.sched = sched, .submitter = submitter};
    const ucs_status_t status = uct_replay_op_reserve(&op, &copy->dst,
                                                      &copy->src, &copy->length,
                                                      1, dst, src, 0);

    if (ucs_likely(status == UCS_OK)) {
        uct_replay_op_commit(&op);
    }

    return status;
}

/* Whether the engine made a blocking copy without a launch. It takes the host's
 * side through a buffer of its own, so pinned memory is better left to DMA
 * unless it is small. */
static int uct_replay_queue_copy_now(uct_replay_queue_t *queue,
                                     const uct_replay_copy_t *copy,
                                     const uct_replay_mem_t *dst,
                                     const uct_replay_mem_t *src)
{
    const uct_replay_engine_t *engine = queue->key.context.engine;
    const int is_put = (queue->direction == UCT_REPLAY_HOST_TO_DEVICE);

    return (queue->direction != UCT_REPLAY_DEVICE_TO_DEVICE) &&
           ((is_put ? dst : src)->type == UCS_MEMORY_TYPE_CUDA) &&
           (!(is_put ? src : dst)->is_pinned ||
            (copy->length <= UCT_REPLAY_SMALL_PINNED)) &&
           engine->copy_now(queue->dev_ctx->device, copy, queue->direction);
}

ucs_status_t uct_replay_sched_copy_now(uct_replay_sched_t *sched,
                                       const uct_replay_copy_t *copy,
                                       const uct_replay_mem_t *dst,
                                       const uct_replay_mem_t *src)
{
    uct_replay_submitter_t submitter = {.is_internal = 1};
    uct_replay_op_t op = {.sched = sched, .submitter = &submitter};
    uct_replay_queue_t *queue;
    ucs_status_t status;

    if (uct_replay_direction(src->type, dst->type) == UCT_REPLAY_HOST_TO_HOST) {
        /* A fence or a flush may lie between this copy and the last */
        uct_replay_keep_order();
        memcpy((void *)copy->dst, (const void *)copy->src, copy->length);
        sched->usage->on_host += copy->length;
        return UCS_OK;
    }

    status = uct_replay_op_reserve(&op, &copy->dst, &copy->src, &copy->length,
                                   1, dst, src, 1);
    if (status != UCS_OK) {
        return status;
    }

    queue                       = sched->last_queue;
    sched->usage->blocking     += copy->length;
    sched->usage->num_blocking += 1;
    if (uct_replay_queue_copy_now(queue, copy, dst, src)) {
        ++sched->usage->num_lingered;
        uct_replay_op_abort(&op);
        return UCS_OK;
    }

    ++sched->last_sn;
    uct_replay_queue_commit(queue, &op, 0);
    uct_replay_queue_issue(queue);
    while (uct_replay_queue_done_end(queue) != queue->tail) {
        uct_replay_sched_poll(sched);
    }

    uct_replay_queue_pull(queue);
    return submitter.error;
}
