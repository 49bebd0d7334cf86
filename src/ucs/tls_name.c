/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "tls_name.h"

#include <string.h>
#include <unistd.h>

#define UCT_REPLAY_TLS_VARIABLE "UCX_TLS"
#define UCT_REPLAY_TLS_BLANKS   " \t\r\n"

static const char *uct_replay_tls_env_value(const char *entry)
{
    const size_t suffix = strlen(UCT_REPLAY_TLS_VARIABLE);
    const size_t length = strcspn(entry, "=");

    if ((entry[length] != '=') || (length < suffix) ||
        (strncmp(entry + length - suffix, UCT_REPLAY_TLS_VARIABLE, suffix) !=
         0) ||
        ((length > suffix) && (entry[length - suffix - 1] != '_'))) {
        return NULL;
    }

    return entry + length + 1;
}

const char *uct_replay_tls_next_in_env(size_t *index_p)
{
    const char *value = NULL;

    /* After clearenv, or under RTLD_DEEPBIND, there may be no list */
    while ((value == NULL) && (environ != NULL) &&
           (environ[*index_p] != NULL)) {
        value = uct_replay_tls_env_value(environ[(*index_p)++]);
    }

    return value;
}

static int uct_replay_tls_is_our_name(const char *word, size_t length)
{
    static const char *const spellings[] = {UCT_REPLAY_NAME, UCT_REPLAY_TL_NAME,
                                            "replay-copy"};
    size_t i;

    for (i = 0; i < (sizeof(spellings) / sizeof(*spellings)); ++i) {
        if ((strlen(spellings[i]) == length) &&
            (strncasecmp(word, spellings[i], length) == 0)) {
            return 1;
        }
    }

    return 0;
}

void uct_replay_tls_normalize(const char *tls, char *result)
{
    const char *word, *rest;
    size_t length;

    while (*tls != '\0') {
        word   = tls + strspn(tls, UCT_REPLAY_TLS_BLANKS);
        length = strcspn(word, UCT_REPLAY_TLS_BLANKS ",:^\\");
        rest   = word + length + strspn(word + length, UCT_REPLAY_TLS_BLANKS);

        if (uct_replay_tls_is_our_name(word, length)) {
            result = stpcpy(result, UCT_REPLAY_TL_NAME);
        } else {
            rest   += (rest == tls); /* Step over a separator */
            result  = mempcpy(result, tls, rest - tls);
        }

        tls = rest;
    }

    *result = '\0';
}

int uct_replay_tls_names_us(const char *tls)
{
    size_t length;

    for (; (*tls != '\0') && (*tls != '^'); tls += length ?: 1) {
        length = strcspn(tls, UCT_REPLAY_TLS_BLANKS ",:^\\");
        if (uct_replay_tls_is_our_name(tls, length)) {
            return 1;
        }
    }

    return 0;
}
