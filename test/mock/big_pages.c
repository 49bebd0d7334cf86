/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Preloaded, it gives a program the 64 KiB pages of a Grace CPU on a kernel
 * with smaller ones. It reports that size, places mappings on its multiples,
 * rounds their lengths up, and refuses an address or an offset that is not on
 * one.
 */

#include "config.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIG_PAGE (64 * 1024ul)

/* UCX's hooks are inside the C library, so they still see each call */
#define NEXT(_name) \
    ({ \
        static __typeof__(&(_name)) _Atomic _next; \
        if (_next == NULL) { \
            _next = dlsym(RTLD_NEXT, #_name); \
        } \
        _next; \
    })

static size_t round_up(size_t length)
{
    return (length + BIG_PAGE - 1) & -BIG_PAGE;
}

static size_t round_to_small(size_t length)
{
    return (length + getauxval(AT_PAGESZ) - 1) & -getauxval(AT_PAGESZ);
}

static int is_aligned(uintptr_t number)
{
    if ((number % BIG_PAGE) != 0) {
        errno = EINVAL;
        return 0;
    }

    return 1;
}

int getpagesize(void)
{
    return BIG_PAGE;
}

long sysconf(int name)
{
    const long value = NEXT(sysconf)(name);

    if ((name == _SC_PHYS_PAGES) || (name == _SC_AVPHYS_PAGES)) {
        return value / (long)(BIG_PAGE / getauxval(AT_PAGESZ));
    }

    return (name == _SC_PAGESIZE) ? (long)BIG_PAGE : value;
}

/* Returns big pages that were free a moment ago, or NULL */
static void *find_room(size_t length)
{
    const long room = syscall(SYS_mmap, NULL, length + BIG_PAGE, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                              0l);

    if (room == -1) {
        return NULL;
    }

    syscall(SYS_munmap, room, length + BIG_PAGE);
    return (void *)round_up(room);
}

/* A file's last page can be touched up to its end, where the kernel's smaller
 * pages would fault */
static void *
pad_file(char *start, size_t length, int protection, int fd, off_t offset)
{
    struct stat file;
    size_t end;

    if ((start == MAP_FAILED) || (fstat(fd, &file) != 0) ||
        !S_ISREG(file.st_mode) || (file.st_size <= offset)) {
        return start;
    }

    end = round_to_small(file.st_size - offset);
    if (end < length) {
        syscall(SYS_mmap, start + end, round_up(end) - end, protection,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0l);
    }

    return start;
}

void *mmap(void *address, size_t length, int protection, int flags, int fd,
           off_t offset)
{
    length = round_up(length);
    if (!is_aligned(offset)) {
        return MAP_FAILED;
    }

    if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) {
        return is_aligned((uintptr_t)address) ?
                       NEXT(mmap)(address, length, protection, flags, fd,
                                  offset) :
                       MAP_FAILED;
    }

    /* Another thread may take the room first */
    for (;;) {
        address = NEXT(mmap)(find_room(length), length, protection, flags, fd,
                             offset);
        if ((address == MAP_FAILED) || (((uintptr_t)address % BIG_PAGE) == 0)) {
            return (flags & MAP_ANONYMOUS) ?
                           address :
                           pad_file(address, length, protection, fd, offset);
        }

        syscall(SYS_munmap, address, length);
    }
}

void *mmap64(void *address, size_t length, int protection, int flags, int fd,
             off64_t offset)
{
    return mmap(address, length, protection, flags, fd, offset);
}

/* UCX tests its hooks on what this returns, so a mapping that moves must stay
 * aligned */
void *mremap(void *address, size_t old_length, size_t length, int flags, ...)
{
    void *target = NULL;
    va_list rest;

    if (flags & MREMAP_FIXED) {
        va_start(rest, flags);
        target = va_arg(rest, void *);
        va_end(rest);
    } else if ((flags & MREMAP_MAYMOVE) && (length > old_length)) {
        /* Reserve the place, since MREMAP_FIXED replaces whatever is there */
        target  = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                       0);
        flags  |= MREMAP_FIXED;
    }

    return NEXT(mremap)(address, old_length, length, flags, target);
}

void *shmat(int id, const void *address, int flags)
{
    struct shmid_ds segment;
    void *start;

    if ((address != NULL) || (shmctl(id, IPC_STAT, &segment) != 0)) {
        return NEXT(shmat)(id, address, flags);
    }

    do {
        address = find_room(round_up(segment.shm_segsz));
        start   = NEXT(shmat)(id, address, flags);
    } while ((start == MAP_FAILED) && (errno == EINVAL) &&
             (shmctl(id, IPC_STAT, &segment) == 0));

    return start;
}

/* Does a call for the rest of its last big page. UCX's hooks must not see that,
 * as they do not see the kernel round a length up. */
static int do_rest(long call, char *address, size_t length, long argument)
{
    const size_t done = round_to_small(length);

    return (done == round_up(length)) ?
                   0 :
                   syscall(call, address + done, round_up(length) - done,
                           argument);
}

int munmap(void *address, size_t length)
{
    return (is_aligned((uintptr_t)address) &&
            (NEXT(munmap)(address, length) == 0)) ?
                   do_rest(SYS_munmap, address, length, 0) :
                   -1;
}

int mprotect(void *address, size_t length, int protection)
{
    return is_aligned((uintptr_t)address) ?
                   NEXT(mprotect)(address, round_up(length), protection) :
                   -1;
}

int madvise(void *address, size_t length, int advice)
{
    return (is_aligned((uintptr_t)address) &&
            (NEXT(madvise)(address, length, advice) == 0)) ?
                   do_rest(SYS_madvise, address, length, advice) :
                   -1;
}

/* The C library maps the stack and the heap by itself, so they may fill only a
 * part of a big page. All of that page counts as mapped. */
int msync(void *address, size_t length, int flags)
{
    const size_t small_page = getauxval(AT_PAGESZ);
    char *end               = (char *)address + round_up(length);
    char *page, *part;

    if (!is_aligned((uintptr_t)address)) {
        return -1;
    }

    if (NEXT(msync)(address, length, flags) == 0) {
        return 0;
    }

    for (page = address; page < end; page += BIG_PAGE) {
        for (part = page; NEXT(msync)(part, small_page, flags) != 0;) {
            part += small_page;
            if (part == (page + BIG_PAGE)) {
                return -1;
            }
        }
    }

    return 0;
}
