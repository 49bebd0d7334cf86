/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "settings.h"

#include "cores.h"
#include "parser.h"

#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

/* Enough to fill a PCIe 5 x16 link from cold memory */
#define UCT_REPLAY_AUTO_THREADS 8

#define UCT_REPLAY_SETTING(_name) \
    offsetof(uct_replay_iface_config_t, settings._name)

/* clang-format off */
static const ucs_config_key_field_t uct_replay_bandwidth_keys[] = {
    {"h2d", "host to device",
     UCT_REPLAY_SETTING(bandwidth[UCT_REPLAY_HOST_TO_DEVICE])},
    {"d2h", "device to host",
     UCT_REPLAY_SETTING(bandwidth[UCT_REPLAY_DEVICE_TO_HOST])},
    {"d2d", "device to device",
     UCT_REPLAY_SETTING(bandwidth[UCT_REPLAY_DEVICE_TO_DEVICE])},
    {"h2h", "host to host",
     UCT_REPLAY_SETTING(bandwidth[UCT_REPLAY_HOST_TO_HOST])},
    {NULL}
};

static const ucs_config_key_value_param_t uct_replay_bandwidth_param = {
    {ucs_config_sscanf_bw, ucs_config_sprintf_bw, ucs_config_clone_double,
     ucs_config_release_nop, ucs_config_help_generic, ucs_config_doc_nop,
     "a positive bandwidth such as 25GBs"},
    uct_replay_bandwidth_keys
};

ucs_config_field_t uct_replay_md_config_table[] = {
    {"ENABLE", "n",
     "Offer the transport even if UCX_TLS does not name it.",
     offsetof(uct_replay_md_config_t, enable), UCT_REPLAY_CONFIG_TYPE_BOOL},

    {"ENGINE", "auto",
     "The GPU engine of the process. \"auto\" is rocm if the program has loaded HIP,\n"
     "and otherwise the first engine that has a device.",
     offsetof(uct_replay_md_config_t, engine),
     UCT_REPLAY_CONFIG_TYPE_ENUM(uct_replay_engine_choices)},

    {"SHARE_ALLOC", "y",
     "Allocate host memory that peers can map. A forked child then shares that\n"
     "memory too, instead of getting its own copy.",
     offsetof(uct_replay_md_config_t, share_alloc), UCT_REPLAY_CONFIG_TYPE_BOOL},

    {NULL}
};

