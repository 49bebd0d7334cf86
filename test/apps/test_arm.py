"""What differs on Arm, simulated on any CPU: weak memory order, and 64 KiB pages."""

import os
import re
import shutil
import sys

import pytest

# For each suite, the tests in which memory is mapped, shared, pinned or unmapped.
PAGE_TESTS = {
    "direct": "without_ptrace_*",
    "md": "*",
    "pins": "*",
    "ring_host": "*",
    "ring_memory": "*",
    "ring_producer": "submits_*",
    "sampler_calls": "*",
    "sharing": "*",
}


@pytest.fixture(scope="module")
def big_pages(mocks):
    """The environment of a program that has 64 KiB pages."""
    return {"LD_PRELOAD": f"{mocks / 'libbig_pages.so.0'} {os.environ.get('LD_PRELOAD', '')}"}


def test_fifo_and_doorbells_hold_under_weak_order_and_need_each_barrier(run):
    if not shutil.which("weak_order_check"):
        pytest.skip("it is built only in the source tree")
    output = run("weak_order_check")
    assert "nothing is weakened: no fault" in output
    assert "a data race" in output
    assert "sleeps with work to do" in output


def test_big_pages_are_simulated(run, big_pages):
    script = "import mmap; print(mmap.PAGESIZE); mmap.mmap(-1, 1 << 20).madvise(0, 4096, 1)"
    output = run([sys.executable, "-uc", script], status=1, **big_pages)
    assert output.startswith("65536\n")
    assert "Invalid argument" in output


def test_memory_is_shared_and_pinned_with_big_pages(run, on_mock, big_pages, has_kernels):
    if not shutil.which("ucx_replay_test"):
        pytest.skip("the gtest suite was not built")
    tests = ":".join(f"{suite}.{names}/cuda" for suite, names in PAGE_TESTS.items())
    output = run(f"ucx_replay_test --gtest_filter={tests}", **on_mock, **big_pages)
    expected = {suite for suite in PAGE_TESTS if has_kernels or suite != "sampler_calls"}
    assert set(re.findall(r"\[ +OK \] (\w+)\.", output)) == expected
