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
void uct_md_mem_elem_release(void)
{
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
