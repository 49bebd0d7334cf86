/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The reading end of a ring. The writer can change the ring at any time, so a
 * record is copied out before it is checked, and only the copy is used.
 *
 * The owner reads in rounds. Records that move data join steps, and a record is
 * done once its step and all before it have landed.
 */

#ifndef UCT_REPLAY_RX_H_
#define UCT_REPLAY_RX_H_

#include "uct/replay/sched/lock.h"
#include "uct/replay/mem/shm.h"
#include "socket.h"

#define UCT_REPLAY_RX_STEPS 1024

/* Records in a round, before other peers have their turn */
#define UCT_REPLAY_RX_ROUND 1024

/* A checked record: a message, data or a get */
typedef struct {
    uct_replay_hdr_t hdr;
    char *data;
    uct_replay_shm_t *shm; /* that holds the data */
} uct_replay_item_t;

typedef struct {
    uint64_t start;
    uint64_t sn;        /* it waits for this to land */
    uint64_t reply_end; /* and for the peer to be done with our ring up to here
                         */
    size_t length;
    uct_replay_region_t *region; /* in use; NULL for the reply to our own get */
    uint64_t key;
    uct_replay_shm_t *shm;
} uct_replay_step_t;

typedef struct {
    uct_replay_fifo_t *fifo; /* NULL until the peer has sent it */
    uct_replay_socket_t *socket;
    uct_replay_sched_t *sched;
    uint64_t head;
    uint64_t done; /* as last told to the writer */
    uint64_t reply_done;

    uint64_t round;
    uint64_t round_sns[2]; /* the ends of the last rounds that used the mover */
    int is_holding_back;
    uint64_t round_step; /* the first of this round */
    uint64_t first_step;
    uint64_t next_step;
    size_t length_in_flight;

    uct_replay_submitter_t submitter;
    uct_replay_shm_t fifo_shm;
    uct_replay_shm_t *shms[UCT_REPLAY_MAX_SHMS];
    uct_replay_step_t steps[UCT_REPLAY_RX_STEPS];
} uct_replay_rx_t;

/* inbox.c */

/**
 * Set up a zeroed inbox.
 */
void uct_replay_rx_init(uct_replay_rx_t *rx, uct_replay_socket_t *sock,
                        uct_replay_sched_t *sched);

/**
 * Map the ring, if it has come.
 */
ucs_status_t uct_replay_rx_open(uct_replay_rx_t *rx);

/**
 * Returns when no copy of its own runs.
 */
void uct_replay_rx_close(uct_replay_rx_t *rx);

static inline int uct_replay_rx_has_elem(const uct_replay_rx_t *rx)
{
    return (rx->fifo != NULL) &&
           (uct_replay_fifo_elem(rx->fifo, rx->head)->stamp ==
            (rx->head ^ rx->socket->peer_salt));
}

/**
 * @return UCS_ERR_NO_RESOURCE if there is no record, or it has to wait.
 *         UCS_ERR_CANCELED if the writer has taken back the rest.
 */
ucs_status_t uct_replay_rx_peek(uct_replay_rx_t *rx, uct_replay_item_t *item);

static inline void
uct_replay_rx_pop(uct_replay_rx_t *rx, const uct_replay_item_t *item)
{
    rx->head += uct_replay_elem_size(item->hdr.type, item->hdr.length);
}

/**
 * Look for a record that was written and cannot be seen.
 */
ucs_status_t uct_replay_rx_audit(const uct_replay_rx_t *rx);

/* inbox_steps.c */

static inline int uct_replay_rx_has_steps(const uct_replay_rx_t *rx)
{
    return rx->first_step != rx->next_step;
}

/**
 * @param reply_done  How far the peer is with our own ring.
 */
ucs_status_t
uct_replay_rx_begin_round(uct_replay_rx_t *rx, uint64_t reply_done);

ucs_status_t uct_replay_rx_end_round(uct_replay_rx_t *rx);

/**
 * End the steps that have landed.
 */
ucs_status_t uct_replay_rx_settle(uct_replay_rx_t *rx);

/**
 * Tell the writer how far all is done.
 */
void uct_replay_rx_publish(uct_replay_rx_t *rx);

/**
 * Find a step for the next record, and so begin to use the region.
 *
 * @return NULL if the record has to wait.
 */
uct_replay_step_t *uct_replay_rx_step(uct_replay_rx_t *rx,
                                      const uct_replay_item_t *item,
                                      uct_replay_region_t *region);

/**
 * Start copying an item's data to a range that has been checked, and pop it.
 */
ucs_status_t uct_replay_rx_copy_in(uct_replay_rx_t *rx,
                                   const uct_replay_item_t *item,
                                   uct_replay_step_t *step, uint64_t address,
                                   const uct_replay_mem_t *mem);

/**
 * Forget the steps, whose copies have ended.
 */
void uct_replay_rx_drop_steps(uct_replay_rx_t *rx);

#endif
