/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 * A replay ring: batches moved to a device by replay_copy, in order with the
 * program's own streams. Build with `pkg-config --cflags --libs ucx-replay`.
 *
 * Slots.  A ring has `depth` slots on its device. A submit or a gather fills a
 * free slot, which is then in use until the consumer releases it.
 *
 * Tickets.  Each submit, gather and append returns at once with a ticket.
 * Tickets count up from 1, and complete in that order. A call that returns an
 * error has issued no ticket and has changed nothing.
 *
 * Streams.  A stream is the vendor's handle, such as a cudaStream_t, of the
 * ring's device and context. NULL is that API's default stream, and
 * UCX_REPLAY_NO_STREAM is none. A ring on the host has no streams, and takes
 * any value as none. A stream that is capturing a graph is refused.
 *
 * Threads.  Any thread may make any call at any time, except that no call may
 * overlap ucx_replay_ring_close. No call needs or changes a current context. A
 * forked child cannot use its parent's ring, but can attach to it.
 *
 * Errors.  The cause of each goes to UCX's log. After a failure of the driver,
 * or of a producer's link, all unfinished and later transfers fail.
 *
 * Structures.  A member counts only if its bit is in `field_mask`. A bit that
 * this release does not know gives UCS_ERR_UNSUPPORTED. A pointer to parameters
 * may be NULL, for all the defaults.
 *
 * Time-outs are in seconds. A call that runs into its own returns
 * UCS_ERR_TIMED_OUT and logs nothing.
 */

#ifndef UCX_REPLAY_RING_H_
#define UCX_REPLAY_RING_H_

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

#define UCX_REPLAY_NO_STREAM ((void *)-1)
#define UCX_REPLAY_FOREVER   1e18

/** In place of a slot to fill: the one that has been free for longest */
#define UCX_REPLAY_ANY_SLOT (~0u)
/** In place of a slot to fill: the transfer's `destination` */
#define UCX_REPLAY_NO_SLOT (~1u)

#define UCX_REPLAY_MAX_DEPTH     65536
#define UCX_REPLAY_MAX_ROWS      (1ul << 31) /**< in a table */
#define UCX_REPLAY_MAX_INDICES   (1ul << 20) /**< in a gather */
#define UCX_REPLAY_MAX_TABLES    32          /**< in a gather or an append */
#define UCX_REPLAY_MAX_IN_FLIGHT 128         /**< a caller's; the next waits */
#define UCX_REPLAY_MAX_PRODUCERS 1024        /**< attached at one time */
#define UCX_REPLAY_HISTORY       1024 /**< newest tickets that have details */
#define UCX_REPLAY_HANDLE_SIZE   128  /**< with the final NUL */

/** Where a gather starts each table's rows, unless it is given offsets */
#define UCX_REPLAY_TABLE_ALIGN 256

typedef struct ucx_replay_ring *ucx_replay_ring_h;
typedef uint64_t ucx_replay_ticket_t;

/** Numbered from 1, in the order in which a ring's tables are added */
typedef uint32_t ucx_replay_table_t;

/** @name Rings */
/** @{ */

enum ucx_replay_ring_flags {
    /**
     * Have a thread get on with what otherwise waits for the next call: serving
     * producers, and work that the CPU has a part in. It sleeps when idle.
     */
    UCX_REPLAY_RING_FLAG_THREAD = UCS_BIT(0),
    /** Time every transfer on the device */
    UCX_REPLAY_RING_FLAG_TIMED = UCS_BIT(1),
    /** Allocate slots that can be exported; see interop.h. Not for a producer.
     */
    UCX_REPLAY_RING_FLAG_EXPORTABLE = UCS_BIT(2)
};

