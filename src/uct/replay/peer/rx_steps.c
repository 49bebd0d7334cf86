/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copying a peer's data, and telling the peer when that is done */

#include "config.h"

#include "rx.h"

#include <string.h>

/* Enough to keep the PCIe link busy. More would only delay other peers. */
#define UCT_REPLAY_RX_MAX_IN_FLIGHT (3 * UCT_REPLAY_ELEM_MAX_DATA)

/*
 * A step ends at this length, so that the writer gets its memory back gradually
 */
#define UCT_REPLAY_STEP_LENGTH (512 * UCS_KBYTE)

#define UCT_REPLAY_SHORT_ROUND (64 * UCS_KBYTE)

/* Beyond this, the writer would get its memory back too seldom */
#define UCT_REPLAY_LONG_BATCH (8 * UCS_MBYTE)

static uct_replay_step_t *
uct_replay_rx_step_at(uct_replay_rx_t *rx, uint64_t index)
{
    return &rx->steps[index % UCT_REPLAY_RX_STEPS];
}

static ucs_status_t
uct_replay_rx_check_shm(const uct_replay_rx_t *rx, uct_replay_shm_t *shm)
{
    if (ucs_likely(uct_replay_shm_is_whole(shm, rx->round))) {
        return UCS_OK;
    }

    uct_replay_error("a peer shrank the shared file that it sends from");
    return UCS_ERR_OUT_OF_RANGE;
}

static void uct_replay_rx_pop_step(uct_replay_rx_t *rx)
{
    const uct_replay_step_t *step = uct_replay_rx_step_at(rx, rx->first_step++);

    rx->length_in_flight -= step->length;
    if (step->region != NULL) {
        uct_replay_sched_unuse_region(rx->sched, step->region);
    }
}

void uct_replay_rx_drop_steps(uct_replay_rx_t *rx)
{
    while (uct_replay_rx_has_steps(rx)) {
        uct_replay_rx_pop_step(rx);
    }
}

void uct_replay_rx_publish(uct_replay_rx_t *rx)
{
    rx->done = uct_replay_rx_has_steps(rx) ?
                       uct_replay_rx_step_at(rx, rx->first_step)->start :
                       rx->head;
    /* This store is also the barrier that the doorbell needs */
    rx->fifo->done = rx->done;
    uct_replay_socket_doorbell(rx->socket, &rx->fifo->writer_sleeps);
}

/* Returns UCS_INPROGRESS until the step is done */
static ucs_status_t
uct_replay_rx_step_status(uct_replay_rx_t *rx, const uct_replay_step_t *step)
{
    int is_revoked;

    if (ucs_unlikely(rx->submitter.error != UCS_OK)) {
        return rx->submitter.error;
    }

    if (!uct_replay_sched_is_done(rx->sched, step->sn) ||
        (step->result_end > rx->reply_done)) {
        return UCS_INPROGRESS;
    }

    if (step->reply_end == 0) {
        return uct_replay_rx_check_shm(rx, step->shm);
    }

    /* The peer may have read a get's source in place, after it was deregistered
     * here. Look at that first: if the peer took the get over, the
     * deregistration comes after. */
    is_revoked = (step->region->peer_access == 0) ||
                 (step->region->key != step->key);
    if (uct_replay_rx_is_taken(rx, step->last_get)) {
        return UCS_OK;
    }

    if (step->reply_end > rx->reply_done) {
        return UCS_INPROGRESS;
    }

    if (ucs_unlikely(is_revoked)) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG,
                       "memory was deregistered while a peer read it");
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

ucs_status_t uct_replay_rx_finish_steps(uct_replay_rx_t *rx)
{
    const uint64_t before = rx->first_step;
    ucs_status_t status   = UCS_OK;

    while (uct_replay_rx_has_steps(rx) && (status == UCS_OK)) {
        status = uct_replay_rx_step_status(
                rx, uct_replay_rx_step_at(rx, rx->first_step));
        if (status == UCS_OK) {
            uct_replay_rx_pop_step(rx);
        }
    }

    if (rx->first_step != before) {
        uct_replay_rx_publish(rx);
    }

    return (status == UCS_INPROGRESS) ? UCS_OK : status;
}

ucs_status_t uct_replay_rx_begin_round(uct_replay_rx_t *rx, uint64_t reply_done)
{
    ++rx->round;
    rx->reply_done  = reply_done;
    rx->round_step  = rx->next_step;
    rx->round_head  = rx->head;
    rx->has_skipped = 0;

    /* Leave elements in the FIFO while the device has enough to do, so that
     * they form a larger batch. Two rounds in flight keep it busy. If they are
     * short, allow only one: it ends before a second launch would pay off. */
    rx->is_holding_back = !uct_replay_sched_is_done(
            rx->sched,
            rx->round_sns[rx->length_in_flight < UCT_REPLAY_SHORT_ROUND]);
    return uct_replay_rx_has_steps(rx) ? uct_replay_rx_finish_steps(rx) :
                                         UCS_OK;
}

