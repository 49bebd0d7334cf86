/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory domain: detection, registration and allocation */

#include "config.h"

#include "md.h"

#include "rkey.h"
#include "ucs/tls_name.h"
#include "uct/abi/abi.h"
#include "uct/replay/config/builtin.h"
#include "uct/replay/config/select.h"
#include "uct/replay/config/settings.h"
#include "uct/replay/mem/alloc.h"
#include "uct/replay/mem/key_table.h"
#include "uct/replay/mem/resolve.h"
#include "uct/replay/mem/unmap.h"
#include "uct/replay/sched/lock.h"
#include "util/fork.h"
#include "util/util.h"

#include <string.h>
#include <unistd.h>

/* The cost of a registration that UCP caches, which pins nothing */
#define UCT_REPLAY_REG_COST_SEC 200e-9

#define UCT_REPLAY_WRITE_ACCESS \
    (UCT_MD_MEM_ACCESS_REMOTE_PUT | UCT_MD_MEM_ACCESS_REMOTE_ATOMIC | \
     UCT_MD_MEM_ACCESS_LOCAL_WRITE)

static const uct_md_resource_desc_t uct_replay_md_resources[] = {
    [UCT_REPLAY_MD_UCT]          = {UCT_REPLAY_NAME},
    [UCT_REPLAY_MD_UCP_MAPPINGS] = {"replay_mapped"},
    [UCT_REPLAY_MD_UCP_CACHED]   = {"replay_cached"}};

static atomic_int uct_replay_md_has_opened_cached;

static ucs_log_level_t uct_replay_md_log_level(uint64_t flags)
{
    return (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) ? UCS_LOG_LEVEL_DIAG :
                                                   UCS_LOG_LEVEL_ERROR;
}

static ucs_status_t uct_replay_md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    const uct_replay_md_role_t role = uct_replay_md_role(md);
    const uint64_t types            = uct_replay_engine_mem_types();

    uct_md_base_md_query(attr);
    attr->flags                  = UCT_MD_FLAG_REG;
    attr->max_reg                = UCT_REPLAY_MAX_LENGTH;
    attr->reg_mem_types          = types;
    attr->reg_nonblock_mem_types = types;
    attr->cache_mem_types = ucs_derived_of(md, uct_replay_md_t)->cached_types;
    attr->reg_cost        = ucs_linear_func_make(UCT_REPLAY_REG_COST_SEC, 0);

    if (role != UCT_REPLAY_MD_UCP_CACHED) {
        attr->flags           |= UCT_MD_FLAG_ALLOC;
        attr->max_alloc        = UCT_REPLAY_MAX_LENGTH;
        attr->alloc_mem_types  = types;
    }

    if (role != UCT_REPLAY_MD_UCP_MAPPINGS) {
        attr->flags |= UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_INVALIDATE |
                       UCT_MD_FLAG_INVALIDATE_RMA | UCT_MD_FLAG_MEMTYPE_COPY;
        attr->access_mem_types = types;
        attr->detect_mem_types = types & ~UCS_BIT(UCS_MEMORY_TYPE_HOST);
        attr->rkey_packed_size = sizeof(uct_replay_packed_key_t);
    }

    /* UCP aborts if three transports offer to do its staging copies. It still
     * sends GPU memory through one that only registers such memory. */
    if (ucs_derived_of(md, uct_replay_md_t)->leaves_staging) {
        attr->flags            |= UCT_MD_FLAG_NEED_MEMH;
        attr->access_mem_types  = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    }

    return UCS_OK;
}

/* Pins a region now if the program has a GPU context, and otherwise at the
 * first GPU transfer. Takes the right to write out of *flags_p if the memory
 * turns out to be read-only. */
static ucs_status_t
uct_replay_md_pin(uct_replay_region_t *region, uint64_t *flags_p)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    uct_replay_context_t context;
    ucs_status_t status;

    if (engine == NULL) {
        return UCS_OK;
    }

    status = (*flags_p & UCT_MD_MEM_FLAG_NONBLOCK) ?
                     UCS_ERR_NO_ELEM :
                     engine->gpu->context_find(&context);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_ELEM)) {
        return status;
    }

    if ((status == UCS_OK) &&
        !uct_replay_is_mapped(region->start, region->end)) {
        uct_replay_log(uct_replay_md_log_level(*flags_p),
                       "cannot register %p..%p: not all of it is mapped",
                       (void *)region->start, (void *)region->end);
        return UCS_ERR_INVALID_ADDR;
    }

    uct_replay_pin_add(&region->pin, region->start, region->end, NULL,
                       UCS_LOG_LEVEL_DIAG);
    region->is_pinned = 1;
    if ((status == UCS_OK) && !uct_replay_pin_now(&region->pin, &context) &&
        uct_replay_maps_refuse_writes(region->start,
                                      region->end - region->start)) {
        *flags_p = (*flags_p & ~UCT_REPLAY_WRITE_ACCESS) |
                   UCT_MD_MEM_ACCESS_LOCAL_READ |
                   ((*flags_p & UCT_MD_MEM_ACCESS_ALL) ?
                            0 :
                            UCT_MD_MEM_ACCESS_REMOTE_GET);
    }

    return UCS_OK;
}

