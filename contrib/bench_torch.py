#!/usr/bin/env python3
"""Times the Python package against plain PyTorch, and checks the bytes that each delivers.

It prints a JSON list in the format of ucx_replay_bench --json. The cases are:
  torch-gather   a gather of one batch by index, from one CPU thread
  torch-learner  steps per second of a learner that adds rows and samples a batch at each step
TorchRL is measured too, if it is installed.
"""

import argparse
import contextlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import torch
import ucx_replay
from torch import nn
from ucx_replay.torch import ReplayBuffer

WARM_UPS = 2
POISON = -1.0
# Gathers in a repeat, each waited for. There are several because checking a batch evicts the
# interpreter from the CPU's caches, which slows the first.
GATHERS = 4
# The width of the learner's two hidden layers. A light step takes less time than copying a batch,
# and a heavy step takes more.
WIDTHS = {"light": 256, "heavy": 2048}

Result = dict[str, Any]


class Setup:
    """The options, the device, and a table of random rows that each start with their own index."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.is_gpu = self.device.type == "cuda"
        self.name = torch.cuda.get_device_name() if self.is_gpu else "host"
        self.threads = torch.get_num_threads()
        self.shape = (args.rows, args.row_floats)
        self.num_rows = (args.table_mib << 20) // (4 * args.row_floats)
        self.table = torch.rand(self.num_rows, args.row_floats, device=self.device).cpu()
        self.table.view(torch.int32)[:, 0] = torch.arange(self.num_rows)

    def draw(self) -> torch.Tensor:
        return torch.randint(self.num_rows, (self.args.rows,))

    def pinned(self) -> torch.Tensor:
        return torch.empty(self.shape, pin_memory=self.is_gpu)

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    def check(self, batch: torch.Tensor, who: str, indices: torch.Tensor | None = None) -> None:
        rows = batch.cpu().view(torch.int32)
        indices = rows[:, 0].clamp(0, self.num_rows - 1) if indices is None else indices
        if not torch.equal(rows, self.table.view(torch.int32)[indices]):
            sys.exit(f"bench_torch.py: WRONG BYTES: {who}")

    def result(self, case: str, **figures: float) -> Result:
        rounded = {name: float(f"{value:.4g}") for name, value in figures.items()}
        return {
            "case": case,
            "ours": None,
            "peer": None,
            "limit": None,
            "device": self.name,
        } | rounded


def bench_gather(setup: Setup) -> Iterator[Result]:
    outs, slot = torch.empty((GATHERS, *setup.shape), device=setup.device), setup.pinned()
    times: dict[str, list[float]] = {"ours": [], "peer": [], "limit": []}
    with ucx_replay.Ring(outs, thread=False) as ring:
        table = ring.add_table(setup.table)

        def ours(indices: torch.Tensor, number: int) -> None:
            ring.gather(table, indices, number).wait()

        def peer(indices: torch.Tensor, number: int) -> None:
            outs[number].copy_(
                torch.index_select(setup.table, 0, indices, out=slot), non_blocking=True
            )
            setup.synchronize()

        def limit(indices: torch.Tensor, number: int) -> None:
            start = int(indices[0]) % (setup.num_rows - len(indices) + 1)
            outs[number].copy_(setup.table[start : start + len(indices)], non_blocking=True)
            setup.synchronize()

        for _, run in itertools.product(range(WARM_UPS + setup.args.repeats), [ours, peer, limit]):
            batches = [setup.draw() for _ in outs.fill_(POISON)]
            torch.set_num_threads(setup.threads if run is peer else 1)
            setup.synchronize()
            start = time.perf_counter()
            for number, indices in enumerate(batches):
                run(indices, number)
            times[run.__name__].append(time.perf_counter() - start)

            torch.set_num_threads(setup.threads)
            for number, indices in enumerate(batches if run is not limit else []):
                setup.check(outs[number], run.__name__, indices)
                if run is ours:
                    ring.release(number)

    rates = {who: outs.nbytes / statistics.median(t[WARM_UPS:]) / 1e9 for who, t in times.items()}
    yield setup.result("torch-gather", **rates, peer_threads=setup.threads)


class Contender(Protocol):
    """A replay buffer under test. It starts full, and its next row to overwrite is the first."""

    def add(self, rows: torch.Tensor, head: int) -> None: ...
    def sample(self) -> torch.Tensor: ...


class Ours:
    def __init__(self, setup: Setup, storage: Any) -> None:
        self.count = setup.args.rows
        fields = {"row": (setup.shape[1:], torch.float32)}
        self.buffer = ReplayBuffer(fields, setup.num_rows, device=setup.device, storage=storage)
        for rows in setup.table.split(setup.args.rows):
            self.buffer.add(row=rows)

    def add(self, rows: torch.Tensor, head: int) -> None:
        self.buffer.add(row=rows)

    def sample(self) -> torch.Tensor:
        return self.buffer.sample(self.count)["row"]


class PackAndCopy:
    """Packs the next batch into pinned memory on all cores, and copies it on a separate stream."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.table = setup.table.clone()
        self.stream = torch.Stream(setup.device) if setup.is_gpu else None
        self.packer = ThreadPoolExecutor(1)
        self.next = self.packer.submit(self.pack)

    def pack(self) -> torch.Tensor:
        return torch.index_select(self.table, 0, self.setup.draw(), out=self.setup.pinned())

    def add(self, rows: torch.Tensor, head: int) -> None:
        self.packer.submit(self.table[head : head + len(rows)].copy_, rows)

    def sample(self) -> torch.Tensor:
        packed, self.next = self.next, self.packer.submit(self.pack)
        return send(packed.result(), self.stream)


