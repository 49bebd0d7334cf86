/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Fatal errors, allocation, random numbers, medians and resident memory */

#include "config.h"

#include "bench.h"

#include <ucx_replay/shareable.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

void bench_die(const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fprintf(stderr, "ucx_replay_bench: ");
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n");
    _exit(EXIT_FAILURE);
}

void bench_check(ucs_status_t status, const char *what)
{
    if (UCS_STATUS_IS_ERR(status)) {
        bench_die("%s: %s", what, ucs_status_string(status));
    }
}

void *bench_alloc(size_t size)
{
    void *buffer;

    if (posix_memalign(&buffer, sysconf(_SC_PAGESIZE), size) != 0) {
        bench_die("no memory for %zu bytes; try smaller sizes", size);
    }

    return buffer;
}

/* The file descriptor is left open, so that the learner can map the table */
void *bench_alloc_shareable(size_t size)
{
    void *table;

    if (ucx_replay_shareable_alloc(size, &table) != UCS_OK) {
        bench_die("cannot make a shared table");
    }

    return table;
}

/* SplitMix64: fast enough to fill a table of gigabytes */
uint64_t bench_random_at(uint64_t index)
{
    uint64_t value = (index + 1) * 0x9e3779b97f4a7c15ul;

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ul;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebul;
    return value ^ (value >> 31);
}

uint64_t bench_random(void)
{
    static uint64_t count;

    return bench_random_at(count++);
}

void bench_fill_random(char *buffer, size_t size)
{
    uint64_t word;

    for (; size >= sizeof(word); size -= sizeof(word), buffer += sizeof(word)) {
        word = bench_random();
        memcpy(buffer, &word, sizeof(word));
    }

    word = bench_random();
    memcpy(buffer, &word, size);
}

static int compare_values(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

double bench_median(double *values, unsigned count)
{
    qsort(values, count, sizeof(*values), compare_values);
    return values[count / 2];
}

double bench_median_rate(const job_t *job, double *seconds, unsigned count)
{
    return (double)(job->size * job->count) / bench_median(seconds, count) /
           1e9;
}

long bench_resident_bytes(int counts_shared)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[256], *end;
    long pages;

    if ((file == NULL) || (fgets(line, sizeof(line), file) == NULL)) {
        bench_die("cannot read /proc/self/statm");
    }

    fclose(file);
    strtol(line, &end, 10);
    pages = strtol(end, &end, 10);
    return (pages - (counts_shared ? 0 : strtol(end, NULL, 10))) *
           sysconf(_SC_PAGESIZE);
}
