/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The table or the JSON list on standard output, and progress on the other */

#include "config.h"

#include "bench.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Seconds between progress lines, on a terminal and in a log */
#define OUTPUT_TERMINAL_PERIOD 0.2
#define OUTPUT_LOG_PERIOD      10.0

#define OUTPUT_NAME_WIDTH 36

static struct {
    int is_json;
    int is_terminal;
    unsigned count;
    double last_progress;
} output;

static void output_erase_progress(void)
{
    if (output.is_terminal) {
        fputs("\r\033[K", stderr);
    }
}

void output_progress(const char *format, ...)
{
    va_list arguments;

    if ((bench_now() - output.last_progress) <
        (output.is_terminal ? OUTPUT_TERMINAL_PERIOD : OUTPUT_LOG_PERIOD)) {
        return;
    }

    output.last_progress = bench_now();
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
    output.last_progress = bench_now();
    if (output.is_json) {
        printf("[");
        return;
    }

    printf("Device: %s\n", device_name());
    printf("Batch:  %zu rows of %zu bytes, from a table of %llu MiB\n",
           options->num_rows, options->row_size,
           options->table_size / UCS_MBYTE);
    printf("Peer:   %s%s\n",
           (bench->peer != NULL) ? "stock UCX, " : "none in this UCX",
           (bench->peer != NULL) ? lane_name(bench->peer) : "");
    printf("Limit:  %s\n\n", device_is_gpu() ?
                                     "one raw copy from pinned memory" :
                                     "one memcpy on one thread");
    printf("%-*s %8s %8s %8s %8s %8s%s\n", OUTPUT_NAME_WIDTH, "case (GB/s)",
           "ours", "peer", "limit", "x peer", "x limit",
           device_is_gpu() ? "  target" : "");
    fflush(stdout);
}

static void output_json_string(const char *text)
{
    putchar('"');
    for (; *text != '\0'; ++text) {
        if ((*text == '"') || (*text == '\\') || ((unsigned char)*text < ' ') ||
            ((unsigned char)*text > '~')) {
            printf("\\u%04x", (unsigned char)*text);
        } else {
            putchar(*text);
        }
    }
    putchar('"');
}

static void output_json_rate(const char *key, double rate)
{
    printf((rate > 0) ? ", \"%s\": %.4g" : ", \"%s\": null", key, rate);
}

/* Leaves the object open for more keys */
static void output_json_object(const result_t *result)
{
    printf("%s\n {\"case\": ", (output.count++ > 0) ? "," : "");
    output_json_string(result->name);
    output_json_rate("ours", result->ours);
    output_json_rate("peer", result->peer);
    output_json_rate("limit", result->limit);
    printf(", \"device\": ");
    output_json_string(device_name());
}

static void output_column(double value)
{
    if (value > 0) {
        printf(" %8.*f", (value < 1) ? 3 : 2, value);
    } else {
        printf(" %8s", "-");
    }
}

static void output_target(const result_t *result)
{
    const int is_of_peer = (result->target_peer > 0);
    const double factor  = is_of_peer ? result->target_peer :
                                        result->target_limit;
    const double base    = is_of_peer ? result->peer : result->limit;

    if (device_is_gpu() && (base > 0)) {
        printf("  %g x %s: %s", factor, is_of_peer ? "peer" : "limit",
               (result->ours >= (factor * base)) ? "met" : "MISSED");
    }
}

void output_result(const result_t *result)
{
    output_erase_progress();
    if (output.is_json) {
        output_json_object(result);
        printf("}");
    } else {
        printf("%-*s", OUTPUT_NAME_WIDTH, result->name);
        output_column(result->ours);
        output_column(result->peer);
        output_column(result->limit);
        output_column((result->peer > 0) ? (result->ours / result->peer) : 0);
        output_column(result->ours / result->limit);
        output_target(result);
        printf("\n");
    }
    fflush(stdout);
}

void output_memory(size_t num_ops, long taken, long growth)
{
    output_erase_progress();
    if (output.is_json) {
        output_json_object(&(result_t){.name = "memory"});
        printf(", \"operations\": %zu, \"worker_bytes\": %ld, \"growth_bytes\": %ld}",
               num_ops, taken, growth);
    } else {
        printf("memory: a warm worker holds %.1f MiB, and %+.1f MiB after %zu more "
               "operations\n",
               (double)taken / UCS_MBYTE, (double)growth / UCS_MBYTE, num_ops);
    }
    fflush(stdout);
}

void output_end(void)
{
    puts(output.is_json ? "\n]" : "\nEvery byte was checked and is right.");
}
