/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The scheduler: a worker's queues of copies.
 *
 * Submitting an operation puts its segments on queues. Issuing launches them in
 * batches, and polling finds the batches that are done. Completing then runs
 * the callbacks. No other step calls the user, so it is safe to issue or poll
 * at any time.
 *
 * Operations have sequence numbers (sn) from 1. A fence or a flush is the
 * number of the last operation that it waits for.
 */

#ifndef UCT_REPLAY_SCHED_H_
#define UCT_REPLAY_SCHED_H_

#include "uct/replay/api/usage.h"
#include "uct/replay/config/settings.h"
#include "uct/replay/mem/staging.h"

#include <ucs/datastruct/mpool.h>

#include <pthread.h>

/* A scheduler's limits on operations not yet completed, and on segments not yet
 * launched */
#define UCT_REPLAY_MAX_OPS      16384
#define UCT_REPLAY_MAX_SEGMENTS 32768

#define UCT_REPLAY_MAX_OP_SEGMENTS 4096

/* Up to this size, a blocking copy treats pinned and pageable memory alike */
#define UCT_REPLAY_SMALL_PINNED (16 * UCS_KBYTE)

/* The most flushes that may wait with a completion */
#define UCT_REPLAY_MAX_FLUSHES 65536

typedef struct uct_replay_queue uct_replay_queue_t;
typedef struct uct_replay_plan uct_replay_plan_t;

/* Whose operations a flush, a fence or an error belongs to: an endpoint, or a
 * part of the transport itself */
typedef struct {
    /* Not an endpoint's. No flush waits for its operations. Its first error
     * stays in the error field, and is reported nowhere else. */
    int is_internal;
    /* If it submits a transfer in steps, the length of the latest transfer */
    size_t whole_length;
    /* A batch of fewer bytes waits for uct_replay_sched_issue */
    size_t min_batch;
    uint64_t last_sn;
    uint64_t fence_sn;
    unsigned num_ops; /* not yet completed, counted once for each queue */
    /* An error that no flush has reported yet, and the range of operations that
     * failed */
    ucs_status_t error;
    ucs_list_link_t error_link;
    uint64_t first_error_sn;
    uint64_t last_error_sn;
    /* An error that the error handler has yet to be called for */
    ucs_status_t new_failure;
} uct_replay_submitter_t;

enum {
    UCT_REPLAY_COUNTER_BATCHES,
    UCT_REPLAY_COUNTER_DMAS,
    UCT_REPLAY_COUNTER_KERNELS,
    UCT_REPLAY_COUNTER_STAGED_BYTES,
    UCT_REPLAY_NUM_COUNTERS
};

/* See lock.h */
typedef struct {
    ucs_list_link_t link; /* in the process's list of scheduler locks */
    uint64_t bit; /* its bit in a region's users; locks may share a bit */
    pthread_mutex_t mutex;
    _Atomic pthread_t holder; /* the worker's thread, while it has the mutex */
    int is_locking; /* the mutex is in use; changes only under the mutex */
    unsigned depth;
    unsigned num_uses; /* regions in use for peers */
} uct_replay_sched_lock_t;

typedef struct {
    uct_replay_settings_t settings;
    uct_replay_device_config_t device_config;
    uct_replay_sched_lock_t lock;

    uint64_t last_sn;
    uint64_t fence_sn;
    uint64_t done_sn; /* all operations up to this one are known to be done */
    unsigned num_ops; /* not yet completed, counted once for each queue */
    unsigned num_flushable_ops; /* those of num_ops that are not internal */
    unsigned num_open_segments;
    unsigned num_batches;
    unsigned num_flushes;
    unsigned complete_depth;
    int has_new_failures;

    /* The host's comes last, so it is closed last: the others' staged batches
     * hold its events */
    ucs_list_link_t dev_ctxs;
    /*
     * All the queues, in round-robin order for issuing and again for completing
     */
    ucs_list_link_t issue_turns;
    ucs_list_link_t complete_turns;
    uct_replay_queue_t *last_queue;

    ucs_list_link_t failed_submitters;
    ucs_list_link_t flushes; /* oldest first */
    ucs_mpool_t flush_pool;

    uct_replay_staging_t staging;
    uct_replay_stream_t *staging_stream;
    uct_replay_plan_t *plan; /* scratch space */

    unsigned long counters[UCT_REPLAY_NUM_COUNTERS];
    uct_replay_usage_t *usage; /* private_usage, unless it is reported */
    uct_replay_usage_t private_usage;
    unsigned paths; /* see uct_replay_sched_take_paths */
} uct_replay_sched_t;

