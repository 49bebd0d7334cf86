/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Collector processes with no GPU context append rows to a table on the
 * learner's device. The ring's thread serves them while the learner is busy.
 */

#include <ucx_replay/ring.h>

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    NUM_COLLECTORS = 3,
    NUM_TICKS      = 20,
    TICK_ROWS      = 512,
    ROW_SIZE       = 1720,
    TICK_SIZE      = TICK_ROWS * ROW_SIZE,
    CAPACITY       = 10000,
    TABLE          = 1 /* tables are numbered from 1 */
};

extern char **environ;

#define CHECK(_call) \
    if ((_call) != UCS_OK) { \
        fprintf(stderr, "ring_collectors: %s failed\n", #_call); \
        exit(EXIT_FAILURE); \
    }

static void collect(const char *handle)
{
    const ucx_replay_table_t table = TABLE;
    const size_t length            = TICK_SIZE;
    ucx_replay_ticket_t tickets[2] = {0};
    ucx_replay_ring_h ring;
    char *buffers;

    CHECK(ucx_replay_ring_attach(handle, NULL, &ring))
    CHECK(ucx_replay_host_alloc(ring, 2 * length, (void **)&buffers))

    /* Double buffering: write one buffer while the learner's device reads the
     * other */
    for (int tick = 0; tick < NUM_TICKS; ++tick) {
        ucx_replay_ticket_t *ticket = &tickets[tick % 2];
        const void *rows;

        if (*ticket != 0) {
            CHECK(ucx_replay_ticket_wait(ring, *ticket, UCX_REPLAY_FOREVER))
        }

        rows = memset(buffers + ((tick % 2) * length), tick, length);
        CHECK(ucx_replay_append(ring, &table, 1, &rows, &length, NULL, ticket))
    }

    CHECK(ucx_replay_ring_close(ring))
}

static int learn(char *program)
{
    const ucx_replay_ring_params_t params = {
        .field_mask = UCX_REPLAY_RING_FIELD_FLAGS,
        .flags      = UCX_REPLAY_RING_FLAG_THREAD};
    const ucx_replay_table_params_t on_device = {
        .field_mask = UCX_REPLAY_TABLE_FIELD_FLAGS,
        .flags      = UCX_REPLAY_TABLE_FLAG_DEVICE};
    ucx_replay_table_attr_t attr = {
        .field_mask = UCX_REPLAY_TABLE_ATTR_FIELD_HEAD |
                      UCX_REPLAY_TABLE_ATTR_FIELD_SIZE |
                      UCX_REPLAY_TABLE_ATTR_FIELD_NUM_APPENDED};
    char handle[UCX_REPLAY_HANDLE_SIZE];
    char *arguments[] = {program, handle, NULL};
    int status, has_failed = 0;
    ucx_replay_table_t table;
    ucx_replay_ring_h ring;
    pid_t collector;

    CHECK(ucx_replay_ring_create(&params, &ring))
    CHECK(ucx_replay_table_add(ring, CAPACITY, ROW_SIZE, &on_device, &table))
    CHECK(ucx_replay_ring_share(ring, handle))
    for (int i = 0; i < NUM_COLLECTORS; ++i) {
        has_failed |= posix_spawnp(&collector, program, NULL, NULL, arguments,
                                   environ);
    }

    /* A real learner would train meanwhile, gathering from the first attr.size
     * rows */
    while (wait(&status) > 0) {
        has_failed |= status;
    }

    CHECK(ucx_replay_table_query(ring, table, &attr))
    printf("%lu rows arrived; the table holds %zu, and its head is at %zu\n",
           attr.num_appended, attr.size, attr.head);
    CHECK(ucx_replay_ring_close(ring))
    return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        return learn(argv[0]);
    }

    collect(argv[1]);
    return EXIT_SUCCESS;
}
