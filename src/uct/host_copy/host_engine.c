/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The host engine. Its device is a pool of copy threads, and its event is a
 * task: a list of copies that the threads take one chunk at a time. A thread
 * that polls an event also copies a chunk. That hides the wake-up latency of
 * sleeping threads, and lets a pool with no threads make progress.
 */

#include "config.h"

#include "host_sampler.h"

#include "uct/engine/engine.h"
#include "util/fork.h"
#include "util/spin.h"
#include "util/streaming.h"
#include "util/util.h"

#include <ucs/datastruct/list.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

/* About 10 us of copying, which makes the cost of the lock negligible */
#define UCT_REPLAY_HOST_MAX_SEGMENT (64 * UCS_KBYTE)

/* Larger work bypasses the cache, so as not to evict the program's data */
#define UCT_REPLAY_HOST_CACHED_MAX UCS_MBYTE

/* So does a shorter transfer to a peer. Its bytes are for a GPU or another
 * core, which reads memory sooner than it reads several cores' caches. */
#define UCT_REPLAY_HOST_BOUNCE_STREAM_MIN (256 * UCS_KBYTE)

/* Copying this much takes less time than a sleeping thread needs to start */
#define UCT_REPLAY_HOST_WAKE_MIN (256 * UCS_KBYTE)

/* Polls of a task, with nothing to copy, after which its last chunk is overdue
 */
#define UCT_REPLAY_HOST_PATIENT_POLLS 4096

/* After this many failures to take the lock, its holder may have lost its core
 */
#define UCT_REPLAY_HOST_LOCK_TRIES 256

/* How soon to try again after a thread has failed to start */
#define UCT_REPLAY_HOST_RESTART_SEC 1.0

typedef struct {
    uct_replay_device_t super;
    pthread_mutex_t lock; /* Protects the pool and its launched tasks */
    pthread_cond_t wakeup;
    ucs_list_link_t tasks; /* Tasks with copies that no thread has taken */
    atomic_int has_tasks;  /* A hint for threads that spin without the lock */
    int is_closing;
    unsigned num_sleeping;
    unsigned num_threads;
    unsigned max_threads;
    cpu_set_t cores;
    double failed_at; /* When a thread last failed to start, or 0 */
    unsigned num_forks;
    /* Launches that found a spin wasted, or the pool not spinning, since one
     * last came in time. It changes under the lock; spinning threads read it.
     */
    atomic_uint num_misses;
    int has_missed; /* A thread has spun in vain since the last launch */
    /* As judged at the last task. Later misses must not count, because a thread
     * may take several launches to wake. */
    int may_spin;
    pthread_t threads[];
} uct_replay_host_pool_t;

typedef struct {
    uct_replay_event_t super;
    ucs_list_link_t link;
    const uct_replay_copy_t *next;
    const uct_replay_copy_t *end;
    atomic_uint num_unfinished;
    int notify_fd;
    int is_streaming;
    size_t chunk_size; /* Bytes that a thread takes at a time */
    unsigned num_idle_polls;
    unsigned num_forks;
} uct_replay_host_task_t;

static unsigned uct_replay_host_num_forks;

UCT_REPLAY_IN_CHILD(uct_replay_host_in_child)
{
    ++uct_replay_host_num_forks;
}

static void uct_replay_host_pool_init(uct_replay_host_pool_t *pool)
{
    pool->lock         = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pool->wakeup       = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pool->has_tasks    = 0;
    pool->num_sleeping = 0;
    pool->num_threads  = 0;
    pool->num_forks    = uct_replay_host_num_forks;
    ucs_list_head_init(&pool->tasks);
}

/* A forked child has none of the threads, so its copy of the pool starts anew
 */
static uct_replay_host_pool_t *uct_replay_host_pool(uct_replay_device_t *device)
{
    uct_replay_host_pool_t *pool = ucs_derived_of(device,
                                                  uct_replay_host_pool_t);

    if (ucs_unlikely(pool->num_forks != uct_replay_host_num_forks)) {
        uct_replay_host_pool_init(pool);
    }

    return pool;
}

