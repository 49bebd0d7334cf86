/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/**
 * @file
 *
 * The replay ring moves batches of data to a GPU with the replay_copy
 * transport, in order with the work on the program's own GPU streams. Build
 * with `pkg-config --cflags --libs ucx-replay`.
 *
 * Terms:
 *
 * - A ring runs transfers, one after another, to one device: a GPU, or the
 *   host. A transfer is a submit, a gather or an append.
 * - A slot is one of the ring's `depth` buffers on that device, numbered from
 *   0, each of which holds one batch. A submit or a gather, together called a
 *   fill, writes to a free slot. The slot is then in use until the consumer,
 *   the code that reads the batch, releases it.
 * - A ticket is the number of a transfer. The call that starts a transfer
 *   returns its ticket without waiting for the copy. Tickets count up from 1,
 *   and complete, by succeeding or failing, in that order. If the call returns
 *   an error, it has issued no ticket and has changed nothing.
 * - An owner is a ring from ucx_replay_ring_create. It has the slots and the
 *   tables.
 * - A producer is a ring from ucx_replay_ring_attach. It has no slots or tables
 *   of its own, and sends its transfers to an owner, usually in another
 *   process.
 * - A window is the buffer that an owner allocates on its device for each
 *   producer, to receive that producer's data.
 * - interop.h defines timelines and descriptors.
 *
 * Streams.  A stream is the GPU vendor's handle, such as a cudaStream_t, and
 * must belong to the ring's device and context. NULL is the vendor's default
 * stream, and UCX_REPLAY_NO_STREAM means no stream. A host ring has no streams,
 * and treats every value as no stream. A stream that is capturing a graph is
 * rejected.
 *
 * Threads.  Any thread may make any call at any time, except that no call on a
 * ring may overlap its ucx_replay_ring_close. No call needs or changes the
 * current GPU context. A forked child cannot use its parent's ring, but can
 * attach to it as a producer.
 *
 * Errors.  The cause of each error is written to UCX's log. Once the GPU driver
 * or a producer's connection has failed, all of that ring's incomplete and
 * later transfers fail.
 *
 * Structures.  A member of a parameter or attribute structure is read or
 * written only if its bit is set in `field_mask`. A bit that this release does
 * not know gives UCS_ERR_UNSUPPORTED. A pointer to parameters may be NULL,
 * which selects all the defaults.
 *
 * Time-outs.  These are in seconds, and UCX_REPLAY_FOREVER means no limit. A
 * call whose `timeout` expires returns UCS_ERR_TIMED_OUT and logs nothing.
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

/**
 * In place of a slot number: fill the slot that has been free for longest
 */
#define UCX_REPLAY_ANY_SLOT (~0u)
/**
 * In place of a slot number: fill the transfer's `destination`, not a slot
 */
#define UCX_REPLAY_NO_SLOT (~1u)

#define UCX_REPLAY_MAX_DEPTH     65536
#define UCX_REPLAY_MAX_ROWS      (1ul << 31) /**< in a table */
#define UCX_REPLAY_MAX_INDICES   (1ul << 20) /**< in a gather */
#define UCX_REPLAY_MAX_TABLES    32          /**< in a gather or an append */
#define UCX_REPLAY_MAX_IN_FLIGHT 128         /**< see "Transfers" below */
#define UCX_REPLAY_MAX_PRODUCERS 1024        /**< attached at one time */
#define UCX_REPLAY_HISTORY       1024        /**< see "Tickets" below */
#define UCX_REPLAY_HANDLE_SIZE   128         /**< including the final NUL */

/**
 * The alignment of each table's rows in a gather that has no `offsets`
 */
#define UCX_REPLAY_TABLE_ALIGN 256

typedef struct ucx_replay_ring *ucx_replay_ring_h;
typedef uint64_t ucx_replay_ticket_t;

/**
 * A table's id. A ring numbers its tables from 1 as they are added.
 */
