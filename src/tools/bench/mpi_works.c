/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "mpi_works.h"

#include <stdio.h>

/* Odd numbers, so that nothing gains from an alignment */
#define WORK_ROW_SIZE 1001
#define WORK_NUM_ROWS 20011

/* A repeat sends about this much, in at most so many messages */
#define WORK_REPEAT_BYTES    (16 * UCS_MBYTE)
#define WORK_REPEAT_MESSAGES 1024

static const work_t works_fixed[] = {
    {"mpi-small", WORK_ISEND, WORK_TO_GPU, WORK_ROW_SIZE, 4096, 0, WORK_STOCK,
     UCS_BIT(WORK_OURS_SMALL) | UCS_BIT(WORK_BY_HAND)},
    {"mpi-put-rows", WORK_PUT_ROWS, WORK_TO_GPU, WORK_ROW_SIZE, WORK_NUM_ROWS,
     0, WORK_STOCK, 0},
    {"mpi-datatype", WORK_DATATYPE, WORK_TO_GPU, WORK_ROW_SIZE, WORK_NUM_ROWS,
     0, WORK_OURS_PACKED, UCS_BIT(WORK_STOCK)},
    {"mpi-gather-64k", WORK_GATHER, WORK_TO_GPU, 64 * UCS_KBYTE, 64, 0,
     WORK_BY_HAND, WORK_GATHERERS},
    {"mpi-gather-1m", WORK_GATHER, WORK_TO_GPU, UCS_MBYTE, 8, 0, WORK_BY_HAND,
     WORK_GATHERERS},
    {"mpi-gather-shared", WORK_GATHER, WORK_TO_GPU, 12 * UCS_MBYTE, 1, 1,
     WORK_BY_HAND, WORK_GATHERERS},
    {"mpi-scatter", WORK_SCATTER, WORK_FROM_GPU, UCS_MBYTE, 8, 0, WORK_STOCK,
     WORK_UCC},
    {"mpi-broadcast", WORK_BROADCAST, WORK_FROM_GPU, UCS_MBYTE, 8, 0,
     WORK_STOCK, WORK_UCC}};

static const struct {
    const char *name;
    work_kind_t kind;
    work_route_t route;
} works_swept[] = {{"mpi-sweep/isend/to-gpu", WORK_ISEND, WORK_TO_GPU},
                   {"mpi-sweep/isend/from-gpu", WORK_ISEND, WORK_FROM_GPU},
                   {"mpi-sweep/send/to-gpu", WORK_SEND, WORK_TO_GPU},
                   {"mpi-sweep/send/from-gpu", WORK_SEND, WORK_FROM_GPU},
                   {"mpi-host/isend", WORK_ISEND, WORK_ON_HOST},
                   {"mpi-host/send", WORK_SEND, WORK_ON_HOST},
                   {"mpi-device/isend", WORK_ISEND, WORK_ON_GPU},
                   {"mpi-device/send", WORK_SEND, WORK_ON_GPU}};

/* 8,200 B is just over one fragment of sm */
static const size_t works_sizes[] = {64,
                                     512,
                                     2048,
                                     8192,
                                     8200,
                                     32768,
                                     131072,
                                     524288,
                                     2 * UCS_MBYTE,
                                     8 * UCS_MBYTE,
                                     WORK_MAX_MESSAGE};

unsigned works_list(work_t *works, size_t max_message)
{
    work_t *work = works;
    const size_t *size;
    size_t i;

    for (i = 0; i < ucs_static_array_size(works_fixed); ++i) {
        *(work++) = works_fixed[i];
    }

    for (i = 0; i < ucs_static_array_size(works_swept); ++i) {
        ucs_carray_for_each(size, works_sizes,
                            ucs_static_array_size(works_sizes)) {
            if (*size > max_message) {
                break;
            }

            *work = (work_t){
                .kind  = works_swept[i].kind,
                .route = works_swept[i].route,
                .size  = *size,
                .count = ucs_min(ucs_div_round_up(WORK_REPEAT_BYTES, *size),
                                 WORK_REPEAT_MESSAGES),
                .peer  = WORK_STOCK};
            if ((work->route <= WORK_FROM_GPU) && (*size >= (8 * UCS_KBYTE))) {
                work->others = UCS_BIT(WORK_BY_HAND);
            }

            snprintf(work->name, sizeof(work->name), "%s/%zu",
                     works_swept[i].name, *size);
            ++work;
        }
    }

    return work - works;
}
