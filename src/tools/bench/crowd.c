/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * More collectors than cores, with a learner on the host. The peer is a pipe
 * for each collector.
 */

#include "config.h"

#include "bench.h"

#include <ucx_replay/ring.h>

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CROWD_COLLECTORS  32
#define CROWD_CORES       2
#define CROWD_ROW_SIZE    1720ul
#define CROWD_ROWS        64
#define CROWD_BATCH       (CROWD_ROWS * CROWD_ROW_SIZE)
#define CROWD_IN_FLIGHT   4
#define CROWD_MAX_BATCHES 128ul /* from each collector in a repeat */
#define CROWD_PIPE_SIZE   (512 * UCS_KBYTE)
#define CROWD_WAIT_SEC    1.0

/* What the learner tells a collector to do next */
typedef enum {
    CROWD_APPEND,
    CROWD_WRITE,
    CROWD_SUBMIT
} crowd_order_t;

/* Starts each row, and determines its other bytes */
typedef struct {
    uint32_t collector;
    uint32_t row; /* counts all that this collector has made */
} crowd_tag_t;

typedef struct {
    pid_t pid;
    int orders; /* the learner's ends of two pipes */
    int data;
    uint32_t num_rows; /* that have been checked */
} collector_t;

typedef struct {
    ucx_replay_ring_h ring;
    ucx_replay_table_t table_id;
    char handle[UCX_REPLAY_HANDLE_SIZE];
    char *table;
    char *slot;
    size_t num_batches; /* from each collector in a repeat */
    collector_t collectors[CROWD_COLLECTORS];
} crowd_t;

static void crowd_make_row(char *row, crowd_tag_t tag)
{
    memset(row, (int)(tag.row + (tag.collector * 7)), CROWD_ROW_SIZE);
    memcpy(row, &tag, sizeof(tag));
}

static void crowd_make_batch(char *batch, crowd_tag_t *tag)
{
    size_t i;

    for (i = 0; i < CROWD_ROWS; ++i, ++tag->row) {
        crowd_make_row(batch + (i * CROWD_ROW_SIZE), *tag);
    }
}

/* Each collector's rows must arrive once, and in order */
static void
crowd_verify(crowd_t *crowd, const char *rows, size_t size, const char *who)
{
    char expected[CROWD_ROW_SIZE];
    crowd_tag_t tag;
    size_t at;

    for (at = 0; at < size; at += CROWD_ROW_SIZE) {
        memcpy(&tag, rows + at, sizeof(tag));
        tag.collector %= CROWD_COLLECTORS;
        tag.row        = crowd->collectors[tag.collector].num_rows++;
        crowd_make_row(expected, tag);
        if (memcmp(rows + at, expected, CROWD_ROW_SIZE) != 0) {
            bench_die("WRONG BYTES: %s, in row %zu of a crowd's", who,
                      at / CROWD_ROW_SIZE);
        }
    }
}

static void crowd_write(int fd, const void *data, size_t size)
{
    if (write(fd, data, size) != (ssize_t)size) {
        bench_die("cannot write to a crowd's pipe: %m");
    }
}

static size_t crowd_read(int fd, void *data, size_t size)
{
    const ssize_t length = read(fd, data, size);

    if (length <= 0) {
        bench_die("a process of the crowd has failed");
    }

    return length;
}

static void collector_append(const crowd_t *crowd, ucx_replay_ring_h ring,
                             char *batches, crowd_tag_t *tag)
{
    const size_t length        = CROWD_BATCH;
    ucx_replay_ticket_t ticket = 0;
    const void *source;
    char *batch;
    size_t i;

    for (i = 0; i < crowd->num_batches; ++i) {
        if (i >= CROWD_IN_FLIGHT) {
            BENCH_CHECK(ucx_replay_ticket_wait(ring,
                                               ticket + 1 - CROWD_IN_FLIGHT,
                                               UCX_REPLAY_FOREVER));
        }

        source = batch = batches + ((i % CROWD_IN_FLIGHT) * CROWD_BATCH);
        crowd_make_batch(batch, tag);
        BENCH_CHECK(ucx_replay_append(ring, &crowd->table_id, 1, &source,
                                      &length, NULL, &ticket));
    }

    BENCH_CHECK(ucx_replay_ticket_wait(ring, ticket, UCX_REPLAY_FOREVER));
}

/* Reports on the data pipe, with a byte, when it has attached, has appended, or
 * is about to wait */