ucs_config_field_t uct_replay_iface_config_table[] = {
    {"", "", NULL, offsetof(uct_replay_iface_config_t, super),
     UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},

    {"MAX_POLL", "1024",
     "Maximal number of operations, flushes and active messages that one progress\n"
     "call completes. It is divided evenly among the stream queues.",
     UCT_REPLAY_SETTING(max_poll),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.min = 1, .max = 1 << 24)},

    {"MAX_EVENTS", "256",
     "Maximal number of batches in flight. Each batch holds an event. At the limit,\n"
     "operations return UCS_ERR_NO_RESOURCE.",
     UCT_REPLAY_SETTING(max_events),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.min = 1, .max = 1 << 16)},

    {"BW", "25GBs,h2h:12GBs",
     "Bandwidth estimate that UCP uses to choose protocols and lanes. A value\n"
     "without a key applies to every direction that is not listed.",
     0,
     {uct_replay_parser_read_bandwidths, ucs_config_sprintf_key_value,
      ucs_config_clone_key_value, ucs_config_release_key_value,
      ucs_config_help_key_value, ucs_config_doc_key_value,
      &uct_replay_bandwidth_param}},

    {"COPY_THREADS", "auto",
     "Number of threads that copy host memory for a worker, in addition to the\n"
     "thread that calls progress. \"auto\" is one less than the number of cores in\n"
     "the affinity mask, or in this rank's share of an MPI job's, up to "
     UCS_PP_MAKE_STRING(UCT_REPLAY_AUTO_THREADS) ".",
     UCT_REPLAY_SETTING(copy_threads),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.max = 256, .has_auto = 1)},

    {"UNBIND_THREADS", "n",
     "If an MPI rank is bound to less than its share of the job's cores, let its\n"
     "copy threads run on all of those.",
     UCT_REPLAY_SETTING(unbind_threads), UCT_REPLAY_CONFIG_TYPE_BOOL},

    {"BATCH_SIZE", "2M",
     "A batch that reaches this size is launched without waiting for progress.",
     UCT_REPLAY_SETTING(batch_size),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.min = 1, .max = UCS_GBYTE, .is_bytes = 1)},

    {"DMA_THRESH", "512K",
     "A contiguous extent of at least this size is copied by DMA, not by the kernel.",
     UCT_REPLAY_SETTING(dma_thresh),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.max = 1024 * UCS_GBYTE, .is_bytes = 1)},

    {"KERNEL", "try",
     "Use the copy kernel for many small copies.\n"
     " y   - fail an operation if the kernel cannot load.\n"
     " try - use DMA if the kernel cannot load.\n"
     " n   - always use DMA.",
     UCT_REPLAY_SETTING(kernel), UCT_REPLAY_CONFIG_TYPE_TERNARY},

    {"KERNEL_BLOCKS", "16",
     "Maximal number of thread blocks, of 512 threads each, for a kernel that reads\n"
     "or writes host memory. A sampler's kernel takes twice as many. Fewer blocks\n"
     "leave more of the GPU to the program.",
     UCT_REPLAY_SETTING(kernel_blocks),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.min = 1, .max = 1024)},

    {"LINGER", "y",
     "During a burst of small blocking copies, such as UCP's eager messages, keep a\n"
     "kernel waiting for the next one instead of starting a DMA for each.",
     UCT_REPLAY_SETTING(linger), UCT_REPLAY_CONFIG_TYPE_BOOL},

    {"STAGING_SIZE", "32M",
     "Size of a worker's pinned staging buffer, which holds pageable data and the\n"
     "kernels' lists of copies. It is allocated on first use.",
     UCT_REPLAY_SETTING(staging_size),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.min = UCS_MBYTE, .max = 4 * UCS_GBYTE,
                                  .is_bytes = 1)},

    {"STAGING_THRESH", "128K",
     "A copy from pageable memory to a GPU bypasses the staging buffer and goes\n"
     "straight to the driver if it is smaller than this and alone in its queue.",
     UCT_REPLAY_SETTING(staging_thresh),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.max = UCS_GBYTE, .is_bytes = 1)},

    {"SHARE_MAX", "8G",
     "Size of the largest unregistered shared mapping, as under MPI, that a peer\n"
     "maps and pins whole. Data in a larger mapping is copied.",
     UCT_REPLAY_SETTING(share_max),
     UCT_REPLAY_CONFIG_TYPE_RANGE(.max = 64 * UCS_TBYTE, .is_bytes = 1)},

    {"DIRECT", "y",
     "If a peer does not answer a put or get promptly, read or write its host\n"
     "memory without its help.",
     UCT_REPLAY_SETTING(direct), UCT_REPLAY_CONFIG_TYPE_BOOL},

    {NULL}
};
/* clang-format on */

uct_replay_device_config_t
uct_replay_settings_device_config(const uct_replay_settings_t *settings)
{
    uct_replay_device_config_t config = {.copy_threads = settings->copy_threads,
                                         .kernel_blocks =
                                                 settings->kernel_blocks,
                                         .use_kernel = settings->kernel,
                                         .lingers    = settings->linger};
    const unsigned num_cores = uct_replay_cores_share(settings->unbind_threads,
                                                      &config.thread_cores);

    if (settings->copy_threads == UCS_ULUNITS_AUTO) {
        config.copy_threads = ucs_min(num_cores - 1, UCT_REPLAY_AUTO_THREADS);
    }

    return config;
}
