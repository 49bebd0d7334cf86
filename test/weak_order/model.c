/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "model.h"

#include <string.h>
#include <ucontext.h>

#define CELL_SIZE  4
#define MAX_WORDS  512
#define MAX_STORES 8 /* a load never sees an older one */
#define MAX_STEPS  1000000
#define STACK_SIZE (256 * 1024)
#define NEVER      UINT32_MAX

/* For each thread, the time of its last access that happens before now */
typedef struct {
    uint32_t of[MODEL_MAX_THREADS];
} times_t;

typedef struct {
    uint64_t value;
    times_t seen_at;  /* when each thread first wrote or read it */
    times_t released; /* what a load acquires with it */
    int is_seq_cst;
} store_t;

/* The history of an atomic word, newest first */
typedef struct {
    unsigned count;
    store_t stores[MAX_STORES];
} word_t;

/* The last accesses to a few bytes */
typedef struct {
    uint64_t run;
    times_t plain_reads;
    times_t plain_writes;
    times_t atomic_reads;
    times_t atomic_writes;
    word_t *word;
} cell_t;

typedef struct {
    ucontext_t context;
    const int *flag; /* it can run while this is set */
    times_t now;
    times_t fenced;   /* what its relaxed stores release */
    times_t unfenced; /* what its next fence acquires */
    char stack[STACK_SIZE];
} thread_t;

static const int yes = 1, no = 0;

static struct {
    model_run_t run;
    uint64_t num_runs;
    uint64_t random;
    unsigned switch_odds;
    unsigned stale_odds;
    unsigned num_steps;
    const char *problem;
    ucontext_t caller;
    thread_t *self; /* NULL between runs */
    thread_t threads[MODEL_MAX_THREADS];
    unsigned num_words;
    word_t words[MAX_WORDS];
    cell_t cells[MODEL_MAX_MEMORY / CELL_SIZE];
} model;

unsigned model_random(unsigned limit)
{
    model.random = (model.random * 6364136223846793005ul) + 1;
    return ((model.random >> 32) * limit) >> 32;
}

void model_fail(const char *problem)
{
    model.problem = problem;
    setcontext(&model.caller);
    __builtin_unreachable();
}

/* Returns NULL if no thread can run */
static thread_t *pick_thread(void)
{
    thread_t *ready[MODEL_MAX_THREADS];
    unsigned count = 0, i;

    for (i = 0; i < MODEL_MAX_THREADS; ++i) {
        if (*model.threads[i].flag) {
            ready[count++] = &model.threads[i];
        }
    }

    return (count == 0) ? NULL : ready[model_random(count)];
}

void model_await(const int *flag)
{
    thread_t *self = model.self;

    self->flag = flag;
    model.self = pick_thread();
    if (model.self != self) {
        swapcontext(&self->context,
                    model.self ? &model.self->context : &model.caller);
    }

    self->flag = &yes;
}

void model_yield(void)
{
    if (++model.num_steps > MAX_STEPS) {
        model_fail("the threads poll for ever");
    }

    if (model_random(model.switch_odds) == 0) {
        model_await(&yes);
    }
}

static unsigned self_index(void)
{
    return model.self - model.threads;
}

static void run_thread(void)
{
    model.run.threads[self_index()]();
    model_await(&no);
}

static void prepare_thread(unsigned index)
{
    thread_t *thread = &model.threads[index];

    thread->flag = (model.run.threads[index] != NULL) ? &yes : &no;
    thread->now = thread->fenced = thread->unfenced = (times_t){0};
    thread->now.of[index]                           = 1;

    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp   = thread->stack,
                                         .ss_size = sizeof(thread->stack)};
    makecontext(&thread->context, run_thread, 0);
}

const char *model_run(const model_run_t *run)
{
    unsigned i;

    model.run       = *run;
    model.random    = run->seed * 0x9e3779b97f4a7c15ul;
    model.num_steps = 0;
    model.num_words = 0;
    model.problem   = NULL;
    ++model.num_runs;

    /* Some faults need a thread to run far ahead, and some a close race */
    model.switch_odds = 1u << model_random(6);
    model.stale_odds  = 1u << model_random(3);
    for (i = 0; i < MODEL_MAX_THREADS; ++i) {
        prepare_thread(i);
    }

    model.self = pick_thread();
    swapcontext(&model.caller, &model.self->context);
    model.self = NULL;
    return model.problem;
}

static void join(times_t *times, const times_t *other)
{
    unsigned i;

    for (i = 0; i < MODEL_MAX_THREADS; ++i) {
        if (times->of[i] < other->of[i]) {
            times->of[i] = other->of[i];
        }
    }
}

static size_t offset_of(const void *address)
{
    return (uintptr_t)address - (uintptr_t)model.run.memory;
}