/* An operation that is being built. None of it runs until it is committed. */
typedef struct {
    uct_replay_sched_t *sched;
    uct_replay_submitter_t *submitter;
    uct_completion_t *comp;
    uct_replay_queue_t *queues; /* the queues that hold its segments */
    int is_ucp_staging;
} uct_replay_op_t;

/* sched.c */

ucs_status_t uct_replay_sched_init(uct_replay_sched_t *sched,
                                   const uct_replay_settings_t *settings);

/**
 * Call this only after every submitter has been detached.
 */
void uct_replay_sched_cleanup(uct_replay_sched_t *sched);

/**
 * Put all the copies of a context on one stream, so that they run in the order
 * of their launch. Call this before the first of them. The scheduler owns the
 * stream.
 */
ucs_status_t
uct_replay_sched_use_one_stream(uct_replay_sched_t *sched,
                                const uct_replay_context_t *context,
                                uct_replay_stream_t **stream_p);

/**
 * @return The UCT_REPLAY_PATH_ bits of the batches launched since the last
 * call.
 */
static inline unsigned uct_replay_sched_take_paths(uct_replay_sched_t *sched)
{
    const unsigned paths = sched->paths;

    sched->paths = 0;
    return paths;
}

static inline int
uct_replay_sched_has_room(const uct_replay_sched_t *sched, size_t num_segments)
{
    return (sched->num_batches < sched->settings.max_events) &&
           (sched->num_ops < UCT_REPLAY_MAX_OPS) &&
           ((sched->num_open_segments + num_segments) <=
            UCT_REPLAY_MAX_SEGMENTS);
}

/**
 * @return The last operation that a new one from @a submitter must wait for.
 */
static inline uint64_t
uct_replay_sched_fence(const uct_replay_sched_t *sched,
                       const uct_replay_submitter_t *submitter)
{
    return (submitter->fence_sn > sched->fence_sn) ? submitter->fence_sn :
                                                     sched->fence_sn;
}

/**
 * An operation after a fence tells the user that those before it succeeded, so
 * it must fail if one of them did.
 *
 * @return That error, or UCS_OK.
 */
static inline ucs_status_t
uct_replay_submitter_fence_status(const uct_replay_submitter_t *submitter,
                                  uint64_t fence_sn)
{
    return (submitter->first_error_sn <= fence_sn) ? submitter->error : UCS_OK;
}

/* queue.c */

/**
 * Whether the bytes of every operation up to @a sn are in place, or it failed.
 */
int uct_replay_sched_is_done(uct_replay_sched_t *sched, uint64_t sn);

/**
 * Have the next progress call the error handler for a submitter.
 */
static inline void
uct_replay_submitter_announce(uct_replay_sched_t *sched,
                              uct_replay_submitter_t *submitter,
                              ucs_status_t status)
{
    submitter->new_failure  = status;
    sched->has_new_failures = 1;
}

/**
 * Record the failure of operation @a sn, for the error handler and for flushes.
 */
void uct_replay_submitter_fail(uct_replay_sched_t *sched,
                               uct_replay_submitter_t *submitter, uint64_t sn,
                               ucs_status_t status);

/**
 * Abort if @a status is an error, for one of UCP's staging copies. UCP ignores
 * the status of such a copy, and would deliver wrong bytes. When a short copy
 * fails, UCP aborts by itself.
 */
void uct_replay_ucp_staging_check(ucs_status_t status);

/* submit.c */

/**
 * Add copies to an operation. Each must be at least one byte long, and lie
 * within @a src and @a dst. The caller has checked that there is room.
 */
ucs_status_t uct_replay_op_add(uct_replay_op_t *op, const uint64_t *dst_addrs,
                               const uint64_t *src_addrs, const size_t *lengths,
                               size_t count, const uct_replay_mem_t *dst,
                               const uct_replay_mem_t *src);