typedef uint32_t ucx_replay_table_t;

/** @name Rings */
/** @{ */

enum ucx_replay_ring_flags {
    /**
     * Start a thread that makes progress between the program's calls: see
     * ucx_replay_ring_progress. The thread sleeps when it has no work.
     */
    UCX_REPLAY_RING_FLAG_THREAD = UCS_BIT(0),
    /**
     * Measure the time that every transfer takes on the device
     */
    UCX_REPLAY_RING_FLAG_TIMED = UCS_BIT(1),
    /**
     * Allocate slots that can be exported: see interop.h. Only for an owner.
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
     * Write a trace of the transfers to this file, in the JSON Trace Event
     * Format that Perfetto opens. This implies UCX_REPLAY_RING_FLAG_TIMED.
     */
    const char *trace_file;

    /* Only for ucx_replay_ring_create */

    /**
     * The device that holds the slots: "host", a GPU's ordinal such as "1" or
     * "cuda:1", or its UUID such as "GPU-8520...". The default, "auto", is the
     * GPU that the program uses, or the first GPU if it uses none yet, or the
     * host if there is no GPU. The ring uses the current GPU context if that
     * belongs to the device, and otherwise the device's primary context.
     */
    const char *device;
    /**
     * The number of slots. The default is 2 if `slot_size` is set, or else 0.
     */
    unsigned depth;
    size_t slot_size; /**< in bytes */
                      /**
                       * An array of `depth` buffers on the device, of `slot_size` bytes each. The
                       * ring adopts them as its slots, instead of allocating its own.
                       */
    void *const *slots;

    /* Only for ucx_replay_ring_attach */

