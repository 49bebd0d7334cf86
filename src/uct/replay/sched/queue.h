/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The scheduler's queues, with their segments and batches. Private to sched/.
 */

#ifndef UCT_REPLAY_QUEUE_H_
#define UCT_REPLAY_QUEUE_H_

#include "sched.h"

#include "util/util.h"

#define UCT_REPLAY_BATCH_INLINE_COPIES 8

typedef struct uct_replay_dev_ctx uct_replay_dev_ctx_t;

/* Set if the byte before a segment is in the same allocation. Only then may the
 * segment merge with the one before it. */
enum {
    UCT_REPLAY_SEGMENT_DST_INTERIOR = UCS_BIT(0),
    UCT_REPLAY_SEGMENT_SRC_INTERIOR = UCS_BIT(1)
};

/* A contiguous copy that is queued. It is kept until it joins a batch. */
typedef struct {
    uct_replay_copy_t copy;
    uint64_t flags;
} uct_replay_segment_t;

/* The part of an operation that is on one queue. It is kept until it is
 * completed. */
typedef struct {
    uct_completion_t *comp;
    uct_replay_submitter_t
            *submitter; /* NULL if it was completed early, by a detach */
    uint64_t sn;
    uint64_t fence_sn;
    uint64_t segments_end;
    int is_ucp_staging;
} uct_replay_entry_t;

#define UCT_REPLAY_CACHED_MAPPINGS 8

typedef struct {
    unsigned count;
    uct_replay_mapping_t items[UCT_REPLAY_CACHED_MAPPINGS];
} uct_replay_mappings_t;

/* A scheduler's resources in one context: the engine's device and a pool of
 * batches */
struct uct_replay_dev_ctx {
    ucs_list_link_t link;
    uct_replay_context_t context;
    uct_replay_device_t *device;
    uct_replay_stream_t *stream; /* if set, all its queues share it */
    ucs_mpool_t batch_pool;
    /* A cache of our own pins in this context, valid for this generation of the
     * pin table */
    uint64_t pin_generation;
    uct_replay_mappings_t pins;
};

/* Every batch has a stage on its queue's stream. A staged batch also has one on
 * the copy threads, which fill or empty the staging buffer. */
typedef enum {
    UCT_REPLAY_STAGE_QUEUE,
    UCT_REPLAY_STAGE_STAGING,
    UCT_REPLAY_NUM_STAGES
} uct_replay_stage_t;

typedef struct {
    /* Created on first use, and kept while the batch is in the pool */
    uct_replay_event_t *events[UCT_REPLAY_NUM_STAGES];
    uct_replay_work_t work[UCT_REPLAY_NUM_STAGES];
    ucs_list_link_t link;
    ucs_list_link_t stage_link;
    uct_replay_stage_t stage;
    int has_next_stage;
    int is_notified;
    /* The range of entries that it copies, wholly or in part */
    uint64_t first;
    uint64_t end;
    size_t staged_bytes;
    uct_replay_chunk_t chunk;
    uct_replay_copy_t copies[UCT_REPLAY_BATCH_INLINE_COPIES];
} uct_replay_batch_t;

/* A flush that waits with a completion */
typedef struct {
    ucs_list_link_t link;
    uct_completion_t *comp;
    uct_replay_submitter_t *submitter; /* NULL for all submitters */
    uint64_t sn;
} uct_replay_flush_t;

/* There is one queue for each key */
typedef struct {
    uct_replay_context_t context;
    ucs_memory_type_t dst_type;
    ucs_memory_type_t src_type;
    int is_foreign; /* the source is in another context */
    /* For blocking copies, which must not wait behind long ones */
    int is_short;
} uct_replay_queue_key_t;

/* A position in a queue, which may be inside a segment */
typedef struct {
    uint64_t entry;
    uint64_t segment;
    size_t offset;
} uct_replay_cursor_t;

/*
 * From head to tail, a queue holds entries that are done, then entries in
 * flight, and then, from the issued cursor on, the open batch: segments that
 * wait for launch. Both arrays are circular. Their indices only grow, and skip
 * to the start of the array whenever it is empty, to stay in the cache.
 */