ucs_status_t uct_replay_rx_end_round(uct_replay_rx_t *rx)
{
    if (rx->submitter.last_sn != rx->round_sns[1]) {
        rx->round_sns[0] = rx->round_sns[1];
        rx->round_sns[1] = rx->submitter.last_sn;
    }

    if ((rx->head != rx->round_head) || rx->has_puts_lock) {
        uct_replay_rx_show_head(rx);
    }

    /* The writer needs to hear about messages only to reuse their space, so do
     * it seldom. After it has taken over, it needs to know that we are back. */
    if ((rx->has_skipped ||
         ((rx->head - rx->done) >= (UCT_REPLAY_FIFO_SIZE / 4))) &&
        !uct_replay_rx_has_steps(rx)) {
        uct_replay_rx_publish(rx);
    }

    return (rx->round_step != rx->next_step) ? uct_replay_rx_finish_steps(rx) :
                                               UCS_OK;
}

uct_replay_step_t *uct_replay_rx_step(uct_replay_rx_t *rx,
                                      const uct_replay_item_t *item,
                                      uct_replay_region_t *region)
{
    uct_replay_step_t *step = uct_replay_rx_step_at(rx, rx->next_step - 1);

    if (rx->is_holding_back ||
        (rx->length_in_flight >= UCT_REPLAY_RX_MAX_IN_FLIGHT) ||
        !uct_replay_sched_has_room(rx->sched, 1)) {
        return NULL;
    }

    /*
     * Extend the last step if it is from this round. One from an earlier round
     * may be reused if it is empty, as when a get found no room for its reply.
     */
    if (uct_replay_rx_has_steps(rx) &&
        ((rx->next_step != rx->round_step) ||
         ((step->length + step->reply_end) == 0)) &&
        (step->region == region) &&
        ((region == NULL) || (step->key == item->hdr.key)) &&
        (step->shm == item->shm) && (step->length < UCT_REPLAY_STEP_LENGTH)) {
        return step;
    }

    if ((rx->next_step - rx->first_step) == UCT_REPLAY_RX_STEPS) {
        return NULL;
    }

    if (region != NULL) {
        uct_replay_sched_use_region(rx->sched, region);
    }

    step  = uct_replay_rx_step_at(rx, rx->next_step++);
    *step = (uct_replay_step_t){.start  = rx->head,
                                .region = region,
                                .key    = item->hdr.key,
                                .shm    = item->shm};
    return step;
}

/* Each launch costs a driver call, and leaves the link idle for a moment. A
 * poll launches all that it has read, so until then a batch may grow to the
 * length of those that the GPU already has. */
static size_t uct_replay_rx_min_batch(const uct_replay_rx_t *rx)
{
    return ucs_min(ucs_max(rx->length_in_flight / 2, UCT_REPLAY_STEP_LENGTH),
                   UCT_REPLAY_LONG_BATCH);
}

static ucs_status_t
uct_replay_rx_copy(uct_replay_rx_t *rx, const uct_replay_item_t *item,
                   uint64_t address, const uct_replay_mem_t *mem)
{
    const uct_replay_copy_t copy = {address, (uintptr_t)item->data,
                                    item->hdr.length};
    uct_replay_mem_t source;
    ucs_status_t status;

    status = uct_replay_rx_check_shm(rx, item->shm);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    rx->submitter.min_batch = 0;
    if (mem->type != UCS_MEMORY_TYPE_HOST) {
        rx->submitter.min_batch = uct_replay_rx_min_batch(rx);
        uct_replay_shm_pin(item->shm);
    } else if (item->hdr.type == UCT_REPLAY_ELEM_INLINE) {
        memcpy((void *)address, item->data, copy.length);
        return UCS_OK;
    }

    source = uct_replay_shm_mem(item->shm);
    return uct_replay_sched_copy(rx->sched, &rx->submitter, &copy, mem,
                                 &source);
}

ucs_status_t uct_replay_rx_copy_in(uct_replay_rx_t *rx,
                                   const uct_replay_item_t *item,
                                   uct_replay_step_t *step, uint64_t address,
                                   const uct_replay_mem_t *mem)
{
    const ucs_status_t status = uct_replay_rx_copy(rx, item, address, mem);

    if (ucs_likely(status == UCS_OK)) {
        step->sn = ucs_max(step->sn, rx->submitter.last_sn);
        uct_replay_rx_pop_into(rx, item, step);
    }

    return status;
}
