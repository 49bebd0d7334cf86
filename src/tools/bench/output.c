/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Prints the results to standard output, as a table or as JSON. Everything else
 * goes to standard error. */

#include "config.h"

#include "bench.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Seconds between progress lines, on a terminal and in a log */
#define OUTPUT_TERMINAL_PERIOD 0.2
#define OUTPUT_LOG_PERIOD      10.0

#define OUTPUT_NAME_WIDTH 42

/* The share of a core that a crowd may use while it waits */
#define OUTPUT_WAITING_TARGET 0.02

typedef struct {
    const char *pattern;
    double factor;
    const char *base; /* "peer" or "limit" */
} target_t;

static const target_t targets[] = {
#define BENCH_TARGET(_pattern, _factor, _base) {_pattern, _factor, #_base},
#include "targets.def"
#undef BENCH_TARGET
};

static struct {
    FILE *results;
    int is_json;
    int is_terminal;
    unsigned count;
    double last_progress;
} output;

/* UCX logs to standard output, where a warning would break the JSON. So keep a
 * duplicate for the results, and redirect the original to standard error. */
void output_open(void)
{
    const int fd = dup(STDOUT_FILENO);

    output.results = (fd < 0) ? NULL : fdopen(fd, "w");
    if ((output.results == NULL) || (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)) {
        bench_die("cannot use standard output: %m");
    }

    setlinebuf(stdout);
}

static void output_erase_progress(void)
{
    if (output.is_terminal) {
        fputs("\r\033[K", stderr);
    }
}

void output_progress(const char *format, ...)
{
    va_list arguments;

    if ((uct_replay_seconds() - output.last_progress) <
        (output.is_terminal ? OUTPUT_TERMINAL_PERIOD : OUTPUT_LOG_PERIOD)) {
        return;
    }

    output.last_progress = uct_replay_seconds();
    output_erase_progress();
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs(output.is_terminal ? "" : "\n", stderr);
}

void output_begin(const bench_t *bench)
{
    const bench_options_t *options = &bench->options;

    output.is_json       = options->is_json;
    output.is_terminal   = isatty(STDERR_FILENO);
    output.last_progress = uct_replay_seconds();
    if (output.is_json) {
        fprintf(output.results, "[");
        return;
    }

    fprintf(output.results, "Device: %s\n", device_name());
    fprintf(output.results,
            "Batch:  %zu rows of %zu bytes, from a table of %llu MiB\n",
            options->num_rows, options->row_size,
            options->table_size / UCS_MBYTE);
    fprintf(output.results, "Peer:   %s%s\n",
            (bench->peer != NULL) ? "stock UCX, " : "none in this UCX",
            (bench->peer != NULL) ? lane_name(bench->peer) : "");
    fprintf(output.results, "Limit:  %s\n\n",
            device_is_gpu() ? "one raw copy from pinned memory" :
                              "one memcpy on one thread");
    fprintf(output.results, "%-*s %8s %8s %8s %8s %8s%s\n", OUTPUT_NAME_WIDTH,
            "case (GB/s)", "ours", "peer", "limit", "x peer", "x limit",
            device_is_gpu() ? "  target" : "");
    fflush(output.results);
}

static void output_json_string(const char *text)
{
    fputc('"', output.results);
    for (; *text != '\0'; ++text) {
        if ((*text == '"') || (*text == '\\') || ((unsigned char)*text < ' ') ||
            ((unsigned char)*text > '~')) {
            fprintf(output.results, "\\u%04x", (unsigned char)*text);
        } else {
            fputc(*text, output.results);
        }
    }
    fputc('"', output.results);
}

static void output_json_rate(const char *key, double rate)
{
    fprintf(output.results, (rate > 0) ? ", \"%s\": %.4g" : ", \"%s\": null",
            key, rate);
}