static void uct_replay_host_copy(const uct_replay_copy_t *copy,
                                 const uct_replay_copy_t *end, int is_streaming)
{
    for (; copy < end; ++copy) {
        if ((copy + 1) < end) {
            /* Scattered rows are not cached, and the hardware prefetcher cannot
             * predict them */
            __builtin_prefetch((const void *)copy[1].src);
        }

        if (is_streaming) {
            uct_replay_streaming_copy((void *)copy->dst,
                                      (const void *)copy->src, copy->length);
        } else {
            memcpy((void *)copy->dst, (const void *)copy->src, copy->length);
        }
    }
}

/* Called with the lock held. Releases it while copying. */
static void uct_replay_host_pool_copy_chunk(uct_replay_host_pool_t *pool)
{
    uct_replay_host_task_t *task   = ucs_list_head(&pool->tasks,
                                                   uct_replay_host_task_t, link);
    const uct_replay_copy_t *first = task->next;
    const uct_replay_copy_t *end   = first;
    size_t length                  = 0;
    unsigned count;
    int notify_fd;

    while ((end < task->end) && (length < task->chunk_size)) {
        length += (end++)->length;
    }

    task->next = end;
    if (end == task->end) {
        ucs_list_del(&task->link);
        atomic_store_explicit(&pool->has_tasks,
                              !ucs_list_is_empty(&pool->tasks),
                              memory_order_relaxed);
    }

    pthread_mutex_unlock(&pool->lock);
    uct_replay_host_copy(first, end, task->is_streaming);
    pthread_mutex_lock(&pool->lock);

    /* Pairs with the acquire in uct_replay_host_task_is_done. The task may be
     * reused as soon as the count is zero. */
    count     = end - first;
    notify_fd = task->notify_fd;
    if ((atomic_fetch_sub_explicit(&task->num_unfinished, count,
                                   memory_order_release) == count) &&
        (notify_fd >= 0)) {
        eventfd_write(notify_fd, 1);
    }
}

static int uct_replay_host_task_is_done(uct_replay_host_task_t *task)
{
    return atomic_load_explicit(&task->num_unfinished, memory_order_acquire) ==
           0;
}

static int uct_replay_host_pool_has_tasks(uct_replay_host_pool_t *pool)
{
    return atomic_load_explicit(&pool->has_tasks, memory_order_relaxed);
}

/* Returns nonzero if a launch came in time, even one that the pool declined.
 * One that came while this thread was preempted does not count. */
static int uct_replay_host_pool_spin(uct_replay_host_pool_t *pool)
{
    const double deadline     = uct_replay_seconds() + UCT_REPLAY_SPIN_SEC;
    const unsigned num_misses = ucs_max(atomic_load(&pool->num_misses),
                                        UCT_REPLAY_SPIN_FREE_MISSES);
    int has_come, is_in_time;

    do {
        uct_replay_cpu_relax();
        has_come = uct_replay_host_pool_has_tasks(pool) ||
                   (pool->num_misses > num_misses);
        is_in_time = (uct_replay_seconds() < deadline);
    } while (!has_come && is_in_time);

    return is_in_time;
}

/* Called with the lock held. Spinning threads read this cache line, so a store
 * that changes nothing would still have to take it from each of them. */
static void uct_replay_host_pool_judge(uct_replay_host_pool_t *pool,
                                       unsigned num_misses, int has_missed)
{
    if ((pool->num_misses != num_misses) || (pool->has_missed != has_missed)) {
        atomic_store_explicit(&pool->num_misses, num_misses,
                              memory_order_relaxed);
        pool->has_missed = has_missed;
    }
}

/* Spins, and returns with the lock. All the threads see a task at once, and
 * most come too late for it, so they do not queue for the lock. */
static int uct_replay_host_pool_spin_and_lock(uct_replay_host_pool_t *pool)
{
    unsigned tries = 0;
    int has_found;

    while ((has_found = uct_replay_host_pool_spin(pool)) &&
           (++tries < UCT_REPLAY_HOST_LOCK_TRIES) &&
           uct_replay_host_pool_has_tasks(pool)) {
        if (pthread_mutex_trylock(&pool->lock) == 0) {
            return 1;
        }
    }

    pthread_mutex_lock(&pool->lock);
    return has_found;
}

