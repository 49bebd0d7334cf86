/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 * Sharing a ring's device memory and its order with other processes and GPU
 * APIs, so that a batch is read where it landed. The rules of ring.h hold here.
 *
 * These calls are for an owner. A process that only consumes makes a ring with
 * no slots. On the host, memory is shared memory, and nothing opaque can be
 * imported. What an engine or a device lacks gives UCS_ERR_UNSUPPORTED.
 */

#ifndef UCX_REPLAY_INTEROP_H_
#define UCX_REPLAY_INTEROP_H_

#include <ucx_replay/ring.h>

BEGIN_C_DECLS

#define UCX_REPLAY_UUID_SIZE          16
#define UCX_REPLAY_MAX_TIMELINE_VALUE INT64_MAX

/** Numbered from 1, in the order in which a ring's timelines are added */
typedef uint32_t ucx_replay_timeline_t;

enum ucx_replay_descriptor_type {
    /** Another API's, as Vulkan exports memory and timeline semaphores with its
     *  handle types that end in OPAQUE_FD_BIT */
    UCX_REPLAY_DESCRIPTOR_OPAQUE   = 0,
    UCX_REPLAY_DESCRIPTOR_MEMORY   = 1, /**< from ucx_replay_memory_export */
    UCX_REPLAY_DESCRIPTOR_TIMELINE = 2  /**< from ucx_replay_timeline_export */
};

enum ucx_replay_descriptor_flags {
    /** The other API allocated this memory for one buffer or image alone */
    UCX_REPLAY_DESCRIPTOR_FLAG_DEDICATED = UCS_BIT(0)
};

enum ucx_replay_descriptor_field {
    /** All the members from `fd` to `length`. Every call needs this bit. */
    UCX_REPLAY_DESCRIPTOR_FIELD_FD = UCS_BIT(0)
};

/**
 * To pass one on, send `fd` over a Unix socket or let a child inherit it, and
 * copy the rest. The `fd` is always the caller's to close, at any time.
 */
typedef struct {
    uint64_t field_mask;
    int fd;
    unsigned type;
    uint64_t flags;
    /** Of the device, as Vulkan's deviceUUID. The host's is zero. */
    uint8_t uuid[UCX_REPLAY_UUID_SIZE];

    /* Only for memory, and else zero */

    size_t size;   /**< of the whole allocation, which `fd` gives access to */
    size_t offset; /**< in that, of the part that is meant */
    size_t length; /**< of that part, or 0 for all the rest */
} ucx_replay_descriptor_t;

/** @name Memory
 * What a ring allocates or imports here lives until it is freed, or the ring is
 * closed. Use it as a destination or a table, or have another ring adopt it as
 * slots. An importer's memory outlives the exporter's.
 */
/** @{ */

/** Allocate exportable memory on the device. A GPU rounds it up to 2 MiB. */
ucs_status_t ucx_replay_memory_alloc(ucx_replay_ring_h ring, size_t length,
                                     void **address_p);

/**
 * Export memory of the ring's device: that from above, a slot of a ring with
 * UCX_REPLAY_RING_FLAG_EXPORTABLE, or the program's own.
 *
 * @return UCS_ERR_UNSUPPORTED unless it lies in one allocation of CUDA's
 * virtual memory management that allows descriptors, or on the host in one
 *         shared file whose descriptor is open.
 */
ucs_status_t ucx_replay_memory_export(ucx_replay_ring_h ring,
                                      const void *address, size_t length,
                                      ucx_replay_descriptor_t *descriptor);

/** Map memory of the ring's device, and give the address of its `offset`. */
ucs_status_t ucx_replay_memory_import(ucx_replay_ring_h ring,
                                      const ucx_replay_descriptor_t *descriptor,
                                      void **address_p);

/**
 * Wait for this ring's transfers so far, then undo an allocation or an import.
 * Other rings and the program's streams must be done with it.
 *
 * @return UCS_ERR_INVALID_PARAM for any other address, or UCS_ERR_BUSY if it
 *         holds a slot or a table of this ring. The memory is then left alone.
 */
ucs_status_t ucx_replay_memory_free(ucx_replay_ring_h ring, void *address);

/** @} */
/** @name Timelines
 * A timeline is a counter that only rises, and that both sides signal and wait
 * for. One ring's signals take effect in order; between two sides, that is for
 * their waits to ensure.
 *
 * A fill that waits for one holds up the ring's later transfers and its close,
 * and on a GPU, the process's calls that free or unpin memory. If the other
 * side has died, signal the value in its place before you close.
 */
/** @{ */

/** Import a timeline, or with NULL make one at 0 that other rings can import.
 */
ucs_status_t ucx_replay_timeline_add(ucx_replay_ring_h ring,
                                     const ucx_replay_descriptor_t *descriptor,
                                     ucx_replay_timeline_t *timeline_p);

/** Only the ring that made a timeline can. */
ucs_status_t ucx_replay_timeline_export(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline,
                                        ucx_replay_descriptor_t *descriptor);

/**
 * Wait for the transfers and signals that use a timeline, and let go of it.
 * Later fills do not wait for it. The program's streams must be done with it.
 */
ucs_status_t ucx_replay_timeline_remove(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline);

/**
 * Raise a timeline once a ticket has landed and a stream's work so far is done.
 * Either may be none, as 0 or UCX_REPLAY_NO_STREAM. With both, the stream waits
 * for the ticket. This blocks only where ucx_replay_stream_wait would.
 *
 * @return The ticket's failure, with no signal, if that is known by now.
 */
ucs_status_t
ucx_replay_timeline_signal(ucx_replay_ring_h ring,
                           ucx_replay_timeline_t timeline, uint64_t value,
                           ucx_replay_ticket_t ticket, void *stream);

/**
 * Have a stream's later work wait until a timeline has reached a value. With no
 * stream, block this thread for up to the time-out, which an opaque timeline
 * does not support.
 */
ucs_status_t
ucx_replay_timeline_wait(ucx_replay_ring_h ring, ucx_replay_timeline_t timeline,
                         uint64_t value, void *stream, double timeout);

/**
 * As ucx_replay_release, but the slot's next fill waits until a timeline has
 * reached a value. This never blocks.
 */
ucs_status_t ucx_replay_release_at(ucx_replay_ring_h ring, unsigned slot,
                                   ucx_replay_timeline_t timeline,
                                   uint64_t value);

/** @} */

END_C_DECLS

#endif
