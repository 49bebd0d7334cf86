/*
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 *
 * Embeds a file, which may be empty, as a uct_replay_gpu_image_t.
 */

        .macro  embed_image name, file
        .section .rodata
        .balign 64
        .globl  \name
        .hidden \name
\name:
        .quad   2f - 1f
        .balign 64
1:      .incbin "\file"
2:
        .section .note.GNU-stack, "", %progbits
        .endm
