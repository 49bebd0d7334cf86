/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The dynamic linker finds a symbol in all that was opened by the same call of
 * dlopen. So we open a stub: an ELF file in memory, which has no code and only
 * names its dependencies.
 */

#include "config.h"

#include "link.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Dyn dynamic[7];
    Elf64_Sym no_symbol;
    char strings[1 + (2 * PATH_MAX)];
} uct_replay_stub_t;

/* This library's own header, which the linker defines */
extern const Elf64_Ehdr __ehdr_start /* NOLINT(*-reserved-identifier) */
        __attribute__((visibility("hidden")));

static Elf64_Phdr uct_replay_stub_segment(Elf64_Word type, size_t offset,
                                          size_t size, size_t alignment)
{
    return (Elf64_Phdr){.p_type   = type,
                        .p_flags  = PF_R | PF_W,
                        .p_offset = offset,
                        .p_vaddr  = offset,
                        .p_filesz = size,
                        .p_memsz  = size,
                        .p_align  = alignment};
}

static void uct_replay_stub_init(uct_replay_stub_t *stub, const char *first,
                                 const char *second)
{
    *stub = (uct_replay_stub_t){
        .header = __ehdr_start,
        /* Without the last, glibc would make every stack executable */
        .segments = {uct_replay_stub_segment(PT_LOAD, 0, sizeof(*stub),
                                             getpagesize()),
                     uct_replay_stub_segment(
                             PT_DYNAMIC, offsetof(uct_replay_stub_t, dynamic),
                             sizeof(stub->dynamic), sizeof(Elf64_Addr)),
                     uct_replay_stub_segment(PT_GNU_STACK, 0, 0, 0)},
        .dynamic  = {{DT_NEEDED, {1}},
                     {DT_NEEDED, {1 + PATH_MAX}},
                     {DT_STRTAB, {offsetof(uct_replay_stub_t, strings)}},
                     {DT_STRSZ, {sizeof(stub->strings)}},
                     {DT_SYMTAB, {offsetof(uct_replay_stub_t, no_symbol)}},
                     {DT_SYMENT, {sizeof(Elf64_Sym)}},
                     {DT_NULL, {0}}}};

    stub->header.e_entry = stub->header.e_shoff = 0;
    stub->header.e_shnum = stub->header.e_shstrndx = 0;
    stub->header.e_phoff = offsetof(uct_replay_stub_t, segments);
    stub->header.e_phnum = sizeof(stub->segments) / sizeof(*stub->segments);
    snprintf(stub->strings + 1, PATH_MAX, "%s", first);
    snprintf(stub->strings + 1 + PATH_MAX, PATH_MAX, "%s", second);
}

void *uct_replay_link_open(const char *path, const char *provider)
{
    uct_replay_stub_t *stub = malloc(sizeof(*stub));
    /* Not /proc/self, which a debugger would take for its own */
    char *folder = realpath("/proc/self/fd", NULL);
    const int fd = memfd_create("ucx-replay-stub", MFD_CLOEXEC);
    void *opened = NULL;
    char name[64];

    dlerror();
    if ((stub != NULL) && (folder != NULL) && (fd >= 0)) {
        uct_replay_stub_init(stub, path, provider);
        snprintf(name, sizeof(name), "%s/%d", folder, fd);
        if (write(fd, stub, sizeof(*stub)) == sizeof(*stub)) {
            opened = dlopen(name, RTLD_NOW);
        }
    }

    if (opened != NULL) {
        dlclose(opened);
        opened = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    }

    if (fd >= 0) {
        close(fd);
    }

    free(folder);
    free(stub);
    return opened;
}
