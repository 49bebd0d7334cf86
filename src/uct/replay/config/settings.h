/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The transport's settings, and their UCS configuration tables */

#ifndef UCT_REPLAY_SETTINGS_H_
#define UCT_REPLAY_SETTINGS_H_

#include "uct/abi/uct_private.h"
#include "uct/engine/engine.h"

#define UCT_REPLAY_CONFIG_PREFIX "REPLAY_COPY_"

typedef struct {
    int enable;
    int share_alloc;
    unsigned engine;
} uct_replay_md_config_t;

/* The table in settings.c documents each member */
typedef struct {
    size_t max_poll;
    size_t max_events;
    size_t copy_threads;
    size_t batch_size;
    size_t dma_thresh;
    size_t staging_size;
    size_t staging_thresh;
    size_t share_max;
    size_t kernel_blocks;
    int kernel;
    int linger;
    int unbind_threads;
    int direct;
    double bandwidth[UCT_REPLAY_NUM_DIRECTIONS];
} uct_replay_settings_t;

typedef struct {
    uct_iface_config_t super;
    uct_replay_settings_t settings;
} uct_replay_iface_config_t;

extern ucs_config_field_t uct_replay_md_config_table[];
extern ucs_config_field_t uct_replay_iface_config_table[];

/**
 * @return The settings that an engine needs, with "auto" resolved.
 */
uct_replay_device_config_t
uct_replay_settings_device_config(const uct_replay_settings_t *settings);

#endif