/* Called with the lock held. Releases it while waiting. */
static void uct_replay_host_pool_wait(uct_replay_host_pool_t *pool)
{
    int has_found = 0;

    if (pool->may_spin) {
        pthread_mutex_unlock(&pool->lock);
        has_found = uct_replay_host_pool_spin_and_lock(pool);
        uct_replay_host_pool_judge(pool, has_found ? 0 : pool->num_misses,
                                   !has_found);
    }

    if (!has_found && ucs_list_is_empty(&pool->tasks) && !pool->is_closing) {
        ++pool->num_sleeping;
        pthread_cond_wait(&pool->wakeup, &pool->lock);
        --pool->num_sleeping;
    }
}

static void *uct_replay_host_thread(void *arg)
{
    uct_replay_host_pool_t *pool = arg;

    pthread_setname_np(pthread_self(), "replay_copy");

    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing) {
        if (ucs_list_is_empty(&pool->tasks)) {
            uct_replay_host_pool_wait(pool);
        } else {
            uct_replay_host_pool_copy_chunk(pool);
        }
    }
    pthread_mutex_unlock(&pool->lock);

    return NULL;
}

static void uct_replay_host_pool_start(uct_replay_host_pool_t *pool)
{
    const double now = uct_replay_seconds();
    int ret          = 0;

    if ((pool->failed_at > 0) &&
        ((now - pool->failed_at) < UCT_REPLAY_HOST_RESTART_SEC)) {
        return;
    }

    while ((pool->num_threads < pool->max_threads) && (ret == 0)) {
        ret = uct_replay_thread_create(&pool->threads[pool->num_threads],
                                       uct_replay_host_thread, pool);
        if ((ret == 0) && (CPU_COUNT(&pool->cores) > 0)) {
            pthread_setaffinity_np(pool->threads[pool->num_threads],
                                   sizeof(pool->cores), &pool->cores);
        }

        pool->num_threads += (ret == 0);
    }

    if (ret != 0) {
        uct_replay_log((pool->failed_at > 0) ? UCS_LOG_LEVEL_DIAG :
                                               UCS_LOG_LEVEL_WARN,
                       "started only %u of %u copy threads: %s",
                       pool->num_threads, pool->max_threads, strerror(ret));
        pool->failed_at = now;
    }
}

/* Whether the threads could help before the caller has finished the copy.
 * Called with the lock held. */
static int uct_replay_host_pool_accepts(uct_replay_host_pool_t *pool,
                                        const uct_replay_work_t *work,
                                        size_t length)
{
    /* A thread that is slow to wake, or still at work, has missed nothing */
    const unsigned num_misses = pool->num_misses +
                                (pool->has_missed ||
                                 (pool->num_misses >
                                  UCT_REPLAY_SPIN_FREE_MISSES));
    /* Staging comes in bursts of small steps, which must keep up with a link */
    const int may_spin = (work->direction != UCT_REPLAY_HOST_TO_HOST) ||
                         uct_replay_should_spin(num_misses);

    uct_replay_host_pool_judge(pool, num_misses, 0);
    if (!may_spin &&
        (ucs_max(length, work->whole_length) <= UCT_REPLAY_HOST_WAKE_MIN)) {
        return 0;
    }

    if (pool->may_spin != may_spin) {
        pool->may_spin = may_spin;
    }

    return 1;
}

/* Returns zero if the caller should make the copies itself */
static int uct_replay_host_pool_add(uct_replay_host_pool_t *pool,
                                    uct_replay_host_task_t *task,
                                    const uct_replay_work_t *work,
                                    size_t length)
{
    size_t num_chunks = ucs_div_round_up(length, task->chunk_size);
    unsigned num_sleeping;

    pthread_mutex_lock(&pool->lock);
    if (!uct_replay_host_pool_accepts(pool, work, length)) {
        pthread_mutex_unlock(&pool->lock);
        return 0;
    }

    ucs_list_add_tail(&pool->tasks, &task->link);
    atomic_store_explicit(&pool->has_tasks, 1, memory_order_relaxed);
    num_sleeping = pool->num_sleeping;
    pthread_mutex_unlock(&pool->lock);

    if (num_chunks >= num_sleeping) {
        pthread_cond_broadcast(&pool->wakeup);
        return 1;
    }

    while (num_chunks-- > 0) {
        pthread_cond_signal(&pool->wakeup);
    }

    return 1;
}

