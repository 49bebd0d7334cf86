/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Blocking copies by the lingering kernel (kernels/linger.h).
 *
 * UCP delivers each eager message to a GPU with a blocking copy, and starting
 * a DMA takes most of its time. So during a burst of such copies we launch a
 * kernel that waits for the next one. It leaves when it is idle, and when it
 * is old. We never wait long for it to start, and whatever it does not finish
 * is copied by DMA, which is also the only source of errors.
 *
 * While the kernel runs, other processes' kernels wait. If it starts late or
 * is interrupted, then someone else wants the GPU, and we stay away for a time
 * that doubles.
 */

#include "config.h"

#include "gpu.h"

#include "uct/gpu/kernels/linger.h"
#include "util/streaming.h"

#include <endian.h>

/* A copy continues a burst if it starts this soon after the last one started,
 * plus the time that DMA takes for that one at so many bytes a nanosecond */
#define UCT_REPLAY_LINGER_GAP       20000
#define UCT_REPLAY_LINGER_DMA_SPEED 4

/* The copies of a burst before a launch, and those that repay the launch */
#define UCT_REPLAY_LINGER_BURST  2
#define UCT_REPLAY_LINGER_REPAID 3

/* Several times what an unused GPU takes to start the kernel, and to answer */
#define UCT_REPLAY_LINGER_START_WAIT  30000
#define UCT_REPLAY_LINGER_ANSWER_WAIT 100000

/* The pause after a wasted launch and after a late one. Each further one
 * doubles it, up to 20 ms and 1 s. */
#define UCT_REPLAY_LINGER_WASTED_PAUSE 20000ul
#define UCT_REPLAY_LINGER_LATE_PAUSE   1000000ul
#define UCT_REPLAY_LINGER_DOUBLINGS    10

/* This many good launches make up for a late one */
#define UCT_REPLAY_LINGER_LATE_WEIGHT 256

/* The kernel fetches one step of a put while we copy the next */
#define UCT_REPLAY_LINGER_STEP (16 * UCS_KBYTE)

#define UCT_REPLAY_LINGER_POLLS_PER_CHECK 2048

static uct_replay_linger_area_t *
uct_replay_linger_area(const uct_replay_gpu_linger_t *linger)
{
    return linger->area.start;
}

/* Pairs with the fence before the kernel's stores */
static uint32_t uct_replay_linger_load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static uint32_t uct_replay_linger_state(const uct_replay_gpu_linger_t *linger)
{
    return uct_replay_linger_load(&uct_replay_linger_area(linger)->state);
}

static void uct_replay_linger_write(const uct_replay_gpu_linger_t *linger,
                                    unsigned index, uint64_t content)
{
    __atomic_store_n(&uct_replay_linger_area(linger)->words[index],
                     content | ((uint64_t)linger->tag
                                << UCT_REPLAY_LINGER_TAG_SHIFT),
                     __ATOMIC_RELEASE);
}

/* Returns the number of words that the request takes */
static unsigned
uct_replay_linger_write_inline(const uct_replay_gpu_linger_t *linger,
                               const char *data, size_t length)
{
    unsigned index = UCT_REPLAY_LINGER_HEADER_WORDS;
    uint64_t word;

    for (; length > UCT_REPLAY_LINGER_WORD_BYTES;
         length -= UCT_REPLAY_LINGER_WORD_BYTES,
         data   += UCT_REPLAY_LINGER_WORD_BYTES) {
        memcpy(&word, data, sizeof(word));
        uct_replay_linger_write(linger, index++,
                                le64toh(word) &
                                        UCS_MASK(UCT_REPLAY_LINGER_TAG_SHIFT));
    }

    word = 0;
    memcpy(&word, data, length);
    uct_replay_linger_write(linger, index++, le64toh(word));
    return index;
}

static char *uct_replay_linger_buffer(const uct_replay_gpu_linger_t *linger,
                                      uint64_t device_address)
{
    return uct_replay_linger_area(linger)->buffer +
           (device_address % UCT_REPLAY_LINGER_LINE);
}

