/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "parser.h"

#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define UCT_REPLAY_VALUE_MAX 256

/* Drops blanks and folds case. Fails on a blank that splits a number. */
static int uct_replay_parser_tidy(const char *text, char *result)
{
    size_t length   = 0;
    int after_blank = 0;

    for (; *text != '\0'; ++text) {
        if (isspace((unsigned char)*text)) {
            after_blank = 1;
            continue;
        }

        if ((length == (UCT_REPLAY_VALUE_MAX - 1)) ||
            (after_blank && (length > 0) && isdigit((unsigned char)*text) &&
             isdigit((unsigned char)result[length - 1]))) {
            return 0;
        }

        result[length++] = (char)tolower((unsigned char)*text);
        after_blank      = 0;
    }

    result[length] = '\0';
    return 1;
}

/* Takes "", "b", and k, m or g with or without "b" or "ib". Zero if unknown. */
static size_t uct_replay_parser_unit(const char *unit)
{
    if ((*unit == '\0') || !strcmp(unit, "b")) {
        return 1;
    }

    if ((unit[1] != '\0') && (strcmp(unit + 1, "b") != 0) &&
        (strcmp(unit + 1, "ib") != 0)) {
        return 0;
    }

    return (*unit == 'k') ? UCS_KBYTE :
           (*unit == 'm') ? UCS_MBYTE :
           (*unit == 'g') ? UCS_GBYTE :
                            0;
}

int uct_replay_parser_read_range(const char *text, void *dest, const void *arg)
{
    const uct_replay_range_t *range = arg;
    char value[UCT_REPLAY_VALUE_MAX];
    size_t number, unit;
    char *end;

    if (!uct_replay_parser_tidy(text, value)) {
        return 0;
    }

    if (range->has_auto) {
        if (!strcmp(value, UCS_VALUE_AUTO_STR)) {
            *(size_t *)dest = UCS_ULUNITS_AUTO;
            return 1;
        }
    } else if (!strcmp(value, UCS_NUMERIC_INF_STR)) {
        *(size_t *)dest = range->max;
        return 1;
    }

    errno  = 0;
    number = strtoul(value, &end, 10);
    unit   = range->is_bytes ? uct_replay_parser_unit(end) : (*end == '\0');
    if (!isdigit((unsigned char)value[0]) || (errno != 0) || (unit == 0) ||
        (number > (range->max / unit)) || ((number * unit) < range->min)) {
        return 0;
    }

    *(size_t *)dest = number * unit;
    return 1;
}

int uct_replay_parser_write_range(char *text, size_t max, const void *src,
                                  const void *arg)
{
    return ((const uct_replay_range_t *)arg)->is_bytes ?
                   ucs_config_sprintf_memunits(text, max, src, NULL) :
                   ucs_config_sprintf_ulunits(text, max, src, NULL);
}

void uct_replay_parser_help_range(char *text, size_t max, const void *arg)
{
    const uct_replay_range_t *range = arg;
    char low[32], high[32];

    uct_replay_parser_write_range(low, sizeof(low), &range->min, range);
    uct_replay_parser_write_range(high, sizeof(high), &range->max, range);
    snprintf(text, max, "%s from %s to %s, or %s",
             range->is_bytes ? "a size such as 64K," : "a whole number", low,
             high, range->has_auto ? "\"auto\"" : "\"inf\" for the largest");
}

int uct_replay_parser_read_bool(const char *text, void *dest, const void *arg)
{
    char value[UCT_REPLAY_VALUE_MAX];

    if (!uct_replay_parser_tidy(text, value)) {
        return 0;
    }

    return ucs_config_sscanf_bool(!strcmp(value, "true")  ? "y" :
                                  !strcmp(value, "false") ? "n" :
                                                            value,
                                  dest, arg);
}

int uct_replay_parser_read_ternary(const char *text, void *dest,
                                   const void *arg)
{
    char value[UCT_REPLAY_VALUE_MAX];

    return uct_replay_parser_read_bool(text, dest, arg) ||
           (uct_replay_parser_tidy(text, value) &&
            ucs_config_sscanf_ternary(value, dest, arg));
}

int uct_replay_parser_read_enum(const char *text, void *dest, const void *arg)
{
    char value[UCT_REPLAY_VALUE_MAX];

    return uct_replay_parser_tidy(text, value) &&
           ucs_config_sscanf_enum(value, dest, arg);
}

int uct_replay_parser_read_bandwidths(const char *text, void *dest,
                                      const void *arg)
{
    const ucs_config_key_value_param_t *param = arg;
    const ucs_config_key_field_t *key;
    char value[UCT_REPLAY_VALUE_MAX];
    size_t length = 0;
    double bandwidth;

    /* Case stays, since it tells bits from bytes */
    for (; (*text != '\0') && (length < (sizeof(value) - 1)); ++text) {
        if (!isspace((unsigned char)*text)) {
            value[length++] = *text;
        }
    }
    value[length] = '\0';

    if ((*text != '\0') || !ucs_config_sscanf_key_value(value, dest, arg)) {
        return 0;
    }

    for (key = param->keys; key->name != NULL; ++key) {
        bandwidth = *(double *)UCS_PTR_BYTE_OFFSET(dest, key->offset);
        if (!isfinite(bandwidth) || (bandwidth < 1)) {
            return 0;
        }
    }

    return 1;
}
