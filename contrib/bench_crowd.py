"""The crowd case of bench_replay.py: more collectors than cores, with a Replay on the host."""

import contextlib
import fcntl
import multiprocessing
import os
import select
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from ucx_replay.torch import Replay, Writer, WriterHandle

COLLECTORS, CORES = 32, 2
ROWS, ROW_WORDS = 64, 430  # of a batch
PIPE_SIZE = 1 << 19


def collect(handle: WriterHandle, orders: Connection, pipe: int, num_batches: int) -> None:
    """Each word of a row is the row's number."""
    writer, rows = Writer(handle), np.empty((ROWS, ROW_WORDS), np.int32)
    numbers = np.arange(ROWS, dtype=np.int32)[:, None]
    while True:
        who, first = orders.recv()
        for batch in range(num_batches):
            rows[:] = numbers + (first + batch * ROWS)
            if who == "ours":
                writer.extend(row=rows)
            else:
                os.write(pipe, rows.data)
        orders.send(None)


def read_pipes(pipes: list[int], table: NDArray[Any]) -> None:
    """Gives each collector its own part of the table."""
    left = {pipe: part.data.cast("B") for pipe, part in zip(pipes, table, strict=True)}
    while left:
        for pipe in select.select(list(left), [], [])[0]:
            left[pipe] = left[pipe][os.readv(pipe, [left[pipe]]) :]
            if not left[pipe]:
                del left[pipe]


def measure_crowd(capacity: int, repeats: int, warm_ups: int) -> dict[str, float]:
    """Returns the GB/s into a Replay, and through a pipe for each collector."""
    num_batches = min(max(capacity // (COLLECTORS * ROWS), 1), 128)
    share = num_batches * ROWS
    table = np.zeros((COLLECTORS, share, ROW_WORDS), np.int32)
    replay = Replay({"row": table[0, 0]}, COLLECTORS * share, device="cpu")
    context, cores = multiprocessing.get_context("fork"), os.sched_getaffinity(0)
    rates: dict[str, list[float]] = {"ours": [], "peer": []}
    with contextlib.ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, sorted(cores)[:CORES])
        orders, pipes = [], []
        for _ in range(COLLECTORS):
            (ours, theirs), (source, sink) = context.Pipe(), os.pipe()
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
            child = context.Process(
                target=collect, args=(replay.share(), theirs, sink, num_batches)
            )
            child.start()
            os.close(sink)
            stack.callback(os.close, source)
            stack.callback(child.kill)
            orders.append(ours)
            pipes.append(source)

        for turn, who in enumerate(list(rates) * (warm_ups + repeats)):
            start, first = time.perf_counter(), turn * replay.capacity
            for index, order in enumerate(orders):
                order.send((who, first + index * share))
            if who == "peer":
                read_pipes(pipes, table)
            for order in orders:
                order.recv()
            rates[who].append(table.nbytes / (time.perf_counter() - start) / 1e9)

            # A batch as large as the table has each of its steps once
            rows = replay.sample(len(replay))["row"] if who == "ours" else torch.from_numpy(table)
            least, most = rows.view(-1, ROW_WORDS).aminmax(dim=1)
            expected = torch.arange(first, first + replay.capacity, dtype=torch.int32)
            if not (torch.equal(least, most) and torch.equal(least.sort().values, expected)):
                sys.exit(f"bench_replay.py: WRONG BYTES: {who} in the crowd")

    return {who: float(f"{statistics.median(r[warm_ups:]):.4g}") for who, r in rates.items()}
