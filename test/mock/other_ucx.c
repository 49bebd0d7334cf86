/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* When preloaded, this makes UCX look like one that the plugin does not
 * support: a later release, a build with statistics, or a fork with other
 * layouts. */

#include "config.h"

#include "uct/abi/uct_private.h"

#ifdef OTHER_UCX_IS_NEWER
/* So that it is linked with the libuct that it speaks for */
const void *const other_ucx_libuct = uct_component_register;

void ucp_get_version(unsigned *major_p, unsigned *minor_p, unsigned *patch_p)
{
    *major_p = 1;
    *minor_p = UCT_REPLAY_UCX_NEWEST + 1;
    *patch_p = 0;
}
#elif defined(OTHER_UCX_HAS_STATS)
void ucs_stats_node_alloc(void)
{
}
#else
static void UCS_F_CTOR other_ucx_init(void)
{
    UCS_CLASS_NAME(uct_base_iface_t).size += sizeof(void *);
}
#endif
