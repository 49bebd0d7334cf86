/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Value types for the settings tables. They wrap UCS's parsers, which accept
 * "-1" or "8x" as a number but refuse "On" or "4 M", and they add a range
 * check.
 */

#ifndef UCT_REPLAY_PARSER_H_
#define UCT_REPLAY_PARSER_H_

#include <ucs/config/parser.h>

typedef struct {
    size_t min;
    size_t max;
    int is_bytes;
    int has_auto;
} uct_replay_range_t;

#define UCT_REPLAY_CONFIG_TYPE(_read, _write, _clone, _help, _arg) \
    {_read, _write, _clone, ucs_config_release_nop, _help, ucs_config_doc_nop, \
     _arg}

/* A size_t. The arguments initialize a uct_replay_range_t. */
#define UCT_REPLAY_CONFIG_TYPE_RANGE(...) \
    UCT_REPLAY_CONFIG_TYPE(uct_replay_parser_read_range, \
                           uct_replay_parser_write_range, \
                           ucs_config_clone_ulong, \
                           uct_replay_parser_help_range, \
                           (&(const uct_replay_range_t){__VA_ARGS__}))

#define UCT_REPLAY_CONFIG_TYPE_BOOL \
    UCT_REPLAY_CONFIG_TYPE(uct_replay_parser_read_bool, \
                           ucs_config_sprintf_bool, ucs_config_clone_int, \
                           ucs_config_help_generic, "<y|n>")

#define UCT_REPLAY_CONFIG_TYPE_TERNARY \
    UCT_REPLAY_CONFIG_TYPE(uct_replay_parser_read_ternary, \
                           ucs_config_sprintf_ternary_auto, \
                           ucs_config_clone_int, ucs_config_help_generic, \
                           "<yes|no|try>")

#define UCT_REPLAY_CONFIG_TYPE_ENUM(_names) \
    UCT_REPLAY_CONFIG_TYPE(uct_replay_parser_read_enum, \
                           ucs_config_sprintf_enum, ucs_config_clone_uint, \
                           ucs_config_help_enum, _names)

int uct_replay_parser_read_range(const char *text, void *dest, const void *arg);

int uct_replay_parser_write_range(char *text, size_t max, const void *src,
                                  const void *arg);

void uct_replay_parser_help_range(char *text, size_t max, const void *arg);

int uct_replay_parser_read_bool(const char *text, void *dest, const void *arg);

int uct_replay_parser_read_ternary(const char *text, void *dest,
                                   const void *arg);

int uct_replay_parser_read_enum(const char *text, void *dest, const void *arg);

/* Reads a list of key:bandwidth pairs. Each bandwidth must be positive. */
int uct_replay_parser_read_bandwidths(const char *text, void *dest,
                                      const void *arg);

#endif
