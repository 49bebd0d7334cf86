"""Short runs of contrib/soak.py on the CPU. It must pass, and must catch injected faults."""

import importlib.util
import itertools
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
SOAK = TOP / ("contrib" if (TOP / "contrib").exists() else "examples") / "soak.py"

# Each case runs in a fork, as importing PyTorch takes longer than a case does
DRIVER = """
import glob, multiprocessing, os, runpy, sys, time, torch
from ucx_replay import Ring

def after(kind, name, effect):
    method = getattr(kind, name)
    def replacement(self, *arguments, **keywords):
        result = method(self, *arguments, **keywords)
        effect(self, result)
        return result
    setattr(kind, name, replacement)

def spoil(ring, result):
    slot, ticket = result
    ticket.wait()
    ring.slots[slot][ticket.info().nbytes - 1] ^= 1

def leak(ring, result):
    while len(leaked) < 50 * (time.monotonic() - began):
        leaked.append((b"x" * 2**20, os.dup(1)))

def soak(fault, seconds):
    exec(fault)
    sys.argv[1:] = "--device=cpu", "--producers=2", "--slot-size=1100003", "--seconds", seconds
    runpy.run_path(path, run_name="__main__")

path = sys.argv[1]
for case in zip(sys.argv[2::2], sys.argv[3::2]):
    leaked, began = [], time.monotonic()
    child = multiprocessing.get_context("fork").Process(target=soak, args=case)
    child.start()
    child.join()
    for stale in glob.glob(f"/dev/shm/__KMP_REGISTERED_LIB_{child.pid}_*"):  # LLVM's OpenMP
        os.unlink(stale)
    print(f"status {child.exitcode}", end="\\f", flush=True)
"""
# Each case is code that injects a fault, and a time limit in seconds.
# A wrong byte ends a run at once.
CASES = {
    "none": ("", "1.5"),
    "byte": ("after(Ring, 'acquire', spoil)", "10"),
    "leak": ("after(Ring, 'release', leak)", "1"),
}


@pytest.fixture(scope="module")
def outputs(run):
    if not importlib.util.find_spec("torch"):
        pytest.skip("it needs PyTorch")
    output = run([sys.executable, "-c", DRIVER, SOAK, *itertools.chain(*CASES.values())])
    return dict(zip(CASES, output.split("\f"), strict=False))


def test_it_passes(outputs):
    assert outputs["none"].endswith("PASSED\nstatus 0")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("byte", "FAILED: wrong byte in batch"),
        ("leak", "leak of resident MiB"),
        ("leak", "leak of descriptors"),
    ],
)
def test_it_fails_and_names_the_cause(outputs, fault, cause):
    assert cause in outputs[fault]
    assert outputs[fault].endswith("status 1")
