/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "select.h"

#include "settings.h"
#include "builtin.h"
#include "ucs/tls_name.h"
#include "util/util.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    int enable;
    int is_wanted;
    int has_both_copiers;
    int wants_sm; /* whether to find out has_sm, which probes those transports
                   */
    int has_sm;
    int has_others;
} uct_replay_select_t;

/* The built-in transports that copy host memory between processes in one step,
 * and their aliases in UCX_TLS */
static const char *const uct_replay_sm_names[] = {"cma", "knem", "xpmem", NULL};
static const char *const uct_replay_sm_aliases[]   = {"sm", "shm", NULL};
static const char *const uct_replay_cuda_aliases[] = {"cuda", NULL};

static ucs_config_field_t uct_replay_tls_table[] = {{"TLS", "all", "", 0,
                                                     UCS_CONFIG_TYPE_STRING},
                                                    {NULL}};

UCS_CONFIG_DECLARE_TABLE(uct_replay_tls_table, "transport list", NULL, char *)

static int uct_replay_tls_contains(const char *tls, const char *name)
{
    size_t length;

    for (; *tls != '\0'; tls += length) {
        tls    += strspn(tls, "^,\\");
        length  = strcspn(tls, ",");
        if ((length == strlen(name)) && !strncmp(tls, name, length)) {
            return 1;
        }
    }

    return 0;
}

static int uct_replay_tls_allows(const char *tls, const char *name,
                                 const char *const *aliases)
{
    int is_named = uct_replay_tls_contains(tls, name);

    for (; *aliases != NULL; ++aliases) {
        is_named |= uct_replay_tls_contains(tls, *aliases);
    }

    return (*tls == '^') ? !is_named :
                           (is_named || uct_replay_tls_contains(tls, "all"));
}

static int uct_replay_tls_allows_sm(const char *tls)
{
    const char *const *name;

    for (name = uct_replay_sm_names; *name != NULL; ++name) {
        if (uct_replay_tls_allows(tls, *name, uct_replay_sm_aliases) &&
            uct_replay_builtin_has_devices(*name)) {
            return 1;
        }
    }

    return 0;
}

/* Notes what UCP would use beside us, given a list that allows us */
static void
uct_replay_select_add_others(uct_replay_select_t *selection, const char *tls)
{
    selection->has_both_copiers |=
            uct_replay_tls_allows(tls, "cuda_copy", uct_replay_cuda_aliases) &&
            uct_replay_tls_allows(tls, "gdr_copy", uct_replay_cuda_aliases);
    selection->has_others |= (strcmp(tls, UCT_REPLAY_TL_NAME) != 0);
    selection->has_sm |= selection->wants_sm && uct_replay_tls_allows_sm(tls);
}

static void
uct_replay_select_add_list(uct_replay_select_t *selection, const char *list)
{
    char *tls = uct_replay_calloc(strlen(list) + 1, "UCX_TLS");
    int is_named;

    if (tls == NULL) {
        return;
    }

    uct_replay_tls_normalize(list, tls);
    is_named = uct_replay_tls_contains(tls, UCT_REPLAY_TL_NAME);
    if (is_named ? (*tls != '^') : selection->enable) {
        selection->is_wanted = 1;
    }

    if (is_named ? (*tls != '^') :
                   ((*tls == '^') || uct_replay_tls_contains(tls, "all"))) {
        uct_replay_select_add_others(selection, tls);
    }

    free(tls);
}

/*
 * A program may read UCX_TLS with its own prefix, so check every such variable
 */
static ucs_status_t uct_replay_select_add_lists(uct_replay_select_t *selection)
{
    ucs_config_global_list_entry_t entry = uct_replay_tls_table_config_entry;
    ucs_status_t status;
    const char *value;
    size_t index = 0;
    char *tls;

    status = ucs_config_parser_fill_opts((void *)&tls, &entry,
                                         UCS_DEFAULT_ENV_PREFIX, 0);
    if (status != UCS_OK) {
        return status;
    }

    uct_replay_select_add_list(selection, tls);
    ucs_config_parser_release_opts((void *)&tls, entry.table);

    while ((value = uct_replay_tls_next_in_env(&index)) != NULL) {
        uct_replay_select_add_list(selection, value);
    }

    return UCS_OK;
}

const char *uct_replay_select_check(uct_component_t *component)
{
    uct_replay_select_t selection = {0};
    uct_md_config_t *config;

    if (uct_md_config_read(component, NULL, NULL, &config) != UCS_OK) {
        return "UCX_REPLAY_COPY_ENABLE, _ENGINE or _SHARE_ALLOC has an invalid value";
    }

    selection.enable = ((uct_replay_md_config_t *)config)->enable;
    uct_replay_engine_choose(((uct_replay_md_config_t *)config)->engine);
    uct_config_release(config);

    if ((uct_replay_select_add_lists(&selection) != UCS_OK) ||
        !selection.is_wanted) {
        return "it was not asked for; name replay_copy in UCX_TLS, or set "
               "UCX_REPLAY_COPY_ENABLE=y";
    }

    return NULL;
}

int uct_replay_select_has_sm(void)
{
    uct_replay_select_t selection = {.wants_sm = 1};

    return (uct_replay_select_add_lists(&selection) == UCS_OK) &&
           selection.has_sm;
}

int uct_replay_select_is_alone(void)
{
    uct_replay_select_t selection = {0};

    return (uct_replay_select_add_lists(&selection) == UCS_OK) &&
           !selection.has_others;
}

int uct_replay_select_has_both_copiers(void)
{
    uct_replay_select_t selection = {0};

    return (uct_replay_select_add_lists(&selection) == UCS_OK) &&
           selection.has_both_copiers && (uct_replay_engine_gpu() != NULL) &&
           uct_replay_builtin_has_devices("cuda_cpy") &&
           uct_replay_builtin_has_devices("gdr_copy");
}
