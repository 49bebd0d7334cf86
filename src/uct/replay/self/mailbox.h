/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A mailbox is the queue in which an interface receives active messages from
 * this process. Any thread may send; only the owning interface receives.
 * Senders hold a reference, so a mailbox may outlive its interface.
 */

#ifndef UCT_REPLAY_MAILBOX_H_
#define UCT_REPLAY_MAILBOX_H_

#include "uct/abi/uct_private.h"
#include "uct/replay/api/bounds.h"
#include "uct/replay/base/wakeup.h"
#include "util/util.h"

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>

#include <stdatomic.h>
#include <stdint.h>

#define UCT_REPLAY_MAILBOX_SIZE 64

typedef struct {
    _Alignas(UCT_REPLAY_CACHE_LINE) char data[UCT_REPLAY_MESSAGE_MAX];
    unsigned length;
    uint8_t id;
    atomic_int is_posted;
} uct_replay_message_t;

typedef struct {
    ucs_list_link_t link;
    uint64_t id;
    unsigned refcount;
    uct_replay_wakeup_t wakeup; /* the owner's */
    atomic_int is_closed;

    atomic_int has_waiters; /* a sender sleeps until there is room */
    int is_delivering;      /* the owner is in a message handler */
    _Atomic uint64_t head;
    _Atomic uint64_t tail;
    uct_replay_message_t messages[UCT_REPLAY_MAILBOX_SIZE];
} uct_replay_mailbox_t;

ucs_status_t uct_replay_mailbox_create(uct_replay_mailbox_t **mailbox_p);

/**
 * Tell senders that nobody reads any more, and drop the owner's reference.
 */
void uct_replay_mailbox_close(uct_replay_mailbox_t *mailbox);

/**
 * @return A new reference to the open mailbox with this id, or NULL.
 */
uct_replay_mailbox_t *uct_replay_mailbox_get(uint64_t id);

void uct_replay_mailbox_put(uct_replay_mailbox_t *mailbox);

static inline int uct_replay_mailbox_has_room(uct_replay_mailbox_t *mailbox)
{
    const uint64_t tail = mailbox->tail;

    return (int64_t)(tail - mailbox->head) < UCT_REPLAY_MAILBOX_SIZE;
}

/**
 * @return A message that the caller must fill and post, or NULL if the mailbox
 *         is full.
 */
uct_replay_message_t *uct_replay_mailbox_reserve(uct_replay_mailbox_t *mailbox);

void uct_replay_mailbox_post(uct_replay_mailbox_t *mailbox,
                             uct_replay_message_t *message);

/**
 * @return The oldest message that has not been delivered, or NULL.
 */
static inline uct_replay_message_t *
uct_replay_mailbox_peek(uct_replay_mailbox_t *mailbox)
{
    uct_replay_message_t *message =
            &mailbox->messages[mailbox->head % UCT_REPLAY_MAILBOX_SIZE];

    return message->is_posted ? message : NULL;
}

/**
 * Pass up to @a budget messages to the owner's active message handlers.
 *
 * @return The number delivered.
 */
unsigned uct_replay_mailbox_deliver(uct_replay_mailbox_t *mailbox,
                                    const uct_am_handler_t *handlers,
                                    unsigned budget);

#endif