static int is_shared(const void *address)
{
    return (model.self != NULL) && (offset_of(address) < model.run.length);
}

static cell_t *cell_at(size_t offset)
{
    cell_t *cell = &model.cells[offset / CELL_SIZE];

    if (cell->run != model.num_runs) {
        *cell = (cell_t){.run = model.num_runs};
    }

    return cell;
}

static void must_follow(const times_t *accesses)
{
    unsigned i;

    for (i = 0; i < MODEL_MAX_THREADS; ++i) {
        if (accesses->of[i] > model.self->now.of[i]) {
            model_fail("a data race");
        }
    }
}

static void note(times_t *accesses)
{
    accesses->of[self_index()] = model.self->now.of[self_index()];
}

static void plain_access(const void *address, size_t size, int is_write)
{
    const size_t start = offset_of(address);
    size_t offset;

    if (!is_shared(address)) {
        return;
    }

    for (offset  = start - (start % CELL_SIZE); offset < (start + size);
         offset += CELL_SIZE) {
        cell_t *cell = cell_at(offset);

        must_follow(&cell->plain_writes);
        must_follow(&cell->atomic_writes);
        if (is_write) {
            must_follow(&cell->plain_reads);
            must_follow(&cell->atomic_reads);
            cell->word = NULL;
        }

        note(is_write ? &cell->plain_writes : &cell->plain_reads);
    }
}

static uint64_t read_memory(const void *address, size_t size)
{
    return (size == sizeof(uint32_t)) ? *(const uint32_t *)address :
                                        *(const uint64_t *)address;
}

static void write_memory(void *address, size_t size, uint64_t value)
{
    if (size == sizeof(uint32_t)) {
        *(uint32_t *)address = value;
    } else {
        *(uint64_t *)address = value;
    }
}

/* Begins an atomic access, before which another thread may run */
static word_t *atomic_access(const void *address, size_t size, int is_write)
{
    cell_t *cell = cell_at(offset_of(address));

    model_yield();
    must_follow(&cell->plain_writes);
    if (is_write) {
        must_follow(&cell->plain_reads);
    }

    note(is_write ? &cell->atomic_writes : &cell->atomic_reads);
    if (cell->word == NULL) {
        if (model.num_words == MAX_WORDS) {
            model_fail("the model needs a larger MAX_WORDS");
        }

        cell->word  = &model.words[model.num_words++];
        *cell->word = (word_t){1, {{.value = read_memory(address, size)}}};
    }

    return cell->word;
}

static int weaken(model_op_t op, const void *address, int order)
{
    const model_weakening_t *weak = model.run.weakening;

    return ((weak != NULL) && (weak->thread == self_index()) &&
            (weak->op == op) &&
            ((op == MODEL_FENCE) ||
             ((offset_of(address) - weak->offset) < weak->length))) ?
                   (int)weak->order :
                   order;
}

static int acquires(int order)
{
    return (order != memory_order_relaxed) && (order != memory_order_release);
}

static int releases(int order)
{
    return order >= memory_order_release;
}

/* Whether a load must see this store or a newer one */
static int hides_older(const store_t *store, int order)
{
    unsigned i;

    for (i = 0; i < MODEL_MAX_THREADS; ++i) {
        if (store->seen_at.of[i] <= model.self->now.of[i]) {
            return 1;
        }
    }

    return store->is_seq_cst && (order == memory_order_seq_cst);
}

static uint64_t read_store(store_t *store, int order)
{
    if (store->seen_at.of[self_index()] == NEVER) {
        note(&store->seen_at);
    }

    join(acquires(order) ? &model.self->now : &model.self->unfenced,
         &store->released);
    return store->value;
}

static store_t *
add_store(word_t *word, void *address, size_t size, uint64_t value, int order)
{
    thread_t *self = model.self;
    store_t *store = &word->stores[0];

    word->count += (word->count < MAX_STORES);
    memmove(store + 1, store, (word->count - 1) * sizeof(*store));
    *store = (store_t){.value      = value,
                       .released   = releases(order) ? self->now : self->fenced,
                       .is_seq_cst = (order == memory_order_seq_cst)};
    memset(&store->seen_at, 0xff, sizeof(store->seen_at));
    note(&store->seen_at);

    ++self->now.of[self_index()];
    write_memory(address, size, value);
    return store;
}

static uint64_t load(const void *address, size_t size, int order)
{
    unsigned age = 0;
    word_t *word;

    if (!is_shared(address)) {
        return read_memory(address, size);
    }

    order = weaken(MODEL_LOAD, address, order);
    word  = atomic_access(address, size, 0);
    if (model_random(model.stale_odds) == 0) {
        while (((age + 1) < word->count) &&
               !hides_older(&word->stores[age], order)) {
            ++age;
        }

        /* The oldest is the likeliest to show a fault */
        age = model_random(4) ? age : model_random(age + 1);
    }

    return read_store(&word->stores[age], order);
}

