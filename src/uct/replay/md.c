/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory domain: detection, registration, allocation and keys */

#include "config.h"

#include "md.h"

#include "uct/replay/mem/alloc.h"
#include "uct/replay/mem/resolve.h"
#include "uct/replay/sched/lock.h"
#include "uct/replay/peer/tx.h"
#include "uct/replay/config/settings.h"
#include "uct/replay/config/builtin.h"
#include "util/util.h"

#include <string.h>
#include <unistd.h>

/* The cost of a registration that UCP makes by itself, which pins nothing */
#define UCT_REPLAY_REG_COST_SEC 200e-9

typedef struct {
    struct uct_md super;
    int shares_allocations;
} uct_replay_md_t;

typedef struct {
    uint64_t process_id;
    uint64_t key;
} uct_replay_packed_key_t;

_Static_assert(sizeof(uct_replay_packed_key_t) <= UCT_REPLAY_KEY_ROOM,
               "a key fits");

static ucs_log_level_t uct_replay_md_log_level(uint64_t flags)
{
    return (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) ? UCS_LOG_LEVEL_DIAG :
                                                   UCS_LOG_LEVEL_ERROR;
}

static ucs_status_t uct_replay_md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    const uint64_t types = uct_replay_engine_mem_types();

    uct_md_base_md_query(attr);
    attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_NEED_RKEY |
                  UCT_MD_FLAG_INVALIDATE | UCT_MD_FLAG_INVALIDATE_RMA |
                  UCT_MD_FLAG_MEMTYPE_COPY;
    attr->max_alloc              = UCT_REPLAY_MAX_LENGTH;
    attr->max_reg                = UCT_REPLAY_MAX_LENGTH;
    attr->reg_mem_types          = types;
    attr->reg_nonblock_mem_types = types;
    attr->alloc_mem_types        = types;
    attr->access_mem_types       = types;
    attr->detect_mem_types       = types & ~UCS_BIT(UCS_MEMORY_TYPE_HOST);
    /* A cached registration would keep its pin after ucp_mem_unmap */
    attr->cache_mem_types  = 0;
    attr->reg_cost         = ucs_linear_func_make(UCT_REPLAY_REG_COST_SEC, 0);
    attr->rkey_packed_size = sizeof(uct_replay_packed_key_t);
    return UCS_OK;
}

/* UCP sets HIDE_ERRORS when it registers a message's buffer without being
 * asked. It may keep such a registration indefinitely, so we must not pin for
 * it. */
static int uct_replay_md_is_implicit(uint64_t flags)
{
    return (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) &&
           !(flags & UCT_MD_MEM_FLAG_LOCK);
}

static ucs_status_t
uct_replay_md_pin(uct_replay_region_t *region, uint64_t flags)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    const ucs_log_level_t log_level   = uct_replay_md_log_level(flags);
    uct_replay_context_t context;
    ucs_status_t status;

    if (engine == NULL) {
        return UCS_OK;
    }

    status = (flags & UCT_MD_MEM_FLAG_NONBLOCK) ?
                     UCS_ERR_NO_ELEM :
                     engine->gpu->context_find(&context);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_ELEM)) {
        return status;
    }

    status = uct_replay_pin_add(&region->pin, region->start, region->end,
                                (status == UCS_OK) ? &context : NULL,
                                log_level);
    if (status != UCS_OK) {
        uct_replay_log(log_level,
                       "cannot pin %p..%p, which must be mapped, writable and "
                       "not a file on disk; copies work without registration",
                       (void *)region->start, (void *)region->end);
        return status;
    }

    region->is_pinned = 1;
    return UCS_OK;
}

static ucs_status_t
uct_replay_md_add_region(uct_md_h md, uint64_t start, size_t length,
                         const uct_replay_mem_t *mem, uint64_t flags,
                         uct_replay_region_t **region_p)
{
    uct_replay_region_t *region;
    ucs_status_t status;

    status = uct_replay_region_get(md, &region);
    if (status != UCS_OK) {
        return status;
    }

    region->start = start;
    region->end   = start + length;
    region->mem   = *mem;
    if (mem->type == UCS_MEMORY_TYPE_HOST) {
        uct_replay_mem_set_host(&region->mem, region->start, region->end);
    }

    if ((mem->type == UCS_MEMORY_TYPE_HOST) &&
        !uct_replay_md_is_implicit(flags)) {
        status = uct_replay_md_pin(region, flags);
        if (status != UCS_OK) {
            uct_replay_region_put(region);
            return status;
        }

        uct_replay_share_offer(&region->offer, region->start, region->end);
        region->is_offered = 1;
    }

    uct_replay_region_open(region, flags);
    *region_p = region;
    return UCS_OK;
}