static ucs_status_t
uct_replay_md_add_region(uct_md_h md, uint64_t start, size_t length,
                         const uct_replay_mem_t *mem, uint64_t flags,
                         uct_replay_region_t **region_p)
{
    const int is_cached = (uct_replay_md_role(md) == UCT_REPLAY_MD_UCP_CACHED);
    uct_replay_region_t *region;
    ucs_status_t status;

    status = uct_replay_region_get(md, &region);
    if (status != UCS_OK) {
        return status;
    }

    region->start          = start;
    region->end            = start + length;
    region->mem            = *mem;
    region->is_invalidated = 0;
    region->is_cached      = is_cached;
    if (mem->type == UCS_MEMORY_TYPE_HOST) {
        uct_replay_mem_set_host(&region->mem, region->start, region->end);
    } else if (is_cached) {
        /* UCP's cache may outlive the allocation and its context, so each use
         * must ask the driver */
        region->mem.start = 0;
        region->mem.end   = 0;
    }

    if ((mem->type == UCS_MEMORY_TYPE_HOST) && !is_cached) {
        status = uct_replay_md_pin(region, &flags);
        if (status != UCS_OK) {
            uct_replay_region_put(region);
            return status;
        }

        uct_replay_share_offer(&region->offer, region->start, region->end);
        region->is_offered = 1;
    }

    uct_replay_region_open(region, flags);
    uct_replay_key_table_add(region);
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

/* cuda_copy does this when UCP allocates or queries GPU memory, and MPI
 * programs rely on it */
static void uct_replay_md_sync_copies(const uct_replay_mem_t *mem, int is_new)
{
    if ((mem->type != UCS_MEMORY_TYPE_HOST) &&
        (mem->context.engine->gpu->mem_sync_copies != NULL)) {
        mem->context.engine->gpu->mem_sync_copies(mem, is_new);
    }
}

static ucs_status_t
uct_replay_md_mem_alloc(uct_md_h md, size_t *length_p, void **address_p,
                        ucs_memory_type_t type, ucs_sys_device_t sys_dev,
                        unsigned flags, const char *name, uct_mem_h *memh_p)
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
     * will never use the GPU. An allocation that may fail quietly like that one
     * must not start a context. */
    if ((type != UCS_MEMORY_TYPE_HOST) &&
        (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) &&
        !(flags & UCT_MD_MEM_FLAG_LOCK) &&
        (uct_replay_engine_gpu()->gpu->context_find(&context) != UCS_OK)) {
        return UCS_ERR_NO_DEVICE;
    }

    status = uct_replay_alloc(
            type, sys_dev, *length_p, log_level, &mem,
            ucs_derived_of(md, uct_replay_md_t)->shares_allocations ? &file :
                                                                      NULL);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_replay_md_add_region(md, mem.start, *length_p, &mem, flags,
                                      &region);
    if (status != UCS_OK) {
        uct_replay_free(&mem);
        if (file >= 0) {
            close(file);
        }
        return status;
    }

    uct_replay_md_sync_copies(&mem, 1);
    region->file         = file;
    region->is_allocated = 1;
    *address_p           = (void *)mem.start;
    *memh_p              = region;
    return UCS_OK;
}

static ucs_status_t uct_replay_md_remove_region(uct_replay_region_t *region)
{
    ucs_status_t status = UCS_OK;

    /* UCP's cache deregisters long after the program has finished with the
     * memory, so that need not wait for a peer which may be stopped */
    if (uct_replay_key_table_remove(region) &&
        (!region->is_cached || region->is_invalidated)) {
        uct_replay_key_table_await_writers(region);
    }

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
    const int invalidates =
            ucs_test_all_flags(params->field_mask,
                               UCT_MD_MEM_DEREG_FIELD_FLAGS |
                                       UCT_MD_MEM_DEREG_FIELD_COMPLETION) &&
            (params->flags & UCT_MD_MEM_DEREG_FLAG_INVALIDATE);
    ucs_status_t status;

    status = uct_replay_md_check_memh(region, 0);
    if (status == UCS_OK) {
        region->is_invalidated = invalidates;
        status                 = uct_replay_md_remove_region(region);
    }

    /* Peers are already locked out, so an invalidation is complete at once */
    if ((status == UCS_OK) && invalidates) {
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
        uct_replay_md_sync_copies(mem, 0);
    }

    return status;
}