enum ucx_replay_ring_params_field {
    UCX_REPLAY_RING_FIELD_FLAGS      = UCS_BIT(0),
    UCX_REPLAY_RING_FIELD_TRACE_FILE = UCS_BIT(1),
    UCX_REPLAY_RING_FIELD_DEVICE     = UCS_BIT(2),
    UCX_REPLAY_RING_FIELD_DEPTH      = UCS_BIT(3),
    UCX_REPLAY_RING_FIELD_SLOT_SIZE  = UCS_BIT(4),
    UCX_REPLAY_RING_FIELD_SLOTS      = UCS_BIT(5),
    UCX_REPLAY_RING_FIELD_WINDOW     = UCS_BIT(6),
    UCX_REPLAY_RING_FIELD_PATIENCE   = UCS_BIT(7)
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    /**
     * Write each transfer to this file, in the JSON format that Perfetto opens.
     * It implies UCX_REPLAY_RING_FLAG_TIMED.
     */
    const char *trace_file;

    /* Only for ucx_replay_ring_create */

    /**
     * "host", an ordinal as in "1" or "cuda:1", or a UUID as in "GPU-8520...".
     * The default, "auto", is the program's GPU, else the first, else the host.
     * The ring uses the current context if that is on the device, and else the
     * primary one.
     */
    const char *device;
    /** The number of slots. The default is 2 with a slot_size, and else 0. */
    unsigned depth;
    size_t slot_size;
    /** Adopt these `depth` buffers on the device, and allocate none */
    void *const *slots;

    /* Only for ucx_replay_ring_attach */

    /**
     * The most bytes that a producer has under way, and so its largest
     * transfer. The owner sets as much aside on its device. The default is a
     * slot's size, or 16 MiB if that is more.
     */
    size_t window;
    /** How long attaching and closing wait for the owner. The default is 30. */
    double patience;
} ucx_replay_ring_params_t;

enum ucx_replay_ring_attr_field {
    UCX_REPLAY_RING_ATTR_FIELD_DEVICE    = UCS_BIT(0),
    UCX_REPLAY_RING_ATTR_FIELD_DEPTH     = UCS_BIT(1),
    UCX_REPLAY_RING_ATTR_FIELD_SLOT_SIZE = UCS_BIT(2),
    UCX_REPLAY_RING_ATTR_FIELD_SLOTS     = UCS_BIT(3),
    /** All the members from `issued` to `num_producers` */
    UCX_REPLAY_RING_ATTR_FIELD_COUNTERS          = UCS_BIT(4),
    UCX_REPLAY_RING_ATTR_FIELD_NUM_DEVICE_COPIES = UCS_BIT(5)
};

/** The pointers are good until the ring is closed */
typedef struct {
    uint64_t field_mask;
    const char *device; /**< "host" or as "cuda:0"; for a producer, "remote" */
    unsigned depth;
    size_t slot_size;
    void *const *slots; /**< their addresses; for a producer, NULL */

    ucx_replay_ticket_t issued;    /**< the newest ticket, or 0 */
    ucx_replay_ticket_t launched;  /**< the newest that needs the CPU no more */
    ucx_replay_ticket_t completed; /**< the newest that has landed or failed */
    uint64_t num_failed;
    uint64_t num_bytes;     /**< that have landed */
    uint64_t num_stalls;    /**< calls that waited for a slot or for room */
    unsigned num_producers; /**< attached now */

    /**
     * Submits and appends so far that copy from the device to the device, as a
     * producer's do from its window. On the host, all that copy at all.
     */
    uint64_t num_device_copies;
} ucx_replay_ring_attr_t;

/** Make a ring. It finds the plugin itself, whatever UCX_TLS says. */
ucs_status_t ucx_replay_ring_create(const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p);

/**
 * Wait for all transfers, and free and unpin all that the ring took. The work
 * on the program's streams that reads the ring's own memory must have ended.
 *
 * Producers' transfers that have no ticket of the owner's yet fail. A producer
 * that runs out of patience gives up on its own, which then land whole or not
 * at all. The ring is gone whatever the status. NULL is no ring, and no error.
 *
 * @return The first failure of a ticket that no call has returned yet, or else
 *         that of writing the trace.
 */
ucs_status_t ucx_replay_ring_close(ucx_replay_ring_h ring);

ucs_status_t
ucx_replay_ring_query(ucx_replay_ring_h ring, ucx_replay_ring_attr_t *attr);

/**
 * Get on with what needs the CPU, without waiting. Every call that queries,
 * waits or starts a transfer does this too.
 */
ucs_status_t ucx_replay_ring_progress(ucx_replay_ring_h ring);