static ucs_status_t
uct_replay_md_mem_reg(uct_md_h md, void *address, size_t length,
                      const uct_md_mem_reg_params_t *params, uct_mem_h *memh_p)
{
    const uint64_t flags = (params->field_mask & UCT_MD_MEM_REG_FIELD_FLAGS) ?
                                   params->flags :
                                   0;
    uct_replay_mem_t mem;
    ucs_status_t status;

    if (!uct_replay_range_is_valid((uintptr_t)address, length)) {
        uct_replay_log(uct_replay_md_log_level(flags),
                       "cannot register %zu bytes at %p: no such range", length,
                       address);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_replay_engine_mem_query((uintptr_t)address, length, &mem);
    if (status != UCS_OK) {
        return status;
    }

    return uct_replay_md_add_region(md, (uintptr_t)address, length, &mem, flags,
                                    (uct_replay_region_t **)memh_p);
}

/* When UCP allocates or queries GPU memory, cuda_copy makes cudaMemcpy
 * synchronous in that context. MPI programs fill their buffers with cudaMemcpy
 * and rely on that, so we do the same. */
static void uct_replay_md_sync_copies(const uct_replay_mem_t *mem)
{
    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        (mem->context.engine->gpu->context_sync_copies != NULL)) {
        mem->context.engine->gpu->context_sync_copies(&mem->context);
    }
}

static ucs_status_t
uct_replay_md_mem_alloc(uct_md_h md, size_t *length_p, void **address_p,
                        ucs_memory_type_t type,
                        UCT_REPLAY_COMPAT_SYS_DEV_PARAM unsigned flags,
                        const char *name, uct_mem_h *memh_p)
{
    const ucs_log_level_t log_level = uct_replay_md_log_level(flags);
    uct_replay_region_t *region;
    uct_replay_mem_t mem;
    ucs_status_t status;
    uct_replay_context_t context;
    int file = -1;

    if (!(uct_replay_engine_mem_types() & UCS_BIT(type))) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* UCP allocates a byte just to plan its protocols, even in a process that
     * will never use the GPU. That must not start a context. */
    if ((type != UCS_MEMORY_TYPE_HOST) && uct_replay_md_is_implicit(flags) &&
        (uct_replay_engine_gpu()->gpu->context_find(&context) != UCS_OK)) {
        return UCS_ERR_NO_DEVICE;
    }

    status = uct_replay_alloc(
            type, UCT_REPLAY_COMPAT_SYS_DEV, *length_p, log_level, &mem,
            ucs_derived_of(md, uct_replay_md_t)->shares_allocations ? &file :
                                                                      NULL);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_md_add_region(md, mem.start, *length_p, &mem,
                                      flags | UCT_MD_MEM_FLAG_LOCK, &region);
    if (status != UCS_OK) {
        uct_replay_free(&mem);
        if (file >= 0) {
            close(file);
        }
        return status;
    }

    uct_replay_md_sync_copies(&mem);
    region->file         = file;
    region->is_allocated = 1;
    *address_p           = (void *)mem.start;
    *memh_p              = region;
    return UCS_OK;
}

static ucs_status_t uct_replay_md_remove_region(uct_replay_region_t *region)
{
    ucs_status_t status = UCS_OK;

    uct_replay_sched_revoke_region(region);
    if (region->is_offered) {
        uct_replay_share_withdraw(&region->offer);
    }

    if (region->file >= 0) {
        close(region->file);
    }

    if (region->is_pinned) {
        status = uct_replay_pin_remove(&region->pin);
    }

    uct_replay_region_put(region);
    return status;
}

