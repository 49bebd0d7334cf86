/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "builtin.h"

#include "uct/abi/uct_private.h"
#include "uct/engine/engine.h"
#include "util/util.h"

#include <ucm/api/ucm.h>
#include <ucs/config/global_opts.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static uct_component_t *uct_replay_builtin_find(const char *name)
{
    uct_component_t *component;

    ucs_list_for_each(component, &uct_components_list, list) {
        if (!strcmp(component->name, name)) {
            return component;
        }
    }

    return NULL;
}

int uct_replay_builtin_has_devices(const char *name)
{
    uct_component_attr_t attr = {
        .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_component_t *component = uct_replay_builtin_find(name);

    return (component != NULL) &&
           (uct_component_query(component, &attr) == UCS_OK) &&
           (attr.md_resource_count > 0);
}

static void uct_replay_builtin_check_hooks(void)
{
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    char name[UCT_COMPONENT_NAME_MAX];

    if (engine == NULL) {
        return;
    }

    /* The hooks are loaded with UCX's built-in transport for the vendor */
    snprintf(name, sizeof(name), "%s_cpy", engine->name);
    if (uct_replay_builtin_find(name) == NULL) {
        uct_replay_log(
                UCS_LOG_LEVEL_DEBUG,
                "UCX has no %s hooks, so its memory type cache is turned off",
                engine->name);
        ucs_global_opts_set_value("MEMTYPE_CACHE", "n");
    }
}

void uct_replay_builtin_ensure_detection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_replay_builtin_check_hooks);
}

static void
uct_replay_builtin_ignore(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
}

int uct_replay_builtin_can_cache(void)
{
    const int events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;
    ucs_status_t status;

    /* The argument sets this handler apart from another thread's */
    status = ucm_set_event_handler(events, 0, uct_replay_builtin_ignore,
                                   &status);
    if (status == UCS_OK) {
        ucm_unset_event_handler(events, uct_replay_builtin_ignore, &status);
    }

    return status == UCS_OK;
}