static void store(void *address, size_t size, uint64_t value, int order)
{
    if (is_shared(address)) {
        add_store(atomic_access(address, size, 1), address, size, value,
                  weaken(MODEL_STORE, address, order));
    } else {
        write_memory(address, size, value);
    }
}

/* Returns the old value. With no expected one, this is an exchange. */
static uint64_t update(void *address, size_t size, const uint64_t *expected,
                       uint64_t value, int order, int failure_order)
{
    word_t *word;
    times_t released;
    uint64_t old;
    int fails;

    if (!is_shared(address)) {
        model_fail("an update of a word that is not shared");
    }

    word  = atomic_access(address, size, 1);
    fails = (expected != NULL) && (word->stores[0].value != *expected);
    order = weaken(MODEL_UPDATE, address, fails ? failure_order : order);
    old   = read_store(&word->stores[0], order);
    if (!fails) {
        /* An update continues a release sequence */
        released = word->stores[0].released;
        join(&add_store(word, address, size, value, order)->released,
             &released);
    }

    return old;
}

void *model_memcpy(void *dst, const void *src, size_t length)
{
    uint64_t value;

    plain_access(src, length, 0);
    if ((((uintptr_t)dst - (uintptr_t)model.run.polled) <
         model.run.polled_length) &&
        (length == sizeof(value))) {
        memcpy(&value, src, length);
        store(dst, length, value, memory_order_relaxed);
        return dst;
    }

    plain_access(dst, length, 1);
    return memcpy(dst, src, length);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler calls these */

void __tsan_atomic_thread_fence(int order)
{
    thread_t *self = model.self;

    order = weaken(MODEL_FENCE, NULL, order);
    if (order == memory_order_seq_cst) {
        model_fail("the model has no sequentially consistent fence");
    }

    if (acquires(order)) {
        join(&self->now, &self->unfenced);
    }

    if (releases(order)) {
        self->fenced = self->now;
        ++self->now.of[self_index()];
    }
}

#define ATOMIC_HOOKS(_bits) \
    uint##_bits##_t __tsan_atomic##_bits##_load(const void *at, int order) \
    { \
        return load(at, (_bits) / 8, order); \
    } \
    void __tsan_atomic##_bits##_store(void *at, uint##_bits##_t value, \
                                      int order) \
    { \
        store(at, (_bits) / 8, value, order); \
    }

ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

uint32_t __tsan_atomic32_exchange(void *at, uint32_t value, int order)
{
    return update(at, sizeof(value), NULL, value, order, order);
}

uint64_t __tsan_atomic64_compare_exchange_val(void *at, uint64_t expected,
                                              uint64_t value, int order,
                                              int failure_order)
{
    return update(at, sizeof(value), &expected, value, order, failure_order);
}

int __tsan_atomic64_compare_exchange_strong(void *at, uint64_t *expected,
                                            uint64_t value, int order,
                                            int failure_order)
{
    const uint64_t wanted = *expected;

    *expected = update(at, sizeof(value), &wanted, value, order, failure_order);
    return *expected == wanted;
}

/* Only one thread counts the uses of a region */
uint32_t __tsan_atomic32_fetch_sub(uint32_t *at, uint32_t value, int order)
{
    return (*at -= value) + value;
}

#define PLAIN_HOOKS(_kind, _size) \
    void __tsan_##_kind##read##_size(const void *at) \
    { \
        plain_access(at, _size, 0); \
    } \
    void __tsan_##_kind##write##_size(const void *at) \
    { \
        plain_access(at, _size, 1); \
    }

PLAIN_HOOKS(, 1)
PLAIN_HOOKS(, 2)
PLAIN_HOOKS(, 4)
PLAIN_HOOKS(, 8)
PLAIN_HOOKS(, 16)
PLAIN_HOOKS(unaligned_, 2)
PLAIN_HOOKS(unaligned_, 4)
PLAIN_HOOKS(unaligned_, 8)
PLAIN_HOOKS(unaligned_, 16)

void __tsan_read_range(const void *at, size_t size)
{
    plain_access(at, size, 0);
}

void __tsan_write_range(const void *at, size_t size)
{
    plain_access(at, size, 1);
}

/* Clang calls these two in place of those above */
void *__tsan_memcpy(void *dst, const void *src, size_t length)
{
    return model_memcpy(dst, src, length);
}

void *__tsan_memset(void *dst, int value, size_t length)
{
    plain_access(dst, length, 1);
    return memset(dst, value, length);
}

void __tsan_atomic_signal_fence(int order)
{
}

void __tsan_init(void)
{
}

void __tsan_func_entry(void *caller)
{
}

void __tsan_func_exit(void)
{
}

/* NOLINTEND(bugprone-reserved-identifier) */