static ucs_status_t
uct_replay_md_check_memh(const uct_replay_region_t *region, int is_allocated)
{
    if ((region == NULL) || (region->key == 0) ||
        (region->is_allocated != is_allocated)) {
        uct_replay_error("%p is not the handle of %s memory", region,
                         is_allocated ? "allocated" : "registered");
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_md_mem_free(uct_md_h md, uct_mem_h memh)
{
    uct_replay_region_t *region = memh;
    ucs_status_t status, free_status;
    uct_replay_mem_t mem;

    status = uct_replay_md_check_memh(region, 1);
    if (status != UCS_OK) {
        return status;
    }

    mem         = region->mem;
    status      = uct_replay_md_remove_region(region);
    free_status = uct_replay_free(&mem);
    return (status != UCS_OK) ? status : free_status;
}

static ucs_status_t
uct_replay_md_mem_dereg(uct_md_h md, const uct_md_mem_dereg_params_t *params)
{
    uct_replay_region_t *region =
            (params->field_mask & UCT_MD_MEM_DEREG_FIELD_MEMH) ? params->memh :
                                                                 NULL;
    ucs_status_t status;

    status = uct_replay_md_check_memh(region, 0);
    if (status == UCS_OK) {
        status = uct_replay_md_remove_region(region);
    }

    /* Peers are already locked out, so an invalidation is complete at once */
    if ((status == UCS_OK) &&
        ucs_test_all_flags(params->field_mask,
                           UCT_MD_MEM_DEREG_FIELD_FLAGS |
                                   UCT_MD_MEM_DEREG_FIELD_COMPLETION) &&
        (params->flags & UCT_MD_MEM_DEREG_FLAG_INVALIDATE)) {
        uct_replay_invoke_completion(params->comp);
    }

    return status;
}

static ucs_status_t uct_replay_md_identify(const void *address, size_t length,
                                           uct_replay_mem_t *mem)
{
    const ucs_status_t status = uct_replay_engine_mem_query((uintptr_t)address,
                                                            length, mem);

    if (status == UCS_OK) {
        uct_replay_md_sync_copies(mem);
    }

    return status;
}

static ucs_status_t uct_replay_md_mem_query(uct_md_h md, const void *address,
                                            size_t length,
                                            uct_replay_mem_attr_t *attr)
{
    const uint64_t field_mask = attr->field_mask;
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = uct_replay_md_identify(address, length, &mem);
    if (status != UCS_OK) {
        return status;
    }

    /* UCP takes the first MD's answer, and memory that looks like the host's to
     * us may be another MD's device memory */
    if (mem.type == UCS_MEMORY_TYPE_HOST) {
        return UCS_ERR_INVALID_ADDR;
    }

    *attr            = uct_replay_mem_announce(&mem);
    attr->field_mask = field_mask;

    /* Report the range that was asked about, as cuda_copy does and UCX's own
     * tests expect */
    if (mem.type == UCS_MEMORY_TYPE_CUDA_MANAGED) {
        attr->base_address = (void *)address;
        attr->alloc_length = length;
    }

    return UCS_OK;
}

static ucs_status_t uct_replay_md_detect(uct_md_h md, const void *address,
                                         size_t length,
                                         ucs_memory_type_t *type_p)
{
    uct_replay_mem_t mem;
    ucs_status_t status;

    status = uct_replay_md_identify(address, length, &mem);
    if (status == UCS_OK) {
        *type_p = mem.type;
    }

    return status;
}

static ucs_status_t
uct_replay_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *address,
                        size_t length, const uct_md_mkey_pack_params_t *params,
                        void *buffer)
{
    const uct_replay_region_t *region = memh;
    uct_replay_packed_key_t packed;
    size_t offset;

    if ((region == NULL) || (region->key == 0)) {
        uct_replay_error("cannot pack a key: %p is no memory handle", memh);
        return UCS_ERR_INVALID_PARAM;
    }

    /* Prefetch small buffers: in a rendezvous, the peer reads them right after
     * we pack the key */
    if ((region->mem.type == UCS_MEMORY_TYPE_HOST) &&
        (length <= UCT_REPLAY_INLINE_MAX)) {
        for (offset = 0; offset < length; offset += UCT_REPLAY_CACHE_LINE) {
            __builtin_prefetch(UCS_PTR_BYTE_OFFSET(address, offset), 0, 2);
        }
    }

    packed = (uct_replay_packed_key_t){uct_replay_process_id(), region->key};
    memcpy(buffer, &packed, sizeof(packed));
    return UCS_OK;
}

ucs_status_t
uct_replay_rkey_unpack(uct_component_t *component, const void *buffer,
                       UCT_REPLAY_COMPAT_UNPACK_PARAMS uct_rkey_t *rkey_p,
                       void **handle_p)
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

static void uct_replay_md_close(uct_md_h md)
{
    /* Drop leftover registrations with their pins. Their memory is not freed,
     * because the program may still use it. */
    unsigned count = uct_replay_region_for_each(md,
                                                uct_replay_md_remove_region);

    if (count > 0) {
        uct_replay_log(UCS_LOG_LEVEL_DIAG,
                       "the memory domain was closed with %u registrations",
                       count);
    }

    free(md);
}

static uct_md_ops_t uct_replay_md_ops = {
    .close              = uct_replay_md_close,
    .query              = uct_replay_md_query,
    .mem_alloc          = uct_replay_md_mem_alloc,
    .mem_free           = uct_replay_md_mem_free,
    .mem_advise         = ucs_empty_function_return_unsupported,
    .mem_reg            = uct_replay_md_mem_reg,
    .mem_dereg          = uct_replay_md_mem_dereg,
    .mem_query          = uct_replay_md_mem_query,
    .mkey_pack          = uct_replay_md_mkey_pack,
    .mem_attach         = ucs_empty_function_return_unsupported,
    .detect_memory_type = uct_replay_md_detect,
    UCT_REPLAY_COMPAT_MD_OPS};

ucs_status_t uct_replay_md_open(uct_component_t *component, const char *name,
                                const uct_md_config_t *config, uct_md_h *md_p)
{
    const uct_replay_md_config_t *settings =
            (const uct_replay_md_config_t *)config;
    uct_replay_md_t *md = uct_replay_calloc(sizeof(*md), "a memory domain");

    if (md == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_replay_engine_choose(settings->engine);
    uct_replay_builtin_ensure_detection();

    md->super              = (struct uct_md){&uct_replay_md_ops, component};
    md->shares_allocations = settings->share_alloc;
    *md_p                  = &md->super;
    return UCS_OK;
}
