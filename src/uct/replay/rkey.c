/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "rkey.h"

#include "md.h"
#include "uct/replay/api/bounds.h"
#include "uct/replay/mem/region.h"
#include "uct/replay/peer/tx.h"
#include "util/util.h"

#include <string.h>

typedef struct {
    const void *address;
    size_t length;
    uint64_t key;
} uct_replay_key_request_t;

_Static_assert(sizeof(uct_replay_packed_key_t) <= UCT_REPLAY_KEY_ROOM,
               "a key fits");

static _Thread_local uct_replay_key_request_t uct_replay_last_mapping;

/* Returns zero unless this thread has just packed a mapping of this range */
static uint64_t uct_replay_take_mapping_key(const void *address, size_t length)
{
    const uct_replay_key_request_t last = uct_replay_last_mapping;

    uct_replay_last_mapping.key = 0;
    return ((last.address == address) && (last.length == length) &&
            (uct_replay_region_find(last.key) != NULL)) ?
                   last.key :
                   0;
}

ucs_status_t
uct_replay_mkey_pack(uct_md_h md, uct_mem_h memh, void *address, size_t length,
                     const uct_md_mkey_pack_params_t *params, void *buffer)
{
    const uct_replay_region_t *region = memh;
    uct_replay_packed_key_t packed;
    size_t offset;

    if ((region == NULL) || (region->key == 0)) {
        uct_replay_error("cannot pack a key: %p is no memory handle", memh);
        return UCS_ERR_INVALID_PARAM;
    }

    /* UCP packs the two keys of a mapping one after the other. Give the peer
     * the key of the mapping itself, which has its exact range and access and
     * ends with ucp_mem_unmap. */
    if (uct_replay_md_role(md) == UCT_REPLAY_MD_UCP_MAPPINGS) {
        uct_replay_last_mapping = (uct_replay_key_request_t){address, length,
                                                             region->key};
        return UCS_OK;
    }

    packed = (uct_replay_packed_key_t){uct_replay_process_id(), region->key};
    if (uct_replay_md_role(md) == UCT_REPLAY_MD_UCP_CACHED) {
        packed.key = uct_replay_take_mapping_key(address, length) ?:
                                                                    region->key;
    }

    /* Prefetch small buffers: in a rendezvous, the peer reads them right after
     * we pack the key */
    if ((region->mem.type == UCS_MEMORY_TYPE_HOST) &&
        (length <= UCT_REPLAY_INLINE_MAX)) {
        for (offset = 0; offset < length; offset += UCT_REPLAY_CACHE_LINE) {
            __builtin_prefetch(UCS_PTR_BYTE_OFFSET(address, offset), 0, 2);
        }
    }

    memcpy(buffer, &packed, sizeof(packed));
    return UCS_OK;
}

ucs_status_t uct_replay_rkey_unpack(uct_component_t *component,
                                    const void *buffer,
                                    const uct_rkey_unpack_params_t *params,
                                    uct_rkey_t *rkey_p, void **handle_p)
{
    uct_replay_packed_key_t packed;

    memcpy(&packed, buffer, sizeof(packed));
    if (!uct_replay_key_is_possible(packed.key)) {
        uct_replay_error("cannot unpack a key: 0x%lx is none of replay_copy's",
                         packed.key);
        return UCS_ERR_INVALID_PARAM;
    }

    *rkey_p   = packed.key ^ uct_replay_key_mask(packed.process_id);
    *handle_p = NULL;
    return UCS_OK;
}

ucs_status_t uct_replay_rkey_release(uct_component_t *component,
                                     uct_rkey_t rkey, void *handle)
{
    return UCS_OK;
}