/** @} */
/** @name Host slots
 * Any memory can be submitted or appended. From these, the device reads it in
 * place, with no work for the CPU. A source that starts in one must end in one.
 */
/** @{ */

/** Pin the caller's memory. It must be writable, and no file on a disk. */
ucs_status_t
ucx_replay_host_register(ucx_replay_ring_h ring, void *address, size_t length);

/**
 * Allocate zeroed, pinned memory. It is shareable: a forked child has the same
 * pages, and the owner of a producer's ring reads them in place.
 */
ucs_status_t
ucx_replay_host_alloc(ucx_replay_ring_h ring, size_t length, void **address_p);

/**
 * Wait for the transfers so far, then undo either of those. A producer may run
 * out of patience.
 */
ucs_status_t ucx_replay_host_release(ucx_replay_ring_h ring, void *address);

/** @} */
/** @name Tables
 * Rows of one size, back to back, on the host or on the ring's device.
 */
/** @{ */

enum ucx_replay_table_flags {
    /** Allocate on the device, and not in shareable host memory */
    UCX_REPLAY_TABLE_FLAG_DEVICE = UCS_BIT(0)
};

enum ucx_replay_table_params_field {
    UCX_REPLAY_TABLE_FIELD_ADDRESS      = UCS_BIT(0),
    UCX_REPLAY_TABLE_FIELD_FLAGS        = UCS_BIT(1),
    UCX_REPLAY_TABLE_FIELD_NUM_APPENDED = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    /** The caller's rows, which are pinned if they are in host memory */
    void *address;
    uint64_t flags;
    /** Start as if so many rows had been appended, as after a checkpoint */
    uint64_t num_appended;
} ucx_replay_table_params_t;

enum ucx_replay_table_attr_field {
    UCX_REPLAY_TABLE_ATTR_FIELD_ADDRESS      = UCS_BIT(0),
    UCX_REPLAY_TABLE_ATTR_FIELD_HEAD         = UCS_BIT(1),
    UCX_REPLAY_TABLE_ATTR_FIELD_SIZE         = UCS_BIT(2),
    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_APPENDED = UCS_BIT(3),
    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED   = UCS_BIT(4)
};

/** An append counts here only once all of its rows have landed */
typedef struct {
    uint64_t field_mask;
    void *address;
    size_t head; /**< the row after the newest */
    size_t size; /**< in rows, up to the table's number */
    uint64_t num_appended;
    /** The exception: with the rows on their way, all of which a gather sees */
    uint64_t num_issued;
} ucx_replay_table_attr_t;

ucs_status_t ucx_replay_table_add(ucx_replay_ring_h ring, size_t num_rows,
                                  size_t row_size,
                                  const ucx_replay_table_params_t *params,
                                  ucx_replay_table_t *table_p);

/** Wait for the transfers so far, then unpin or free the table. */
ucs_status_t
ucx_replay_table_remove(ucx_replay_ring_h ring, ucx_replay_table_t table);

ucs_status_t ucx_replay_table_query(ucx_replay_ring_h ring,
                                    ucx_replay_table_t table,
                                    ucx_replay_table_attr_t *attr);

/** @} */
/** @name Transfers
 * A source, in host memory or on the ring's device, must stay as it is until
 * the ticket is complete. `ticket_p` may be NULL. These fail at once with
 *  - UCS_ERR_BUSY for a slot that is in use,
 *  - UCS_ERR_OUT_OF_RANGE for an index in host memory, or a size, that does not
 *    fit,
 *  - UCS_ERR_INVALID_PARAM for memory or a stream of another device, and
 *    for any other mistake.
 */
/** @{ */

enum ucx_replay_transfer_flags {
    /** Time this transfer on the device */
    UCX_REPLAY_TRANSFER_FLAG_TIMED = UCS_BIT(0),
    /**
     * For a submit: the source may be the very memory that is to be filled,
     * written in place. Then nothing is copied, and the ticket stands for the
     * work on `stream`.
     */
    UCX_REPLAY_TRANSFER_FLAG_ASSIGN = UCS_BIT(1)
};