    /**
     * The size of the producer's window in bytes. It limits the bytes that the
     * producer has on their way at one time, and so its largest transfer. The
     * default is the larger of a slot's size and 16 MiB.
     */
    size_t window;
    /**
     * How many seconds the producer waits for an owner that does not respond,
     * when it attaches, closes or releases a host slot. The default is 30.
     */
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

/**
 * The pointers in this structure stay valid until the ring is closed
 */
typedef struct {
    uint64_t field_mask;
    /** "host", a name such as "cuda:0", or "remote" for a producer */
    const char *device;
    unsigned depth;
    size_t slot_size;
    void *const *slots; /**< The address of each slot, or NULL for a producer */

    ucx_replay_ticket_t issued; /**< The newest ticket, or 0 if there is none */
    /** The newest ticket that the device can finish without the CPU's help */
    ucx_replay_ticket_t launched;
    /** The newest ticket that has succeeded or failed */
    ucx_replay_ticket_t completed;
    uint64_t num_failed;
    uint64_t num_bytes; /**< The bytes of all transfers that have succeeded */
    /** Transfer calls that waited for a slot, or for the in-flight limit */
    uint64_t num_stalls;
    unsigned num_producers; /**< The producers that are attached at present */

    /**
     * The submits and appends so far that copied from the device to the device,
     * as a producer's do from its window. On a host ring, all those that copied
     * anything.
     */
    uint64_t num_device_copies;
} ucx_replay_ring_attr_t;

/**
 * Create a ring that is an owner. This finds and loads the replay_copy plugin
 * itself, whatever UCX_TLS is set to.
 */
ucs_status_t ucx_replay_ring_create(const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p);

/**
 * Wait for all transfers, then free the ring and all memory that it allocated,
 * and unpin all memory that it pinned. Work on the program's streams that reads
 * such memory must have finished first. The ring is destroyed whatever the
 * transfers' status. Closing NULL does nothing, and succeeds.
 *
 * When an owner closes, the transfers of its producers that it has not started
 * fail. When a producer closes and the owner completes none of its transfers
 * for `patience` seconds, it gives up on them. Each then takes effect either
 * completely or not at all.
 *
 * @return The error of the first failed ticket that no call has returned yet.
 *         If there is none, any error in writing the trace.
 */
ucs_status_t ucx_replay_ring_close(ucx_replay_ring_h ring);

/** Make progress, and fill in the attributes that `field_mask` selects. */
ucs_status_t
ucx_replay_ring_query(ucx_replay_ring_h ring, ucx_replay_ring_attr_t *attr);

/**
 * Make progress: do the work that needs the CPU, without waiting. That work is
 * serving producers or sending to the owner, copying sources that are not
 * pinned, and completing tickets. Every call that queries, waits or starts a
 * transfer makes progress too.
 */
ucs_status_t ucx_replay_ring_progress(ucx_replay_ring_h ring);

/** @} */
/**
 * @name Host slots
 *
 * A host slot is pinned host memory for the sources of transfers. It is not one
 * of the ring's slots. Any memory can be submitted or appended, but the device
 * reads a host slot directly, with no copy by the CPU. A source that starts in
 * a host slot must lie entirely within host slots.
 */
/** @{ */

/**
 * Pin the caller's memory, which may be read-only, and make it a host slot. If
 * it cannot be pinned, this logs a warning, and the CPU copies it instead.
 */
ucs_status_t
ucx_replay_host_register(ucx_replay_ring_h ring, void *address, size_t length);

/**
 * Allocate a host slot, filled with zeros. It is shared memory: a forked child
 * has the same pages, and if the ring is a producer, its owner reads them
 * directly.
 */
ucs_status_t
ucx_replay_host_alloc(ucx_replay_ring_h ring, size_t length, void **address_p);

/**
 * Wait for all transfers so far, then unpin or free the host slot that starts
 * at `address`.
 *
 * @return UCS_ERR_TIMED_OUT if the ring is a producer, and its owner completes
 *         no transfer for `patience` seconds. The host slot then remains.
 */
ucs_status_t ucx_replay_host_release(ucx_replay_ring_h ring, void *address);

/** @} */
/**
 * @name Tables
 *
 * A table is an array of rows of one size, with no padding, in host memory or
 * on the ring's device. An append writes rows to it, and a gather reads them.
 */
/** @{ */

enum ucx_replay_table_flags {
    /**
     * Allocate the rows on the device, instead of in shared host memory
     */
    UCX_REPLAY_TABLE_FLAG_DEVICE = UCS_BIT(0),
    /**
     * Never write to the rows at `address`: an append to the table fails with
     * UCS_ERR_INVALID_PARAM. This is implied if the memory is mapped read-only.
     */
    UCX_REPLAY_TABLE_FLAG_READ_ONLY = UCS_BIT(1)
};

enum ucx_replay_table_params_field {
    UCX_REPLAY_TABLE_FIELD_ADDRESS      = UCS_BIT(0),
    UCX_REPLAY_TABLE_FIELD_FLAGS        = UCS_BIT(1),
    UCX_REPLAY_TABLE_FIELD_NUM_APPENDED = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    /**
     * The caller's memory for the rows, which is pinned if it is host memory.
     * By default, the ring allocates the rows.
     */
    void *address;
    uint64_t flags;
    /**
     * Start as if this many rows had been appended, to restore a checkpoint
     */
    uint64_t num_appended;
} ucx_replay_table_params_t;

enum ucx_replay_table_attr_field {
    UCX_REPLAY_TABLE_ATTR_FIELD_ADDRESS      = UCS_BIT(0),
    UCX_REPLAY_TABLE_ATTR_FIELD_HEAD         = UCS_BIT(1),
    UCX_REPLAY_TABLE_ATTR_FIELD_SIZE         = UCS_BIT(2),
    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_APPENDED = UCS_BIT(3),
    UCX_REPLAY_TABLE_ATTR_FIELD_NUM_ISSUED   = UCS_BIT(4)
};

/**
 * `head`, `size` and `num_appended` count an append only once it is complete
 */
typedef struct {
    uint64_t field_mask;
    void *address;
    size_t head; /**< The index of the row after the newest one */
    size_t size; /**< The rows that hold appended data: at most `num_rows` */
    uint64_t num_appended;
    /**
     * Like `num_appended`, but including the appends that are in flight. A
     * gather that is started now sees all of these rows.
     */
    uint64_t num_issued;
} ucx_replay_table_attr_t;

/**
 * Add a table of `num_rows` rows, of `row_size` bytes each.
 *
 * @param table_p  Receives the table's id. Producers use the same id.
 */
ucs_status_t ucx_replay_table_add(ucx_replay_ring_h ring, size_t num_rows,
                                  size_t row_size,
                                  const ucx_replay_table_params_t *params,
                                  ucx_replay_table_t *table_p);

/**
 * Wait for all transfers so far, then remove a table. Its rows are freed if the
 * ring allocated them, and unpinned if the ring pinned them.
 */
ucs_status_t
ucx_replay_table_remove(ucx_replay_ring_h ring, ucx_replay_table_t table);

/** Make progress, and fill in the attributes that `field_mask` selects. */
ucs_status_t ucx_replay_table_query(ucx_replay_ring_h ring,
                                    ucx_replay_table_t table,
                                    ucx_replay_table_attr_t *attr);

/** @} */
/**
 * @name Transfers
 *
 * A transfer's source may be in host memory or on the ring's device, and must
 * not change until the ticket is complete. `ticket_p` receives the ticket, and
 * may be NULL.
 *
 * A ring has at most UCX_REPLAY_MAX_IN_FLIGHT incomplete transfers of its own,
 * not counting those of its producers. A call that would exceed that waits.
 *
 * These calls fail without starting a transfer, and return:
 * - UCS_ERR_BUSY if the slot is in use;
 * - UCS_ERR_OUT_OF_RANGE if a size does not fit, or an index in host memory is
 *   out of range;
 * - UCS_ERR_INVALID_PARAM if memory or a stream belongs to another device, and
 *   for any other invalid argument.
 */
/** @{ */

enum ucx_replay_transfer_flags {
    /**
     * Measure the time that this transfer takes on the device
     */
    UCX_REPLAY_TRANSFER_FLAG_TIMED = UCS_BIT(0),
    /**
     * Only for a submit: allow the source to be the very memory that is to be
     * filled, because the program wrote the batch there. In that case nothing
     * is copied, and the ticket completes when the work on `stream` is done.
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
     * Start the transfer after the work now queued on this stream, such as a
     * kernel that writes a source, or that writes indices on the device. Only
     * for an owner.
     */
    void *stream;
    /**
     * How long to wait if the slot is in use, or if too many transfers are in
     * flight. When the time is up, the call returns UCS_ERR_BUSY in the first
     * case and UCS_ERR_TIMED_OUT in the second, and logs nothing. By default it
     * fails at once in the first case, and waits without limit in the second.
     */
    double timeout;

