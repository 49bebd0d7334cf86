"""Saving and loading a Replay. docs/checkpoints.md describes the format."""

import json
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _abi
from .._sampler import Sampler
from ._safetensors import Bytes, Directory, Store, as_bytes, read_header
from ._schema import Schema
from ._settings import Settings

FORMAT, VERSION = "ucx-replay", 1

_BLOCK_SIZE = 4 << 20
_MAX_THREADS = 8
_QUIET_SECONDS, _REPORT_SECONDS = 2, 1
_COUNTERS = ("head", "num_added", "seed", "num_samples", "admitted", "max_mass")


def _each_block(count: int, work: Callable[[int], int], title: str | None) -> Iterator[int]:
    """Yields the results in order. Once that has taken long, it also shows how far it is."""
    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS))
    due, end = time.monotonic() + _QUIET_SECONDS, "\r" if sys.stderr.isatty() else "\n"
    has_shown = False
    try:
        try:
            results = pool.map(work, range(count))
        except RuntimeError:  # Python is exiting, and gives no more work to threads
            pool.shutdown(cancel_futures=True)
            results = map(work, range(count))
        for done, result in enumerate(results):
            if title and time.monotonic() > due:
                print(f"{title}: {done / count:.0%}", end=end, file=sys.stderr, flush=True)
                due, has_shown = time.monotonic() + _REPORT_SECONDS * (end == "\r" or 10), True
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
    if has_shown:
        print(f"{title}: 100%", file=sys.stderr, flush=True)


def _framings(sampler: Sampler, schema: Schema) -> list[list[int]]:
    """Returns each field's set of frames, which is 0 for none, and its depth."""
    framings = np.zeros((len(schema.fields), 2), np.uint32)
    sampler.call("state_get", _abi.State(framings=framings.ctypes.data))
    return [[int(number), int(depth) if number else 0] for number, depth in framings]


def _addresses(arrays: list[NDArray[Any] | None]) -> NDArray[np.uint64]:
    return np.array([0 if array is None else array.ctypes.data for array in arrays], np.uint64)


