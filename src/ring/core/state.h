/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The state of a ring. An owner runs its transfers on one of the plugin's
 * command queues, where each command has the number of its ticket. A producer
 * has a connection to an owner instead.
 *
 * One lock protects all of a ring, and a call drops it only to wait. Every
 * internal function that takes a ring needs the lock held, unless it says
 * otherwise or no other thread can reach the ring.
 */

#ifndef UCX_REPLAY_RING_CORE_STATE_H_
#define UCX_REPLAY_RING_CORE_STATE_H_

#include "request.h"

#include "uct/replay/api/extension.h"

#include <ucs/datastruct/list.h>
#include <ucx_replay/interop.h>
#include <pthread.h>
#include <stdatomic.h>

_Static_assert((intptr_t)UCX_REPLAY_NO_STREAM == (intptr_t)UCT_REPLAY_NO_STREAM,
               "streams go to the plugin as they are");

typedef struct ucx_replay_ring ring_t;
typedef struct ring_server ring_server_t;
typedef struct ring_client ring_client_t;

/* What the history keeps for a ticket */
typedef struct {
    /* With the slot that was chosen, and the lengths that a gather computed */
    ring_request_t request;
    uct_replay_outcome_t outcome;
    int is_remote;
    /* In an owner, where to copy the outcome for a producer's reply, or NULL */
    uct_replay_outcome_t *reply_outcome;
    int is_reported; /* a call has returned this ticket's failure */
    int thread_id;   /* the thread that started it, if the ring is traced */
    double submit_time;
    double submit_duration;
} ring_record_t;

typedef struct {
    /* In free_slots or unacquired_slots, or in no list once acquired */
    ucs_list_link_t link;
    ucx_replay_ticket_t ticket; /* the ticket that fills it, or 0 if free */
    ring_record_t record; /* that ticket's, once evicted from the history */
} ring_slot_t;

struct ucx_replay_ring {
    const uct_replay_extension_t *plugin;
    uct_md_h md;
    uct_replay_cmdq_t *cmdq;    /* NULL in a producer */
    ring_server_t *server;      /* NULL until an owner is shared */
    ring_client_t *client;      /* NULL in an owner */
    ucs_list_link_t local_link; /* see remote/local_rings.h */
    uint64_t flags;
    double patience;     /* UCX_REPLAY_FOREVER in an owner */
    unsigned fork_count; /* ring_fork_count() when the ring was created */

    pthread_mutex_t lock;
    atomic_uint num_contenders; /* threads that are blocked on the lock */
    atomic_uint num_handovers;  /* times that such a thread has got it */
    struct {
        pthread_t id;
        int is_running;
        int must_stop;
    } thread;

    /* See progress/sleep.h */
    struct {
        int wake_fd;
        int has_watcher;
        unsigned watcher_events; /* the events that wake the watcher */
        unsigned wanted_events;  /* those that wake some other sleeper */
        unsigned raised_events;  /* since the lock was taken */
        unsigned futex;          /* changes whenever such sleepers are woken */
        /* See util/spin.h. One for public calls, one for the thread. */
        unsigned num_misses[2];
    } sleep;

    unsigned depth;
    size_t slot_size;
    unsigned num_allocated_slots;     /* those that the ring must free itself */
    void **slot_addresses;            /* NULL in a producer */
    ring_slot_t *slots;               /* NULL in a producer */
    ucs_list_link_t free_slots;       /* in the order of their release */
    ucs_list_link_t unacquired_slots; /* in the order of their tickets */

    ucs_list_link_t host_slots; /* list of ring_memory_t */
    ucs_list_link_t tables;     /* list of ring_table_t */
    ucx_replay_table_t last_table;
    int has_timelines; /* or has had any */

    ucx_replay_ticket_t issued;
    ucx_replay_ticket_t completed;
    /* The first and last failed tickets that were evicted from the history */
    ucx_replay_ticket_t first_evicted_failure;
    ucx_replay_ticket_t last_evicted_failure;
    /* The first evicted failure that no call had returned */
    ucs_status_t evicted_status;
    /* A failure of the device, after which no transfer can start */
    ucs_status_t fatal_status;
    /* In an owner, the incomplete tickets that are producers' transfers */
    unsigned num_remote_in_flight;
    size_t bytes_in_flight; /* of all the incomplete tickets */
    uint64_t num_failed;
    uint64_t num_bytes;
    uint64_t num_stalls;

    struct {
        int fd; /* -1 if the ring is not traced */
        ucs_status_t status;
        double device_free_at; /* the end of the device's last span */
    } trace;

    ring_record_t records[UCX_REPLAY_HISTORY]; /* the history */
};

static inline ring_record_t *
ring_record(ring_t *ring, ucx_replay_ticket_t ticket)
{
    return &ring->records[ticket % UCX_REPLAY_HISTORY];
}

static inline const char *ring_device_name(const ring_t *ring)
{
    return (ring->cmdq != NULL) ? ring->plugin->cmd->device_name(ring->cmdq) :
                                  "remote";
}

#endif
