/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "streaming.h"

#include "util/util.h"

#include <stdint.h>
#include <string.h>

/* ThreadSanitizer sees memcpy, but not these stores */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)

#include <immintrin.h>

/* Below this length, the fence costs more than streaming saves */
#define UCT_REPLAY_STREAMING_MIN 4096

/* The hardware's prefetcher stops at each page, so fetch a page ahead */
#define UCT_REPLAY_PREFETCH_AHEAD 4096

static void __attribute__((target("avx512f")))
uct_replay_stream_lines_avx512(char *dst, const char *src, size_t length)
{
    size_t offset;

    for (offset = 0; offset < length; offset += UCT_REPLAY_CACHE_LINE) {
        _mm_prefetch(src + offset + UCT_REPLAY_PREFETCH_AHEAD, _MM_HINT_T1);
        _mm512_stream_si512((void *)(dst + offset),
                            _mm512_loadu_si512(src + offset));
    }
}

static void
uct_replay_stream_lines_sse2(char *dst, const char *src, size_t length)
{
    size_t offset, i;

    for (offset = 0; offset < length; offset += UCT_REPLAY_CACHE_LINE) {
        _mm_prefetch(src + offset + UCT_REPLAY_PREFETCH_AHEAD, _MM_HINT_T1);
        for (i  = offset; i < (offset + UCT_REPLAY_CACHE_LINE);
             i += sizeof(__m128i)) {
            _mm_stream_si128((void *)(dst + i),
                             _mm_loadu_si128((const void *)(src + i)));
        }
    }
}

void uct_replay_streaming_copy(void *dst, const void *src, size_t length)
{
    const size_t head  = -(uintptr_t)dst % UCT_REPLAY_CACHE_LINE;
    const size_t lines = (length - head) & -(size_t)UCT_REPLAY_CACHE_LINE;
    char *to           = dst;
    const char *from   = src;

    if (length < UCT_REPLAY_STREAMING_MIN) {
        memcpy(dst, src, length);
        return;
    }

    memcpy(to, from, head);
    if (__builtin_cpu_supports("avx512f")) {
        uct_replay_stream_lines_avx512(to + head, from + head, lines);
    } else {
        uct_replay_stream_lines_sse2(to + head, from + head, lines);
    }
    memcpy(to + head + lines, from + head + lines, length - head - lines);

    /* Locks and atomics do not order non-temporal stores; only a fence does */
    _mm_sfence();
}

#else

void uct_replay_streaming_copy(void *dst, const void *src, size_t length)
{
    memcpy(dst, src, length);
}

#endif
