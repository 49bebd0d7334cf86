#!/usr/bin/env python3
"""Times the Python package beside PyTorch's own ways, and checks the bytes of each.

It prints a JSON list in the form of ucx_replay_bench --json. The cases:
  torch-gather   one batch by index, on one CPU thread
  torch-learner  steps a second of a learner that adds rows and samples a batch for each
TorchRL takes part if it is installed.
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
# In a repeat, each waited for. Checking a batch leaves the interpreter out of the caches.
GATHERS = 4
# Of a network with two hidden layers: one that takes less time than a batch's copy, and one more
WIDTHS = {"light": 256, "heavy": 2048}

Result = dict[str, Any]


class Stage:
    """A table of random rows, each of which starts with its own number."""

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


def bench_gather(stage: Stage) -> Iterator[Result]:
    outs, slot = torch.empty((GATHERS, *stage.shape), device=stage.device), stage.pinned()
    times: dict[str, list[float]] = {"ours": [], "peer": [], "limit": []}
    with ucx_replay.Ring(outs, thread=False) as ring:
        table = ring.add_table(stage.table)

        def ours(indices: torch.Tensor, number: int) -> None:
            ring.gather(table, indices, number).wait()

        def peer(indices: torch.Tensor, number: int) -> None:
            outs[number].copy_(
                torch.index_select(stage.table, 0, indices, out=slot), non_blocking=True
            )
            stage.synchronize()

        def limit(indices: torch.Tensor, number: int) -> None:
            start = int(indices[0]) % (stage.num_rows - len(indices) + 1)
            outs[number].copy_(stage.table[start : start + len(indices)], non_blocking=True)
            stage.synchronize()

        for _, run in itertools.product(range(WARM_UPS + stage.args.repeats), [ours, peer, limit]):
            batches = [stage.draw() for _ in outs.fill_(POISON)]
            torch.set_num_threads(stage.threads if run is peer else 1)
            stage.synchronize()
            start = time.perf_counter()
            for number, indices in enumerate(batches):
                run(indices, number)
            times[run.__name__].append(time.perf_counter() - start)

            torch.set_num_threads(stage.threads)
            for number, indices in enumerate(batches if run is not limit else []):
                stage.check(outs[number], run.__name__, indices)
                if run is ours:
                    ring.release(number)

    rates = {who: outs.nbytes / statistics.median(t[WARM_UPS:]) / 1e9 for who, t in times.items()}
    yield stage.result("torch-gather", **rates, peer_threads=stage.threads)


class Contender(Protocol):
    """A full replay buffer, whose head is at its first row."""

    def add(self, rows: torch.Tensor, head: int) -> None: ...
    def sample(self) -> torch.Tensor: ...


class Ours:
    def __init__(self, stage: Stage, storage: Any) -> None:
        self.count = stage.args.rows
        fields = {"row": (stage.shape[1:], torch.float32)}
        self.buffer = ReplayBuffer(fields, stage.num_rows, device=stage.device, storage=storage)
        for rows in stage.table.split(stage.args.rows):
            self.buffer.add(row=rows)

    def add(self, rows: torch.Tensor, head: int) -> None:
        self.buffer.add(row=rows)

    def sample(self) -> torch.Tensor:
        return self.buffer.sample(self.count)["row"]


class PackAndCopy:
    """Packs the next batch on all cores, and copies on a stream of its own."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.table = stage.table.clone()
        self.stream = torch.Stream(stage.device) if stage.is_gpu else None
        self.packer = ThreadPoolExecutor(1)
        self.next = self.packer.submit(self.pack)

    def pack(self) -> torch.Tensor:
        return torch.index_select(self.table, 0, self.stage.draw(), out=self.stage.pinned())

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
    def __init__(self, stage: Stage) -> None:
        self.count = stage.args.rows
        self.table = stage.table.to(stage.device, copy=True)

    def add(self, rows: torch.Tensor, head: int) -> None:
        staged = rows.pin_memory() if self.table.is_cuda else rows
        self.table[head : head + len(rows)].copy_(staged, non_blocking=True)

    def sample(self) -> torch.Tensor:
        indices = torch.randint(len(self.table), (self.count,), device=self.table.device)
        return self.table.index_select(0, indices)


class TorchRl:
    """Its host buffer, which packs and pins on threads of its own."""

    def __init__(self, stage: Stage) -> None:
        from torchrl import data

        self.stream = torch.Stream(stage.device) if stage.is_gpu else None
        self.buffer = data.ReplayBuffer(
            storage=data.LazyTensorStorage(stage.num_rows),
            batch_size=stage.args.rows,
            pin_memory=stage.is_gpu,
            prefetch=2,
        )
        self.buffer.extend(stage.table)

    def add(self, rows: torch.Tensor, head: int) -> None:
        self.buffer.extend(rows)

    def sample(self) -> torch.Tensor:
        return send(self.buffer.sample(), self.stream)


def make_learner(stage: Stage, width: int) -> Callable[[torch.Tensor], None]:
    layers = [nn.Linear(stage.shape[1] - 1, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
    critic = nn.Sequential(*layers, nn.Linear(width, 1)).to(stage.device)
    optimizer = torch.optim.Adam(critic.parameters(), fused=True)

    def learn(batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(critic(batch[:, :-1]), batch[:, -1:]).backward()
        optimizer.step()

    return learn


def time_learners(stage: Stage, who: str, contender: Contender) -> Iterator[Result]:
    # Each row is added again where it was, so that any batch can be checked against the table
    new_rows = itertools.cycle(enumerate(stage.table.split(stage.args.new_rows)))
    for size, width in WIDTHS.items():
        learn, rates = make_learner(stage, width), []
        for _ in range(WARM_UPS + stage.args.repeats):
            stage.synchronize()
            start = time.perf_counter()
            for _, (index, rows) in zip(range(stage.args.steps), new_rows, strict=False):
                contender.add(rows, index * stage.args.new_rows)
                learn(batch := contender.sample())
            stage.synchronize()
            rates.append(stage.args.steps / (time.perf_counter() - start))
            stage.check(batch, who)

        steps = statistics.median(rates[WARM_UPS:])
        yield stage.result(f"torch-learner/{size}/{who}", steps_per_second=steps)


def bench_learner(stage: Stage) -> Iterator[Result]:
    torch.set_float32_matmul_precision("high")
    makers: dict[str, Callable[[Stage], Contender]] = {
        "ours-host": lambda stage: Ours(stage, "host"),
        "ours-device": lambda stage: Ours(stage, "device"),
        "pack-and-copy": PackAndCopy,
        "torchrl": TorchRl,
        "resident": Resident,
    }
    for who, make in makers.items():
        try:
            yield from time_learners(stage, who, make(stage))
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
        ("table-mib", 4096, "size of the table"),
        ("row-floats", 430, "size of a row"),
        ("rows", 32768, "in a batch"),
        ("new-rows", 2048, "added for each step"),
        ("steps", 30, "in a repeat"),
        ("repeats", 11, "of which the median counts"),
    ]:
        parser.add_argument(
            f"--{name}", type=positive, default=default, help=f"{meaning} ({default})"
        )
    args = parser.parse_args()
    if not set(args.cases) <= cases.keys():
        parser.error(f"the cases are {' and '.join(cases)}")
    if args.row_floats < 2 or (args.table_mib << 20) < 4 * args.row_floats * args.rows:
        parser.error("a row needs two floats, and the table must hold a batch")

    stage = Stage(args)
    # TorchRL logs to standard output
    with contextlib.redirect_stdout(sys.stderr):
        results = [result for case in args.cases or cases for result in cases[case](stage)]
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
