/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The reading end of a FIFO. The writer can change the FIFO at any time, so
 * each header is copied out before it is checked, and only the copy is used.
 *
 * Each poll reads one round of elements. Consecutive elements that move data
 * are grouped into a step, which is tracked and acknowledged as a unit. An
 * element is done when its step and all earlier steps are done.
 */

#ifndef UCT_REPLAY_RX_H_
#define UCT_REPLAY_RX_H_

#include "uct/replay/sched/lock.h"
#include "uct/replay/mem/shm.h"
#include "socket.h"

#define UCT_REPLAY_RX_STEPS 1024

/* The most elements in a round, after which other peers get their turn */
#define UCT_REPLAY_RX_ROUND 1024

/* An element that has been checked: a message, data, a get or an atomic */
typedef struct {
    uct_replay_hdr_t hdr;
    char *data;
    uct_replay_shm_t *shm; /* the mapping that holds the data */
} uct_replay_item_t;

typedef struct {
    uct_replay_shm_t shm;
    uint64_t share_id;
    uint64_t origin; /* the writer's address of its first byte */
} uct_replay_rx_mapping_t;

typedef struct {
    uint64_t start;
    uint64_t sn;         /* it is done when this operation is done */
    uint64_t reply_end;  /* and the peer is done with our FIFO up to here */
    uint64_t last_get;   /* the position of the last get that was replied to */
    uint64_t result_end; /* as reply_end, for the results of atomics */
    size_t length;
    uct_replay_region_t *region; /* in use; NULL for a reply to our own get */
    uint64_t key;
    uct_replay_shm_t *shm;
} uct_replay_step_t;

typedef struct {
    uct_replay_fifo_t *fifo; /* NULL until the peer has sent it */
    uct_replay_socket_t *socket;
    uct_replay_sched_t *sched;
    uint64_t head;
    uint64_t done; /* the last value published to the writer */
    uint64_t reply_done;

    uint64_t round;
    /* The last operations of the last two rounds that had any */
    uint64_t round_sns[2];
    int is_holding_back;
    int has_puts_lock;
    int has_skipped; /* an element that the writer took over, in this round */
    uint64_t round_head;
    uint64_t round_step; /* the first step of this round */
    uint64_t first_step;
    uint64_t next_step;
    size_t length_in_flight;

    uct_replay_submitter_t submitter;
    uct_replay_shm_t fifo_shm;
    uct_replay_rx_mapping_t *mappings[UCT_REPLAY_MAX_SHMS];
    uct_replay_step_t steps[UCT_REPLAY_RX_STEPS];
} uct_replay_rx_t;

/* rx.c */

/**
 * Initialize a zeroed rx.
 */
void uct_replay_rx_init(uct_replay_rx_t *rx, uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched);

/**
 * Map the FIFO, if the peer has sent it.
 */
ucs_status_t uct_replay_rx_open(uct_replay_rx_t *rx);

/**
 * Wait for its copies, and unmap the peer's memory.
 */
void uct_replay_rx_close(uct_replay_rx_t *rx);

static inline int uct_replay_rx_has_elem(const uct_replay_rx_t *rx)
{
    return (rx->fifo != NULL) &&
           (uct_replay_fifo_elem(rx->fifo, rx->head)->stamp ==
            (rx->head ^ rx->socket->peer_salt));
}

/**
 * Check and decode the next element, without removing it.
 *
 * @return UCS_ERR_NO_RESOURCE if there is none or it must wait, and
 *         UCS_ERR_CANCELED if the writer has cancelled the rest.
 */
ucs_status_t uct_replay_rx_peek(uct_replay_rx_t *rx, uct_replay_item_t *item);

static inline void
uct_replay_rx_pop(uct_replay_rx_t *rx, const uct_replay_item_t *item)
{
    rx->head += uct_replay_elem_size(item->hdr.type, item->hdr.length);
}

/**
 * Whether the writer has carried out the put or get at a position by itself.
 */
static inline int
uct_replay_rx_is_taken(const uct_replay_rx_t *rx, uint64_t position)
{
    return ucs_unlikely(position < rx->fifo->taken_end);
}

/**
 * Keep the writer from taking over puts until the round ends.
 *
 * @return Zero if it is doing so now. It rings the doorbell afterwards.
 */
int uct_replay_rx_lock_puts(uct_replay_rx_t *rx);

/**
 * Show the writer how far we have read, and unlock the puts.
 */
static inline void uct_replay_rx_show_head(uct_replay_rx_t *rx)
{
    atomic_store_explicit(&rx->fifo->head, rx->head, memory_order_release);
    if (rx->has_puts_lock) {
        rx->has_puts_lock = 0;
        atomic_store_explicit(&rx->fifo->puts_lock, UCT_REPLAY_PUTS_BY_NOBODY,
                              memory_order_release);
    }
}

/**
 * @return Our mapping of the writer's memory at @a address, or NULL. The writer
 *         may have unmapped that memory since.
 */
uct_replay_rx_mapping_t *
uct_replay_rx_find_mapping(const uct_replay_rx_t *rx, uint64_t address);

/**
 * Detect corruption: an element before the tail that has no valid stamp.
 */
ucs_status_t uct_replay_rx_audit(const uct_replay_rx_t *rx);

/* rx_steps.c */

static inline int uct_replay_rx_has_steps(const uct_replay_rx_t *rx)
{
    return rx->first_step != rx->next_step;
}

/**
 * @param reply_done  How far the peer is done with our own FIFO.
 */
ucs_status_t
uct_replay_rx_begin_round(uct_replay_rx_t *rx, uint64_t reply_done);

ucs_status_t uct_replay_rx_end_round(uct_replay_rx_t *rx);

/**
 * Remove the steps that are done, and tell the writer.
 */
ucs_status_t uct_replay_rx_finish_steps(uct_replay_rx_t *rx);

/**
 * Tell the writer the position before which everything is done.
 */
void uct_replay_rx_publish(uct_replay_rx_t *rx);

/**
 * Find or start a step for the next element. The step keeps the region in use.
 *
 * @return NULL if the element must wait.
 */
uct_replay_step_t *uct_replay_rx_step(uct_replay_rx_t *rx,
                                      const uct_replay_item_t *item,
                                      uct_replay_region_t *region);

/**
 * Remove an element, whose work is now part of a step.
 */
static inline void uct_replay_rx_pop_into(uct_replay_rx_t *rx,
                                          const uct_replay_item_t *item,
                                          uct_replay_step_t *step)
{
    step->length         += item->hdr.length;
    rx->length_in_flight += item->hdr.length;
    uct_replay_rx_pop(rx, item);
}

/**
 * Start copying an element's data to a range that has been checked, and remove
 * the element.
 */
ucs_status_t uct_replay_rx_copy_in(uct_replay_rx_t *rx,
                                   const uct_replay_item_t *item,
                                   uct_replay_step_t *step, uint64_t address,
                                   const uct_replay_mem_t *mem);

/**
 * Discard all the steps. Their copies must have ended.
 */
void uct_replay_rx_drop_steps(uct_replay_rx_t *rx);

#endif
