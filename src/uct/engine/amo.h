/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The description of one atomic memory operation, shared with the kernel */

#ifndef UCT_REPLAY_AMO_H_
#define UCT_REPLAY_AMO_H_

#include <stdint.h>

/* The values of UCT's uct_atomic_op_t, which a kernel cannot include */
typedef enum {
    UCT_REPLAY_AMO_ADD,
    UCT_REPLAY_AMO_AND,
    UCT_REPLAY_AMO_OR,
    UCT_REPLAY_AMO_XOR,
    UCT_REPLAY_AMO_SWAP,
    UCT_REPLAY_AMO_CSWAP,
    UCT_REPLAY_AMO_NUM_OPS
} uct_replay_amo_op_t;

typedef struct {
    uint64_t address;
    uint64_t value;
    uint64_t compare; /* Only for UCT_REPLAY_AMO_CSWAP */
    uint32_t op;
    uint32_t size; /* 4 or 8 */
} uct_replay_amo_t;

/* What the word held before. Either member starts at the first byte, so the
 * first "size" bytes are the result. */
typedef union {
    uint32_t u32;
    uint64_t u64;
} uct_replay_amo_word_t;

static inline int uct_replay_amo_is_valid(const uct_replay_amo_t *amo)
{
    return (amo->op < UCT_REPLAY_AMO_NUM_OPS) &&
           ((amo->size == sizeof(uint32_t)) ||
            (amo->size == sizeof(uint64_t))) &&
           ((amo->address % amo->size) == 0);
}

#define UCT_REPLAY_AMO_APPLY(_amo, _word) \
    ({ \
        __typeof__(*(_word)) _old = (_amo)->compare; \
        switch ((_amo)->op) { \
        case UCT_REPLAY_AMO_ADD: \
            _old = __atomic_fetch_add(_word, (_amo)->value, __ATOMIC_SEQ_CST); \
            break; \
        case UCT_REPLAY_AMO_AND: \
            _old = __atomic_fetch_and(_word, (_amo)->value, __ATOMIC_SEQ_CST); \
            break; \
        case UCT_REPLAY_AMO_OR: \
            _old = __atomic_fetch_or(_word, (_amo)->value, __ATOMIC_SEQ_CST); \
            break; \
        case UCT_REPLAY_AMO_XOR: \
            _old = __atomic_fetch_xor(_word, (_amo)->value, __ATOMIC_SEQ_CST); \
            break; \
        case UCT_REPLAY_AMO_SWAP: \
            _old = __atomic_exchange_n(_word, (_amo)->value, \
                                       __ATOMIC_SEQ_CST); \
            break; \
        default: \
            __atomic_compare_exchange_n(_word, &_old, (_amo)->value, 0, \
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        } \
        _old; \
    })

/* Carries out the operation with the CPU, on @a word in place of its address */
static inline uct_replay_amo_word_t
uct_replay_amo_apply(const uct_replay_amo_t *amo, void *word)
{
    uct_replay_amo_word_t old;

    if (amo->size == sizeof(uint32_t)) {
        old.u32 = UCT_REPLAY_AMO_APPLY(amo, (uint32_t *)word);
    } else {
        old.u64 = UCT_REPLAY_AMO_APPLY(amo, (uint64_t *)word);
    }

    return old;
}

#endif