    /* Metadata for the program's own use. ucx_replay_ticket_query returns it,
     * and the trace records it. */
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;

    /**
     * With UCX_REPLAY_NO_SLOT, the memory on the device to fill, such as a new
     * tensor. The transfer waits for earlier work on that memory only if the
     * work is on `stream`. Only for an owner.
     */
    void *destination;
    size_t destination_size;

    /* Only for a gather */

    /**
     * How many consecutive rows to read from each index on, wrapping around at
     * the end of the table. The default is 1.
     */
    size_t run_length;
    /**
     * For each table, the offset in the slot at which its rows are placed
     */
    const size_t *offsets;
} ucx_replay_transfer_params_t;

/**
 * Fill a slot by copying a contiguous batch to its start. The batch may be
 * smaller than the slot.
 *
 * @param slot  A slot number, UCX_REPLAY_ANY_SLOT or UCX_REPLAY_NO_SLOT.
 */
ucs_status_t ucx_replay_submit(ucx_replay_ring_h ring, unsigned slot,
                               const void *source, size_t length,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/**
 * Fill a slot with the rows at the given indices, from each of the given
 * tables. The tables must all have the same number of rows. The slot receives
 * the first table's rows, back to back in the order of the indices, then the
 * next table's from the next multiple of UCX_REPLAY_TABLE_ALIGN, and so on. A
 * gather sees all of every append that has an earlier ticket, and nothing of an
 * append that has a later one.
 *
 * An index may refer to any row, even one that was never appended. Indices in
 * host memory, pinned or not, are read before the call returns. Indices on the
 * device are read later, like a source. If one of those is out of range, the
 * ticket fails with UCS_ERR_OUT_OF_RANGE: nothing outside a table is read, and
 * the slot does not hold a valid batch.
 *
 * @param slot  A slot number, UCX_REPLAY_ANY_SLOT or UCX_REPLAY_NO_SLOT.
 * @param index_size  4 or 8 bytes. The indices may be signed or unsigned.
 */
ucs_status_t ucx_replay_gather(ucx_replay_ring_h ring, unsigned slot,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *indices,
                               size_t index_size, size_t num_indices,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/**
 * Append the same number of rows to each of the given tables. When a table is
 * full, the new rows overwrite its oldest.
 *
 * A kernel that reads a table directly may see partly written rows. To avoid
 * that, read them with a gather, or pass that kernel's stream in `params`.
 *
 * @param sources  For each table, the rows to append.
 * @param lengths  For each table, the size of its source in bytes. This must be
 *         a whole number of rows, and no more than the table holds.
 */
ucs_status_t ucx_replay_append(ucx_replay_ring_h ring,
                               const ucx_replay_table_t *tables,
                               unsigned num_tables, const void *const *sources,
                               const size_t *lengths,
                               const ucx_replay_transfer_params_t *params,
                               ucx_replay_ticket_t *ticket_p);

/** @} */
/**
 * @name Tickets
 *
 * A ticket that was never issued, such as 0, gives UCS_ERR_INVALID_PARAM.
 *
 * A ring keeps the status and attributes of its last UCX_REPLAY_HISTORY
 * tickets, and of the ticket of each slot that is in use. Any other ticket
 * gives UCS_OK if it is known to have succeeded. It gives UCS_ERR_NO_ELEM if it
 * may have failed, or if its attributes are asked for.
 */
/** @{ */

/** How a transfer's bytes were moved. Several bits may be set. */
enum ucx_replay_path {
    UCX_REPLAY_PATH_DMA    = UCS_BIT(0),
    UCX_REPLAY_PATH_KERNEL = UCS_BIT(1),
    /** Copied by the CPU into pinned memory on its way */
    UCX_REPLAY_PATH_STAGED = UCS_BIT(2),
    /** Copied from host memory to host memory */
    UCX_REPLAY_PATH_CPU = UCS_BIT(3),
    /**
     * A producer's transfer. The other bits then describe the copy from its
     * window to the slot or the tables.
     */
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
    unsigned slot; /**< the slot filled, or UCX_REPLAY_NO_SLOT */
    size_t bytes;
    uint64_t tick;
    uint64_t seed;
    uint64_t sample_count;
    double submit_time;     /**< when the transfer's call began */
    double submit_duration; /**< from then until it issued the ticket */

    /* These are zero until the ticket has succeeded. The two times stay zero
     * unless the transfer was timed. */

    double device_time; /**< an estimate of when the copy began */
    /** How long the copy took, measured with events, not counting its waits */
    double device_duration;
    unsigned path; /**< bits of ucx_replay_path */
} ucx_replay_ticket_attr_t;

/**
 * Get a ticket's status and attributes, without waiting.
 *
 * @param attr  May be NULL. It is filled in even if the transfer is still in
 *         flight or has failed.
 * @return UCS_INPROGRESS, UCS_OK once the bytes are in place, or the transfer's
 *         error.
 */
ucs_status_t ucx_replay_ticket_query(ucx_replay_ring_h ring,
                                     ucx_replay_ticket_t ticket,
                                     ucx_replay_ticket_attr_t *attr);

/**
 * Block the calling thread until a ticket is complete.
 *
 * @return UCS_OK, the transfer's error, or UCS_ERR_TIMED_OUT.
 */
ucs_status_t ucx_replay_ticket_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, double timeout);

/**
 * Make the work that is queued on a stream after this call wait for a ticket,
 * and so for all earlier tickets. The waiting happens on the device.
 *
 * The calling thread blocks only until the CPU has done its part of those
 * transfers: copying a source that is not pinned, appending to a host table, or
 * gathering without the plugin's kernels. With no stream, it blocks until the
 * ticket is complete, as in ucx_replay_ticket_wait.
 *
 * The stream continues even if the ticket fails later, so query the ticket
 * before you trust a result that was computed from its batch.
 *
 * @return UCS_OK, or the ticket's error if it is already known to have failed.
 */
ucs_status_t ucx_replay_stream_wait(ucx_replay_ring_h ring,
                                    ucx_replay_ticket_t ticket, void *stream);

/** @} */
/** @name Consuming */
/** @{ */

/**
 * Get the slot and the ticket of the oldest fill that has not been acquired or
 * released, waiting for up to `timeout` seconds until there is one. This is for
 * a consumer that did not start the fill itself. The fill may still be in
 * flight, so wait for its ticket before you read the slot.
 *
 * @return UCS_ERR_TIMED_OUT if there is no such fill in time, or the device's
 *         error if the device has failed and no fill is left.
 */
ucs_status_t ucx_replay_acquire(ucx_replay_ring_h ring, double timeout,
                                unsigned *slot_p,
                                ucx_replay_ticket_t *ticket_p);

/**
 * Make a slot free again, whether its fill succeeded or failed. The next fill
 * of the slot may be started at once: it waits on the device for the work now
 * queued on `stream`, such as the kernel that reads the batch. If a producer's
 * transfer is waiting for the slot, that transfer gets it first.
 *
 * This blocks the calling thread only where ucx_replay_stream_wait would for
 * the slot's ticket.
 */
ucs_status_t
ucx_replay_release(ucx_replay_ring_h ring, unsigned slot, void *stream);

/** @} */
/**
 * @name Producers
 *
 * A producer may be in any process of the same user on the same machine as its
 * owner. It needs no GPU driver, and creates no GPU context. It can use host
 * slots, submit, append, and query and wait for its own tickets, as well as
 * query, progress and close itself. All other calls return UCS_ERR_UNSUPPORTED.
 *
 * A producer's transfer is first copied completely into its window. It then
 * waits for its slot, if that is in use, and the owner runs it as a transfer of
 * its own, with one of the owner's tickets. So a producer that dies leaves no
 * partly written rows, and no ticket that a stream would wait on for ever. A
 * mistake that only the owner can detect, such as a wrong table id, fails the
 * producer's ticket.
 *
 * The owner and the producer must both make progress, either by calling their
 * rings or with UCX_REPLAY_RING_FLAG_THREAD.
 */
/** @{ */

/**
 * Allow producers to attach to this ring.
 *
 * @param handle  Receives a string to pass to ucx_replay_ring_attach, usually
 *         in another process.
 */
ucs_status_t ucx_replay_ring_share(ucx_replay_ring_h ring,
                                   char handle[UCX_REPLAY_HANDLE_SIZE]);

/**
 * Create a ring that is a producer for the owner that wrote `handle`. This
 * waits for up to `patience` seconds for the owner to make progress and accept
 * it.
 */
ucs_status_t ucx_replay_ring_attach(const char *handle,
                                    const ucx_replay_ring_params_t *params,
                                    ucx_replay_ring_h *ring_p);

/** @} */

END_C_DECLS

#endif
