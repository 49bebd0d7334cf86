/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "maps.h"

#include "memfd.h"
#include "util.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Holds any path that we make in /proc */
#define UCT_REPLAY_PROC_PATH_MAX 80

static const char *uct_replay_proc_path(char *path, pid_t pid, const char *name)
{
    if (pid == 0) {
        snprintf(path, UCT_REPLAY_PROC_PATH_MAX, "/proc/self/%s", name);
    } else {
        snprintf(path, UCT_REPLAY_PROC_PATH_MAX, "/proc/%d/%s", pid, name);
    }

    return path;
}

/*
 * Parses "start-end rw-s offset major:minor inode path", and returns the path
 */
static char *uct_replay_map_parse(char *line, uct_replay_map_t *map)
{
    unsigned major_number;

    map->start       = strtoull(line, &line, 16);
    map->end         = strtoull(line + 1, &line, 16);
    map->is_writable = (strncmp(line, " rw", 3) == 0);
    map->is_shared   = map->is_writable && (line[4] == 's');
    map->offset      = strtoull(line + strlen(" rw-s"), &line, 16);
    major_number     = strtoul(line, &line, 16);
    map->device      = makedev(major_number, strtoul(line + 1, &line, 16));
    map->inode       = strtoull(line, &line, 10);

    *strchrnul(line, '\n')  = '\0';
    line                   += strspn(line, " ");
    map->is_for_sending     = (strcmp(line, "/memfd:" UCT_REPLAY_MEMFD_SHAREABLE
                                            " (deleted)") == 0);
    map->is_sysv = (fnmatch("/SYSV???????? (deleted)", line, 0) == 0);
    return line;
}

/* Finds the mapping at an address. Returns its path, which points into *line_p,
 * or NULL. The caller frees *line_p. */
