/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Runs a job on any UCT transport, so that ours and the peer are timed by the
 * same code */

#include "config.h"

#include "bench.h"

#include <ucs/sys/preprocessor.h>

#include <stdlib.h>
#include <string.h>

struct lane {
    const char *name;
    uct_component_h component;
    uct_md_h md;
    uct_md_attr_t md_attr;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    uct_ep_h ep;
    char *batch;
    uct_mem_h batch_memh;
    uct_rkey_bundle_t key;
    uct_mem_h table_memh;
};

static int lane_find_component(lane_t *lane, const char *name)
{
    uct_component_attr_t attr = {
        .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                      UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_component_h *components;
    unsigned count, i;

    BENCH_CHECK(uct_query_components(&components, &count));
    for (i = 0; i < count; ++i) {
        BENCH_CHECK(uct_component_query(components[i], &attr));
        if (!strcmp(attr.name, name) && (attr.md_resource_count > 0)) {
            lane->component = components[i];
        }
    }

    uct_release_component_list(components);
    return lane->component != NULL;
}

static void lane_open_iface(lane_t *lane)
{
    uct_iface_params_t params = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                               UCT_IFACE_PARAM_FIELD_DEVICE,
                                 .open_mode = UCT_IFACE_OPEN_MODE_DEVICE};
    uct_tl_resource_desc_t *resources;
    uct_iface_config_t *config;
    unsigned count;

    BENCH_CHECK(uct_md_query_tl_resources(lane->md, &resources, &count));
    if (count == 0) {
        bench_die("%s has no device", lane->name);
    }

    params.mode.device.tl_name  = resources->tl_name;
    params.mode.device.dev_name = resources->dev_name;
    BENCH_CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                         &lane->async));
    BENCH_CHECK(uct_worker_create(lane->async, UCS_THREAD_MODE_SINGLE,
                                  &lane->worker));
    BENCH_CHECK(uct_md_iface_config_read(lane->md, resources->tl_name, NULL,
                                         NULL, &config));
    if (!strcmp(lane->name, "cuda_copy")) {
        /* With its default of 16, a progress call would complete far fewer
         * operations than are in flight */
        BENCH_CHECK(
                uct_config_modify(config, "CUDA_COPY_MAX_POLL",
                                  UCS_PP_MAKE_STRING(BENCH_ROWS_IN_FLIGHT)));
    }
    BENCH_CHECK(uct_iface_open(lane->md, lane->worker, &params, config,
                               &lane->iface));
    BENCH_CHECK(uct_iface_query(lane->iface, &lane->attr));
    uct_iface_progress_enable(lane->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    uct_config_release(config);
    uct_release_tl_resource_list(resources);
}

static void lane_connect(lane_t *lane)
{
    void *device_addr = bench_alloc(lane->attr.device_addr_len + 1);
    void *iface_addr  = bench_alloc(lane->attr.iface_addr_len + 1);
    void *packed_key  = bench_alloc(lane->md_attr.rkey_packed_size + 1);
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                  UCT_EP_PARAM_FIELD_DEV_ADDR |
                                                  UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                    .iface      = lane->iface,
                                    .dev_addr   = device_addr,
                                    .iface_addr = iface_addr};

    BENCH_CHECK(uct_iface_get_device_address(lane->iface, device_addr));
    BENCH_CHECK(uct_iface_get_address(lane->iface, iface_addr));
    BENCH_CHECK(uct_ep_create(&params, &lane->ep));
    BENCH_CHECK(uct_md_mkey_pack(lane->md, lane->batch_memh, packed_key));
    BENCH_CHECK(uct_rkey_unpack(lane->component, packed_key, &lane->key));
    free(packed_key);
    free(iface_addr);
    free(device_addr);
}

lane_t *lane_open(const char *component_name, const char *name, char *batch,
                  size_t batch_size)
{
    lane_t *lane = bench_alloc(sizeof(*lane));
    uct_md_config_t *config;

    *lane = (lane_t){.name = name, .batch = batch};
    if (!lane_find_component(lane, component_name)) {
        free(lane);
        return NULL;
    }

    BENCH_CHECK(uct_md_config_read(lane->component, NULL, NULL, &config));
    BENCH_CHECK(
            uct_md_open(lane->component, component_name, config, &lane->md));
    uct_config_release(config);
    BENCH_CHECK(uct_md_query(lane->md, &lane->md_attr));
    BENCH_CHECK(uct_md_mem_reg(lane->md, batch, batch_size,
                               UCT_MD_MEM_ACCESS_ALL, &lane->batch_memh));
    lane_open_iface(lane);
    lane_connect(lane);
    return lane;
}

void lane_close(lane_t *lane)
{
    uct_ep_destroy(lane->ep);
    uct_iface_close(lane->iface);
    uct_worker_destroy(lane->worker);
    ucs_async_context_destroy(lane->async);
    BENCH_CHECK(uct_rkey_release(lane->component, &lane->key));
    BENCH_CHECK(uct_md_mem_dereg(lane->md, lane->batch_memh));
    uct_md_close(lane->md);
    free(lane);
}

const char *lane_name(const lane_t *lane)
{
    return lane->name;
}

void lane_set_table(lane_t *lane, char *table, size_t size)
{
    if (table != NULL) {
        BENCH_CHECK(uct_md_mem_reg(lane->md, table, size, UCT_MD_MEM_ACCESS_ALL,
                                   &lane->table_memh));
    } else {
        BENCH_CHECK(uct_md_mem_dereg(lane->md, lane->table_memh));
        lane->table_memh = UCT_MEM_HANDLE_NULL;
    }
}

static void lane_unpack(void *dst, const void *src, size_t length)
{
    memcpy(dst, src, length);
}

/* UCX's built-in "self" transport has no zcopy. Its get_bcopy and put_short
 * each cost one memcpy, so use those. */
static ucs_status_t lane_post(lane_t *lane, const job_t *job, char *local,
                              uint64_t remote, uct_completion_t *comp)
{
    const uct_iov_t iov  = {local, job->size, lane->table_memh, 0, 1};
    const uct_rkey_t key = lane->key.rkey;

    if ((lane->attr.cap.flags & UCT_IFACE_FLAG_PUT_ZCOPY) &&
        !job->is_blocking) {
        return job->is_get ?
                       uct_ep_get_zcopy(lane->ep, &iov, 1, remote, key, comp) :
                       uct_ep_put_zcopy(lane->ep, &iov, 1, remote, key, comp);
    }

    return job->is_get ?
                   uct_ep_get_bcopy(lane->ep, lane_unpack, local, job->size,
                                    remote, key, comp) :
                   uct_ep_put_short(lane->ep, local, job->size, remote, key);
}

void lane_run(lane_t *lane, const job_t *job, char *table)
{
    /* The count starts at one, so the completion's callback never runs. The
     * number of operations in flight is the count minus one. */
    uct_completion_t comp = {.count = 1, .status = UCS_OK};
    ucs_status_t status;
    size_t posted = 0;

    while ((posted < job->count) || (comp.count > 1)) {
        status = UCS_ERR_NO_RESOURCE;
        if ((posted < job->count) &&
            ((size_t)comp.count <= job->max_in_flight)) {
            status = lane_post(lane, job, table + job->offsets[posted],
                               (uintptr_t)lane->batch + (posted * job->size),
                               &comp);
        }

        if (status == UCS_ERR_NO_RESOURCE) {
            uct_worker_progress(lane->worker);
        } else {
            bench_check(status, lane->name);
            comp.count += (status == UCS_INPROGRESS);
            ++posted;
        }
    }

    bench_check(comp.status, lane->name);
}
