/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The memory domains.
 *
 * A UCT program sees one, and each of its registrations is the program's own.
 * UCP also registers the buffers of messages, and needs the domain of a lane to
 * be cacheable. It keeps a cached registration long after the program has
 * finished with the memory, and serves ucp_mem_map from the same cache, so such
 * a registration must not pin. UCP therefore sees two domains: a cacheable one,
 * and one that only ucp_mem_map and UCP's own buffer pools reach.
 */

#ifndef UCT_REPLAY_MD_H_
#define UCT_REPLAY_MD_H_

#include "uct/abi/compat.h"

/* UCP's two are listed in this order, which rkey.c relies on */
typedef enum {
    UCT_REPLAY_MD_UCT,
    /* Pins, shares and allocates for UCP. Its interface carries nothing. */
    UCT_REPLAY_MD_UCP_MAPPINGS,
    /* Has the interface that UCP uses. Its registrations are only keys. */
    UCT_REPLAY_MD_UCP_CACHED,
    UCT_REPLAY_MD_NUM_ROLES
} uct_replay_md_role_t;

typedef struct {
    struct uct_md super;
    uct_replay_md_role_t role;
    uint64_t cached_types; /* the memory types that UCP may cache */
    int shares_allocations;
    int leaves_staging; /* to UCX's own transports */
} uct_replay_md_t;

static inline uct_replay_md_role_t uct_replay_md_role(uct_md_h md)
{
    return ucs_derived_of(md, uct_replay_md_t)->role;
}

/**
 * List the domains for whoever has called uct_component_query.
 */
ucs_status_t uct_replay_md_list(uct_md_resource_desc_t **resources_p,
                                unsigned *num_resources_p);

ucs_status_t uct_replay_md_open(uct_component_t *component, const char *name,
                                const uct_md_config_t *config, uct_md_h *md_p);

/**
 * Warn if UCP opens a worker with only the first of its two domains.
 */
void uct_replay_md_check_pair(void);

extern uct_md_ops_t uct_replay_md_ops;

#endif