/**
 * The same for one copy. It is quicker because its arguments stay in registers.
 */
ucs_status_t uct_replay_op_add_one(uct_replay_op_t *op, uint64_t dst_addr,
                                   uint64_t src_addr, size_t length,
                                   const uct_replay_mem_t *dst,
                                   const uct_replay_mem_t *src);

/**
 * @return UCS_INPROGRESS, or UCS_OK for an operation with no copies.
 */
ucs_status_t uct_replay_op_commit(uct_replay_op_t *op);

void uct_replay_op_abort(uct_replay_op_t *op);

/**
 * Submit one copy for an internal submitter. The caller has checked that there
 * is room.
 */
ucs_status_t uct_replay_sched_copy(uct_replay_sched_t *sched,
                                   uct_replay_submitter_t *submitter,
                                   const uct_replay_copy_t *copy,
                                   const uct_replay_mem_t *dst,
                                   const uct_replay_mem_t *src);

/**
 * Copy, and return when the bytes are in place. This needs no room in the
 * queues.
 */
ucs_status_t uct_replay_sched_copy_now(uct_replay_sched_t *sched,
                                       const uct_replay_copy_t *copy,
                                       const uct_replay_mem_t *dst,
                                       const uct_replay_mem_t *src);

/* amo.c */

/**
 * Carry out a valid atomic operation on @a mem, and return when it is done.
 */
ucs_status_t
uct_replay_sched_amo(uct_replay_sched_t *sched, const uct_replay_amo_t *amo,
                     const uct_replay_mem_t *mem, uct_replay_amo_word_t *old);

/* plan.c */

/**
 * Whether copies from a source to @a device may go through the staging buffer.
 * If so, the CPU reads the source before the device's stream reaches the copy.
 *
 * @param src         Describes the memory at @a address.
 * @param length      Of the range that the copies read from.
 * @param min_length  Of the shortest copy, or zero if that is not known.
 */
int uct_replay_sched_may_stage(const uct_replay_device_t *device,
                               const uct_replay_mem_t *src, uint64_t address,
                               size_t length, size_t min_length);

/* poll.c */

/**
 * Launch every batch that can start.
 */
void uct_replay_sched_issue(uct_replay_sched_t *sched);

/**
 * The same, but only on queues that have nothing in flight.
 */
void uct_replay_sched_issue_idle(uct_replay_sched_t *sched);

/**
 * Poll the batches in flight, and then launch every batch that can start.
 */
void uct_replay_sched_poll(uct_replay_sched_t *sched);

/**
 * Whether the host engine has work in flight. If so, polling copies some of it.
 */
int uct_replay_sched_uses_cpu(uct_replay_sched_t *sched);

/**
 * Whether every operation is on its GPU stream or done, so that none needs the
 * CPU any more.
 */
int uct_replay_sched_is_launched(uct_replay_sched_t *sched);

void uct_replay_sched_wait(uct_replay_sched_t *sched, uint64_t sn);

/**
 * Have the eventfd signalled when a batch is done.
 *
 * @return UCS_ERR_BUSY if the caller must keep polling instead.
 */
ucs_status_t uct_replay_sched_notify(uct_replay_sched_t *sched, int fd);

/* complete.c */

static inline void uct_replay_invoke_completion(uct_completion_t *comp)
{
    if ((comp != NULL) && (--comp->count == 0)) {
        comp->func(comp);
    }
}

/**
 * Complete up to @a budget operations and flushes.
 *
 * @return The number completed.
 */
unsigned uct_replay_sched_complete(uct_replay_sched_t *sched, unsigned budget);

int uct_replay_sched_can_complete(uct_replay_sched_t *sched);

/**
 * Flush the operations of @a submitter, or of all submitters if it is NULL, as
 * uct_ep_flush does. Each error is reported by the first flush to end after it.
 */
ucs_status_t uct_replay_sched_flush(uct_replay_sched_t *sched,
                                    uct_replay_submitter_t *submitter,
                                    uct_completion_t *comp);

/**
 * Wait for a submitter's operations, and complete them and its flushes.
 */
void uct_replay_sched_detach(uct_replay_sched_t *sched,
                             uct_replay_submitter_t *submitter);

#endif