enum ucx_replay_transfer_params_field {
    UCX_REPLAY_TRANSFER_FIELD_FLAGS       = UCS_BIT(0),
    UCX_REPLAY_TRANSFER_FIELD_STREAM      = UCS_BIT(1),
    UCX_REPLAY_TRANSFER_FIELD_TIMEOUT     = UCS_BIT(2),
    UCX_REPLAY_TRANSFER_FIELD_METADATA    = UCS_BIT(3),
    UCX_REPLAY_TRANSFER_FIELD_DESTINATION = UCS_BIT(4),
    UCX_REPLAY_TRANSFER_FIELD_RUN_LENGTH  = UCS_BIT(5),
    UCX_REPLAY_TRANSFER_FIELD_OFFSETS     = UCS_BIT(6)
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    /**
     * Start after the work that is on this stream now, such as a kernel that
     * writes a source, or indices on the device. Not for a producer.
     */
    void *stream;
    /**
     * How long to wait for room, and for the slot's release: if it is still in
     * use, the call returns UCS_ERR_BUSY and logs nothing. By default room is
     * waited for, and a slot is not.
     */
    double timeout;

    /* The metadata. It comes back with the ticket, and goes to the trace. */
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;

    /**
     * With UCX_REPLAY_NO_SLOT, the memory on the device to fill, such as a new
     * tensor. Only `stream` orders its earlier use. Not for a producer.
     */
    void *destination;
    size_t destination_size;

    /* Only for a gather */

    /** Rows for each index: its own and the next, wrapping at the end */
    size_t run_length;
    /** For each table, where in the slot its rows start */
    const size_t *offsets;
} ucx_replay_transfer_params_t;

