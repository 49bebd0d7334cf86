/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "parser.h"

#include <ucs/sys/string.h>

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define UCT_REPLAY_VALUE_MAX 256

/* Copies a value without white space, and in lower case except for the letters
 * in keep_case. Returns zero if it is too long. */
static int uct_replay_parser_normalize(const char *text, const char *keep_case,
                                       char *result)
{
    size_t length = 0;

    for (; *text != '\0'; ++text) {
        if (isspace((unsigned char)*text)) {
            continue;
        }

        if (length == (UCT_REPLAY_VALUE_MAX - 1)) {
            return 0;
        }

        result[length++] = (strchr(keep_case, *text) != NULL) ?
                                   *text :
                                   (char)tolower((unsigned char)*text);
    }

    result[length] = '\0';
    return 1;
}

/* Accepts "", "b", and one of UCS's prefixes with an optional "b" or "ib".
 * Returns the number of bytes, or zero for anything else. */
static size_t uct_replay_parser_unit(const char *unit)
{
    static const char *suffixes[] = {"", "b", "ib", NULL};

    if ((*unit == '\0') || !strcmp(unit, "b")) {
        return 1;
    }

    if ((*unit == 'b') ||
        (ucs_string_find_in_list(unit + 1, suffixes, 1) < 0)) {
        return 0;
    }

    return ucs_string_quantity_prefix_value(
            (char)toupper((unsigned char)*unit));
}

int uct_replay_parser_read_range(const char *text, void *dest, const void *arg)
{
    const uct_replay_range_t *range = arg;
    char value[UCT_REPLAY_VALUE_MAX];
    size_t number, unit;
    char *end;

    if (!uct_replay_parser_normalize(text, "", value)) {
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

    /* ucs_str_to_memunits would accept a sign and trailing text, and overflow.
     * Parse the original text, so that a space ends the number. */
    errno  = 0;
    number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)value[0]) || (errno != 0)) {
        return 0;
    }

    uct_replay_parser_normalize(end, "", value);
    unit = range->is_bytes ? uct_replay_parser_unit(value) : (value[0] == '\0');
    if ((unit == 0) || (number > (range->max / unit)) ||
        ((number * unit) < range->min)) {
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

    if (!uct_replay_parser_normalize(text, "", value)) {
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
           (uct_replay_parser_normalize(text, "", value) &&
            ucs_config_sscanf_ternary(value, dest, arg));
}

int uct_replay_parser_read_enum(const char *text, void *dest, const void *arg)
{
    char value[UCT_REPLAY_VALUE_MAX];

    return uct_replay_parser_normalize(text, "", value) &&
           ucs_config_sscanf_enum(value, dest, arg);
}

int uct_replay_parser_read_bandwidths(const char *text, void *dest,
                                      const void *arg)
{
    const ucs_config_key_value_param_t *param = arg;
    const ucs_config_key_field_t *key;
    char value[UCT_REPLAY_VALUE_MAX];
    double bandwidth;
    char *prefix;

    /* UCS tells bytes from bits by case, and wants upper-case prefixes */
    if (!uct_replay_parser_normalize(text, "B", value)) {
        return 0;
    }

    for (prefix = value; (prefix = strpbrk(prefix, "kmgt")) != NULL;) {
        *prefix = (char)toupper((unsigned char)*prefix);
    }

    if (!ucs_config_sscanf_key_value(value, dest, arg)) {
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
