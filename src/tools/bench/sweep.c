/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The sweep over sizes from 64 B: put and get, pinned and pageable memory, one
 * copy at a time ("single") or many in flight ("stream") */

#include "config.h"

#include "bench.h"

#include <fnmatch.h>
#include <stdio.h>

#define SWEEP_MIN       64
#define SWEEP_BYTES     (8 * UCS_MBYTE) /* per repeat, but at least one copy */
#define SWEEP_COUNT     256
#define SWEEP_IN_FLIGHT 64

/* Eight series, in each of which the size doubles */
#define SWEEP_MAX_POINTS (8 * 64)

typedef struct {
    int is_pinned;
    job_t job;
    result_t result;
} sweep_point_t;

typedef struct {
    unsigned count;
    sweep_point_t points[SWEEP_MAX_POINTS];
} sweep_t;

static void
sweep_add_series(sweep_t *sweep, size_t max_size, int is_pinned, job_t job)
{
    const size_t bytes = ucs_min(SWEEP_BYTES, max_size);
    sweep_point_t *point;

    for (job.size = SWEEP_MIN; job.size <= max_size; job.size *= 2) {
        job.count = ucs_max(1, ucs_min(SWEEP_COUNT, bytes / job.size));
        if ((job.max_in_flight > 1) && (job.count == 1)) {
            return;
        }

        point  = &sweep->points[sweep->count++];
        *point = (sweep_point_t){.is_pinned = is_pinned, .job = job};
        snprintf(point->result.name, sizeof(point->result.name),
                 "sweep/%s/%s/%s/%zu", job.is_get ? "get" : "put",
                 is_pinned ? "pinned" : "pageable",
                 (job.max_in_flight > 1) ? "stream" : "single", job.size);
    }
}

static void sweep_init(sweep_t *sweep, size_t max_size)
{
    int is_pinned, is_get;

    sweep->count = 0;
    for (is_pinned = 1; is_pinned >= 0; --is_pinned) {
        for (is_get = 0; is_get <= 1; ++is_get) {
            sweep_add_series(sweep, max_size, is_pinned,
                             (job_t){.max_in_flight = 1, .is_get = is_get});
            sweep_add_series(sweep, max_size, is_pinned,
                             (job_t){.max_in_flight = SWEEP_IN_FLIGHT,
                                     .is_get        = is_get});
        }
    }
}

static int sweep_point_matches(const sweep_point_t *point, const char *pattern)
{
    return fnmatch(pattern, point->result.name,
                   FNM_PATHNAME | FNM_LEADING_DIR | FNM_CASEFOLD) == 0;
}

static int sweep_point_is_chosen(const sweep_point_t *point, char **patterns)
{
    int is_chosen = (*patterns == NULL);

    for (; *patterns != NULL; ++patterns) {
        is_chosen |= sweep_point_matches(point, *patterns);
    }

    return is_chosen;
}

int sweep_has_part(const bench_options_t *options, const char *pattern)
{
    const sweep_point_t *point;
    sweep_t sweep;

    sweep_init(&sweep, options->sweep_max);
    ucs_carray_for_each(point, sweep.points, sweep.count) {
        if (sweep_point_matches(point, pattern)) {
            return 1;
        }
    }

    return 0;
}

void case_sweep(bench_t *bench)
{
    sweep_point_t *point;
    sweep_t sweep;

    sweep_init(&sweep, bench->options.sweep_max);
    ucs_carray_for_each(point, sweep.points, sweep.count) {
        if (sweep_point_is_chosen(point, bench->options.case_names)) {
            bench_pin_table(bench, point->is_pinned);
            bench_measure(bench, point->job, NULL, &point->result);
        }
    }
}