static void uct_replay_linger_post(uct_replay_gpu_linger_t *linger,
                                   const uct_replay_copy_t *copy, int is_get)
{
    const uint64_t address = is_get ? copy->src : copy->dst;
    const char *data       = (const char *)copy->src;
    unsigned num_words     = UCT_REPLAY_LINGER_HEADER_WORDS;
    size_t ready           = is_get ? copy->length : 0;
    size_t step;

    linger->tag = uct_replay_linger_next_tag(linger->tag);
    if (!is_get && (copy->length <= UCT_REPLAY_LINGER_INLINE_MAX)) {
        num_words = uct_replay_linger_write_inline(linger, data, copy->length);
        ready     = copy->length;
    }

    /* Tags come round again, so leave no old one behind */
    while (linger->num_words > num_words) {
        __atomic_store_n(
                &uct_replay_linger_area(linger)->words[--linger->num_words], 0,
                __ATOMIC_RELAXED);
    }

    linger->num_words = num_words;
    do {
        step = ucs_min(copy->length - ready, UCT_REPLAY_LINGER_STEP);
        uct_replay_streaming_copy(uct_replay_linger_buffer(linger, address) +
                                          ready,
                                  data + ready, step);
        ready += step;
        uct_replay_linger_write(linger, 0, address);
        uct_replay_linger_write(linger, 1,
                                uct_replay_linger_size_word(copy->length, ready,
                                                            is_get));
    } while (ready < copy->length);
}

/* Whether the kernel may still be running. After a fault or a reset it cannot
 * say that it has left. */
static int uct_replay_linger_is_alive(uct_replay_gpu_device_t *device)
{
    const ucs_status_t status = UCT_REPLAY_GPU_CALL(&device->super,
                                                    stream_query,
                                                    device->linger.stream);

    if ((status == UCS_INPROGRESS) || (status == UCS_ERR_UNSUPPORTED)) {
        return 1;
    }

    if (status != UCS_OK) {
        uct_replay_gpu_stream_close(&device->super, device->linger.stream);
        device->linger.stream = NULL;
        device->linger.kernel = NULL;
    }

    return 0;
}

/* Returns zero if the kernel has left without finishing the request */
static int uct_replay_linger_await(uct_replay_gpu_device_t *device)
{
    uct_replay_gpu_linger_t *linger = &device->linger;
    const uint32_t *done_tag        = &uct_replay_linger_area(linger)->done_tag;
    uint64_t late_at                = 0;
    unsigned polls                  = 0;

    while ((uct_replay_linger_load(done_tag) != linger->tag) &&
           (uct_replay_linger_state(linger) != UCT_REPLAY_LINGER_LEFT)) {
        uct_replay_cpu_relax();
        if ((++polls % UCT_REPLAY_LINGER_POLLS_PER_CHECK) != 0) {
            continue;
        }

        late_at          = late_at ?:
                                   (uct_replay_nsec() + UCT_REPLAY_LINGER_ANSWER_WAIT);
        linger->is_late |= (uct_replay_nsec() > late_at);
        if (!uct_replay_linger_is_alive(device)) {
            break;
        }
    }

    return uct_replay_linger_load(done_tag) == linger->tag;
}

/* While the kernel works, fetch the likely source of the next put. Messages
 * arrive in evenly spaced buffers, which are in their sender's cache. */
static void uct_replay_linger_prefetch(uct_replay_gpu_linger_t *linger,
                                       const uct_replay_copy_t *copy)
{
    const uint64_t next = copy->src + (copy->src - linger->last_src);
    size_t offset;

    linger->last_src = copy->src;
    for (offset  = 0; offset < ucs_min(copy->length, UCT_REPLAY_LINGER_STEP);
         offset += UCT_REPLAY_CACHE_LINE) {
        __builtin_prefetch((const void *)(next + offset), 0, 2);
    }
}

static int uct_replay_linger_serve(uct_replay_gpu_device_t *device,
                                   const uct_replay_copy_t *copy, int is_get)
{
    uct_replay_gpu_linger_t *linger = &device->linger;

    uct_replay_linger_post(linger, copy, is_get);
    if (!is_get) {
        uct_replay_linger_prefetch(linger, copy);
    }

    if (!uct_replay_linger_await(device)) {
        return 0;
    }

    if (is_get) {
        memcpy((void *)copy->dst, uct_replay_linger_buffer(linger, copy->src),
               copy->length);
    }

    ++linger->num_served;
    return 1;
}

static uint64_t uct_replay_linger_pause(uint64_t first, unsigned doublings)
{
    return first << ucs_min(doublings, UCT_REPLAY_LINGER_DOUBLINGS);
}

