/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Parses the device names that users write, such as "cuda:0" or a UUID */

#include "config.h"

#include "cmdq.h"

#include <ucs/sys/string.h>

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define UCT_REPLAY_DEVICE_NAME_MAX 64
#define UCT_REPLAY_UUID_DIGITS     (2ul * UCT_REPLAY_UUID_SIZE)

/* Returns what follows the word, or NULL if the text does not start with it */
static const char *uct_replay_name_skip(const char *text, const char *word)
{
    return (strncmp(text, word, strlen(word)) == 0) ? (text + strlen(word)) :
                                                      NULL;
}

/* Copies a name in lower case, without white space and the given character.
 * Returns zero if it is too long. */
static int uct_replay_name_squeeze(const char *name, char dropped, char *text)
{
    size_t length = 0;

    for (; (*name != '\0') && (length < UCT_REPLAY_DEVICE_NAME_MAX); ++name) {
        if (!isspace((unsigned char)*name) && (*name != dropped)) {
            text[length++] = tolower((unsigned char)*name);
        }
    }

    text[length] = '\0';
    return *name == '\0';
}

/* Returns the digits of a UUID in the form that the vendor's tools or PyTorch
 * print, or NULL if the text is not one */
static const char *uct_replay_name_uuid(const char *text, char *squeezed)
{
    const char *digits = squeezed;
    size_t length;

    uct_replay_name_squeeze(text, '-', squeezed);
    if (uct_replay_name_skip(digits, "gpu") ||
        uct_replay_name_skip(digits, "mig")) {
        digits += strlen("gpu");
    }

    length = strlen(digits);
    return (((length == UCT_REPLAY_UUID_DIGITS) ||
             (length == UCT_REPLAY_UUID_SIZE)) &&
            (strspn(digits, "0123456789abcdef") == length)) ?
                   digits :
                   NULL;
}

/* Some UUIDs consist of 16 ASCII hex digits, and are printed as those
 * characters */
static int uct_replay_uuid_matches(const uint8_t *uuid, const char *digits)
{
    char text[UCT_REPLAY_UUID_DIGITS + 1];
    size_t i;

    for (i = 0; i < UCT_REPLAY_UUID_SIZE; ++i) {
        snprintf(&text[2 * i], 3, "%02x", uuid[i]);
    }

    return (strlen(digits) == UCT_REPLAY_UUID_SIZE) ?
                   (memcmp(uuid, digits, UCT_REPLAY_UUID_SIZE) == 0) :
                   (strcmp(text, digits) == 0);
}

/* Returns the ordinal, or the number of devices if none has this UUID */
static int
uct_replay_device_by_uuid(const uct_replay_gpu_ops_t *gpu, const char *digits)
{
    uint8_t uuid[UCT_REPLAY_UUID_SIZE];
    int ordinal;

    for (ordinal = 0; ordinal < gpu->num_devices(); ++ordinal) {
        if ((gpu->device_uuid(ordinal, uuid) == UCS_OK) &&
            uct_replay_uuid_matches(uuid, digits)) {
            break;
        }
    }

    return ordinal;
}

/* Accepts "N", "gpu" and "gpu:N", also with any of the engine's names in place
 * of "gpu". Returns zero for anything else. */
static int uct_replay_name_ordinal(const char *text,
                                   const uct_replay_engine_t *engine,
                                   int *ordinal_p)
{
    const char *rest = uct_replay_name_skip(text, "gpu") ?:
                               uct_replay_name_skip(text, engine->name);
    const char *const *nickname;

    for (nickname = engine->nicknames;
         (nickname != NULL) && (*nickname != NULL); ++nickname) {
        rest = rest ?: uct_replay_name_skip(text, *nickname);
    }

    if ((rest != NULL) && (*rest == '\0')) {
        *ordinal_p = UCT_REPLAY_ANY_DEVICE;
        return 1;
    }

    rest       = (rest == NULL) ? text : (rest + (*rest == ':'));
    *ordinal_p = ucs_min(strtoul(rest, NULL, 10), (unsigned long)INT_MAX);
    return (*rest != '\0') && (strspn(rest, "0123456789") == strlen(rest));
}

static ucs_status_t
uct_replay_name_refuse(const char *name, const uct_replay_engine_t *engine)
{
    if (engine == NULL) {
        uct_replay_error(
                "there is no device '%s', only 'host'; %s", name,
                uct_replay_engine_is_lost ?
                        "this process was forked after the GPU's driver had started, so start it with 'spawn'" :
                        "ucx_replay_info says why no GPU works");
    } else {
        uct_replay_error("there is no device '%s'; name 'host', '%s:N' with N "
                         "below %d, or the UUID of such a GPU",
                         name, engine->name, engine->gpu->num_devices());
    }

    return UCS_ERR_NO_DEVICE;
}

ucs_status_t uct_replay_device_by_name(const char *name,
                                       uct_replay_context_t *context,
                                       int *ordinal_p)
{
    char text[UCT_REPLAY_DEVICE_NAME_MAX + 1] = "";
    char squeezed[sizeof(text)]               = "";
    const int fits    = uct_replay_name_squeeze(name, '\0', text);
    const int is_auto = ucs_string_is_empty(text) || !strcmp(text, "auto");
    const uct_replay_engine_t *engine = uct_replay_engine_gpu();
    const char *digits                = uct_replay_name_uuid(text, squeezed);
    int ordinal                       = UCT_REPLAY_ANY_DEVICE;
    ucs_status_t status;

    if (!strcmp(text, "host") || !strcmp(text, "cpu") ||
        (is_auto && (engine == NULL))) {
        *context = uct_replay_host_context;
        return UCS_OK;
    }

    if (!fits || (engine == NULL)) {
        return uct_replay_name_refuse(name, engine);
    }

    if (digits != NULL) {
        ordinal = uct_replay_device_by_uuid(engine->gpu, digits);
    } else if (!is_auto && !uct_replay_name_ordinal(text, engine, &ordinal)) {
        return uct_replay_name_refuse(name, engine);
    }

    if (ordinal >= engine->gpu->num_devices()) {
        return uct_replay_name_refuse(name, engine);
    }

    status = engine->gpu->context_get(ordinal, context);
    return (status == UCS_OK) ?
                   engine->gpu->context_device(context, ordinal_p) :
                   status;
}
