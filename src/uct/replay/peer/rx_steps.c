/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copying a peer's data, and telling the peer when it has landed */

#include "config.h"

#include "rx.h"

#include <string.h>

/* Enough to keep the link busy. More would only delay other peers. */
#define UCT_REPLAY_INBOX_MAX_IN_FLIGHT (3 * UCT_REPLAY_RECORD_MAX_DATA)

/* The writer gets its memory back a step at a time */
#define UCT_REPLAY_STEP_LENGTH (512 * UCS_KBYTE)

#define UCT_REPLAY_SHORT_ROUND (64 * UCS_KBYTE)

static uct_replay_step_t *
uct_replay_inbox_step_at(uct_replay_inbox_t *inbox, uint64_t index)
{
    return &inbox->steps[index % UCT_REPLAY_INBOX_STEPS];
}

static ucs_status_t
uct_replay_inbox_check_segment(const uct_replay_inbox_t *inbox,
                               uct_replay_segment_t *segment)
{
    if (ucs_likely(uct_replay_segment_is_whole(segment, inbox->round))) {
        return UCS_OK;
    }

    uct_replay_error("a peer shrank the shared file that it sends from");
    return UCS_ERR_OUT_OF_RANGE;
}

static void uct_replay_inbox_pop_step(uct_replay_inbox_t *inbox)
{
    const uct_replay_step_t *step =
            uct_replay_inbox_step_at(inbox, inbox->first_step++);

    inbox->length_in_flight -= step->length;
    if (step->region != NULL) {
        uct_replay_guard_unuse(inbox->guard, step->region);
    }
}

void uct_replay_inbox_drop_steps(uct_replay_inbox_t *inbox)
{
    while (uct_replay_inbox_has_steps(inbox)) {
        uct_replay_inbox_pop_step(inbox);
    }
}

void uct_replay_inbox_publish(uct_replay_inbox_t *inbox)
{
    inbox->done =
            uct_replay_inbox_has_steps(inbox) ?
                    uct_replay_inbox_step_at(inbox, inbox->first_step)->start :
                    inbox->head;
    /* This store is the barrier that the kick needs, too */
    inbox->ring->done = inbox->done;
    uct_replay_socket_kick(inbox->socket, &inbox->ring->writer_sleeps);
}

/* Returns UCS_INPROGRESS until the step has ended */
static ucs_status_t uct_replay_inbox_step_status(uct_replay_inbox_t *inbox,
                                                 const uct_replay_step_t *step)
{
    if (ucs_unlikely(inbox->origin.error != UCS_OK)) {
        return inbox->origin.error;
    }

    if ((step->reply_end > inbox->reply_done) ||
        !uct_replay_mover_has_landed(inbox->guard->mover, step->sn)) {
        return UCS_INPROGRESS;
    }

    /* The peer may have read it in place, after its owner took it back */
    if (ucs_unlikely((step->reply_end != 0) &&
                     ((step->region->peer_access == 0) ||
                      (step->region->key != step->key)))) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG,
                       "memory was deregistered while a peer read it");
        return UCS_ERR_INVALID_PARAM;
    }

    return uct_replay_inbox_check_segment(inbox, step->segment);
}

ucs_status_t uct_replay_inbox_settle(uct_replay_inbox_t *inbox)
{
    const uint64_t before = inbox->first_step;
    ucs_status_t status   = UCS_OK;

    while (uct_replay_inbox_has_steps(inbox) && (status == UCS_OK)) {
        status = uct_replay_inbox_step_status(
                inbox, uct_replay_inbox_step_at(inbox, inbox->first_step));
        if (status == UCS_OK) {
            uct_replay_inbox_pop_step(inbox);
        }
    }

    if (inbox->first_step != before) {
        uct_replay_inbox_publish(inbox);
    }

    return (status == UCS_INPROGRESS) ? UCS_OK : status;
}

