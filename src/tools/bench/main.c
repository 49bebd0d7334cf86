/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Parses the command line, allocates the buffers and runs the chosen cases */

#include "config.h"

#include "bench.h"
#include "ucs/tls_name.h"
#include "uct/abi/loader.h"
#include "uct/replay/config/parser.h"
#include "xproc_cases.h"

#include <dlfcn.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#define EXIT_USAGE 2

/* Large enough for each of the ring cases' fixed shapes. With a small table the
 * batch buffer is smaller, and those cases move fewer rows. */
#define RING_BATCH_SIZE (64 * UCS_MBYTE)

typedef struct {
    const char *name;
    void (*run)(bench_t *bench);
    const char *help;
} bench_case_t;

static const bench_case_t cases[] = {
    {"rows-put", case_rows_put,
     "a put for each random row of a registered table"},
    {"rows-sgl", case_rows_sgl,
     "the same rows in one scatter-gather ucp_put_nbx"},
    {"bulk-pinned", case_bulk_pinned, "a contiguous registered batch"},
    {"bulk-pageable", case_bulk_pageable, "a contiguous batch from malloc"},
    {"latency", case_latency, "1 KiB puts, one at a time"},
    {"latency-burst", case_latency_burst, "blocking 1 KiB puts, back to back"},
    {"ring-gather", case_ring_gather,
     "a gather of a batch by index, through libucx_replay"},
    {"ring-gather-narrow", case_ring_gather_narrow,
     "a gather of 65,536 rows of 868 B"},
    {"ring-append", case_ring_append,
     "an append of 2,048 rows of 3,720 B to a table that wraps"},
    {"ring-submit", case_ring_submit,
     "a submit of a batch, and of 1 KiB with and without timing"},
    {"ring-shapes", case_ring_shapes,
     "gathers with the batch shapes of real programs"},
    {"ring-overlap", case_ring_overlap,
     "how much a batch every 10 ms slows matrix products"},
    {"sweep", case_sweep, "sizes from 64 B: put and get, pinned and pageable"},
    {"memory", case_memory, "resident memory over many operations"},
    {"crowd", case_crowd,
     "32 collectors on 2 cores, against pipes, and their CPU use while waiting"},
    {"mpi", case_mpi, "MPI programs under ucx_replay_run, with no tuning"},
    {"xproc", case_xproc, "all of the two-process cases, which are:"},
    {NULL}};

static void usage(FILE *stream, int exit_code)
{
    const xproc_case_t *xproc_case;
    const bench_case_t *entry;

    fprintf(stream,
            "Usage: ucx_replay_bench [OPTION]... [CASE]...\n"
            "Times replay_copy (\"ours\") against stock UCX (\"peer\") and against one raw\n"
            "copy of as many bytes (\"limit\"), and checks every byte.\n"
            "It uses the first GPU, or host memory if there is none.\n\n"
            "Options, with their defaults:\n"
            "  --json             print a JSON list instead of the table\n"
            "  --host             use host memory even if there is a GPU\n"
            "  --table-size SIZE  size of the replay table (4G)\n"
            "  --row-size SIZE    size of a row (1720)\n"
            "  --rows N           number of rows in a batch (32768)\n"
            "  --repeats N        minimum number of timed repeats (7)\n"
            "  --jobs N           jobs for each contender in the mpi cases (3)\n"
            "  --sweep-max SIZE   largest size of the sweep (256M)\n"
            "  --operations N     number of operations in the memory cases (10000000)\n\n"
            "Cases (all by default):\n");
    for (entry = cases; entry->name != NULL; ++entry) {
        fprintf(stream, "  %-18s %s\n", entry->name, entry->help);
    }

    ucs_carray_for_each(xproc_case, xproc_cases, XPROC_NUM_CASES) {
        fprintf(stream, "  %-18s %s\n", xproc_case->name, xproc_case->help);
    }

    fprintf(stream,
            "\nTo run part of the sweep, give the leading fields of a name. * matches any field:\n"
            "  sweep/{put,get}/{pinned,pageable}/{single,stream}/BYTES\n"
            "The same goes for the mpi cases:\n"
            "  mpi-{small,put-rows,datatype,scatter,broadcast}, mpi-gather-{64k,1m,shared}\n"
            "  mpi-sweep/{isend,send}/{to-gpu,from-gpu}/BYTES\n"
            "  mpi-{host,device}/{isend,send}/BYTES\n");
    exit(exit_code);
}