static ucs_status_t uct_replay_host_launch(uct_replay_stream_t *stream,
                                           const uct_replay_work_t *work,
                                           uct_replay_event_t *event)
{
    uct_replay_host_pool_t *pool = uct_replay_host_pool(stream->device);
    uct_replay_host_task_t *task = ucs_derived_of(event,
                                                  uct_replay_host_task_t);
    size_t length                = 0;
    unsigned i;

    for (i = 0; i < work->list_length; ++i) {
        length += work->list[i].length;
    }

    /* A fence or a flush may lie between these copies and the last */
    uct_replay_keep_order();

    /* Copying one segment is faster than handing it to a thread */
    if (length <= UCT_REPLAY_HOST_MAX_SEGMENT) {
        uct_replay_host_copy(work->list, work->list + work->list_length, 0);
        return UCS_OK;
    }

    if (pool->num_threads < pool->max_threads) {
        uct_replay_host_pool_start(pool);
    }

    task->next           = work->list;
    task->end            = work->list + work->list_length;
    task->notify_fd      = -1;
    task->num_idle_polls = 0;
    task->num_forks      = pool->num_forks;
    task->is_streaming   = (work->direction == UCT_REPLAY_HOST_TO_DEVICE) ||
                         (length > UCT_REPLAY_HOST_CACHED_MAX) ||
                         (work->whole_length >=
                          UCT_REPLAY_HOST_BOUNCE_STREAM_MIN);
    /* Larger chunks prefetch better; use them if each thread still gets one */
    task->chunk_size =
            UCT_REPLAY_HOST_MAX_SEGMENT *
            ((length > (2 * UCT_REPLAY_HOST_MAX_SEGMENT * pool->num_threads)) ?
                     2 :
                     1);
    atomic_store_explicit(&task->num_unfinished, work->list_length,
                          memory_order_relaxed);
    if (uct_replay_host_pool_add(pool, task, work, length)) {
        return UCS_INPROGRESS;
    }

    uct_replay_host_copy(task->next, task->end, task->is_streaming);
    return UCS_OK;
}

static ucs_status_t uct_replay_host_event_query(uct_replay_stream_t *stream,
                                                uct_replay_event_t *event)
{
    uct_replay_host_pool_t *pool = uct_replay_host_pool(stream->device);
    uct_replay_host_task_t *task = ucs_derived_of(event,
                                                  uct_replay_host_task_t);

    stream->has_used_caller = 0;
    if (uct_replay_host_task_is_done(task)) {
        return UCS_OK;
    }

    if (ucs_unlikely(task->num_forks != pool->num_forks)) {
        uct_replay_error("a forked child cannot finish its parent's copy");
        return UCS_ERR_CANCELED;
    }

    if (uct_replay_host_pool_has_tasks(pool)) {
        stream->has_used_caller = 1;
        pthread_mutex_lock(&pool->lock);
        if (!ucs_list_is_empty(&pool->tasks)) {
            uct_replay_host_pool_copy_chunk(pool);
        }
        pthread_mutex_unlock(&pool->lock);
    } else if ((++task->num_idle_polls % UCT_REPLAY_HOST_PATIENT_POLLS) == 0) {
        /* The thread that has the chunk may be waiting for this core */
        sched_yield();
    }

    return uct_replay_host_task_is_done(task) ? UCS_OK : UCS_INPROGRESS;
}

/* Refuses while there are chunks to take, since the caller should help with
 * them */
