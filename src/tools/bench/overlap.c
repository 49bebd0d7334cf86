/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The ring-overlap case: how much cuBLAS's matrix products slow down while the
 * ring delivers a batch every 10 ms */

#include "config.h"

#include "ring.h"
#include "uct/cuda_copy/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define MATRIX_ORDER 4096
#define MATRIX_SIZE  (sizeof(uint16_t) * MATRIX_ORDER * MATRIX_ORDER)
#define NUM_PRODUCTS 1000
#define BATCH_PERIOD 10e-3

/* From cublas_api.h and library_types.h */
enum {
    CUBLAS_OP_N         = 0,
    CUBLAS_GEMM_DEFAULT = -1,
    CUBLAS_COMPUTE_32F  = 68,
    CUDA_R_16BF         = 14
};

typedef struct {
    int (*create)(void **handle_p);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*multiply)(void *handle, int, int, int, int, int, const void *,
                    const void *, int, int, const void *, int, int,
                    const void *, void *, int, int, int, int);
    void *handle;
    void *stream;
    char *matrices; /* two factors and their product */
} blas_t;

typedef struct {
    blas_t *blas;
    ring_t ring;
    int is_gather;
    double next_batch_at;
} overlap_t;

static void blas_check(int result)
{
    if (result != 0) {
        bench_die("cuBLAS failed with status %d", result);
    }
}

static int blas_load(blas_t *blas)
{
    void *library = dlopen("libcublas.so.13", RTLD_NOW) ?:
                            dlopen("libcublas.so.12", RTLD_NOW);

    return (library != NULL) &&
           (blas->create = dlsym(library, "cublasCreate_v2")) &&
           (blas->destroy = dlsym(library, "cublasDestroy_v2")) &&
           (blas->set_stream = dlsym(library, "cublasSetStream_v2")) &&
           (blas->multiply = dlsym(library, "cublasGemmEx"));
}

static void blas_open(blas_t *blas)
{
    uint16_t *factors = bench_alloc(2 * MATRIX_SIZE);
    size_t i;

    /* Random bfloat16 values of either sign, with a magnitude from 0.5 to 1 */
    for (i = 0; i < (2 * MATRIX_SIZE / sizeof(*factors)); ++i) {
        factors[i] = (bench_random() & 0x807f) | 0x3f00;
    }

    blas->matrices = device_alloc(3 * MATRIX_SIZE);
    device_copy(blas->matrices, factors, 2 * MATRIX_SIZE);
    free(factors);

    BENCH_CHECK(UCT_REPLAY_CU(cuStreamCreateWithPriority, &blas->stream,
                              UCT_CU_STREAM_NON_BLOCKING, 0));
    blas_check(blas->create(&blas->handle));
    blas_check(blas->set_stream(blas->handle, blas->stream));
}

static void blas_close(blas_t *blas)
{
    blas_check(blas->destroy(blas->handle));
    BENCH_CHECK(UCT_REPLAY_CU(cuStreamDestroy_v2, blas->stream));
    device_free(blas->matrices);
}

static void blas_multiply(const blas_t *blas)
{
    const float one = 1, zero = 0;
    const int n = MATRIX_ORDER;

    blas_check(blas->multiply(blas->handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n,
                              &one, blas->matrices, CUDA_R_16BF, n,
                              blas->matrices + MATRIX_SIZE, CUDA_R_16BF, n,
                              &zero, blas->matrices + (2 * MATRIX_SIZE),
                              CUDA_R_16BF, n, CUBLAS_COMPUTE_32F,
                              CUBLAS_GEMM_DEFAULT));
}

static void overlap_feed(overlap_t *overlap, bench_t *bench, const job_t *job)
{
    if (uct_replay_seconds() < overlap->next_batch_at) {
        return;
    }

    if (overlap->ring.ticket != 0) {
        ring_finish(&overlap->ring);
    }

    overlap->next_batch_at += BATCH_PERIOD;
    job_draw_offsets(bench, job);
    if (overlap->is_gather) {
        ring_set_indices(bench, job, &overlap->ring);
        ring_gather(&overlap->ring);
    } else {
        ring_submit(&overlap->ring, bench->table + job->offsets[0], job->size);
    }
}

/* Returns the seconds that the products took. If `job` is NULL, no batches are
 * transferred meanwhile. */
static double overlap_time(overlap_t *overlap, bench_t *bench, const job_t *job)
{
    const double start = uct_replay_seconds();
    unsigned count     = 0;

    overlap->next_batch_at = start;
    while ((count < NUM_PRODUCTS) ||
           (uct_replay_cu.cuStreamQuery(overlap->blas->stream) ==
            UCT_CUDA_ERROR_NOT_READY)) {
        if (count < NUM_PRODUCTS) {
            blas_multiply(overlap->blas);
            ++count;
        }

        if (job != NULL) {
            overlap_feed(overlap, bench, job);
        }
    }

    BENCH_CHECK(UCT_REPLAY_CU(cuStreamSynchronize, overlap->blas->stream));
    return uct_replay_seconds() - start;
}

static void
overlap_measure(bench_t *bench, blas_t *blas, int is_gather, const char *name)
{
    const unsigned repeats = bench->options.repeats;
    overlap_t overlap      = {.blas = blas, .is_gather = is_gather};
    double alone[BENCH_MAX_REPEATS], beside[BENCH_MAX_REPEATS];
    unsigned i, index;
    job_t job;

    ring_open(&overlap.ring, bench);
    job = ring_set_shape(&overlap.ring, bench, ring_batch_shape(bench));
    if (!is_gather) {
        job = (job_t){.size = job.size * job.count, .count = 1};
    }

    job.offsets = bench_alloc(job.count * sizeof(*job.offsets));
    for (i = 0; i < (BENCH_WARMUPS + repeats); ++i) {
        output_progress("%s: repeat %u", name, i + 1);
        index = (i < BENCH_WARMUPS) ? 0 : (i - BENCH_WARMUPS);
        job_prepare(bench, &job);
        alone[index]  = overlap_time(&overlap, bench, NULL);
        beside[index] = overlap_time(&overlap, bench, &job);
        ring_finish(&overlap.ring);
        overlap.ring.ticket = 0;
        job_verify(bench, &job, name);
    }

    output_slowdown(name, (bench_median_rate(&job, alone, repeats) /
                           bench_median_rate(&job, beside, repeats)) -
                                  1);
    free(job.offsets);
    ring_close(&overlap.ring);
}

void case_ring_overlap(bench_t *bench)
{
    blas_t blas;

    if (!device_is_gpu() || !blas_load(&blas)) {
        fprintf(stderr,
                "ucx_replay_bench: leaving out ring-overlap, which needs a GPU and "
                "cuBLAS 12 or 13\n");
        return;
    }

    blas_open(&blas);
    overlap_measure(bench, &blas, 1, "ring-overlap/gather");
    overlap_measure(bench, &blas, 0, "ring-overlap/submit");
    blas_close(&blas);
}