static void UCS_F_NORETURN collector_run(const crowd_t *crowd, crowd_tag_t tag,
                                         int orders, int data)
{
    const ucx_replay_ring_params_t params = {
        .field_mask = UCX_REPLAY_RING_FIELD_FLAGS,
        .flags      = UCX_REPLAY_RING_FLAG_THREAD};
    char *batches = bench_alloc(CROWD_IN_FLIGHT * CROWD_BATCH);
    ucx_replay_ticket_t ticket;
    ucx_replay_ring_h ring;
    crowd_order_t order;
    size_t i;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    BENCH_CHECK(ucx_replay_ring_attach(crowd->handle, &params, &ring));
    crowd_write(data, "", 1);
    for (;;) {
        crowd_read(orders, &order, sizeof(order));
        if (order == CROWD_APPEND) {
            collector_append(crowd, ring, batches, &tag);
            crowd_write(data, "", 1);
        } else if (order == CROWD_WRITE) {
            for (i = 0; i < crowd->num_batches; ++i) {
                crowd_make_batch(batches, &tag);
                crowd_write(data, batches, CROWD_BATCH);
            }
        } else {
            crowd_make_batch(batches, &tag);
            BENCH_CHECK(ucx_replay_submit(ring, 0, batches, CROWD_BATCH, NULL,
                                          &ticket));
            crowd_write(data, "", 1);
            BENCH_CHECK(
                    ucx_replay_ticket_wait(ring, ticket, UCX_REPLAY_FOREVER));
        }
    }
}

static void crowd_start_collector(crowd_t *crowd, unsigned index)
{
    int orders[2], data[2];
    pid_t pid;

    if ((pipe(orders) != 0) || (pipe(data) != 0) || ((pid = fork()) < 0)) {
        bench_die("cannot start a collector: %m");
    }

    if (pid == 0) {
        collector_run(crowd, (crowd_tag_t){index, 0}, orders[0], data[1]);
    }

    /* As much as a producer has in flight, if the system allows that */
    fcntl(data[0], F_SETPIPE_SZ, (int)CROWD_PIPE_SIZE);
    close(orders[0]);
    close(data[1]);
    crowd->collectors[index] =
            (collector_t){.pid = pid, .orders = orders[1], .data = data[0]};
}

static void crowd_order(const crowd_t *crowd, crowd_order_t order)
{
    const collector_t *collector;

    ucs_carray_for_each(collector, crowd->collectors, CROWD_COLLECTORS) {
        crowd_write(collector->orders, &order, sizeof(order));
    }
}

static void crowd_await_reports(const crowd_t *crowd)
{
    const collector_t *collector;
    char report;

    ucs_carray_for_each(collector, crowd->collectors, CROWD_COLLECTORS) {
        crowd_read(collector->data, &report, 1);
    }
}

static size_t crowd_table_size(const crowd_t *crowd)
{
    return CROWD_COLLECTORS * crowd->num_batches * CROWD_BATCH;
}

static void crowd_open(crowd_t *crowd, const bench_options_t *options)
{
    ucx_replay_ring_params_t params = {.field_mask =
                                               UCX_REPLAY_RING_FIELD_FLAGS |
                                               UCX_REPLAY_RING_FIELD_DEVICE |
                                               UCX_REPLAY_RING_FIELD_DEPTH |
                                               UCX_REPLAY_RING_FIELD_SLOT_SIZE |
                                               UCX_REPLAY_RING_FIELD_SLOTS,
                                       .flags     = UCX_REPLAY_RING_FLAG_THREAD,
                                       .device    = "host",
                                       .depth     = 1,
                                       .slot_size = CROWD_BATCH,
                                       .slots = (void *const *)&crowd->slot};
    ucx_replay_table_params_t table = {
        .field_mask = UCX_REPLAY_TABLE_FIELD_ADDRESS};
    unsigned i;

    crowd->num_batches =
            ucs_min(ucs_div_round_up(options->table_size,
                                     CROWD_COLLECTORS * CROWD_BATCH),
                    CROWD_MAX_BATCHES);
    crowd->slot   = bench_alloc(CROWD_BATCH);
    table.address = crowd->table = bench_alloc(crowd_table_size(crowd));
    BENCH_CHECK(ucx_replay_ring_create(&params, &crowd->ring));
    BENCH_CHECK(ucx_replay_table_add(crowd->ring,
                                     crowd_table_size(crowd) / CROWD_ROW_SIZE,
                                     CROWD_ROW_SIZE, &table, &crowd->table_id));
    BENCH_CHECK(ucx_replay_ring_share(crowd->ring, crowd->handle));
    for (i = 0; i < CROWD_COLLECTORS; ++i) {
        crowd_start_collector(crowd, i);
    }

    crowd_await_reports(crowd);
}

static void crowd_close(crowd_t *crowd)
{
    const collector_t *collector;

    ucs_carray_for_each(collector, crowd->collectors, CROWD_COLLECTORS) {
        kill(collector->pid, SIGKILL);
        waitpid(collector->pid, NULL, 0);
        close(collector->orders);
        close(collector->data);
    }

    BENCH_CHECK(ucx_replay_ring_close(crowd->ring));
    free(crowd->table);
    free(crowd->slot);
}

/* Gives each collector its own part of the table */
static void crowd_read_pipes(const crowd_t *crowd)
{
    const size_t part             = crowd->num_batches * CROWD_BATCH;
    size_t done[CROWD_COLLECTORS] = {0};
    struct pollfd fds[CROWD_COLLECTORS];
    unsigned i, num_finished = 0;

    for (i = 0; i < CROWD_COLLECTORS; ++i) {
        fds[i] = (struct pollfd){.fd     = crowd->collectors[i].data,
                                 .events = POLLIN};
    }

    while (num_finished < CROWD_COLLECTORS) {
        poll(fds, CROWD_COLLECTORS, -1);
        for (i = 0; i < CROWD_COLLECTORS; ++i) {
            if (fds[i].revents != 0) {
                done[i]      += crowd_read(fds[i].fd,
                                           crowd->table + (i * part) + done[i],
                                           part - done[i]);
                num_finished += (done[i] == part);
            }
        }
    }
}