/* Decides when the next launch may be, now that the kernel has left */
static void uct_replay_linger_end(uct_replay_gpu_linger_t *linger, uint64_t now)
{
    const unsigned num_late = linger->lateness / UCT_REPLAY_LINGER_LATE_WEIGHT;

    linger->is_launched = 0;
    if (linger->is_late) {
        linger->retry_at = now +
                           uct_replay_linger_pause(UCT_REPLAY_LINGER_LATE_PAUSE,
                                                   num_late);
        linger->lateness += (num_late < UCT_REPLAY_LINGER_DOUBLINGS) ?
                                    UCT_REPLAY_LINGER_LATE_WEIGHT :
                                    0;
    } else if (linger->num_served < UCT_REPLAY_LINGER_REPAID) {
        linger->retry_at =
                now + uct_replay_linger_pause(UCT_REPLAY_LINGER_WASTED_PAUSE,
                                              linger->num_wasted++);
    } else {
        linger->num_wasted  = 0;
        linger->lateness   -= (linger->lateness > 0);
    }
}

static ucs_status_t uct_replay_linger_open(uct_replay_gpu_device_t *device)
{
    uct_replay_gpu_linger_t *linger = &device->linger;

    if (linger->stream != NULL) {
        return UCS_OK;
    }

    return uct_replay_gpu_area_open(&linger->area, &device->super,
                                    sizeof(uct_replay_linger_area_t)) ?
                   UCT_REPLAY_GPU_CALL(&device->super, stream_create,
                                       &linger->stream) :
                   UCS_ERR_NO_MEMORY;
}

/* Returns zero unless the kernel is running */
static int uct_replay_linger_launch(uct_replay_gpu_device_t *device)
{
    uct_replay_gpu_linger_t *linger = &device->linger;
    uint32_t tag                    = uct_replay_linger_next_tag(linger->tag);
    int delay                       = 0;
    void *arguments[]   = {&linger->area.device_address, &tag, &delay};
    ucs_status_t status = uct_replay_linger_open(device);
    uint64_t late_at;

    if (status == UCS_OK) {
        delay = uct_replay_linger_area(linger)->delay;
        uct_replay_linger_area(linger)->done_tag = 0;
        uct_replay_linger_area(linger)->state    = UCT_REPLAY_LINGER_LAUNCHED;
        status = UCT_REPLAY_GPU_CALL(&device->super, launch, linger->kernel, 1,
                                     1, linger->stream, arguments);
    }

    if (status != UCS_OK) {
        linger->kernel = NULL;
        return 0;
    }

    late_at = uct_replay_nsec() + UCT_REPLAY_LINGER_START_WAIT;
    while ((uct_replay_linger_state(linger) == UCT_REPLAY_LINGER_LAUNCHED) &&
           (uct_replay_nsec() < late_at)) {
        uct_replay_cpu_relax();
    }

    linger->is_launched = 1;
    linger->num_served  = 0;
    linger->is_late     = (uct_replay_linger_state(linger) ==
                       UCT_REPLAY_LINGER_LAUNCHED);
    return !linger->is_late;
}

int uct_replay_gpu_linger_copy(uct_replay_device_t *base,
                               const uct_replay_copy_t *copy,
                               uct_replay_direction_t direction)
{
    uct_replay_gpu_device_t *device = uct_replay_gpu_device(base);
    uct_replay_gpu_linger_t *linger = &device->linger;
    const int is_get                = (direction == UCT_REPLAY_DEVICE_TO_HOST);
    uint64_t now;

    if ((linger->kernel == NULL) || (copy->length > UCT_REPLAY_LINGER_MAX)) {
        return 0;
    }

    now                  = uct_replay_nsec();
    linger->burst_length = (now < linger->burst_end) ?
                                   (linger->burst_length + 1) :
                                   0;
    linger->burst_end    = now + UCT_REPLAY_LINGER_GAP +
                        (copy->length / UCT_REPLAY_LINGER_DMA_SPEED);

    if (linger->is_launched) {
        if (uct_replay_linger_state(linger) != UCT_REPLAY_LINGER_LEFT) {
            if (linger->is_late) {
                return 0;
            }

            if (uct_replay_linger_serve(device, copy, is_get)) {
                return 1;
            }
        }

        uct_replay_linger_end(linger, now);
    }

    return (linger->kernel != NULL) &&
           (linger->burst_length >= UCT_REPLAY_LINGER_BURST) &&
           (now >= linger->retry_at) && uct_replay_linger_launch(device) &&
           uct_replay_linger_serve(device, copy, is_get);
}

void uct_replay_gpu_linger_cleanup(uct_replay_gpu_device_t *device)
{
    uct_replay_gpu_stream_close(&device->super, device->linger.stream);
    uct_replay_gpu_area_close(&device->linger.area);
}