static size_t parse_value(const struct option *option, uct_replay_range_t range)
{
    char expected[128];
    size_t value;

    if (!uct_replay_parser_read_range(optarg, &value, &range)) {
        uct_replay_parser_help_range(expected, sizeof(expected), &range);
        fprintf(stderr, "ucx_replay_bench: --%s is '%s'; expected %s\n",
                option->name, optarg, expected);
        exit(EXIT_USAGE);
    }

    return value;
}

static size_t parse_size(const struct option *option, size_t min, size_t max)
{
    return parse_value(option, (uct_replay_range_t){.min      = min,
                                                    .max      = max,
                                                    .is_bytes = 1});
}

static size_t parse_count(const struct option *option, size_t min, size_t max)
{
    return parse_value(option, (uct_replay_range_t){.min = min, .max = max});
}

static void parse_options(int argc, char **argv, bench_options_t *options)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},
        {"host", no_argument, NULL, 'H'},
        {"table-size", required_argument, NULL, 't'},
        {"row-size", required_argument, NULL, 's'},
        {"rows", required_argument, NULL, 'n'},
        {"repeats", required_argument, NULL, 'r'},
        {"jobs", required_argument, NULL, 'J'},
        {"sweep-max", required_argument, NULL, 'm'},
        {"operations", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},
        {NULL}};
    int letter, index;

    while ((letter = getopt_long(argc, argv, "h", known, &index)) != -1) {
        switch (letter) {
        case 'j':
            options->is_json = 1;
            break;
        case 'H':
            options->use_host = 1;
            break;
        case 't':
            options->table_size = parse_size(&known[index], BENCH_MIN_BATCH,
                                             UCS_TBYTE);
            break;
        case 's':
            options->row_size = parse_size(&known[index], 1, UCS_GBYTE);
            break;
        case 'n':
            options->num_rows = parse_count(&known[index], 1, 1 << 28);
            break;
        case 'r':
            options->repeats = parse_count(&known[index], BENCH_MIN_REPEATS,
                                           BENCH_MAX_REPEATS);
            break;
        case 'J':
            options->num_jobs = parse_count(&known[index], 1, BENCH_MAX_JOBS);
            break;
        case 'm':
            options->sweep_max = parse_size(&known[index], 64, 2 * UCS_GBYTE);
            break;
        case 'o':
            options->num_soak_ops = parse_count(&known[index], 1, 1ul << 40);
            break;
        default:
            usage((letter == 'h') ? stdout : stderr,
                  (letter == 'h') ? EXIT_SUCCESS : EXIT_USAGE);
        }
    }

    options->case_names = argv + optind;
}

static int case_has_name(const bench_case_t *entry,
                         const bench_options_t *options, const char *name)
{
    return (strcasecmp(entry->name, name) == 0) ||
           ((entry->run == case_xproc) && (xproc_find_case(name) >= 0)) ||
           ((entry->run == case_mpi) && mpi_has_part(options, name)) ||
           ((entry->run == case_sweep) && (strchr(name, '/') != NULL) &&
            sweep_has_part(options, name));
}

/* Returns a bit for each case that is named, or for all if none is */
static unsigned parse_cases(const bench_options_t *options)
{
    unsigned chosen = 0;
    char **name;
    unsigned i;

    for (name = options->case_names; *name != NULL; ++name) {
        for (i = 0; (cases[i].name != NULL) &&
                    !case_has_name(&cases[i], options, *name);
             ++i) {
        }

        if (cases[i].name == NULL) {
            fprintf(stderr, "ucx_replay_bench: there is no case '%s'\n", *name);
            usage(stderr, EXIT_USAGE);
        }
        chosen |= UCS_BIT(i);
    }

    return (chosen != 0) ? chosen : ~0u;
}