static double crowd_time(crowd_t *crowd, crowd_order_t order)
{
    double seconds = -uct_replay_seconds();

    crowd_order(crowd, order);
    if (order == CROWD_APPEND) {
        crowd_await_reports(crowd);
    } else {
        crowd_read_pipes(crowd);
    }

    seconds += uct_replay_seconds();
    crowd_verify(crowd, crowd->table, crowd_table_size(crowd),
                 (order == CROWD_APPEND) ? "the ring" : "pipes");
    return seconds;
}

static void crowd_measure_rates(crowd_t *crowd, unsigned repeats)
{
    const job_t job = {.size = crowd_table_size(crowd), .count = 1};
    double ours[BENCH_MAX_REPEATS], peer[BENCH_MAX_REPEATS];
    unsigned i;

    /* The later repeats overwrite the warm-ups' times */
    for (i = 0; i < (BENCH_WARMUPS + repeats); ++i) {
        output_progress("crowd: repeat %u", i + 1);
        ours[i % repeats] = crowd_time(crowd, CROWD_APPEND);
        peer[i % repeats] = crowd_time(crowd, CROWD_WRITE);
    }

    output_result(&(result_t){.name       = "crowd",
                              .is_on_host = 1,
                              .ours = bench_median_rate(&job, ours, repeats),
                              .peer = bench_median_rate(&job, peer, repeats)});
}

static double crowd_cpu_seconds(const crowd_t *crowd)
{
    struct timespec used;
    double seconds = 0;
    clockid_t clock;
    unsigned i;

    for (i = 0; i <= CROWD_COLLECTORS; ++i) {
        if ((clock_getcpuclockid((i < CROWD_COLLECTORS) ?
                                         crowd->collectors[i].pid :
                                         0,
                                 &clock) != 0) ||
            (clock_gettime(clock, &used) != 0)) {
            bench_die("cannot read the CPU time of a collector");
        }

        seconds += (double)used.tv_sec + ((double)used.tv_nsec * 1e-9);
    }

    return seconds;
}

static void crowd_acquire(crowd_t *crowd)
{
    ucx_replay_ticket_t ticket;
    unsigned slot;

    BENCH_CHECK(ucx_replay_acquire(crowd->ring, UCX_REPLAY_FOREVER, &slot,
                                   &ticket));
    BENCH_CHECK(
            ucx_replay_ticket_wait(crowd->ring, ticket, UCX_REPLAY_FOREVER));
    crowd_verify(crowd, crowd->slot, CROWD_BATCH, "the ring's slot");
}

/* Returns the CPU time of all the processes, while the learner waits for a fill
 * that cannot come */
static double crowd_time_waiting(const crowd_t *crowd, double timeout)
{
    const double before = crowd_cpu_seconds(crowd);
    ucx_replay_ticket_t ticket;
    unsigned slot;

    if (ucx_replay_acquire(crowd->ring, timeout, &slot, &ticket) !=
        UCS_ERR_TIMED_OUT) {
        bench_die("a wait for a slot that is in use did not time out");
    }

    return crowd_cpu_seconds(crowd) - before;
}

/* The learner holds the only slot, and all the collectors wait to fill it */
static void crowd_measure_waiting(crowd_t *crowd)
{
    unsigned i;

    crowd_order(crowd, CROWD_SUBMIT);
    crowd_order(crowd, CROWD_SUBMIT);
    crowd_await_reports(crowd);
    crowd_acquire(crowd);

    /* Let the batches arrive first */
    crowd_time_waiting(crowd, CROWD_WAIT_SEC / 10);
    output_waiting("crowd/waiting",
                   crowd_time_waiting(crowd, CROWD_WAIT_SEC) / CROWD_WAIT_SEC);
    for (i = 1; i < (2 * CROWD_COLLECTORS); ++i) {
        BENCH_CHECK(ucx_replay_release(crowd->ring, 0, UCX_REPLAY_NO_STREAM));
        crowd_acquire(crowd);
    }
}

void case_crowd(bench_t *bench)
{
    cpu_set_t allowed, few;
    crowd_t crowd;
    int core;

    CPU_ZERO(&few);
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (core = 0; (core < CPU_SETSIZE) && (CPU_COUNT(&few) < CROWD_CORES);
         ++core) {
        if (CPU_ISSET(core, &allowed)) {
            CPU_SET(core, &few);
        }
    }

    if (sched_setaffinity(0, sizeof(few), &few) != 0) {
        bench_die("cannot keep the crowd to %d cores: %m", CROWD_CORES);
    }

    crowd_open(&crowd, &bench->options);
    crowd_measure_rates(&crowd, bench->options.repeats);
    crowd_measure_waiting(&crowd);
    crowd_close(&crowd);
    sched_setaffinity(0, sizeof(allowed), &allowed);
}