def send(packed: torch.Tensor, stream: torch.Stream | None) -> torch.Tensor:
    if stream is None:
        return packed

    with stream:
        batch = packed.to(stream.device, non_blocking=True)
    learner = torch.accelerator.current_stream()
    learner.wait_stream(stream)
    batch.record_stream(learner)
    return batch


class Resident:
    def __init__(self, setup: Setup) -> None:
        self.count = setup.args.rows
        self.table = setup.table.to(setup.device, copy=True)

    def add(self, rows: torch.Tensor, head: int) -> None:
        staged = rows.pin_memory() if self.table.is_cuda else rows
        self.table[head : head + len(rows)].copy_(staged, non_blocking=True)

    def sample(self) -> torch.Tensor:
        indices = torch.randint(len(self.table), (self.count,), device=self.table.device)
        return self.table.index_select(0, indices)


class TorchRl:
    """TorchRL's host buffer, which packs and pins batches on its own threads."""

    def __init__(self, setup: Setup) -> None:
        from torchrl import data

        self.stream = torch.Stream(setup.device) if setup.is_gpu else None
        self.buffer = data.ReplayBuffer(
            storage=data.LazyTensorStorage(setup.num_rows),
            batch_size=setup.args.rows,
            pin_memory=setup.is_gpu,
            prefetch=2,
        )
        self.buffer.extend(setup.table)

    def add(self, rows: torch.Tensor, head: int) -> None:
        self.buffer.extend(rows)

    def sample(self) -> torch.Tensor:
        return send(self.buffer.sample(), self.stream)


def make_learner(setup: Setup, width: int) -> Callable[[torch.Tensor], None]:
    layers = [nn.Linear(setup.shape[1] - 1, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
    critic = nn.Sequential(*layers, nn.Linear(width, 1)).to(setup.device)
    optimizer = torch.optim.Adam(critic.parameters(), fused=True)

    def learn(batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(critic(batch[:, :-1]), batch[:, -1:]).backward()
        optimizer.step()

    return learn


def time_learners(setup: Setup, who: str, contender: Contender) -> Iterator[Result]:
    # Each row is added again at its original index, so any batch can be checked against the table
    new_rows = itertools.cycle(enumerate(setup.table.split(setup.args.new_rows)))
    for size, width in WIDTHS.items():
        learn, rates = make_learner(setup, width), []
        for _ in range(WARM_UPS + setup.args.repeats):
            setup.synchronize()
            start = time.perf_counter()
            for _, (index, rows) in zip(range(setup.args.steps), new_rows, strict=False):
                contender.add(rows, index * setup.args.new_rows)
                learn(batch := contender.sample())
            setup.synchronize()
            rates.append(setup.args.steps / (time.perf_counter() - start))
            setup.check(batch, who)

        steps = statistics.median(rates[WARM_UPS:])
        yield setup.result(f"torch-learner/{size}/{who}", steps_per_second=steps)


def bench_learner(setup: Setup) -> Iterator[Result]:
    torch.set_float32_matmul_precision("high")
    makers: dict[str, Callable[[Setup], Contender]] = {
        "ours-host": lambda setup: Ours(setup, "host"),
        "ours-device": lambda setup: Ours(setup, "device"),
        "pack-and-copy": PackAndCopy,
        "torchrl": TorchRl,
        "resident": Resident,
    }
    for who, make in makers.items():
        try:
            yield from time_learners(setup, who, make(setup))
        except ImportError as error:
            print(f"bench_torch.py: leaving out {who}: {error}", file=sys.stderr)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    cases = {"torch-gather": bench_gather, "torch-learner": bench_learner}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=str.lower, metavar="CASE", help="all by default")
    for name, default, meaning in [
        ("table-mib", 4096, "size of the table in MiB"),
        ("row-floats", 430, "floats in a row"),
        ("rows", 32768, "rows in a batch"),
        ("new-rows", 2048, "rows added at each step"),
        ("steps", 30, "learner steps in a repeat"),
        ("repeats", 11, "timed repeats, whose median is reported"),
    ]:
        parser.add_argument(
            f"--{name}", type=positive, default=default, help=f"{meaning} ({default})"
        )
    args = parser.parse_args()
    if not set(args.cases) <= cases.keys():
        parser.error(f"the cases are {' and '.join(cases)}")
    if args.row_floats < 2 or (args.table_mib << 20) < 4 * args.row_floats * args.rows:
        parser.error("a row needs two floats, and the table must hold a batch")

    setup = Setup(args)
    # TorchRL logs to standard output
    with contextlib.redirect_stdout(sys.stderr):
        results = [result for case in args.cases or cases for result in cases[case](setup)]
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
