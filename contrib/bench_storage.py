#!/usr/bin/env python3
"""Times Replay's checkpoints and its remote collectors, and checks what arrives.

It prints a JSON list in the format of ucx_replay_bench --json, in GB/s. The cases are:
  checkpoint               saving and loading, beside one plain write or read of as many bytes
  remote-collector         a Writer in another network namespace, beside ucx_perftest; it needs root
  remote-collector/10gbit  the same, on a path that is limited to 10 Gbit/s
"""

import argparse
import contextlib
import json
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from ucx_replay.torch import Replay, Writer

ROW_WORDS, BATCH_ROWS = 430, 4096
MESSAGE_SIZE = 1 << 20  # of ucx_perftest
ADDRESSES = "192.0.2.1", "192.0.2.2"
SHAPING = "tc qdisc add dev cable root tbf rate 10gbit burst 1m latency 10ms"

Result = dict[str, Any]


def seconds_for(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    kept = call()
    seconds = time.perf_counter() - start
    del kept
    return seconds


def result(case: str, size: int, times: dict[str, list[float]]) -> Result:
    rates = {who: float(f"{size / statistics.median(t) / 1e9:.4g}") for who, t in times.items()}
    return {"case": case, "limit": None, "device": "host", **rates}


def batch() -> Any:
    return np.random.default_rng(0).integers(2**31, size=(BATCH_ROWS, ROW_WORDS), dtype=np.int32)


def check(replay: Replay) -> None:
    """Each batch that was added is the same, but that a row starts with its id."""
    expected = batch()
    for first in range(replay.num_added - len(replay), replay.num_added, BATCH_ROWS):
        expected[:, 0] = ids = np.arange(first, first + BATCH_ROWS)
        if not np.array_equal(replay.get(ids)["row"], expected):
            sys.exit("bench_storage.py: WRONG BYTES")


def fill(adder: Replay | Writer, rows: Any, first: int, num_batches: int) -> None:
    for start in range(first, first + num_batches * BATCH_ROWS, BATCH_ROWS):
        rows[:, 0] = np.arange(start, start + BATCH_ROWS)
        adder.extend(row=rows)


def checkpoint(case: str, args: argparse.Namespace) -> Iterator[Result]:
    num_batches = -(-(args.mib << 20) // batch().nbytes)
    replay = Replay({"row": batch()[0]}, num_batches * BATCH_ROWS, device="cpu")
    fill(replay, batch(), 0, num_batches)
    plain = np.tile(batch(), (num_batches, 1))
    folder = tempfile.TemporaryDirectory(dir=args.folder)
    path = os.path.join(folder.name, "file")

    def write() -> None:
        with open(path, "wb") as file:
            file.write(plain.data)
            os.fsync(file.fileno())

    def forget() -> None:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    contenders = {
        "ours": (
            lambda: replay.save(path, progress=False),
            lambda: Replay.load(path, device="cpu", progress=False),
        ),
        "peer": (write, lambda: np.fromfile(path, np.uint8)),
    }
    times: dict[str, dict[str, list[float]]] = {
        work: {"ours": [], "peer": []} for work in ("save", "load-cached", "load")
    }
    with folder:
        for who, (save, load) in list(contenders.items()) * args.repeats:
            times["save"][who].append(seconds_for(save))
            times["load-cached"][who].append(seconds_for(load))
            forget()
            times["load"][who].append(seconds_for(load))
            if who == "ours":
                check(Replay.load(path, device="cpu", progress=False))
            os.unlink(path)
    yield from (result(f"{case}-{work}", plain.nbytes, t) for work, t in times.items())


@contextlib.contextmanager
def far_namespace() -> Iterator[list[str]]:
    """Yields a command that enters a new namespace, which a veth pair joins to this one."""
    hold = "mount -t sysfs sysfs /sys && echo && exec cat"
    command = ["unshare", "--net", "--mount", "sh", "-c", hold]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout is not None
        holder.stdout.readline()
        far = ["nsenter", "--net", "--mount", f"--target={holder.pid}"]
        subprocess.run(
            f"ip link add cable type veth peer name cable netns {holder.pid}".split(), check=True
        )
        for entry, address in zip([[], far], ADDRESSES, strict=True):
            setup = f"ip address add {address}/24 dev cable"
            setup += " && ip link set cable up && ip link set lo up"
            subprocess.run([*entry, "sh", "-c", setup], check=True)
        time.sleep(1.5)  # until the link is up
        yield far


def perftest_seconds(far: list[str], size: int) -> float:
    options = ["ucx_perftest", "-t", "tag_bw", "-s", str(MESSAGE_SIZE), "-w", "20", "-f"]
    options += ["-n", str(size // MESSAGE_SIZE)]
    _, terminal = os.openpty()  # without one, a build with MPI wants mpirun
    with subprocess.Popen(options, stdin=terminal, stdout=subprocess.DEVNULL):
        time.sleep(0.5)
        report = subprocess.check_output([*far, *options, ADDRESSES[0]], stdin=terminal, text=True)
    return size / (float(re.findall(r"[\d.]+", report.splitlines()[-1])[5]) * 2**20)


def remote_collector(case: str, args: argparse.Namespace) -> Iterator[Result]:
    if not args.is_in_namespace:
        inner = [sys.executable, __file__, case, "--is-in-namespace"]
        inner += [f"--mib={args.mib}", f"--repeats={args.repeats}"]
        script = 'mount -t sysfs sysfs /sys && UCX_TLS=tcp UCX_NET_DEVICES=cable exec "$@"'
        yield from json.loads(
            subprocess.check_output(
                ["unshare", "--net", "--mount", "sh", "-c", script, "sh", *inner]
            )
        )
        return

    num_batches = -(-(args.mib << 20) // batch().nbytes)
    size = num_batches * batch().nbytes
    times: dict[str, list[float]] = {"ours": [], "peer": []}
    with (
        far_namespace() as far,
        Replay({"row": batch()[0]}, 64 * BATCH_ROWS, device="cpu") as replay,
    ):
        fill(replay, batch(), 0, 65)
        if case.endswith("/10gbit"):
            subprocess.run([*far, *SHAPING.split()], check=True)
        for _ in range(args.repeats):
            order = pickle.dumps((replay.share(remote=True), replay.num_added, num_batches))
            seconds = subprocess.check_output(
                [*far, sys.executable, __file__, "--collect"], input=order
            )
            times["ours"].append(float(seconds))
            check(replay)
            times["peer"].append(perftest_seconds(far, size))
    yield result(case, size, times)


def collect() -> None:
    handle, first, num_batches = pickle.load(sys.stdin.buffer)
    with Writer(handle) as writer:
        rows, start = batch(), time.perf_counter()
        fill(writer, rows, first, num_batches)
        writer.flush()
        print(time.perf_counter() - start)


def main() -> None:
    cases = {
        "checkpoint": checkpoint,
        "remote-collector": remote_collector,
        "remote-collector/10gbit": remote_collector,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=str.lower, metavar="CASE", help="all by default")
    parser.add_argument("--mib", type=int, default=4096, help="moved in each repeat (4096)")
    parser.add_argument("--repeats", type=int, default=7, help="whose median is reported (7)")
    parser.add_argument("--folder", help="for the checkpoint; by default the temporary one")
    for inner in "--is-in-namespace", "--collect":
        parser.add_argument(inner, action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not set(args.cases) <= cases.keys() or min(args.mib, args.repeats) < 1:
        parser.error(f"the cases are {', '.join(cases)}, and the numbers must be positive")
    if args.collect:
        return collect()

    results = [result for case in args.cases or cases for result in cases[case](case, args)]
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