static ucs_status_t uct_replay_host_event_notify(uct_replay_stream_t *stream,
                                                 uct_replay_event_t *event,
                                                 int fd)
{
    uct_replay_host_pool_t *pool = uct_replay_host_pool(stream->device);
    uct_replay_host_task_t *task = ucs_derived_of(event,
                                                  uct_replay_host_task_t);
    ucs_status_t status          = UCS_ERR_BUSY;

    pthread_mutex_lock(&pool->lock);
    if ((pool->num_threads > 0) && ucs_list_is_empty(&pool->tasks) &&
        !uct_replay_host_task_is_done(task)) {
        task->notify_fd = fd;
        status          = UCS_OK;
    }
    pthread_mutex_unlock(&pool->lock);

    return status;
}

static ucs_status_t uct_replay_host_event_create(uct_replay_device_t *device,
                                                 uct_replay_event_t **event_p)
{
    uct_replay_host_task_t *task = uct_replay_calloc(sizeof(*task), "an event");

    if (task == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    task->super.device = device;
    *event_p           = &task->super;
    return UCS_OK;
}

static void uct_replay_host_event_destroy(uct_replay_event_t *event)
{
    free(event);
}

static ucs_status_t
uct_replay_host_stream_create(uct_replay_device_t *device,
                              uct_replay_stream_t **stream_p)
{
    uct_replay_stream_t *stream = uct_replay_calloc(sizeof(*stream),
                                                    "a stream");

    if (stream == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    stream->device = device;
    *stream_p      = stream;
    return UCS_OK;
}

static void uct_replay_host_stream_destroy(uct_replay_stream_t *stream)
{
    uct_replay_host_pool_t *pool = uct_replay_host_pool(stream->device);

    /* A thread signals the eventfd under the lock, after its task is done. Wait
     * for that, because the caller may close the fd next. */
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    free(stream);
}

static ucs_status_t
uct_replay_host_device_open(const uct_replay_context_t *context,
                            const uct_replay_device_config_t *config,
                            uct_replay_device_t **device_p)
{
    uct_replay_host_pool_t *pool = uct_replay_calloc(
            sizeof(*pool) + (config->copy_threads * sizeof(*pool->threads)),
            "the copy threads");

    if (pool == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    pool->super.engine     = context->engine;
    pool->super.runs_lists = 1;
    pool->max_threads      = config->copy_threads;
    pool->cores            = config->thread_cores;
    uct_replay_host_pool_init(pool);

    *device_p = &pool->super;
    return UCS_OK;
}

static void uct_replay_host_device_close(uct_replay_device_t *device)
{
    uct_replay_host_pool_t *pool = uct_replay_host_pool(device);
    unsigned i;

    pthread_mutex_lock(&pool->lock);
    pool->is_closing = 1;
    pthread_cond_broadcast(&pool->wakeup);
    pthread_mutex_unlock(&pool->lock);

    for (i = 0; i < pool->num_threads; ++i) {
        pthread_join(pool->threads[i], NULL);
    }

    pthread_cond_destroy(&pool->wakeup);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void uct_replay_host_report(const uct_replay_engine_t *engine,
                                   const uct_replay_device_config_t *config,
                                   ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(
            text, "  CPU: copy threads: %u%s\n", config->copy_threads,
            (config->copy_threads > 0) ?
                    "" :
                    "; for some, allow the process more cores "
                    "or set UCX_REPLAY_COPY_COPY_THREADS");
}

const uct_replay_engine_t uct_replay_host_engine = {
    .name           = "host",
    .mem_types      = UCS_BIT(UCS_MEMORY_TYPE_HOST),
    .max_segment    = UCT_REPLAY_HOST_MAX_SEGMENT,
    .plain_type     = UCS_MEMORY_TYPE_HOST,
    .sampler_ops    = &uct_replay_host_sampler_ops,
    .report         = uct_replay_host_report,
    .device_open    = uct_replay_host_device_open,
    .device_close   = uct_replay_host_device_close,
    .stream_create  = uct_replay_host_stream_create,
    .stream_destroy = uct_replay_host_stream_destroy,
    .event_create   = uct_replay_host_event_create,
    .event_destroy  = uct_replay_host_event_destroy,
    .launch         = uct_replay_host_launch,
    .event_query    = uct_replay_host_event_query,
    .event_notify   = uct_replay_host_event_notify};
