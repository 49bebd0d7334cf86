/*
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 *
 * Embeds kernel.fatbin, which is empty in a build without nvcc.
 */

        .section .rodata
        .balign 64
        .globl  uct_replay_cuda_image
        .hidden uct_replay_cuda_image
uct_replay_cuda_image:
        .incbin "src/uct/cuda_copy/kernel.fatbin"
.Limage_end:

        .balign 8
        .globl  uct_replay_cuda_image_size
        .hidden uct_replay_cuda_image_size
uct_replay_cuda_image_size:
        .quad   .Limage_end - uct_replay_cuda_image

        .section .note.GNU-stack, "", %progbits
