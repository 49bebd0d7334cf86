/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "maps.h"

#include "uct/engine/util.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Reads "start-end rw-s offset major:minor inode path", and returns the path */
static char *uct_replay_map_parse(char *line, uct_replay_map_t *map)
{
    unsigned major_number;

    map->start     = strtoull(line, &line, 16);
    map->end       = strtoull(line + 1, &line, 16);
    map->is_shared = (strncmp(line, " rw", 3) == 0) && (line[4] == 's');
    map->offset    = strtoull(line + strlen(" rw-s"), &line, 16);
    major_number   = strtoul(line, &line, 16);
    map->device    = makedev(major_number, strtoul(line + 1, &line, 16));
    map->inode     = strtoull(line, &line, 10);

    *strchrnul(line, '\n') = '\0';
    return line + strspn(line, " ");
}

/* Returns the path, within a line that the caller frees, or NULL */
static char *
uct_replay_map_read(uint64_t address, uct_replay_map_t *map, char **line_p)
{
    FILE *file  = fopen("/proc/self/maps", "re");
    char *path  = NULL;
    size_t size = 0;

    *line_p = NULL;
    if (file == NULL) {
        return NULL;
    }

    while ((path == NULL) && (getline(line_p, &size, file) > 0)) {
        path = uct_replay_map_parse(*line_p, map);
        path = (address < map->end) ? path : NULL;
    }

    fclose(file);
    return ((path != NULL) && (address >= map->start)) ? path : NULL;
}

int uct_replay_map_find(uint64_t address, uct_replay_map_t *map)
{
    char *line;
    const int is_found = (uct_replay_map_read(address, map, &line) != NULL);

    free(line);
    return is_found;
}

int uct_replay_file_reaches(int fd, uint64_t end)
{
    struct stat file;

    return (fstat(fd, &file) == 0) && S_ISREG(file.st_mode) &&
           (uct_replay_align_up(file.st_size, sysconf(_SC_PAGESIZE)) >= end);
}

static int
uct_replay_map_is_file(const uct_replay_map_t *map, const struct stat *file)
{
    return S_ISREG(file->st_mode) && (file->st_dev == map->device) &&
           (file->st_ino == map->inode);
}

static int
uct_replay_map_open_path(const uct_replay_map_t *map, const char *path)
{
    struct statfs system;
    struct stat file;
    int fd;

    /* Look first: opening anything else may have effects, and so may closing */
    if ((stat(path, &file) != 0) || !uct_replay_map_is_file(map, &file)) {
        return -1;
    }

    fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return -1;
    }

    if ((fstat(fd, &file) == 0) && uct_replay_map_is_file(map, &file) &&
        (fstatfs(fd, &system) == 0) && (system.f_type == TMPFS_MAGIC) &&
        uct_replay_file_reaches(fd, map->offset + (map->end - map->start))) {
        return fd;
    }

    close(fd);
    return -1;
}

static int uct_replay_map_open_by_descriptor(const uct_replay_map_t *map)
{
    DIR *folder = opendir("/proc/self/fd");
    const struct dirent *entry;
    char path[32];
    int fd = -1;

    if (folder == NULL) {
        return -1;
    }

    while ((fd < 0) && ((entry = readdir(folder)) != NULL)) {
        snprintf(path, sizeof(path), "/proc/self/fd/%.16s", entry->d_name);
        fd = uct_replay_map_open_path(map, path);
    }

    closedir(folder);
    return fd;
}

static int uct_replay_map_open_by_name(const uct_replay_map_t *map)
{
    char link[64], *line, *path;
    uct_replay_map_t now;
    int fd = -1;

    path = uct_replay_map_read(map->start, &now, &line);
    if (path != NULL) {
        fd = uct_replay_map_open_path(map, path);
    }

    if ((path != NULL) && (fd < 0)) {
        /* Only a privileged process may follow this */
        snprintf(link, sizeof(link), "/proc/self/map_files/%lx-%lx", now.start,
                 now.end);
        fd = uct_replay_map_open_path(map, link);
    }

    free(line);
    return fd;
}

int uct_replay_map_open(const uct_replay_map_t *map)
{
    const int fd = uct_replay_map_open_by_descriptor(map);

    return (fd >= 0) ? fd : uct_replay_map_open_by_name(map);
}
