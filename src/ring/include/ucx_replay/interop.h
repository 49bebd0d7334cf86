/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 *
 * Sharing a ring's device memory with other processes and other GPU APIs, and
 * synchronizing with them, so that they can read a batch without copying it.
 * The terms and rules of ring.h apply here, with two more terms.
 *
 * A descriptor is a file descriptor together with the details that another
 * process or API needs to import memory or a timeline.
 *
 * A timeline is a counter that only increases, like a Vulkan timeline
 * semaphore. One side signals it, which raises it to a value, and the other
 * side waits until it has reached that value.
 *
 * Only an owner can make these calls. A process that only reads batches creates
 * a ring with no slots, and imports into that. On a host ring, exportable
 * memory is shared memory, and opaque descriptors cannot be imported. A call
 * returns UCS_ERR_UNSUPPORTED if the device or its driver lacks the feature.
 */

#ifndef UCX_REPLAY_INTEROP_H_
#define UCX_REPLAY_INTEROP_H_

#include <ucx_replay/ring.h>

BEGIN_C_DECLS

#define UCX_REPLAY_UUID_SIZE          16
#define UCX_REPLAY_MAX_TIMELINE_VALUE INT64_MAX

/**
 * A timeline's id. A ring numbers its timelines from 1 as they are added.
 */
typedef uint32_t ucx_replay_timeline_t;

enum ucx_replay_descriptor_type {
    /**
     * Memory or a timeline semaphore that another API exported. In Vulkan, use
     * the handle types whose names end in OPAQUE_FD_BIT.
     */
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
 * To pass a descriptor to another process, send `fd` over a Unix socket or let
 * a child inherit it, and copy the other members. The caller always owns `fd`,
 * and may close it at any time after an export or an import.
 */
typedef struct {
    uint64_t field_mask;
    int fd;
    unsigned type;
    uint64_t flags;
    /**
     * The device's UUID, as in Vulkan's deviceUUID. All zeros for the host.
     */
    uint8_t uuid[UCX_REPLAY_UUID_SIZE];

    /* Only for memory. These are zero for a timeline. */

    /** The size of the whole allocation, all of which `fd` gives access to */
    size_t size;
    size_t offset; /**< Where the shared range starts in the allocation */
    /** The length of that range, or 0 for the rest of the allocation */
    size_t length;
} ucx_replay_descriptor_t;

/**
 * @name Memory
 *
 * Memory that is allocated or imported here stays valid until it is freed or
 * its ring is closed. Use it as a transfer's destination or as a table, or have
 * another ring adopt it as slots. Imported memory stays valid after the
 * exporter has freed its own.
 */
/** @{ */

/**
 * Allocate memory on the ring's device that ucx_replay_memory_export accepts.
 * On a GPU, the length is rounded up to a multiple of 2 MiB.
 */
ucs_status_t ucx_replay_memory_alloc(ucx_replay_ring_h ring, size_t length,
                                     void **address_p);

/**
 * Fill in a descriptor for a range of memory on the ring's device. The memory
 * may come from ucx_replay_memory_alloc, be a slot of a ring that has
 * UCX_REPLAY_RING_FLAG_EXPORTABLE, or be the program's own.
 *
 * On a GPU, the range must lie within one allocation that was made with CUDA's
 * virtual memory management API and can be exported as a file descriptor. On
 * the host, it must lie within one shared mapping of a file that this process
 * still has open.
 *
 * @param descriptor  Set its `field_mask` before the call.
 * @return UCS_ERR_UNSUPPORTED for any other memory.
 */
ucs_status_t ucx_replay_memory_export(ucx_replay_ring_h ring,
                                      const void *address, size_t length,
                                      ucx_replay_descriptor_t *descriptor);

/**
 * Map the memory that a descriptor refers to. It must be on the ring's device.
 *
 * @param address_p  Receives the address of the byte at the descriptor's
 *         `offset`.
 */
ucs_status_t ucx_replay_memory_import(ucx_replay_ring_h ring,
                                      const ucx_replay_descriptor_t *descriptor,
                                      void **address_p);

/**
 * Wait for all of this ring's transfers so far, then free memory from
 * ucx_replay_memory_alloc or unmap memory from ucx_replay_memory_import. Other
 * rings and the program's streams must have finished using it.
 *
 * @return UCS_ERR_INVALID_PARAM for any other address, or UCS_ERR_BUSY if the
 *         memory holds a slot or a table of this ring. In both cases the memory
 *         is not changed.
 */
ucs_status_t ucx_replay_memory_free(ucx_replay_ring_h ring, void *address);

/** @} */
/**
 * @name Timelines
 *
 * Either side may signal a timeline or wait for it. The signals of one ring
 * take effect in the order of the calls. If both sides signal the same
 * timeline, each must first wait for the other's value.
 *
 * While a fill waits for a timeline, it blocks the ring's later transfers and
 * ucx_replay_ring_close. On a GPU, it also blocks every call in the process
 * that frees or unpins memory. If the other side has died, signal the value
 * yourself before you close the ring.
 */
/** @{ */

/**
 * Add a timeline to the ring.
 *
 * @param descriptor  The timeline to import. With NULL, this creates a timeline
 *         whose value is 0, which can be exported to other rings.
 */
ucs_status_t ucx_replay_timeline_add(ucx_replay_ring_h ring,
                                     const ucx_replay_descriptor_t *descriptor,
                                     ucx_replay_timeline_t *timeline_p);

/**
 * Fill in a descriptor for a timeline that this ring created. An imported
 * timeline cannot be exported.
 *
 * @param descriptor  Set its `field_mask` before the call.
 */
ucs_status_t ucx_replay_timeline_export(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline,
                                        ucx_replay_descriptor_t *descriptor);

/**
 * Wait for the transfers and signals that use a timeline, then remove it from
 * the ring. A slot that was released at this timeline, and has not been filled
 * since, stops waiting for it. The program's streams must have finished using
 * it.
 */
ucs_status_t ucx_replay_timeline_remove(ucx_replay_ring_h ring,
                                        ucx_replay_timeline_t timeline);

/**
 * Raise a timeline to a value once a ticket is complete and the work now queued
 * on a stream is done. If both are given, the stream's later work also waits
 * for the ticket. This blocks the calling thread only where
 * ucx_replay_stream_wait would.
 *
 * @param value  Must be above every value that has been signalled so far.
 * @param ticket  May be 0, for none.
 * @param stream  May be UCX_REPLAY_NO_STREAM.
 * @return The ticket's error, if it is already known to have failed. The
 *         timeline is then not signalled.
 */
ucs_status_t
ucx_replay_timeline_signal(ucx_replay_ring_h ring,
                           ucx_replay_timeline_t timeline, uint64_t value,
                           ucx_replay_ticket_t ticket, void *stream);

/**
 * Make the work that is queued on a stream after this call wait until a
 * timeline has reached a value.
 *
 * With no stream, block the calling thread instead, for up to `timeout`
 * seconds. A timeline that was imported from an opaque descriptor does not
 * support that.
 */
ucs_status_t
ucx_replay_timeline_wait(ucx_replay_ring_h ring, ucx_replay_timeline_t timeline,
                         uint64_t value, void *stream, double timeout);

/**
 * Free a slot as ucx_replay_release does, but make its next fill wait until a
 * timeline has reached a value, instead of for a stream. This never blocks.
 */
ucs_status_t ucx_replay_release_at(ucx_replay_ring_h ring, unsigned slot,
                                   ucx_replay_timeline_t timeline,
                                   uint64_t value);

/** @} */

END_C_DECLS

#endif
