/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The broadcast and scatter of mpi_replay.c, directly on UCC. MPI only starts
 * the ranks and exchanges UCC's addresses.
 */

#include "config.h"

#include "replay.h"

#include <mpi.h>
#include <ucc/api/ucc.h>

#include <stdio.h>
#include <stdlib.h>

#define COLLECTOR 0

#define CHECK(_call) check(_call, #_call)

typedef struct {
    int rank;
    int num_ranks;
    ucc_lib_h lib;
    ucc_context_h context;
    ucc_team_h team;
} group_t;

static void check(ucc_status_t status, const char *what)
{
    if (status != UCC_OK) {
        fail("%s: %s", what, ucc_status_string(status));
    }
}

static ucc_status_t
oob_allgather(void *src, void *dst, size_t size, void *unused, void **request_p)
{
    MPI_Request request;

    MPI_Iallgather(src, size, MPI_BYTE, dst, size, MPI_BYTE, MPI_COMM_WORLD,
                   &request);
    *request_p = request;
    return UCC_OK;
}

static ucc_status_t oob_test(void *request)
{
    int has_ended;

    MPI_Request_get_status(request, &has_ended, MPI_STATUS_IGNORE);
    return has_ended ? UCC_OK : UCC_INPROGRESS;
}

static ucc_status_t oob_free(void *handle)
{
    MPI_Request request = handle;

    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return UCC_OK;
}

static void group_open(group_t *group)
{
    const ucc_oob_coll_t oob = {oob_allgather, oob_test,         oob_free,
                                NULL,          group->num_ranks, group->rank};
    const ucc_lib_params_t lib_params = {
        .mask        = UCC_LIB_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCC_THREAD_SINGLE};
    const ucc_context_params_t context_params = {
        .mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = oob};
    const ucc_team_params_t team_params = {.mask = UCC_TEAM_PARAM_FIELD_OOB,
                                           .oob  = oob};
    ucc_context_config_h context_config;
    ucc_lib_config_h lib_config;
    ucc_status_t status;

    CHECK(ucc_lib_config_read(NULL, NULL, &lib_config));
    CHECK(ucc_init(&lib_params, lib_config, &group->lib));
    ucc_lib_config_release(lib_config);

    CHECK(ucc_context_config_read(group->lib, NULL, &context_config));
    CHECK(ucc_context_create(group->lib, &context_params, context_config,
                             &group->context));
    ucc_context_config_release(context_config);

    CHECK(ucc_team_create_post(&group->context, 1, &team_params, &group->team));
    while ((status = ucc_team_create_test(group->team)) == UCC_INPROGRESS) {
        ucc_context_progress(group->context);
    }
    check(status, "creating the team");
}

static void group_run(const group_t *group, ucc_coll_args_t args)
{
    ucc_coll_req_h request;
    ucc_status_t status;

    args.root = COLLECTOR;
    CHECK(ucc_collective_init(&args, &request, group->team));
    CHECK(ucc_collective_post(request));
    while ((status = ucc_collective_test(request)) == UCC_INPROGRESS) {
        ucc_context_progress(group->context);
    }

    check(status, "a collective");
    CHECK(ucc_collective_finalize(request));
}

static void group_close(group_t *group)
{
    while (ucc_team_destroy(group->team) == UCC_INPROGRESS) {
    }

    CHECK(ucc_context_destroy(group->context));
    CHECK(ucc_finalize(group->lib));
}

static ucc_coll_buffer_info_t describe(char *buffer, size_t size)
{
    return (ucc_coll_buffer_info_t){buffer, size, UCC_DT_UINT8,
                                    learner_has_gpu() ? UCC_MEMORY_TYPE_CUDA :
                                                        UCC_MEMORY_TYPE_HOST};
}

static void collect(const group_t *group, size_t share)
{
    uint32_t sizes[group->num_ranks], offsets[group->num_ranks];
    char *table = table_create();
    unsigned tick;
    char *rows;
    int i;

    /* The scatter gives each learner an equal share, and the collector none */
    for (i = 0; i < group->num_ranks; ++i) {
        sizes[i]   = (i == COLLECTOR) ? 0 : share;
        offsets[i] = (i == COLLECTOR) ? 0 : ((i - 1) * share);
    }

    for (tick = 0; tick < NUM_TICKS; ++tick) {
        rows = table + (table_first_row(tick) * ROW_SIZE);
        group_run(group,
                  (ucc_coll_args_t){.coll_type = UCC_COLL_TYPE_BCAST,
                                    .src.info  = describe(rows, BATCH_SIZE)});
        group_run(group,
                  (ucc_coll_args_t){.mask       = UCC_COLL_ARGS_FIELD_FLAGS,
                                    .flags      = UCC_COLL_ARGS_FLAG_IN_PLACE,
                                    .coll_type  = UCC_COLL_TYPE_SCATTERV,
                                    .src.info_v = {rows + ROW_SIZE,
                                                   (ucc_count_t *)sizes,
                                                   (ucc_aint_t *)offsets,
                                                   UCC_DT_UINT8,
                                                   UCC_MEMORY_TYPE_HOST}});
    }
}

static void learn(const group_t *group, size_t share)
{
    char *batch = learner_alloc(BATCH_SIZE);
    unsigned tick;
    size_t first;

    for (tick = 0; tick < NUM_TICKS; ++tick) {
        first = table_first_row(tick) * ROW_SIZE;
        group_run(group,
                  (ucc_coll_args_t){.coll_type = UCC_COLL_TYPE_BCAST,
                                    .src.info  = describe(batch, BATCH_SIZE)});
        learner_check(batch, first, BATCH_SIZE);
        group_run(group, (ucc_coll_args_t){.coll_type = UCC_COLL_TYPE_SCATTERV,
                                           .dst.info = describe(batch, share)});
        learner_check(batch, first + ROW_SIZE + ((group->rank - 1) * share),
                      share);
    }

    printf("learner %d: %d ticks are right, in %s memory\n", group->rank,
           NUM_TICKS, learner_has_gpu() ? "GPU" : "host");
}

int main(int argc, char **argv)
{
    group_t group;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &group.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &group.num_ranks);
    if (group.num_ranks < 2) {
        fail("run it under mpirun, with 2 ranks or more");
    }

    if (group.rank != COLLECTOR) {
        learner_start();
    }

    group_open(&group);
    ((group.rank == COLLECTOR) ?
             collect :
             learn)(&group, (BATCH_ROWS / (group.num_ranks - 1)) * ROW_SIZE);
    group_close(&group);

    MPI_Finalize();
    return 0;
}
