/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* ucx_replay_info: what works on this machine, and how to mend what does not */

#include "config.h"

#include "plugin.h"
#include "uct/replay/report.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char *library_of(const void *symbol)
{
    Dl_info info;

    return dladdr(symbol, &info) ? info.dli_fname : "an unknown file";
}

static int usage(FILE *stream, int exit_code)
{
    fprintf(stream,
            "Usage: ucx_replay_info [--help | --version]\n"
            "Shows the UCX in use, the replay_copy plugin, and its engines and "
            "devices.\n"
            "Exits with 0 if UCX finds the plugin and can use it.\n");
    return exit_code;
}

int main(int argc, char **argv)
{
    __typeof__(uct_replay_report) *report = NULL;
    int is_found;
    void *plugin;

    if ((argc == 2) && !strcmp(argv[1], "--version")) {
        puts(PACKAGE_STRING);
        return EXIT_SUCCESS;
    }

    if ((argc == 2) && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
        return usage(stdout, EXIT_SUCCESS);
    }

    if (argc > 1) {
        fprintf(stderr, "ucx_replay_info: unknown argument '%s'\n",
                argv[argc - 1]);
        return usage(stderr, 2);
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf(PACKAGE_STRING "\nUCX: %s in %s\n", ucp_get_version_string(),
           library_of(dlsym(RTLD_DEFAULT, "ucp_get_version_string")));

    plugin = plugin_load(&is_found);
    if (plugin != NULL) {
        report = dlsym(plugin, "uct_replay_report");
    }

    if (report == NULL) {
        printf("Plugin: unavailable: %s; run make install, or set "
               "UCX_PLUGIN_PATH to the folder that holds it\n",
               dlerror());
        return EXIT_FAILURE;
    }

    printf("Plugin: %s%s\n", library_of(report),
           is_found ? "" :
                      ": UCX does not load it; set "
                      "UCX_PLUGIN_PATH=" UCX_REPLAY_PLUGIN_DIR
                      ", and see that UCX_MODULES allows \"replay\"");
    return (report(stdout) && is_found) ? EXIT_SUCCESS : EXIT_FAILURE;
}
