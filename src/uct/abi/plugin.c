/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The plugin: the file that UCX finds. It links no UCX, so that it never brings
 * a second one into a process. It loads the transport, which is another file,
 * against the UCX that has called it.
 */

#include "config.h"

#include "identify.h"
#include "link.h"
#include "loader.h"

#include "ucs/defaults.h"
#include "ucs/tls_name.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define UCT_REPLAY_TRANSPORT_SONAME "libucx_replay_transport.so.0"
#define UCT_REPLAY_ENABLE_VARIABLE  "UCX_REPLAY_COPY_ENABLE"

static void *uct_replay_open_transport(const uct_replay_ucx_t *ucx)
{
    char own[PATH_MAX], path[PATH_MAX];
    Dl_info self;

    if (!dladdr(uct_replay_open_transport, &self) ||
        (realpath(self.dli_fname, own) == NULL)) {
        return NULL;
    }

    snprintf(path, sizeof(path), "%s/" UCT_REPLAY_TRANSPORT_SONAME,
             dirname(own));
    return uct_replay_link_open(path, ucx->path);
}

void *uct_replay_bind(const void *address, char *problem)
{
    typeof(uct_replay_start) *start;
    uct_replay_ucx_t ucx;
    const void *mark;
    void *transport;
    Dl_info first;

    if (!uct_replay_identify(address, &ucx, problem)) {
        return NULL;
    }

    transport = dlopen(UCT_REPLAY_TRANSPORT_SONAME, RTLD_LAZY | RTLD_NOLOAD);

    /* RTLD_DEEPBIND would reach it, but also bypass a replacement of malloc */
    if ((transport == NULL) && ucx.is_hidden) {
        uct_replay_refuse(
                problem,
                "this process has a second UCX, whose global symbols hide those of %s",
                ucx.path);
        return NULL;
    }

    transport = transport ?: uct_replay_open_transport(&ucx);
    start = (transport != NULL) ? dlsym(transport, "uct_replay_start") : NULL;
    if (start == NULL) {
        uct_replay_refuse(problem, "cannot load the transport: %s",
                          dlerror() ?: strerror(errno));
        return NULL;
    }

    mark = start(ucx.mark, ucx.minor);
    if (mark != ucx.mark) {
        uct_replay_refuse(
                problem,
                "this process has a second UCX, %s, and the transport serves only the first, %s",
                ucx.path, dladdr(mark, &first) ? first.dli_fname : "?");
        return NULL;
    }

    return transport;
}

/* UCX cannot read its settings for us here */
static int uct_replay_was_asked_for(void)
{
    const char *value = getenv(UCT_REPLAY_ENABLE_VARIABLE);
    int is_asked      = (value != NULL) ?
                                ((strspn(value, "yY1") > 0) ||
                            !strcasecmp(value, "on")) :
                                uct_replay_user_has_set(UCT_REPLAY_ENABLE_VARIABLE);
    size_t index      = 0;

    while ((value = uct_replay_tls_next_in_env(&index)) != NULL) {
        is_asked |= uct_replay_tls_names_us(value);
    }

    return is_asked;
}

void uct_replay_offer(const void *address)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    char problem[UCT_REPLAY_PROBLEM_SIZE];

    if ((uct_replay_bind(address, problem) == NULL) &&
        uct_replay_was_asked_for() && !atomic_flag_test_and_set(&has_warned)) {
        fprintf(stderr, UCT_REPLAY_NAME ": staying out: %s\n", problem);
    }
}

/* UCX calls this in each module that it loads. A wheel has several copies of
 * this file, and the one that was loaded first acts for all. */
ucs_status_t ucs_module_global_init(void)
{
    uct_replay_loader_offer(dlopen(UCT_REPLAY_PLUGIN_SONAME,
                                   RTLD_LAZY | RTLD_NOLOAD),
                            uct_replay_find_in_callers(UCT_REPLAY_UCX_MARK));
    return UCS_OK;
}