class _Contents:
    """What a checkpoint holds, and where. Its `index` is small, and stays in memory.

    The rest is handled in blocks of steps, each with the frames that it is the first to use.
    """

    def __init__(self, settings: Settings, facts: dict[str, Any]) -> None:
        self.facts, self.fields = facts, settings.schema.fields
        self.count = min(facts["head"], settings.capacity)
        self.first = facts["head"] - self.count
        self.num_blocks = -(-self.count // facts["block_steps"])
        self.framed = {i: framing for i, framing in enumerate(facts["framings"]) if framing[0]}
        self.frame_sizes = {
            s: self.fields[i].size // depth for i, (s, depth) in self.framed.items()
        }
        self._scratch = threading.local()

        masses = min(facts["admitted"], settings.capacity)
        self.shapes: dict[Any, tuple[str, torch.dtype, tuple[int, ...]]] = {
            "runs": ("runs", torch.uint64, (facts["num_runs"],)),
            "last_ids": ("last_ids", torch.int64, (settings.num_envs,)),
            "masses": ("masses", torch.float32, (masses,)),
            "distances": ("distances", torch.int32, (self.count,)),
            "checksums": ("checksums", torch.uint32, (self.num_blocks,)),
        } | {
            i: (f"steps/{self.fields[i].name}", torch.uint32, (self.count, depth))
            for i, (_, depth) in self.framed.items()
        }
        self.index: dict[Any, NDArray[Any]] = {}

    def allocate_index(self) -> None:
        for key, (_, dtype, shape) in self.shapes.items():
            self.index[key] = np.zeros(shape, str(dtype).removeprefix("torch."))

    def lay_out(self) -> Directory:
        directory = Directory()
        self._offsets = {key: directory.add(*entry) for key, entry in self.shapes.items()}
        for i, field in enumerate(self.fields):
            if i not in self.framed:
                shape = (self.count, *field.shape)
                self._offsets[i] = directory.add(f"steps/{field.name}", field.dtype, shape)
        self._frame_offsets: dict[int, int] = {}
        for i, (number, depth) in self.framed.items():
            if number not in self._frame_offsets:
                field, count = self.fields[i], self.facts["num_frames"][number - 1]
                first, *rest = field.shape or (1,)
                shape = (count, *[first // depth] * (first != depth), *rest)
                name = f"frames/{field.name}"
                self._frame_offsets[number] = directory.add(name, field.dtype, shape)
        return directory

    def steps(self, block: int) -> slice:
        size = self.facts["block_steps"]
        return slice(block * size, min((block + 1) * size, self.count))

    def numbers(self, number: int, steps: slice) -> list[NDArray[Any]]:
        return [self.index[i][steps] for i, (own, _) in self.framed.items() if own == number]

    def find_frames(self) -> None:
        """Frames are numbered block by block, so each block's follow the highest before it."""
        self._frame_ends = {number: [0] for number in self.frame_sizes}
        for number, ends in self._frame_ends.items():
            for block in range(self.num_blocks):
                ends.append(
                    max(ends[-1], *(int(a.max()) for a in self.numbers(number, self.steps(block))))
                )

    def frames(self, number: int, block: int) -> slice:
        return slice(*self._frame_ends[number][block : block + 2])

    def buffers(
        self, block: int
    ) -> tuple[dict[int, Bytes], dict[int, Bytes], list[tuple[int, Bytes]]]:
        """Returns this thread's room for a block: by field, by set of frames, and by offset."""
        places = [
            (0, i, self._offsets[i], f.size, self.steps(block))
            for i, f in enumerate(self.fields)
            if i not in self.framed
        ]
        places += [
            (1, s, self._frame_offsets[s], size, self.frames(s, block))
            for s, size in self.frame_sizes.items()
        ]
        total = sum(size * (part.stop - part.start) for *_, size, part in places)
        if len(getattr(self._scratch, "room", ())) <= total:
            self._scratch.room = np.empty(total + total // 8 + 1, np.uint8)

        room, by_offset = self._scratch.room, []
        by_key: tuple[dict[int, Bytes], dict[int, Bytes]] = {}, {}
        for kind, key, offset, size, part in places:
            by_key[kind][key], room = np.split(room, [size * (part.stop - part.start)])
            by_offset.append((offset + size * part.start, by_key[kind][key]))
        return *by_key, by_offset

    def index_parts(self) -> list[tuple[int, Bytes]]:
        return [(self._offsets[key], as_bytes(array)) for key, array in self.index.items()]


def _checksum(parts: list[tuple[int, Bytes]], start: int = 0) -> int:
    for _, data in parts:
        start = zlib.crc32(data.data, start)
    return start


class Saver:
    """Notes the state at once. `write` then copies the steps, while writers go on adding."""

    def __init__(self, sampler: Sampler, settings: Settings) -> None:
        runs, last_ids = np.zeros(_abi.NUM_RUNS, np.uint64), np.zeros(settings.num_envs, np.int64)
        masses = np.zeros(0 if settings.alpha is None else settings.capacity, np.float32)
        arrays: dict[str, NDArray[Any]] = {"runs": runs, "last_ids": last_ids, "masses": masses}
        state = _abi.State(head=0, **{name: array.ctypes.data for name, array in arrays.items()})
        sampler.call("state_get", state)

        block_steps = max(_BLOCK_SIZE // settings.schema.table_size(1), 1)
        facts = {name: getattr(state, name) for name in _COUNTERS} | settings.describe()
        facts |= {"block_steps": block_steps, "framings": _framings(sampler, settings.schema)}
        facts["num_runs"] = len(np.trim_zeros(runs, "b"))
        self._sampler, self._contents = sampler, _Contents(settings, facts)
        self._contents.allocate_index()
        for name, array in arrays.items():
            self._contents.index[name][:] = array[: len(self._contents.index[name])]

        self._sources = self._number_frames()
        facts["num_frames"] = [len(self._sources[number]) for number in sorted(self._sources)]
        self._contents.find_frames()
        self._directory, self._facts = self._contents.lay_out(), json.dumps(facts)
        self._start = len(self._header(0))
        self.size = self._start + self._directory.size

    def _header(self, checksum: int) -> Bytes:
        metadata = {"format": FORMAT, "version": str(VERSION), "replay": self._facts}
        return self._directory.header(metadata | {"checksum": f"{checksum:08x}"})

    def _read(self, steps: slice, values: dict[int, NDArray[Any]]) -> None:
        """A step stays only if each read of it finds it."""
        contents, found = self._contents, np.empty(steps.stop - steps.start, np.int32)
        addresses = _addresses([values.get(i) for i in range(len(contents.fields))])
        arguments = contents.first + steps.start, len(found), addresses.ctypes, found.ctypes
        self._sampler.call("steps_read", *arguments)
        distances = contents.index["distances"][steps]
        distances[:] = np.where(distances < 0, -1, found)

    def _number_frames(self) -> dict[int, NDArray[Any]]:
        """Numbers the frames afresh, from 1. Returns, for each set, their numbers in the table."""
        contents, sources = self._contents, {}
        blocks = [contents.steps(block) for block in range(contents.num_blocks)]
        for steps in blocks if contents.framed else ():
            self._read(steps, {i: contents.index[i][steps] for i in contents.framed})

        for number in contents.frame_sizes:
            highest = max(array.max(initial=0) for array in contents.numbers(number, slice(None)))
            renamed, found, count = np.zeros(int(highest) + 1, np.uint32), [np.empty(0, "u4")], 0
            for steps in blocks:
                arrays = contents.numbers(number, steps)
                used = np.unique(np.concatenate(arrays, axis=None))
                found.append(fresh := used[(used > 0) & (renamed[used] == 0)])
                renamed[fresh] = np.arange(count + 1, (count := count + len(fresh)) + 1)
                for array in arrays:
                    array[:] = renamed[array]
            sources[number] = np.concatenate(found)
        return sources

    def write(self, store: Store, shows_progress: bool) -> None:
        contents = self._contents

        def write_block(block: int) -> int:
            values, frames, parts = contents.buffers(block)
            for number, room in frames.items():
                sources = self._sources[number][contents.frames(number, block)]
                self._sampler.call("frames_read", number, sources.ctypes, len(sources), room.ctypes)
            self._read(contents.steps(block), values)
            for offset, data in parts:
                store.write(self._start + offset, data)
            return _checksum(parts)

        distances, num_lost = contents.index["distances"], 0
        title = f"Saving {store.name}" if shows_progress else None
        for block, checksum in enumerate(_each_block(contents.num_blocks, write_block, title)):
            contents.index["checksums"][block] = checksum
            # Only now have the earlier blocks copied the frames that this one shares with them
            steps, oldest = contents.steps(block), self._sampler.query("oldest_id") - contents.first
            lost = distances[steps][: max(oldest - steps.start, 0)]
            lost[:], num_lost = -1, num_lost + len(lost)
            beyond = distances[steps] + np.arange(steps.start, steps.stop) >= contents.count
            distances[steps][beyond] = 0
        if num_lost > contents.count // 2:
            raise RuntimeError(
                f"collectors overwrote {num_lost} of {contents.count} steps before they could be "
                "saved; pause them, or save to a faster disk"
            )

        for offset, data in contents.index_parts():
            store.write(self._start + offset, data)
        store.write(
            0, self._header(_checksum(contents.index_parts(), zlib.crc32(self._facts.encode())))
        )


class Loader:
    """Checks all but the blocks at once. `restore` checks those as it reads them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        header, self._start = read_header(store)
        metadata = header.pop("__metadata__", None)
        if not isinstance(metadata, dict) or metadata.get("format") != FORMAT:
            raise store.error("is a safetensors file, but no checkpoint of a Replay")
        if metadata.get("version") != str(VERSION):
            raise store.error(
                f"has version {metadata.get('version')} of the format, and this release reads "
                f"{VERSION}; upgrade ucx-replay"
            )

        try:
            facts, checksum = json.loads(metadata["replay"]), int(metadata["checksum"], 16)
            self.settings = Settings.from_description(facts)
            self._contents = contents = _Contents(self.settings, facts)
            directory = contents.lay_out()
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            raise store.error("is damaged in its header") from None
        if directory.entries != header:
            raise store.error("is damaged in its header")
        if store.size != (size := self._start + directory.size):
            problem = "is cut short" if store.size < size else "has bytes after its end"
            raise store.error(f"{problem}: it has {store.size} bytes, and should have {size}")

        contents.allocate_index()
        parts = [(at, store.read(self._start + at, room)) for at, room in contents.index_parts()]
        if _checksum(parts, zlib.crc32(metadata["replay"].encode())) != checksum:
            raise store.error("is damaged: its settings or its index fail their checksum")
        contents.find_frames()

    def restore(self, sampler: Sampler, continues_episodes: bool, shows_progress: bool) -> None:
        contents, index = self._contents, self._contents.index
        if _framings(sampler, self.settings.schema) != contents.facts["framings"]:
            raise self._store.error("stores its frames in a way that this release cannot read")

        # A disk reads fastest in order, so the threads take turns at it
        is_read = [threading.Event() for _ in range(contents.num_blocks)]

        def read_block(block: int) -> int:
            try:
                steps, (values, frames, parts) = contents.steps(block), contents.buffers(block)
                if block > 0:
                    is_read[block - 1].wait()
                for offset, room in parts:
                    self._store.read(self._start + offset, room)
            finally:
                is_read[block].set()
            if _checksum(parts) != index["checksums"][block]:
                raise self._store.error(
                    f"is damaged: steps {steps.start} to {steps.stop - 1} fail their checksum"
                )

            for number, room in frames.items():
                if count := len(room) // contents.frame_sizes[number]:
                    first = contents.frames(number, block).start + 1
                    sampler.call("frames_write", number, first, count, room.ctypes)
            values |= {i: index[i][steps] for i in contents.framed}
            addresses, distances = (
                _addresses([v for _, v in sorted(values.items())]),
                index["distances"][steps],
            )
            arguments = contents.first + steps.start, len(distances), addresses.ctypes
            sampler.call("steps_write", *arguments, distances.ctypes)
            return int((distances < 0).sum())

        title = f"Loading {self._store.name}" if shows_progress else None
        num_missing = sum(_each_block(contents.num_blocks, read_block, title))
        counters = {name: contents.facts[name] for name in _COUNTERS}
        counters["num_added"] = min(counters["num_added"], counters["head"] - num_missing)
        runs = np.pad(index["runs"], (0, _abi.NUM_RUNS - len(index["runs"])))
        last_ids = index["last_ids"].ctypes.data if continues_episodes else None
        arrays = {"runs": runs.ctypes.data, "masses": index["masses"].ctypes.data}
        sampler.call("state_set", _abi.State(**counters, **arrays, last_ids=last_ids))
