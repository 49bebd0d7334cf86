/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Registering the transport with UCT, and the functions that it exports */

#include "config.h"

#include "uct/replay/config/select.h"
#include "idle_iface.h"
#include "iface.h"
#include "md.h"
#include "rkey.h"
#include "uct/replay/api/report.h"
#include "uct/replay/cmdq/cmdq.h"
#include "uct/abi/loader.h"
#include "util/fork.h"

static ucs_status_t
uct_replay_query_md_resources(uct_component_t *component,
                              uct_md_resource_desc_t **resources_p,
                              unsigned *num_resources_p)
{
    const char *reason = uct_replay_select_check(component);

    if (reason != NULL) {
        uct_replay_log(UCS_LOG_LEVEL_DEBUG, "not offered: %s", reason);
        return uct_md_query_empty_md_resource(resources_p, num_resources_p);
    }

    return uct_replay_md_list(resources_p, num_resources_p);
}

static ucs_status_t
uct_replay_query_devices(uct_md_h md, uct_tl_device_resource_t **devices_p,
                         unsigned *num_devices_p)
{
    /* Not UCT_DEVICE_TYPE_ACC: UCP refuses to run with only an accelerator
     * transport */
    return uct_single_device_resource(md, UCT_REPLAY_DEVICE_NAME,
                                      UCT_DEVICE_TYPE_SHM,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, devices_p,
                                      num_devices_p);
}

static ucs_status_t uct_replay_open_iface(uct_md_h md, uct_worker_h worker,
                                          const uct_iface_params_t *params,
                                          const uct_iface_config_t *config,
                                          uct_iface_h *iface_p)
{
    if (uct_replay_md_role(md) != UCT_REPLAY_MD_UCP_MAPPINGS) {
        return uct_replay_iface_open(md, worker, params, config, iface_p);
    }

    uct_replay_md_check_pair();
    return uct_replay_idle_iface_open(md, worker, params, config, iface_p);
}

static ucs_status_t uct_replay_iface_shortage(uct_iface_h iface)
{
    return uct_replay_iface(iface)->poller.shortage;
}

static uct_component_t uct_replay_component = {
    .name               = UCT_REPLAY_NAME,
    .query_md_resources = uct_replay_query_md_resources,
    .md_open            = uct_replay_md_open,
    .cm_open            = ucs_empty_function_return_unsupported,
    .rkey_unpack        = uct_replay_rkey_unpack,
    .rkey_ptr           = ucs_empty_function_return_unsupported,
    .rkey_release       = uct_replay_rkey_release,
    .rkey_compare       = uct_base_rkey_compare,
    .md_config          = {.name   = UCT_REPLAY_NAME " memory domain",
                           .prefix = UCT_REPLAY_CONFIG_PREFIX,
                           .table  = uct_replay_md_config_table,
                           .size   = sizeof(uct_replay_md_config_t)},
    .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
    .tl_list            = UCS_LIST_INITIALIZER(&uct_replay_component.tl_list,
                                               &uct_replay_component.tl_list),
    .md_vfs_init        = (void (*)(uct_md_h))ucs_empty_function};

static uct_tl_t uct_replay_tl = {
    .name          = UCT_REPLAY_TL_NAME,
    .query_devices = uct_replay_query_devices,
    .iface_open    = uct_replay_open_iface,
    .config        = {.name   = UCT_REPLAY_NAME " transport",
                      .prefix = UCT_REPLAY_CONFIG_PREFIX,
                      .table  = uct_replay_iface_config_table,
                      .size   = sizeof(uct_replay_iface_config_t)}};

static ucs_status_t uct_replay_read_settings(uct_replay_settings_t *settings)
{
    uct_replay_iface_config_t config;
    const ucs_status_t status =
            ucs_config_parser_fill_opts(&config, &uct_replay_tl.config,
                                        UCS_DEFAULT_ENV_PREFIX, 0);

    if (status == UCS_OK) {
        *settings = config.settings;
        ucs_config_parser_release_opts(&config, uct_replay_tl.config.table);
    }

    return status;
}

static ucs_status_t uct_replay_open_cmdq(const uct_replay_cmdq_params_t *params,
                                         uct_replay_cmdq_t **cmdq_p)
{
    uct_replay_settings_t settings;
    const ucs_status_t status = uct_replay_read_settings(&settings);

    return (status == UCS_OK) ? uct_replay_cmdq_open(params, settings, cmdq_p) :
                                status;
}

const uct_replay_extension_t *uct_replay_extension(unsigned version)
{
    static const uct_replay_extension_t extension = {
        .component      = &uct_replay_component,
        .open           = uct_replay_open_cmdq,
        .cmd            = &uct_replay_cmd_ops,
        .mem            = &uct_replay_mem_ops,
        .timeline       = &uct_replay_timeline_ops,
        .sampling       = &uct_replay_sampling_ops,
        .iface_shortage = uct_replay_iface_shortage,
        .fork_block     = uct_replay_fork_block,
        .fork_unblock   = uct_replay_fork_unblock};

    return (version == UCT_REPLAY_EXTENSION_VERSION) ? &extension : NULL;
}

static void uct_replay_report_direct(const uct_replay_settings_t *settings,
                                     ucs_string_buffer_t *text)
{
    FILE *yama      = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    const int scope = (yama != NULL) ? (fgetc(yama) - '0') : 0;

    if (yama != NULL) {
        fclose(yama);
    }

    /* At scope 1, UCX's cma module lets a user's processes trace one another */
    ucs_string_buffer_appendf(
            text, "Direct access to a busy peer: %s\n",
            !settings->direct ?
                    "off; set UCX_REPLAY_COPY_DIRECT=y" :
            (scope == 0) ?
                    "on" :
            (scope == 1) ?
                    "on; its private memory needs UCX's cma module, or sysctl kernel.yama.ptrace_scope=0" :
                    "only to its shared memory; for the rest, set sysctl kernel.yama.ptrace_scope=0");
}

int uct_replay_report(FILE *stream)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    uct_replay_device_config_t device_config;
    uct_replay_settings_t settings;
    const char *reason;

    fprintf(stream, "Transport " UCT_REPLAY_NAME ": ");
    if (uct_replay_read_settings(&settings) != UCS_OK) {
        fprintf(stream, "unavailable: correct the setting that UCX names\n");
        return 0;
    }

    device_config = uct_replay_settings_device_config(&settings);
    reason        = uct_replay_select_check(&uct_replay_component);
    uct_replay_engine_report(&device_config, &text);
    uct_replay_report_direct(&settings, &text);
    fprintf(stream, "%s%s\n%s",
            (reason == NULL) ? "offered, as " UCT_REPLAY_TL_NAME :
                               "not offered: ",
            (reason == NULL) ? "" : reason, ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
    return 1;
}

static _Atomic unsigned uct_replay_ucx_minor;

/* Nothing undoes this, since the transport is never unloaded */
static void uct_replay_register(void)
{
    uct_replay_compat_init(uct_replay_ucx_minor);
    uct_replay_compat_adapt_component(&uct_replay_component);
    uct_replay_compat_adapt_md(&uct_replay_md_ops);
    uct_replay_compat_adapt_iface(&uct_replay_iface_internal_ops);
    uct_replay_compat_adapt_iface(&uct_replay_idle_iface_internal_ops);
    uct_component_register(&uct_replay_component);
    uct_tl_register(&uct_replay_component, &uct_replay_tl);
}

const void *uct_replay_start(const void *mark, unsigned minor)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (mark == uct_component_register) {
        uct_replay_ucx_minor = minor;
        pthread_once(&once, uct_replay_register);
    }

    return uct_component_register;
}
