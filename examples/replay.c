/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "replay.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Calls a function of the CUDA driver, and is true on success. The driver is
 * loaded at run time so that the examples build without CUDA; a real learner
 * would call cudaMalloc and the like. */
#define CUDA(_name, _types, ...) \
    (((int(*) _types)dlsym(driver, #_name))(__VA_ARGS__) == 0)

static void *driver;
static void *stream;

void fail(const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n");
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

static char table_byte(size_t offset)
{
    return (char)(((offset + 1) * offset * 0x9e3779b97f4a7c15ul) >> 56);
}

char *table_create(void)
{
    const size_t size = TABLE_ROWS * ROW_SIZE;
    /*
     * Keep this file descriptor open: another process needs it to map the table
     */
    const int fd = memfd_create("replay table", MFD_CLOEXEC);
    char *table  = MAP_FAILED;
    size_t offset;

    if ((fd >= 0) && (ftruncate(fd, size) == 0)) {
        table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }

    if (table == MAP_FAILED) {
        fail("cannot create the table: %m");
    }

    for (offset = 0; offset < size; ++offset) {
        table[offset] = table_byte(offset);
    }

    return table;
}

size_t table_first_row(unsigned tick)
{
    return (tick * 2741ul) % (TABLE_ROWS - BATCH_ROWS);
}

void learner_start(void)
{
    void *context;

    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if ((driver != NULL) && CUDA(cuInit, (unsigned), 0) &&
        !(CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0) &&
          CUDA(cuCtxPushCurrent_v2, (void *), context) &&
          CUDA(cuStreamCreateWithPriority, (void **, unsigned, int), &stream, 1,
               0))) {
        fail("cannot use the GPU");
    }
}

int learner_has_gpu(void)
{
    return stream != NULL;
}

char *learner_alloc(size_t size)
{
    char *memory = NULL;

    if (learner_has_gpu() ?
                !CUDA(cuMemAlloc_v2, (char **, size_t), &memory, size) :
                ((memory = calloc(1, size)) == NULL)) {
        fail("cannot allocate %zu bytes", size);
    }

    return memory;
}

void learner_copy(void *dst, const void *src, size_t size)
{
    if (!learner_has_gpu()) {
        memcpy(dst, src, size);
    } else if (!CUDA(cuMemcpyAsync, (void *, const void *, size_t, void *), dst,
                     src, size, stream) ||
               !CUDA(cuStreamSynchronize, (void *), stream)) {
        fail("cannot copy %zu bytes", size);
    }
}

void learner_check(const char *batch, size_t table_offset, size_t size)
{
    char *copy = malloc(size);
    size_t offset;

    if (copy == NULL) {
        fail("cannot allocate %zu bytes", size);
    }

    learner_copy(copy, batch, size);
    for (offset = 0; offset < size; ++offset) {
        if (copy[offset] != table_byte(table_offset + offset)) {
            fail("WRONG BYTE at %zu of %zu", offset, size);
        }
    }

    free(copy);
}
