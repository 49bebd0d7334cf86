/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The entry point of the gtest program */

#include "gpu.h"

#include <gtest/gtest.h>

#include <filesystem>

int main(int argc, char **argv)
{
    /* The plugin shortens its name in UCX_TLS only while UCX loads, and that
     * has already happened. So give the short name. */
    setenv("UCX_TLS", "replay_co", 1);

    /* Neither a driver nor the copy threads survive a plain fork. Death tests
     * therefore execute this program again, using the path in argv[0]. */
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    std::string self = std::filesystem::read_symlink("/proc/self/exe");
    argv[0]          = self.data();
    ::testing::InitGoogleTest(&argc, argv);
    printf("GPU: %s%s\n", has_gpu() ? gpu().name : "none",
           has_mock() ? ", the mock" : "");
    return RUN_ALL_TESTS();
}