/* Leaves the object open for more keys */
static void output_json_object(const result_t *result)
{
    fprintf(output.results,
            "%s\n {\"case\": ", (output.count++ > 0) ? "," : "");
    output_json_string(result->name);
    output_json_rate("ours", result->ours);
    output_json_rate("peer", result->peer);
    output_json_rate("limit", result->limit);
    fprintf(output.results, ", \"device\": ");
    output_json_string(result->is_on_host ? "host" : device_name());
}

static void output_column(double value)
{
    if (value > 0) {
        fprintf(output.results, " %8.*f", (value < 1) ? 3 : 2, value);
    } else {
        fprintf(output.results, " %8s", "-");
    }
}

static const target_t *output_find_target(const char *name)
{
    const target_t *target;

    ucs_carray_for_each(target, targets, ucs_static_array_size(targets)) {
        if (fnmatch(target->pattern, name, 0) == 0) {
            return target;
        }
    }

    return NULL;
}

static void output_target(const result_t *result)
{
    const target_t *target = output_find_target(result->name);
    double base;

    if (!(device_is_gpu() || result->is_on_host) || (target == NULL)) {
        return;
    }

    base = !strcmp(target->base, "peer") ? result->peer : result->limit;
    if (base > 0) {
        fprintf(output.results, "  %g x %s: %s", target->factor, target->base,
                (result->ours >= (target->factor * base)) ? "met" : "MISSED");
    }
}

void output_result(const result_t *result)
{
    output_erase_progress();
    if (output.is_json) {
        output_json_object(result);
        fprintf(output.results, "}");
    } else {
        fprintf(output.results, "%-*s", OUTPUT_NAME_WIDTH, result->name);
        output_column(result->ours);
        output_column(result->peer);
        output_column(result->limit);
        output_column((result->peer > 0) ? (result->ours / result->peer) : 0);
        output_column((result->limit > 0) ? (result->ours / result->limit) : 0);
        output_target(result);
        fprintf(output.results, "\n");
    }
    fflush(output.results);
}

void output_memory(const char *name, size_t num_ops, long taken, long growth)
{
    result_t result = {0};

    snprintf(result.name, sizeof(result.name), "%s", name);
    output_erase_progress();
    if (output.is_json) {
        output_json_object(&result);
        fprintf(output.results,
                ", \"operations\": %zu, \"worker_bytes\": %ld, \"growth_bytes\": %ld}",
                num_ops, taken, growth);
    } else {
        fprintf(output.results,
                "%s: %.1f MiB when warm, and %+.1f MiB after %zu more operations\n",
                name, (double)taken / UCS_MBYTE, (double)growth / UCS_MBYTE,
                num_ops);
    }
    fflush(output.results);
}

void output_slowdown(const char *name, double fraction)
{
    result_t result = {0};

    snprintf(result.name, sizeof(result.name), "%s", name);
    output_erase_progress();
    if (output.is_json) {
        output_json_object(&result);
        fprintf(output.results, ", \"slowdown\": %.4f}", fraction);
    } else {
        fprintf(output.results, "%s: matrix products take %+.1f%% longer\n",
                name, 100 * fraction);
    }
    fflush(output.results);
}

void output_waiting(const char *name, double cores)
{
    result_t result = {.is_on_host = 1};

    snprintf(result.name, sizeof(result.name), "%s", name);
    output_erase_progress();
    if (output.is_json) {
        output_json_object(&result);
        fprintf(output.results, ", \"cores\": %.5f}", cores);
    } else {
        fprintf(output.results,
                "%s: all the processes use %.2f%% of a core; under %g%%: %s\n",
                name, 100 * cores, 100 * OUTPUT_WAITING_TARGET,
                (cores < OUTPUT_WAITING_TARGET) ? "met" : "MISSED");
    }
    fflush(output.results);
}

void output_end(void)
{
    fputs(output.is_json ? "\n]\n" : "\nEvery byte was checked and is right.\n",
          output.results);
    if (ferror(output.results) || (fclose(output.results) != 0)) {
        bench_die("could not write all of the results");
    }
}
