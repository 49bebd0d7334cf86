/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The launcher's command line */

#include "config.h"

#include "run.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int usage(FILE *stream, int exit_code)
{
    fputs("Usage: ucx_replay_run [OPTION]... COMMAND [ARGUMENT]...\n"
          "Runs mpirun, python or any other program with the replay_copy transport\n"
          "beside UCX's own. Settings that you have made are left alone.\n"
          "  --small-messages  batch small messages to a GPU, at a cost to other traffic\n"
          "  --report          say at exit which paths the bytes took, and what is faster\n"
          "  --print           print the settings for a shell, and run nothing:\n"
          "                    eval \"$(ucx_replay_run --print)\"\n"
          "  --help, --version\n",
          stream);
    return exit_code;
}

void run_exec(char **command)
{
    execvp(command[0], command);
    err((errno == ENOENT) ? RUN_EXIT_NOT_FOUND : RUN_EXIT_CANNOT_RUN,
        "cannot run '%s'", command[0]);
}

int main(int argc, char **argv)
{
    run_options_t options       = {0};
    const struct option known[] = {{"print", no_argument, &options.prints, 1},
                                   {"report", no_argument, &options.reports, 1},
                                   {"small-messages", no_argument,
                                    &options.has_small_messages, 1},
                                   {"help", no_argument, NULL, 'h'},
                                   {"version", no_argument, NULL, 'v'},
                                   {NULL}};
    int option;

    while ((option = getopt_long(argc, argv, "+h", known, NULL)) != -1) {
        if (option == 'v') {
            puts(PACKAGE_STRING);
            return EXIT_SUCCESS;
        }

        if (option != 0) {
            return (option == 'h') ? usage(stdout, EXIT_SUCCESS) :
                                     usage(stderr, RUN_EXIT_FAILURE);
        }
    }

    options.command = argv + optind;
    if (options.prints && options.reports) {
        errx(RUN_EXIT_FAILURE,
             "--print runs nothing, so it has nothing to --report");
    }

    if (!options.prints && (*options.command == NULL)) {
        warnx("no command was given");
        return usage(stderr, RUN_EXIT_FAILURE);
    }

    run_apply_settings(&options);
    if (options.prints) {
        if (fflush(stdout) != 0) {
            err(RUN_EXIT_FAILURE, "standard output");
        }
        return EXIT_SUCCESS;
    }

    if (options.reports) {
        run_and_report(&options);
    }

    run_exec(options.command);
}