static void bench_size_buffers(bench_t *bench, unsigned chosen)
{
    const bench_options_t *options = &bench->options;
    const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    unsigned i;

    bench->batch_size = ucs_max(options->row_size * options->num_rows,
                                BENCH_MIN_BATCH);
    for (i = 0; cases[i].name != NULL; ++i) {
        if ((chosen & UCS_BIT(i)) && (cases[i].run == case_sweep)) {
            bench->batch_size = ucs_max(bench->batch_size, options->sweep_max);
        } else if ((chosen & UCS_BIT(i)) &&
                   !strncmp(cases[i].name, "ring", 4)) {
            bench->batch_size = ucs_max(bench->batch_size,
                                        ucs_min(RING_BATCH_SIZE,
                                                options->table_size / 4));
        }
    }

    if (bench->batch_size > options->table_size) {
        bench_die(
                "--table-size must hold a batch, and the sweep's largest size: "
                "%zu bytes",
                bench->batch_size);
    }

    if ((options->table_size + (2 * bench->batch_size)) > memory) {
        bench_die("this machine has %llu MiB of memory; lower --table-size",
                  memory / UCS_MBYTE);
    }
}

static void bench_open(bench_t *bench)
{
    char problem[UCT_REPLAY_PROBLEM_SIZE];
    int is_found;

    setenv("UCX_TLS", UCT_REPLAY_TL_NAME, 1);
    if (uct_replay_loader_bind(uct_replay_loader_open_after_ucx(&is_found),
                               problem) == NULL) {
        bench_die("%s", problem);
    }

    device_open(bench->options.use_host);
    bench->batch = device_alloc(bench->batch_size);
    bench->ours  = lane_open(UCT_REPLAY_NAME, UCT_REPLAY_NAME, bench->batch,
                             bench->batch_size);
    if (bench->ours == NULL) {
        bench_die("UCX does not offer replay_copy; ucx_replay_info says why");
    }

    bench->peer = lane_open(device_is_gpu() ? "cuda_cpy" : "self",
                            device_is_gpu() ? "cuda_copy" : "self",
                            bench->batch, bench->batch_size);
    output_begin(bench);
}

static void bench_make_table(bench_t *bench)
{
    size_t done;

    bench->mirror = device_alloc_pinned(bench->batch_size);
    bench->table  = bench_alloc(bench->options.table_size);
    for (done = 0; done < bench->options.table_size; done += BENCH_MIN_BATCH) {
        output_progress("filling the table: %llu MiB", done / UCS_MBYTE);
        bench_fill_random(bench->table + done,
                          ucs_min(BENCH_MIN_BATCH,
                                  bench->options.table_size - done));
    }
}

static void bench_close(bench_t *bench)
{
    bench_pin_table(bench, 0);
    if (bench->peer != NULL) {
        lane_close(bench->peer);
    }

    lane_close(bench->ours);
    if (bench->table != NULL) {
        free(bench->table);
        device_free_pinned(bench->mirror);
    }

    device_free(bench->batch);
}

int main(int argc, char **argv)
{
    bench_t bench = {.options = {.table_size   = 4 * UCS_GBYTE,
                                 .row_size     = 1720,
                                 .num_rows     = 32768,
                                 .sweep_max    = 256 * UCS_MBYTE,
                                 .num_soak_ops = 10000000,
                                 .repeats      = BENCH_MIN_REPEATS,
                                 .num_jobs     = 3}};
    unsigned chosen, i;

    parse_options(argc, argv, &bench.options);
    chosen = parse_cases(&bench.options);
    bench_size_buffers(&bench, chosen);

    output_open();
    bench_open(&bench);
    for (i = 0; cases[i].run != case_crowd; ++i) {
        if (chosen & UCS_BIT(i)) {
            if (bench.table == NULL) {
                bench_make_table(&bench);
            }
            cases[i].run(&bench);
        }
    }
    bench_close(&bench);

    /* The cases with several processes are last in the list, and allocate their
     * own tables */
    for (; cases[i].name != NULL; ++i) {
        if (chosen & UCS_BIT(i)) {
            cases[i].run(&bench);
        }
    }

    output_end();
    return EXIT_SUCCESS;
}
