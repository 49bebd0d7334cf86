/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* --report: runs the command as a child, and adds up its workers' counts */

#include "config.h"

#include "run.h"

#include "uct/replay/api/usage.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Advice is worth reading only if it concerns this much work */
#define RUN_MANY_COPIES 1000
#define RUN_MANY_BYTES  (UINT64_C(64) << 20)

static void run_add(uct_replay_usage_t *sum, const uct_replay_usage_t *one)
{
    sum->pinned       += one->pinned;
    sum->pageable     += one->pageable;
    sum->blocking     += one->blocking;
    sum->on_device    += one->on_device;
    sum->on_host      += one->on_host;
    sum->num_blocking += one->num_blocking;
    sum->num_lingered += one->num_lingered;
    sum->bounced      += one->bounced;
}

/* Returns the number of workers, and removes the folder */
static unsigned run_collect(const char *path, uct_replay_usage_t *sum)
{
    const int folder_fd  = open(path, O_RDONLY | O_DIRECTORY);
    DIR *folder          = (folder_fd >= 0) ? fdopendir(folder_fd) : NULL;
    unsigned num_workers = 0;
    const struct dirent *entry;
    uct_replay_usage_t one;
    int fd;

    if (folder == NULL) {
        warn("%s", path);
        return 0;
    }

    while ((entry = readdir(folder)) != NULL) {
        fd = openat(folder_fd, entry->d_name, O_RDONLY);
        if (fd < 0) {
            continue;
        }

        if (read(fd, &one, sizeof(one)) == sizeof(one)) {
            run_add(sum, &one);
            ++num_workers;
        }

        close(fd);
        unlinkat(folder_fd, entry->d_name, 0);
    }

    closedir(folder);
    rmdir(path);
    return num_workers;
}

static void run_print_path(uint64_t bytes, const char *path)
{
    if (bytes > 0) {
        fprintf(stderr, "%16" PRIu64 " bytes %s\n", bytes, path);
    }
}

static void
run_advise(const run_options_t *options, const uct_replay_usage_t *sum)
{
    const uint64_t batched = sum->pinned + sum->pageable;

    if ((batched + sum->blocking) == 0) {
        warnx("no bytes moved between host and GPU memory, which is where the transport gains");
        return;
    }

    if (!options->has_small_messages &&
        (sum->num_blocking >= RUN_MANY_COPIES) &&
        (sum->blocking >= (batched / 100))) {
        warnx("many messages reached or left a GPU one at a time; send larger ones, or try --small-messages, with which a blocking send waits for its receive");
    }

    if (sum->bounced >= RUN_MANY_BYTES) {
        warnx("a send from shareable memory needs no copy by the sender; allocate it with MPI_Win_allocate, ucx_replay_shareable_alloc or ucx_replay.shareable_zeros");
    }

    if (sum->pageable >= RUN_MANY_BYTES) {
        warnx("pinned memory needs no staging; register long-lived host buffers with ucp_mem_map, or allocate them pinned");
    }
}

static void run_report(const run_options_t *options, const char *folder)
{
    uct_replay_usage_t sum     = {0};
    const unsigned num_workers = run_collect(folder, &sum);

    if (num_workers == 0) {
        warnx("no process on this machine opened replay_copy; if the program uses UCX, \"ucx_replay_run ucx_replay_info\" may say why");
        return;
    }

    warnx("replay_copy had %u worker%s on this machine", num_workers,
          (num_workers == 1) ? "" : "s");
    run_print_path(sum.pinned, "between a GPU and pinned memory");
    run_print_path(
            sum.pageable,
            "between a GPU and pageable memory, through a staging buffer");
    run_print_path(sum.blocking, "to or from a GPU in blocking copies");
    if (sum.num_blocking > 0) {
        fprintf(stderr,
                "%16" PRIu64 " such copies, %" PRIu64
                " of them by the lingering kernel\n",
                sum.num_blocking, sum.num_lingered);
    }
    run_print_path(sum.on_device, "within GPU memory");
    run_print_path(sum.on_host, "within host memory");
    run_print_path(
            sum.bounced,
            "of all these were copied by a sender's CPU into a bounce buffer");
    run_advise(options, &sum);
}

/* Passes on the signals that are meant for the job, until it ends */
static int run_wait(pid_t child, const sigset_t *signals)
{
    siginfo_t info;
    int status;

    while (waitpid(child, &status, WNOHANG) == 0) {
        /* The terminal's signals reach the child by themselves */
        if ((sigwaitinfo(signals, &info) > 0) && (info.si_signo != SIGCHLD) &&
            (info.si_code != SI_KERNEL)) {
            kill(child, info.si_signo);
        }
    }

    return status;
}

void run_and_report(const run_options_t *options)
{
    static const int awaited[] = {SIGCHLD, SIGHUP,  SIGINT, SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2};
    char pattern[PATH_MAX], folder[PATH_MAX];
    sigset_t signals, before;
    pid_t child;
    int status;
    size_t i;

    sigemptyset(&signals);
    for (i = 0; i < (sizeof(awaited) / sizeof(*awaited)); ++i) {
        sigaddset(&signals, awaited[i]);
    }

    /* If our parent ignored it, we would get neither it nor the status */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);

    snprintf(pattern, sizeof(pattern), "%s/ucx_replay_run.XXXXXX",
             getenv("TMPDIR") ?: P_tmpdir);
    if ((mkdtemp(pattern) == NULL) || (realpath(pattern, folder) == NULL) ||
        (setenv(UCT_REPLAY_USAGE_VARIABLE, folder, 1) != 0) ||
        ((child = fork()) < 0)) {
        err(RUN_EXIT_FAILURE, "cannot start a report in %s", pattern);
    }

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        run_exec(options->command);
    }

    status = run_wait(child, &signals);
    run_report(options, folder);
    if (WIFSIGNALED(status)) {
        /* Our core file would replace the job's */
        prctl(PR_SET_DUMPABLE, 0);
        sigprocmask(SIG_SETMASK, &before, NULL);
        raise(WTERMSIG(status));
        exit(128 + WTERMSIG(status));
    }

    exit(WEXITSTATUS(status));
}
