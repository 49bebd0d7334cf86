#!/usr/bin/env python3
"""Feeds a ring from producers that keep being killed. Fails on a wrong byte, a stall or a leak.

Every batch and row is a slice of one array of seeded random bytes, the noise. The ring's owner
checks them against its own copy of the noise, on its device. The first sixth of the time is a
warm-up. GPU memory and /dev/shm are measured for the whole machine.
"""

import argparse
import ctypes
import faulthandler
import itertools
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any

import numpy as np
import ucx_replay
from numpy.typing import NDArray

SHIFTS = 1 << 20  # the number of offsets in the noise at which a batch can start
TABLE_ROWS, MAX_ROWS = 20_011, 4096
STALL_SECONDS = 20.0
FATES = ("killed", "closes", "killed while sending", "killed", "killed from the start")
# Indices into a producer's tally, which is in shared memory so that it survives a kill
STARTED, BATCHES_DONE, ROWS_DONE = range(3)
# How much each resource may grow. Allocators make the first three vary a little.
SLACK = {"resident MiB": 8, "GPU MiB": 8, "mappings": 8, "descriptors": 0, "threads": 0, "shm": 0}


def require(is_true: object, failure: str) -> None:
    if not is_true:
        sys.exit(f"FAILED: {failure}")


class Content:
    def __init__(self, seed: int, slot_size: int) -> None:
        self.seed, self.slot_size, self.row_size = seed, slot_size, slot_size // TABLE_ROWS | 1
        self.noise = np.random.PCG64(seed).random_raw((slot_size + SHIFTS) // 8).view(np.uint8)
        self.rows = self.noise[: TABLE_ROWS * self.row_size].reshape(TABLE_ROWS, -1)

    def batch(self, producer: int, tick: int) -> slice:
        """Returns the slice of the noise that a batch holds. Producer 0 fills whole slots."""
        rng = np.random.default_rng([self.seed, producer, tick])
        start = int(rng.integers(SHIFTS - 8))
        return slice(start, start + int(self.slot_size ** (rng.random() if producer else 1)))


def make_buffer(producer: ucx_replay.Producer, size: int, kind: int) -> NDArray[np.uint8]:
    """Returns a source buffer. Bit 0 of `kind` makes it shared, and bit 1 registers it."""
    fd = ctypes.CDLL(None).memfd_create(b"soak", 0)  # conda's Python has no os.memfd_create
    os.ftruncate(fd, size)
    flags = mmap.MAP_SHARED if kind & 1 else mmap.MAP_PRIVATE
    buffer = np.frombuffer(mmap.mmap(fd if kind & 1 else -1, size, flags), np.uint8)
    if kind & 2:
        producer.register(buffer)
    return buffer


def produce(invitation: Any, number: int, span: float, tally: Any) -> None:
    handle, tables, seed, slot_size = invitation
    content, rng = Content(seed, slot_size), np.random.default_rng([seed, number])
    fate, life = FATES[number % len(FATES)], rng.uniform(0, span)
    killer = threading.Timer(life, signal.raise_signal, [signal.SIGKILL])
    if fate == "killed from the start":
        killer.start()
    with ucx_replay.Producer(handle, window=slot_size, thread=rng.random() < 0.7) as producer:
        buffers = [make_buffer(producer, slot_size + 64, kind) for kind in rng.integers(4, size=3)]
        if fate == "killed":
            killer.start()
        end = time.monotonic() + life
        in_flight: deque[tuple[ucx_replay.Ticket, int, int]] = deque()
        for buffer in itertools.cycle(buffers):
            is_over = time.monotonic() > end
            is_closing = is_over and fate == "closes"
            while len(in_flight) >= (1 if is_closing else len(buffers)):
                ticket, column, amount = in_flight.popleft()
                ticket.wait(STALL_SECONDS)
                tally[column] += amount
            if is_closing:
                return
            is_batch, tick = rng.random() < 0.75, tally[STARTED]
            ids = rng.integers(TABLE_ROWS, size=int(MAX_ROWS ** rng.random()))
            data = content.noise[content.batch(number, tick)] if is_batch else content.rows[ids]
            source = buffer[rng.integers(64) :][: data.size].reshape(data.shape)
            source[:] = data
            if is_batch:
                ticket = producer.submit(source, metadata=ucx_replay.Metadata(tick, seed=number))
                tally[STARTED] += 1
            else:
                ticket = producer.append({tables[0]: ids, tables[1]: source})
            in_flight.append(
                (ticket, BATCHES_DONE, 1) if is_batch else (ticket, ROWS_DONE, len(ids))
            )
            if fate == "killed while sending" and data.size > slot_size / 8 and is_over:
                time.sleep(rng.uniform(0, data.size / 20e9))  # about as long as sending takes
                signal.raise_signal(signal.SIGKILL)


class Owner:
    def __init__(self, device: str | None, num_producers: int, content: Content) -> None:
        import torch  # imported here, so that producers start without it

        torch.set_num_threads(1)
        self.torch, self.num_producers, self.content = torch, num_producers, content
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        # Without a GPU the staging buffer is not pinned. Its pages then fault in slowly, which
        # would look like a leak, so keep it small.
        if self.device.type == "cpu":
            os.environ.setdefault("UCX_REPLAY_COPY_STAGING_SIZE", "2M")
        self.rng, self.numbers = np.random.default_rng(content.seed), itertools.count(1)
        self.counts: Counter[str] = Counter()
        self.delivered: Counter[int] = Counter()
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(["numpy.random", "ucx_replay"])

        def zeros(*shape: int, dtype: torch.dtype = torch.uint8) -> torch.Tensor:
            return torch.zeros(shape, dtype=dtype, device=self.device)

        self.noise = torch.tensor(content.noise).to(self.device)
        self.rows = torch.tensor(content.rows).to(self.device)
        # Preallocate the checks' buffers, so that PyTorch's own memory does not grow
        self.differs = zeros(content.slot_size, dtype=torch.bool)
        self.wanted = zeros(MAX_ROWS, content.row_size)
        self.out = zeros(MAX_ROWS * (content.row_size + 8))
        self.slots = [zeros(content.slot_size) for _ in range(3)]
        self.ring = ring = ucx_replay.Ring(self.slots)
        self.host_table = ring.add_table(content.rows.copy())
        columns = zeros(TABLE_ROWS, dtype=torch.int64), zeros(TABLE_ROWS, content.row_size)
        self.tables = [ring.add_table(column) for column in columns]
        self.handle, self.last_batch = ring.share(), time.monotonic()

    def watch(self) -> None:
        """Exits if no batch arrives. It has its own thread, since the main thread may hang."""
        while time.monotonic() < self.last_batch + STALL_SECONDS:
            time.sleep(1)
        print(
            f"FAILED: stall, no batch for {STALL_SECONDS:g} s", dict(self.counts), file=sys.stderr
        )
        faulthandler.dump_traceback()
        os._exit(1)

    def measure(self) -> list[float]:
        """Returns the current use of each resource, in the order of SLACK."""
        is_gpu, me = self.device.type == "cuda", Path("/proc/self")
        free, total = self.torch.cuda.mem_get_info(self.out.device) if is_gpu else (0, 0)
        resident = int((me / "statm").read_text().split()[1]) * mmap.PAGESIZE
        entries = [len(os.listdir(folder)) for folder in (me / "fd", me / "task", "/dev/shm")]
        mappings = (me / "maps").read_bytes().count(b"\n")
        return [resident / 2**20, (total - free) / 2**20, mappings, *entries]

    def compare(self, actual: Any, wanted: Any) -> Any:
        """Returns a tensor that is true if they differ. The host waits only when it reads that."""
        self.counts["bytes"] += len(actual)
        return self.torch.ne(actual, wanted, out=self.differs[: len(actual)]).any()

    def take_batch(self) -> bool:
        try:
            slot, ticket = self.ring.acquire(0.01)
        except TimeoutError:
            return False
        info = ticket.info()
        number, tick = info.metadata.seed, info.metadata.tick
        wanted = self.noise[self.content.batch(number, tick)]
        name, size = f"batch {tick} of producer {number}", len(wanted)
        require(tick == self.delivered[number], f"{name} is out of order")
        require(info.nbytes == size, f"{name} is torn: {info.nbytes} of {size} bytes")
        ticket.wait_stream()
        is_wrong = self.compare(self.slots[slot][:size], wanted)
        # Release before reading the result, to test that the next fill waits for the comparison
        self.ring.release(slot)
        require(not is_wrong, f"wrong byte in {name}, of {size} bytes")
        ticket.wait()
        self.delivered[number] += 1
        self.counts["batches"] += 1
        self.last_batch = time.monotonic()
        return True

    def check_rows(self, ids: Any, kind: str) -> None:
        wanted = self.torch.index_select(self.rows, 0, ids, out=self.wanted[: len(ids)]).view(-1)
        require(not self.compare(self.out[: len(wanted)], wanted), f"wrong byte in {kind}")
        self.counts[kind] += len(ids)

    def take_rows(self) -> bool:
        """Checks random rows of the host table, and new appended rows. True if any were new."""
        indices = self.rng.integers(TABLE_ROWS, size=int(MAX_ROWS ** self.rng.random()))
        ids = self.torch.from_numpy(indices).to(self.device)
        either = ids if self.rng.random() < 0.5 else indices
        self.ring.gather(self.host_table, either, out=self.out).wait_stream()
        self.check_rows(ids, "host rows")
        first, at = self.counts["appended rows"], self.wanted.numel()
        if count := min(self.tables[0].num_issued - first, MAX_ROWS):
            indices = np.arange(first, first + count) % TABLE_ROWS
            self.ring.gather(self.tables, indices, out=self.out, offsets=[at, 0]).wait_stream()
            ids = self.out[at : at + 8 * count].view(self.torch.int64) % TABLE_ROWS
            self.check_rows(ids, "appended rows")
        return count > 0

    def make_windows(self) -> None:
        """Makes the ring allocate its peak number of windows before anything is measured.

        A ring keeps its windows for reuse, and a dead producer may still hold one when its
        successor attaches. So the peak is two for each producer.
        """
        size, count = self.content.slot_size, 2 * self.num_producers
        crowd = [ucx_replay.Producer(self.handle, window=size) for _ in range(count)]
        for tick, producer in enumerate(crowd):
            source = self.content.noise[self.content.batch(0, tick)]
            producer.submit(source, metadata=ucx_replay.Metadata(tick=tick))
            while not self.take_batch():
                pass
            producer.close()

    def run(self, seconds: float, span: float) -> tuple[list[list[float]], list[float]]:
        """Returns measurements under load, and one at rest. Producers live up to `span` seconds."""
        alive: dict[int, Any] = {}
        ended: dict[int, list[int]] = {}
        samples: list[list[float]] = []
        began, tables = time.monotonic(), [table.id for table in self.tables]
        invitation = self.handle, tables, self.content.seed, self.content.slot_size
        while (elapsed := time.monotonic() - began) < seconds or alive:
            if len(alive) < self.num_producers and elapsed < seconds:
                number, tally = next(self.numbers), self.processes.RawArray("q", 3)
                arguments = invitation, number, span, tally
                process = self.processes.Process(target=produce, args=arguments, daemon=True)
                process.start()
                alive[number] = process, tally
            for number in [n for n in alive if alive[n][0].exitcode is not None]:
                (process, tally), closes = alive.pop(number), FATES[number % len(FATES)] == "closes"
                status, ended[number] = process.exitcode, list(tally)
                require(status == (0 if closes else -9), f"producer {number} ended with {status}")
                self.counts["clean exits" if closes else "kills"] += 1
                process.close()
            if self.take_batch():
                self.take_rows()
            if len(samples) < 120 * min(elapsed / seconds, 1):
                samples.append(self.measure())

        while self.ring.counters.num_producers | self.take_batch() | self.take_rows():
            pass
        for number, tally in ended.items():
            require(
                self.delivered[number] >= tally[BATCHES_DONE], f"producer {number} lost a batch"
            )
            self.counts["kills in mid-transfer"] += self.delivered[number] < tally[STARTED]
            self.counts["confirmed rows"] += tally[ROWS_DONE]
        require(self.counts["appended rows"] >= self.counts["confirmed rows"], "rows were lost")
        require(self.ring.counters.num_failed == 0, "a transfer failed")
        time.sleep(span / 4)  # let the ring's thread release the last producer's memory
        return samples, self.measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: cuda if there is one, else cpu")
    parser.add_argument("--seconds", type=float, default=180, help="default: 180")
    parser.add_argument("--producers", type=int, default=6, help="running at once; default: 6")
    parser.add_argument("--slot-size", type=int, default=40_000_003, help="largest batch, in bytes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if min(options.seconds, options.producers) < 1 or options.slot_size < 2**18 or options.seed < 0:
        parser.error("it takes at least 1 second, 1 producer, slots of 256 KiB and seed 0")

    seconds = options.seconds
    owner = Owner(options.device, options.producers, Content(options.seed, options.slot_size))
    threading.Thread(target=owner.watch, daemon=True).start()
    owner.make_windows()
    span = min(seconds / 10, 2)
    _, before = owner.run(seconds / 6, span)
    warm = owner.counts.copy()
    samples, after = owner.run(seconds * 5 / 6, span)
    owner.ring.close()

    print(f"{seconds:g} s on {owner.device}, {options.producers} producers, seed {options.seed}")
    print(", ".join(f"{count:,} {name}" for name, count in owner.counts.items()))
    print(f"{'':12}{'at rest':>9}{'under load, median of each third':>36}{'at rest':>12}")
    failures, thirds = [], np.array_split(np.array(samples), 3)
    for i, (name, slack) in enumerate(SLACK.items()):
        medians = "".join(f"{np.median(third[:, i]):12.1f}" for third in thirds)
        print(f"{name:12}{before[i]:9.1f}{medians}{after[i]:12.1f}")
        if after[i] > before[i] + slack:
            failures.append(f"leak of {name}, from {before[i]:g} to {after[i]:g}")
        elif thirds[2][:, i].min() > thirds[0][:, i].max() + slack:
            failures.append(f"{name} kept growing under load")
    least = {"batches": 5 * seconds, "appended rows": 5 * seconds, "kills": seconds / 6}
    least |= {"kills in mid-transfer": seconds // 60, "clean exits": seconds // 20}
    counts = owner.counts - warm
    failures += [f"only {counts[name]} {name}" for name in least if counts[name] < least[name]]
    require(not failures, "; ".join(failures))
    print("PASSED")


if __name__ == "__main__":
    main()
