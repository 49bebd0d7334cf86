/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Lets one C source describe the work of a block of threads for a GPU, for the
 * host engine and for the mock driver. On a CPU, one thread does all of it.
 */

#ifndef UCT_REPLAY_BLOCK_H_
#define UCT_REPLAY_BLOCK_H_

#include "kernel.h"

#include <stddef.h>
#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIPCC__)

#define UCT_REPLAY_THREAD       threadIdx.x
#define UCT_REPLAY_NUM_THREADS  UCT_REPLAY_KERNEL_BLOCK_SIZE
#define UCT_REPLAY_BARRIER()    __syncthreads()
#define UCT_REPLAY_FENCE()      __threadfence()
#define UCT_REPLAY_FENCE_HOST() __threadfence_system()

#define UCT_REPLAY_LOAD(_type, _word) (*(volatile _type *)(_word))
#define UCT_REPLAY_STORE(_type, _word, _value) \
    (*(volatile _type *)(_word) = (_value))
#define UCT_REPLAY_ADD32(_word, _value) atomicAdd(_word, _value)
#define UCT_REPLAY_MAX32(_word, _value) atomicMax(_word, _value)
#define UCT_REPLAY_MIN32(_word, _value) atomicMin(_word, _value)
#define UCT_REPLAY_ADD64(_word, _value) \
    atomicAdd((unsigned long long *)(_word), (unsigned long long)(_value))
#define UCT_REPLAY_MAX64(_word, _value) \
    atomicMax((unsigned long long *)(_word), (unsigned long long)(_value))
#define UCT_REPLAY_CSWAP64(_word, _compare, _value) \
    atomicCAS((unsigned long long *)(_word), (unsigned long long)(_compare), \
              (unsigned long long)(_value))

#else

#include <math.h>

#define UCT_REPLAY_THREAD      0u
#define UCT_REPLAY_NUM_THREADS 1u
#define UCT_REPLAY_BARRIER()   ((void)0)
#define UCT_REPLAY_FENCE()     ((void)0)
/* The thread sanitizer has no model of a fence, and its compiler refuses one */
#ifdef __SANITIZE_THREAD__
#define UCT_REPLAY_FENCE_HOST() __asm__ volatile("" ::: "memory")
#else
#define UCT_REPLAY_FENCE_HOST() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#endif

/* Replaces a word with an expression of _old, and yields the old value */
#define UCT_REPLAY_CHANGE(_word, _new) \
    ({ \
        __typeof__(_word) _at = (_word); \
        __typeof__(*_at) _old = *_at; \
        *_at                  = (_new); \
        _old; \
    })

#define UCT_REPLAY_LOAD(_type, _word) \
    __atomic_load_n((_type *)(_word), __ATOMIC_ACQUIRE)
#define UCT_REPLAY_STORE(_type, _word, _value) \
    __atomic_store_n((_type *)(_word), _value, __ATOMIC_RELEASE)
#define UCT_REPLAY_ADD32(_word, _value) \
    UCT_REPLAY_CHANGE(_word, _old + (_value))
#define UCT_REPLAY_MAX32(_word, _value) \
    UCT_REPLAY_CHANGE(_word, UCT_REPLAY_GREATER(_old, _value))
#define UCT_REPLAY_MIN32(_word, _value) \
    UCT_REPLAY_CHANGE(_word, UCT_REPLAY_LESSER(_old, _value))
#define UCT_REPLAY_ADD64 UCT_REPLAY_ADD32
#define UCT_REPLAY_MAX64 UCT_REPLAY_MAX32
#define UCT_REPLAY_CSWAP64(_word, _compare, _value) \
    UCT_REPLAY_CHANGE(_word, (_old == (_compare)) ? (_value) : _old)

#endif

#ifndef UCT_REPLAY_LANE_FUNC
#define UCT_REPLAY_LANE_FUNC static inline
#endif

#ifndef UCT_REPLAY_UNROLL
#define UCT_REPLAY_UNROLL
#endif

/* The mock translates and checks each address that a kernel uses */
#ifndef UCT_REPLAY_POINTER
#define UCT_REPLAY_POINTER(_type, _address) ((_type *)(_address))
#endif

/* An element of the array at a device address */
#define UCT_REPLAY_ITEM(_type, _address, _index) \
    (*UCT_REPLAY_POINTER(_type, \
                         (_address) + (sizeof(_type) * (uint64_t)(_index))))

/* Divides a range among the block's threads */
#define UCT_REPLAY_EACH(_index, _count) \
    for (uint32_t _index  = UCT_REPLAY_THREAD; (_index) < (_count); \
         (_index)        += UCT_REPLAY_NUM_THREADS)

#define UCT_REPLAY_LESSER(_a, _b)  (((_a) < (_b)) ? (_a) : (_b))
#define UCT_REPLAY_GREATER(_a, _b) (((_a) > (_b)) ? (_a) : (_b))

/* A block's place in its launch */
typedef struct {
    uint32_t index;
    uint32_t count;
} uct_replay_block_t;

/**
 * Call this from all threads once the block's work is done. Sets a word that
 * they share to whether all other blocks are done too, and their stores
 * visible.
 *
 * @param finished  A count that is zero between launches.
 */
UCT_REPLAY_LANE_FUNC void uct_replay_block_finish(uint32_t *finished,
                                                  uint32_t num_blocks,
                                                  uint32_t *is_last)
{
    UCT_REPLAY_FENCE();
    UCT_REPLAY_BARRIER();
    if (UCT_REPLAY_THREAD == 0) {
        *is_last = (UCT_REPLAY_ADD32(finished, 1u) == (num_blocks - 1));
        if (*is_last) {
            *finished = 0;
        }
    }

    UCT_REPLAY_BARRIER();
    UCT_REPLAY_FENCE();
}

#endif