static char *uct_replay_map_read(pid_t pid, uint64_t address,
                                 uct_replay_map_t *map, char **line_p)
{
    char name[UCT_REPLAY_PROC_PATH_MAX];
    FILE *file  = fopen(uct_replay_proc_path(name, pid, "maps"), "re");
    char *path  = NULL;
    size_t size = 0;

    *line_p  = NULL;
    map->pid = pid;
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

int uct_replay_map_find_in(pid_t pid, uint64_t address, uct_replay_map_t *map)
{
    char *line;
    const int is_found = (uct_replay_map_read(pid, address, map, &line) !=
                          NULL);

    free(line);
    return is_found;
}

int uct_replay_maps_refuse_writes(uint64_t address, size_t length)
{
    FILE *file    = fopen("/proc/self/maps", "re");
    uint64_t next = address;
    char *line    = NULL;
    size_t size   = 0;
    uct_replay_map_t map;

    if (file == NULL) {
        return 0;
    }

    while (getline(&line, &size, file) > 0) {
        uct_replay_map_parse(line, &map);
        if (map.is_writable && (next >= map.start) && (next < map.end)) {
            next = map.end;
        }
    }

    free(line);
    fclose(file);
    return (next - address) < length;
}

int uct_replay_is_mapped(uint64_t start, uint64_t end)
{
    const uint64_t page = start & -(uint64_t)getpagesize();

    /* With this flag, msync only checks its range */
    return msync((void *)page, end - page, MS_ASYNC) == 0;
}

uint64_t uct_replay_memory_limit(void)
{
    const uint64_t physical = sysconf(_SC_PHYS_PAGES) * getpagesize();
    FILE *file              = fopen("/sys/fs/cgroup/memory.max", "re");
    char text[32]           = "";
    uint64_t limit;

    if (file != NULL) {
        text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
        fclose(file);
    }

    limit = strtoull(text, NULL, 10);
    return ((limit > 0) && (limit < physical)) ? limit : physical;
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

/* Closing any fd of a file releases all the process's record locks on it, so we
 * must not open and close a file that has locks */
static int uct_replay_file_has_locks(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

    return (fcntl(fd, F_OFD_GETLK, &lock) == 0) && (lock.l_type != F_UNLCK);
}

/* Uses stat, because opening an unrelated file may have side effects */
static int uct_replay_map_is_at(const void *map, const char *path)
{
    struct statfs system;
    struct stat file;

    return (stat(path, &file) == 0) && uct_replay_map_is_file(map, &file) &&
           (statfs(path, &system) == 0) && (system.f_type == TMPFS_MAGIC);
}

static int
uct_replay_map_open_path(const uct_replay_map_t *map, const char *path)
{
    const int fd = uct_replay_map_is_at(map, path) ?
                           open(path, O_RDWR | O_CLOEXEC) :
                           -1;
    struct stat file;

    if ((fd < 0) ||
        ((fstat(fd, &file) == 0) && uct_replay_map_is_file(map, &file) &&
         uct_replay_file_reaches(fd, map->offset + (map->end - map->start)) &&
         !uct_replay_file_has_locks(fd))) {
        return fd;
    }

    close(fd);
    return -1;
}

/* Finds an fd of a process whose path in /proc matches. Returns it, with that
 * path, or -1 with errno set. */
static int uct_replay_find_fd(pid_t pid,
                              int (*matches)(const void *arg, const char *path),
                              const void *arg, char *path)
{
    DIR *folder = opendir(uct_replay_proc_path(path, pid, "fd"));
    char *tail  = path + strlen(path);
    const struct dirent *entry;
    int fd = -1;

    if (folder == NULL) {
        return -1;
    }

    while ((fd < 0) && ((entry = readdir(folder)) != NULL)) {
        snprintf(tail, UCT_REPLAY_PROC_PATH_MAX - (tail - path), "/%.16s",
                 entry->d_name);
        if (matches(arg, path)) {
            fd = strtol(entry->d_name, NULL, 10);
        }
    }

    closedir(folder);
    errno = ENOENT;
    return fd;
}

static int uct_replay_map_open_by_name(const uct_replay_map_t *map)
{
    char link[UCT_REPLAY_PROC_PATH_MAX], name[48], *line, *path;
    uct_replay_map_t now;
    int fd = -1;

    path = uct_replay_map_read(map->pid, map->start, &now, &line);
    if (path != NULL) {
        fd = uct_replay_map_open_path(map, path);
    }

    if ((path != NULL) && (fd < 0)) {
        /* Only a privileged process may follow this link */
        snprintf(name, sizeof(name), "map_files/%lx-%lx", now.start, now.end);
        fd = uct_replay_map_open_path(map, uct_replay_proc_path(link, map->pid,
                                                                name));
    }

    free(line);
    return fd;
}

int uct_replay_map_open(const uct_replay_map_t *map)
{
    char path[UCT_REPLAY_PROC_PATH_MAX];
    int program_fd = uct_replay_find_fd(0, uct_replay_map_is_at, map, path);

    if ((program_fd >= 0) && uct_replay_file_has_locks(program_fd)) {
        return -1;
    }

    if (map->pid != 0) {
        program_fd = uct_replay_find_fd(map->pid, uct_replay_map_is_at, map,
                                        path);
    }

    return (program_fd < 0) ? uct_replay_map_open_by_name(map) :
                              uct_replay_map_open_path(map, path);
}

static int uct_replay_links_to(const void *target, const char *path)
{
    char link[NAME_MAX] = "";

    return (readlink(path, link, sizeof(link) - 1) > 0) &&
           (strcmp(link, target) == 0);
}

int uct_replay_memfd_open(pid_t pid, const char *name)
{
    char path[UCT_REPLAY_PROC_PATH_MAX], target[NAME_MAX];

    snprintf(target, sizeof(target), "/memfd:%s (deleted)", name);
    return (uct_replay_find_fd(pid, uct_replay_links_to, target, path) < 0) ?
                   -1 :
                   open(path, O_RDWR | O_CLOEXEC);
}