struct uct_replay_queue {
    uct_replay_queue_key_t key;
    uct_replay_direction_t direction;
    uct_replay_sched_t *sched;
    uct_replay_dev_ctx_t *dev_ctx;
    uct_replay_stream_t *stream;
    ucs_list_link_t issue_link;
    ucs_list_link_t complete_link;

    uint64_t head;
    uct_replay_cursor_t issued;
    uint64_t tail;
    uint64_t segments_tail;
    size_t open_bytes;
    size_t staged_bytes; /* in flight */
    uint64_t retry_at;   /* wait until staging.arena.num_frees reaches this */

    /* Segments past segments_tail, which belong to the operation that is being
     * built */
    unsigned num_reserved;
    size_t reserved_bytes;
    uct_replay_queue_t *next_reserved;

    ucs_list_link_t batches; /* in the order of their segments */
    ucs_list_link_t stages[UCT_REPLAY_NUM_STAGES]; /* in the order of launch */
    uct_replay_entry_t entries[UCT_REPLAY_MAX_OPS];
    uct_replay_segment_t segments[UCT_REPLAY_MAX_SEGMENTS];
};

static inline uct_replay_entry_t *
uct_replay_queue_entry(uct_replay_queue_t *queue, uint64_t index)
{
    return &queue->entries[index % UCT_REPLAY_MAX_OPS];
}

static inline uct_replay_segment_t *
uct_replay_queue_segment(uct_replay_queue_t *queue, uint64_t index)
{
    return &queue->segments[index % UCT_REPLAY_MAX_SEGMENTS];
}

static inline uint64_t uct_replay_index_restart(uint64_t index, uint64_t size)
{
    return ucs_div_round_up(index, size) * size;
}

/* Returns the index of the first entry that is not done */
static inline uint64_t uct_replay_queue_done_end(uct_replay_queue_t *queue)
{
    return ucs_list_is_empty(&queue->batches) ?
                   queue->issued.entry :
                   ucs_list_head(&queue->batches, uct_replay_batch_t, link)
                           ->first;
}

/* Removes the first entry, which must be done. The next submission may
 * overwrite it. */
static inline uct_replay_entry_t *
uct_replay_queue_pull(uct_replay_queue_t *queue)
{
    uct_replay_entry_t *entry = uct_replay_queue_entry(queue, queue->head++);

    --queue->sched->num_ops;
    if (queue->head == queue->tail) {
        queue->head = uct_replay_index_restart(queue->head, UCT_REPLAY_MAX_OPS);
        queue->issued.entry = queue->head;
        queue->tail         = queue->head;
    }

    return entry;
}

static inline int uct_replay_queue_key_is_equal(const uct_replay_queue_key_t *a,
                                                const uct_replay_queue_key_t *b)
{
    return uct_replay_context_is_equal(&a->context, &b->context) &&
           (a->dst_type == b->dst_type) && (a->src_type == b->src_type) &&
           (a->is_foreign == b->is_foreign) && (a->is_short == b->is_short);
}

static inline int
uct_replay_flush_covers(const uct_replay_submitter_t *flushed,
                        const uct_replay_submitter_t *submitter)
{
    return (flushed == NULL) || (flushed == submitter);
}

/* Moves a queue to the back of a round-robin list */
static inline void
uct_replay_queue_end_turn(ucs_list_link_t *turns, ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_add_tail(turns, link);
}

/* sched.c */

ucs_status_t uct_replay_dev_ctx_get(uct_replay_sched_t *sched,
                                    const uct_replay_context_t *context,
                                    uct_replay_dev_ctx_t **dev_ctx_p);

ucs_status_t uct_replay_queue_get(uct_replay_sched_t *sched,
                                  const uct_replay_queue_key_t *key,
                                  uct_replay_queue_t **queue_p);

/* poll.c */

void uct_replay_queue_issue(uct_replay_queue_t *queue);

/* queue.c */

/**
 * Record that the entries from @a first to @a end failed, in their completions,
 * their submitters, and the flushes that wait for them.
 */
void uct_replay_queue_fail(uct_replay_queue_t *queue, uint64_t first,
                           uint64_t end, ucs_status_t status);

/* usage.c */

void uct_replay_sched_usage_open(uct_replay_sched_t *sched);

void uct_replay_sched_usage_close(uct_replay_sched_t *sched);

/* complete.c */

ucs_status_t uct_replay_flush_pool_init(uct_replay_sched_t *sched);

#endif