ucs_status_t
uct_replay_inbox_begin_round(uct_replay_inbox_t *inbox, uint64_t reply_done)
{
    ++inbox->round;
    inbox->reply_done = reply_done;
    inbox->round_step = inbox->next_step;

    /* With one round's copies running and another's ready, a third would not
     * start sooner, and a short one ends before a second would repay its
     * launch. Left in the ring, rows gather into a larger batch. */
    inbox->is_holding_back = !uct_replay_mover_has_landed(
            inbox->guard->mover,
            inbox->round_sns[inbox->length_in_flight < UCT_REPLAY_SHORT_ROUND]);
    return uct_replay_inbox_has_steps(inbox) ? uct_replay_inbox_settle(inbox) :
                                               UCS_OK;
}

ucs_status_t uct_replay_inbox_end_round(uct_replay_inbox_t *inbox)
{
    if (inbox->origin.last_sn != inbox->round_sns[1]) {
        inbox->round_sns[0] = inbox->round_sns[1];
        inbox->round_sns[1] = inbox->origin.last_sn;
    }

    /* The writer waits for messages only when the ring is full */
    if ((inbox->head - inbox->done) >= (UCT_REPLAY_RING_SIZE / 4) &&
        !uct_replay_inbox_has_steps(inbox)) {
        uct_replay_inbox_publish(inbox);
    }

    return (inbox->round_step != inbox->next_step) ?
                   uct_replay_inbox_settle(inbox) :
                   UCS_OK;
}

uct_replay_step_t *uct_replay_inbox_step(uct_replay_inbox_t *inbox,
                                         const uct_replay_item_t *item,
                                         uct_replay_region_t *region)
{
    uct_replay_step_t *step = uct_replay_inbox_step_at(inbox,
                                                       inbox->next_step - 1);

    if (inbox->is_holding_back ||
        (inbox->length_in_flight >= UCT_REPLAY_INBOX_MAX_IN_FLIGHT) ||
        !uct_replay_mover_has_room(inbox->guard->mover, 1)) {
        return NULL;
    }

    /* An earlier round's step is empty if its get found no room for a reply */
    if (uct_replay_inbox_has_steps(inbox) &&
        ((inbox->next_step != inbox->round_step) ||
         ((step->length + step->reply_end) == 0)) &&
        (step->key == item->record.key) && (step->region == region) &&
        (step->segment == item->segment) &&
        (step->length < UCT_REPLAY_STEP_LENGTH)) {
        return step;
    }

    if ((inbox->next_step - inbox->first_step) == UCT_REPLAY_INBOX_STEPS) {
        return NULL;
    }

    if (region != NULL) {
        uct_replay_guard_use(inbox->guard, region);
    }

    step  = uct_replay_inbox_step_at(inbox, inbox->next_step++);
    *step = (uct_replay_step_t){.start   = inbox->head,
                                .region  = region,
                                .key     = item->record.key,
                                .segment = item->segment};
    return step;
}

static ucs_status_t
uct_replay_inbox_copy(uct_replay_inbox_t *inbox, const uct_replay_item_t *item,
                      uint64_t address, const uct_replay_mem_t *mem)
{
    const uct_replay_copy_t copy = {address, (uintptr_t)item->data,
                                    item->record.length};
    uct_replay_mem_t source;
    ucs_status_t status;

    status = uct_replay_inbox_check_segment(inbox, item->segment);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (mem->type != UCS_MEMORY_TYPE_HOST) {
        uct_replay_segment_pin(item->segment);
    } else if (item->record.type == UCT_REPLAY_RECORD_INLINE) {
        memcpy((void *)address, item->data, copy.length);
        return UCS_OK;
    }

    source = uct_replay_segment_mem(item->segment);
    return uct_replay_mover_copy(inbox->guard->mover, &inbox->origin, &copy,
                                 mem, &source);
}

ucs_status_t uct_replay_inbox_land(uct_replay_inbox_t *inbox,
                                   const uct_replay_item_t *item,
                                   uct_replay_step_t *step, uint64_t address,
                                   const uct_replay_mem_t *mem)
{
    const ucs_status_t status = uct_replay_inbox_copy(inbox, item, address,
                                                      mem);

    if (ucs_likely(status == UCS_OK)) {
        step->sn                 = ucs_max(step->sn, inbox->origin.last_sn);
        step->length            += item->record.length;
        inbox->length_in_flight += item->record.length;
        uct_replay_inbox_pop(inbox, item);
    }

    return status;
}
