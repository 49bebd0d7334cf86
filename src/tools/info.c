/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* ucx_replay_info: reports what works on this machine, and how to fix what does
 * not */

#include "config.h"

#include "plugin_path.h"

#include "uct/replay/api/report.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *library_of(const void *symbol)
{
    Dl_info info;

    return dladdr(symbol, &info) ? info.dli_fname : "an unknown file";
}

static int usage(FILE *stream, int exit_code)
{
    fprintf(stream,
            "Usage: ucx_replay_info [--env | --help | --version]\n"
            "Shows the UCX in use, the replay_copy plugin, and its engines and "
            "devices.\n"
            "Exits with 0 if UCX loads the plugin and can use it.\n"
            "  --env  print only the environment variable that makes UCX load it:\n"
            "         export \"$(ucx_replay_info --env)\"\n");
    return exit_code;
}

/* Returns NULL if UCX needs LD_PRELOAD, which cannot hold the plugin's path */
static const plugin_variable_t *variable_for(const char *plugin_file)
{
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    return (minor >= UCT_REPLAY_UCX_WITH_PLUGINS) ? &plugin_path_variable :
           (strchr(plugin_file, ' ') == NULL)     ? &plugin_preload_variable :
                                                    NULL;
}

static void print_setting(const char *plugin_file)
{
    const plugin_variable_t *variable = variable_for(plugin_file);
    char *value = plugin_path_value(variable, plugin_file);

    printf("%s=%s", variable->name, value);
    free(value);
}

static const char *file_of(void *plugin)
{
    return library_of(dlsym(plugin, "ucs_module_global_init"));
}

static void *find_plugin(FILE *errors, int *is_found_p)
{
    void *plugin = uct_replay_loader_open_after_ucx(is_found_p);

    if (plugin == NULL) {
        fprintf(errors, "Plugin: unavailable: %s; run make install\n",
                dlerror());
    }

    return plugin;
}

/* Returns whether the transport would work once it is asked for */
static int report_transport(void *plugin)
{
    char problem[UCT_REPLAY_PROBLEM_SIZE];
    void *transport = uct_replay_loader_bind(plugin, problem);
    typeof(uct_replay_report) *report;

    if (transport == NULL) {
        printf("Transport replay_copy: unavailable: %s\n", problem);
        return 0;
    }

    report = dlsym(transport, "uct_replay_report");
    return report(stdout);
}

/* Implements --env. Standard output must hold only the setting, but UCX logs
 * there, so redirect it to standard error while the plugin loads. */
static int show_setting(void)
{
    const int output = dup(STDOUT_FILENO);
    int is_found;
    void *plugin;

    if (output < 0) {
        perror("ucx_replay_info: standard output");
        return EXIT_FAILURE;
    }

    dup2(STDERR_FILENO, STDOUT_FILENO);
    plugin = find_plugin(stderr, &is_found);
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    close(output);
    if (plugin == NULL) {
        return EXIT_FAILURE;
    }

    if (variable_for(file_of(plugin)) == NULL) {
        errx(EXIT_FAILURE,
             "LD_PRELOAD cannot hold the space in %s; use ucx_replay_run",
             file_of(plugin));
    }

    print_setting(file_of(plugin));
    putchar('\n');
    return EXIT_SUCCESS;
}

static int show_report(void)
{
    void *plugin;
    int is_found;

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf(PACKAGE_STRING "\nUCX: %s in %s\n", ucp_get_version_string(),
           library_of(dlsym(RTLD_DEFAULT, "ucp_get_version_string")));

    plugin = find_plugin(stdout, &is_found);
    if (plugin == NULL) {
        return EXIT_FAILURE;
    }

    printf("Plugin: %s", file_of(plugin));
    if (!is_found && (variable_for(file_of(plugin)) == NULL)) {
        printf(": UCX does not load it; start programs with ucx_replay_run");
    } else if (!is_found) {
        printf(": UCX does not load it; for UCX, MPI and UCC programs, set ");
        print_setting(file_of(plugin));
        printf("%s", getenv("UCX_MODULES") ?
                             ", and see that UCX_MODULES allows \"replay\"" :
                             "");
    }

    putchar('\n');
    return (report_transport(plugin) && is_found) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const char *option = (argc == 2) ? argv[1] : "";

    if (argc <= 1) {
        return show_report();
    }

    if (!strcmp(option, "--env")) {
        return show_setting();
    }

    if (!strcmp(option, "--version")) {
        puts(PACKAGE_STRING);
        return EXIT_SUCCESS;
    }

    if (!strcmp(option, "--help") || !strcmp(option, "-h")) {
        return usage(stdout, EXIT_SUCCESS);
    }

    fprintf(stderr, "ucx_replay_info: unknown argument '%s'\n", argv[argc - 1]);
    return usage(stderr, 2);
}