/** Copy a packed batch, of up to a slot's size, to the start of a slot. */
ucs_status_t ucx_replay_submit(ucx_replay_ring_h ring, unsigned slot,
                               const void *source, size_t length,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/**
 * Fill a slot with the indexed rows of each table, back to back in the order of
 * the indices. The rows of each table start at the next multiple of
 * UCX_REPLAY_TABLE_ALIGN. The tables must have equally many rows. A gather sees
 * every append with an earlier ticket, whole, and none with a later one.
 *
 * An index may name any row, appended to or not. Indices in host memory, pinned
 * or not, are read before this returns. Those on the device are a source: one
 * that is out of range fails the ticket with UCS_ERR_OUT_OF_RANGE. Nothing
 * outside a table is read then, and the slot holds no valid batch.
 *
 * @param index_size  4 or 8 bytes. They may be signed or not.
 */
ucs_status_t ucx_replay_gather(ucx_replay_ring_h ring, unsigned slot,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *indices,
                               size_t index_size, size_t num_indices,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/**
 * Add equally many rows to each table, wrapping at its end over the oldest. A
 * kernel that reads a table directly may see rows half written; gather them, or
 * name that kernel's stream here.
 *
 * @param lengths  In bytes: whole rows, and no more than the table holds.
 */
ucs_status_t ucx_replay_append(ucx_replay_ring_h ring,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *const *sources,
                               const size_t *lengths,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/** @} */
/** @name Tickets
 * One that was never issued, such as 0, gives UCS_ERR_INVALID_PARAM. One that
 * is older than the history, and not in a slot, gives UCS_OK; or
 * UCS_ERR_NO_ELEM if it may have failed, or its attributes are asked for.
 */
/** @{ */

enum ucx_replay_path {
    UCX_REPLAY_PATH_DMA    = UCS_BIT(0),
    UCX_REPLAY_PATH_KERNEL = UCS_BIT(1),
    UCX_REPLAY_PATH_STAGED = UCS_BIT(2), /**< by the CPU, into pinned memory */
    UCX_REPLAY_PATH_CPU    = UCS_BIT(3), /**< from host memory to host memory */
    /** A producer's. The other bits are then of the step from its window. */
    UCX_REPLAY_PATH_REMOTE = UCS_BIT(4)
};

enum ucx_replay_ticket_attr_field {
    UCX_REPLAY_TICKET_ATTR_FIELD_SLOT            = UCS_BIT(0),
    UCX_REPLAY_TICKET_ATTR_FIELD_BYTES           = UCS_BIT(1),
    UCX_REPLAY_TICKET_ATTR_FIELD_METADATA        = UCS_BIT(2),
    UCX_REPLAY_TICKET_ATTR_FIELD_SUBMIT_TIME     = UCS_BIT(3),
    UCX_REPLAY_TICKET_ATTR_FIELD_SUBMIT_DURATION = UCS_BIT(4),
    UCX_REPLAY_TICKET_ATTR_FIELD_DEVICE_TIME     = UCS_BIT(5),
    UCX_REPLAY_TICKET_ATTR_FIELD_DEVICE_DURATION = UCS_BIT(6),
    UCX_REPLAY_TICKET_ATTR_FIELD_PATH            = UCS_BIT(7)
};

/** Times are in seconds, on CLOCK_MONOTONIC */
typedef struct {
    uint64_t field_mask;
    unsigned slot; /**< or UCX_REPLAY_NO_SLOT */
    size_t bytes;
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;
    double submit_time; /**< when the call began */
    double submit_duration;

    /* Zero until the ticket has landed, and the times unless it was timed */

    double device_time;     /**< an estimate of when the copy began */
    double device_duration; /**< by events; waits do not count */
    unsigned path;          /**< bits of ucx_replay_path */
} ucx_replay_ticket_attr_t;

/**
 * @param attr  May be NULL. It is filled in whatever became of the transfer.
 *
 * @return UCS_INPROGRESS, UCS_OK once the bytes have landed, or the failure.
 */
ucs_status_t ucx_replay_ticket_query(ucx_replay_ring_h ring,
                                     ucx_replay_ticket_t ticket,
                                     ucx_replay_ticket_attr_t *attr);

/** Block this thread until the ticket is complete, and return its status. */
ucs_status_t ucx_replay_ticket_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, double timeout);

/**
 * Have a stream's later work wait, on the device, for this ticket and all
 * before it. The host waits only for work that the CPU has a part in: staging a
 * source that is not pinned, appending to a host table, or gathering without
 * the kernels. With no stream, this is ucx_replay_ticket_wait.
 *
 * A ticket that fails later still lets the stream go on, so query it before you
 * trust what was computed from it.
 *
 * @return UCS_OK, or the ticket's failure if that is known by now.
 */
ucs_status_t ucx_replay_stream_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, void *stream);

/** @} */
/** @name Consuming */
/** @{ */

/**
 * Take the oldest fill that nobody has taken or released, for a consumer that
 * did not start it. It may not have landed yet: wait for its ticket. Once the
 * device has failed and no fill is left, this returns that failure.
 */
ucs_status_t ucx_replay_acquire(ucx_replay_ring_h ring, double timeout,
                                unsigned *slot_p,
                                ucx_replay_ticket_t *ticket_p);

/**
 * Free a slot, even one whose fill failed. Its next fill may be started at
 * once, and waits on the device for the work that is on the stream now. A
 * producer that waits for the slot comes first. This blocks only where
 * ucx_replay_stream_wait would for the slot's ticket.
 */
ucs_status_t
ucx_replay_release(ucx_replay_ring_h ring, unsigned slot, void *stream);

/** @} */
/** @name Producers
 * A producer is a ring that stands for another's, in any process of the same
 * user on the machine. It needs no driver, and starts no GPU context. It can
 * register and allocate host slots, submit, append, and query and wait for its
 * own tickets. The other calls give UCS_ERR_UNSUPPORTED.
 *
 * A transfer reaches the owner whole before it touches a slot or a table. It
 * then waits for its slot, if that is in use, and gets a ticket of the owner's.
 * So a producer that dies leaves no partial rows, and nothing for a stream to
 * wait on. Mistakes that only the owner can see, such as a wrong table, fail
 * the ticket.
 *
 * Both sides must make progress, by calls or by their threads.
 */
/** @{ */

/** Let producers attach, and write the text that they need to do so. */
ucs_status_t ucx_replay_ring_share(ucx_replay_ring_h ring,
                                   char handle[UCX_REPLAY_HANDLE_SIZE]);

/** Make a producer. This waits for the owner to make progress. */
ucs_status_t ucx_replay_ring_attach(const char *handle,
                                    const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p);

/** @} */

END_C_DECLS

#endif