static ucs_status_t uct_replay_md_mem_query(uct_md_h md, const void *address,
                                            size_t length,
                                            uct_md_mem_attr_v2_t *attr)
{
    uct_md_mem_attr_v2_t answer;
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

    answer = uct_replay_mem_announce(&mem);
    uct_replay_compat_set_mem_attr(attr, &answer);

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

    uct_replay_key_table_release();
    free(md);
}

uct_md_ops_t uct_replay_md_ops = {
    .close              = uct_replay_md_close,
    .query              = uct_replay_md_query,
    .mem_alloc          = uct_replay_md_mem_alloc,
    .mem_free           = uct_replay_md_mem_free,
    .mem_advise         = ucs_empty_function_return_unsupported,
    .mem_reg            = uct_replay_md_mem_reg,
    .mem_dereg          = uct_replay_md_mem_dereg,
    .mem_query          = uct_replay_md_mem_query,
    .mkey_pack          = uct_replay_mkey_pack,
    .mem_attach         = ucs_empty_function_return_unsupported,
    .detect_memory_type = uct_replay_md_detect};

ucs_status_t uct_replay_md_list(uct_md_resource_desc_t **resources_p,
                                unsigned *num_resources_p)
{
    const int is_ucp     = uct_replay_abi_caller_is_ucp();
    const unsigned count = is_ucp ? 2 : 1;
    uct_md_resource_desc_t *resources =
            uct_replay_calloc(count * sizeof(*resources), "memory domains");

    if (resources == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memcpy(resources,
           &uct_replay_md_resources[is_ucp ? UCT_REPLAY_MD_UCP_MAPPINGS :
                                             UCT_REPLAY_MD_UCT],
           count * sizeof(*resources));
    *resources_p     = resources;
    *num_resources_p = count;
    return UCS_OK;
}

/* Any name but those of UCP's two gives the ordinary domain */
static uct_replay_md_role_t uct_replay_md_role_of(const char *name)
{
    uct_replay_md_role_t role = UCT_REPLAY_MD_NUM_ROLES - 1;

    while ((role != UCT_REPLAY_MD_UCT) &&
           ((name == NULL) ||
            (strcmp(name, uct_replay_md_resources[role].md_name) != 0))) {
        --role;
    }

    return role;
}

static uint64_t uct_replay_md_cached_types(uct_replay_md_role_t role)
{
    const uint64_t host = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    uint64_t types;

    if (role != UCT_REPLAY_MD_UCP_CACHED) {
        return 0;
    }

    types = uct_replay_engine_mem_types();
    return (uct_replay_compat_needs_rcache() && (types != host) &&
            !uct_replay_builtin_can_cache()) ?
                   host :
                   types;
}

ucs_status_t uct_replay_md_open(uct_component_t *component, const char *name,
                                const uct_md_config_t *config, uct_md_h *md_p)
{
    const uct_replay_md_config_t *settings =
            (const uct_replay_md_config_t *)config;
    uct_replay_md_t *md = uct_replay_calloc(sizeof(*md), "a memory domain");

    if (md == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_replay_fork_block();
    uct_replay_engine_choose(settings->engine);
    uct_replay_builtin_ensure_detection();
    uct_replay_unmap_install_hook();
    uct_replay_key_table_hold();
    md->role           = uct_replay_md_role_of(name);
    md->cached_types   = uct_replay_md_cached_types(md->role);
    md->leaves_staging = (md->role == UCT_REPLAY_MD_UCP_CACHED) &&
                         uct_replay_select_has_both_copiers();
    uct_replay_fork_unblock();

    md->super              = (struct uct_md){&uct_replay_md_ops, component};
    md->shares_allocations = settings->share_alloc;
    *md_p                  = &md->super;
    uct_replay_md_has_opened_cached |= (md->role == UCT_REPLAY_MD_UCP_CACHED);
    return UCS_OK;
}

void uct_replay_md_check_pair(void)
{
    if (!uct_replay_md_has_opened_cached) {
        uct_replay_warn(
                "UCP has opened only one of the transport's two memory domains, so it cannot use it; set UCX_MAX_COMPONENT_MDS to 2 or more");
    }
}
