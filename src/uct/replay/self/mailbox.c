/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * All atomics here are sequentially consistent, which base/wakeup.h and
 * has_waiters rely on
 */

#include "config.h"

#include "mailbox.h"

#include "util/fork.h"
#include "util/util.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

/* UCT_REPLAY_LOCK_MAILBOXES protects this list, and every reference count.
 * Aligned like a mailbox, because the list macros cast the head to one */
static _Alignas(uct_replay_mailbox_t) UCS_LIST_HEAD(uct_replay_mailboxes);
static uint64_t uct_replay_mailbox_last_id;

ucs_status_t uct_replay_mailbox_create(uct_replay_mailbox_t **mailbox_p)
{
    /*
     * Use mmap, so that the message buffers take no memory until they are used
     */
    uct_replay_mailbox_t *mailbox = uct_replay_mmap(sizeof(*mailbox),
                                                    MAP_PRIVATE | MAP_ANONYMOUS,
                                                    -1, 0);
    ucs_status_t status;

    if (mailbox == MAP_FAILED) {
        return uct_replay_system_error("map a mailbox", errno);
    }

    mailbox->wakeup.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (mailbox->wakeup.fd < 0) {
        status = uct_replay_system_error("create the wake-up eventfd", errno);
        uct_replay_munmap(mailbox, sizeof(*mailbox));
        return status;
    }

    uct_replay_lock(UCT_REPLAY_LOCK_MAILBOXES);
    mailbox->id       = ++uct_replay_mailbox_last_id;
    mailbox->refcount = 1;
    ucs_list_add_tail(&uct_replay_mailboxes, &mailbox->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_MAILBOXES);

    *mailbox_p = mailbox;
    return UCS_OK;
}

/* A full mailbox is rare, so simply wake every sender that waits for any
 * mailbox */
static void uct_replay_mailbox_wake_senders(uct_replay_mailbox_t *mailbox)
{
    uct_replay_mailbox_t *sender;

    if (!mailbox->has_waiters || !atomic_exchange(&mailbox->has_waiters, 0)) {
        return;
    }

    uct_replay_lock(UCT_REPLAY_LOCK_MAILBOXES);
    ucs_list_for_each(sender, &uct_replay_mailboxes, link) {
        uct_replay_wakeup_signal(&sender->wakeup, UCT_REPLAY_WAKE_ON_ROOM);
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_MAILBOXES);
}

void uct_replay_mailbox_close(uct_replay_mailbox_t *mailbox)
{
    uct_replay_lock(UCT_REPLAY_LOCK_MAILBOXES);
    ucs_list_del(&mailbox->link);
    uct_replay_unlock(UCT_REPLAY_LOCK_MAILBOXES);

    mailbox->is_closed = 1;
    uct_replay_mailbox_wake_senders(mailbox);
    uct_replay_mailbox_put(mailbox);
}

uct_replay_mailbox_t *uct_replay_mailbox_get(uint64_t id)
{
    uct_replay_mailbox_t *found = NULL;
    uct_replay_mailbox_t *mailbox;

    uct_replay_lock(UCT_REPLAY_LOCK_MAILBOXES);
    ucs_list_for_each(mailbox, &uct_replay_mailboxes, link) {
        if (mailbox->id == id) {
            ++mailbox->refcount;
            found = mailbox;
            break;
        }
    }
    uct_replay_unlock(UCT_REPLAY_LOCK_MAILBOXES);

    return found;
}

void uct_replay_mailbox_put(uct_replay_mailbox_t *mailbox)
{
    unsigned refcount;

    uct_replay_lock(UCT_REPLAY_LOCK_MAILBOXES);
    refcount = --mailbox->refcount;
    uct_replay_unlock(UCT_REPLAY_LOCK_MAILBOXES);

    if (refcount == 0) {
        close(mailbox->wakeup.fd);
        uct_replay_munmap(mailbox, sizeof(*mailbox));
    }
}

uct_replay_message_t *uct_replay_mailbox_reserve(uct_replay_mailbox_t *mailbox)
{
    uint64_t tail = mailbox->tail;

    do {
        if ((int64_t)(tail - mailbox->head) >= UCT_REPLAY_MAILBOX_SIZE) {
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&mailbox->tail, &tail, tail + 1));

    return &mailbox->messages[tail % UCT_REPLAY_MAILBOX_SIZE];
}

void uct_replay_mailbox_post(uct_replay_mailbox_t *mailbox,
                             uct_replay_message_t *message)
{
    message->is_posted = 1;
    uct_replay_wakeup_signal(&mailbox->wakeup, UCT_REPLAY_WAKE_ON_MESSAGE);
}

static void uct_replay_mailbox_pop(uct_replay_mailbox_t *mailbox)
{
    mailbox->messages[mailbox->head % UCT_REPLAY_MAILBOX_SIZE].is_posted = 0;
    ++mailbox->head;
    uct_replay_mailbox_wake_senders(mailbox);
}

unsigned uct_replay_mailbox_deliver(uct_replay_mailbox_t *mailbox,
                                    const uct_am_handler_t *handlers,
                                    unsigned budget)
{
    const uct_am_handler_t *handler;
    uct_replay_message_t *message;
    unsigned count = 0;

    /* A handler that calls progress must not be given its own message again */
    if (mailbox->is_delivering || (uct_replay_mailbox_peek(mailbox) == NULL)) {
        return 0;
    }

    mailbox->is_delivering = 1;
    while ((count < budget) &&
           ((message = uct_replay_mailbox_peek(mailbox)) != NULL)) {
        handler = &handlers[message->id];
        handler->cb(handler->arg, message->data, message->length, 0);
        uct_replay_mailbox_pop(mailbox);
        ++count;
    }
    mailbox->is_delivering = 0;

    return count;
}
