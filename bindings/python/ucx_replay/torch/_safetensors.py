"""The safetensors container, written and read in parts, since a table is too large to copy."""

import contextlib
import fcntl
import json
import math
import os
import shutil
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Path = str | os.PathLike[str]

_CODES = {
    torch.bool: "BOOL",
    torch.bfloat16: "BF16",
    **{getattr(torch, f"float{bits}"): f"F{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"I{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"U{bits}" for bits in (8, 16, 32, 64)},
}
_LENGTH = struct.Struct("<Q")
_MAX_HEADER = 100_000_000  # as in the format's own library


class CheckpointError(ValueError):
    """A file that is damaged, or is no checkpoint, or is not for this Replay."""


def as_bytes(array: NDArray[Any]) -> Bytes:
    return array.reshape(-1).view(np.uint8)


@dataclass(frozen=True)
class Store:
    """An open file, or an array of bytes. Any thread may read or write any part."""

    name: str
    place: int | Bytes

    @property
    def size(self) -> int:
        return os.fstat(self.place).st_size if isinstance(self.place, int) else len(self.place)

    def write(self, offset: int, data: Bytes) -> None:
        if not isinstance(self.place, int):
            self.place[offset : offset + len(data)] = data
            return
        done = 0
        while done < len(data):
            done += os.pwrite(self.place, data[done:].data, offset + done)
        # This starts the disk's work, which would otherwise all wait for the final fsync
        os.posix_fadvise(self.place, offset, max(done, 1), os.POSIX_FADV_DONTNEED)

    def read(self, offset: int, data: Bytes) -> Bytes:
        if offset + len(data) > self.size:
            raise self.error("is cut short")
        if not isinstance(self.place, int):
            data[:] = self.place[offset : offset + len(data)]
            return data
        rest = data
        while len(rest) and (count := os.preadv(self.place, [rest.data], offset)):
            offset, rest = offset + count, rest[count:]
        return data

    def error(self, problem: str) -> CheckpointError:
        return CheckpointError(f"{self.name} {problem}")


class Directory:
    """The tensors of a file, in their order."""

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Any]] = {}
        self.size = 0

    def add(self, name: str, dtype: torch.dtype, shape: tuple[int, ...]) -> int:
        """Returns the tensor's offset. One of a dtype that the format lacks is stored as bytes."""
        start, self.size = self.size, self.size + math.prod(shape) * dtype.itemsize
        while name in self.entries:
            name += "_"
        self.entries[name] = {
            "dtype": _CODES.get(dtype, "U8"),
            "shape": [*shape] if dtype in _CODES else [*shape, dtype.itemsize],
            "data_offsets": [start, self.size],
        }
        return start

    def header(self, metadata: dict[str, str]) -> Bytes:
        text = json.dumps({"__metadata__": metadata, **self.entries}).encode()
        text += b" " * (-len(text) % 8)
        return np.frombuffer(_LENGTH.pack(len(text)) + text, np.uint8)


def read_header(store: Store) -> tuple[dict[str, Any], int]:
    """Returns the header, and the offset at which the tensors start."""
    if store.size >= _LENGTH.size + 2:
        start = store.read(0, np.empty(_LENGTH.size + 1, np.uint8)).tobytes()
        [length] = _LENGTH.unpack_from(start)
        if length <= _MAX_HEADER and start.endswith(b"{"):
            try:
                text = store.read(_LENGTH.size, np.empty(length, np.uint8)).tobytes()
                return json.loads(text), _LENGTH.size + length
            except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
                raise store.error("is damaged in its header") from None
    raise store.error("is not a safetensors file, so it is no checkpoint of a Replay")


_saves = threading.local()


@contextlib.contextmanager
def _partial_name(target: str) -> Iterator[str]:
    """A signal's handler may save in the midst of a save, and must not wait for that one's lock."""
    depth = getattr(_saves, "depth", 0)
    try:
        _saves.depth = depth + 1
        yield f"{target}.partial{depth or ''}"
    finally:
        _saves.depth = depth


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Store]:
    """Yields a new file that takes the place of `path` only once it is whole and on the disk.

    Its name is fixed, so the next save reuses what a killed one left. A lock keeps two apart.
    """
    target = os.path.realpath(os.path.expanduser(name := os.fsdecode(path)))
    if name.endswith("/") or (os.path.exists(target) and not os.path.isfile(target)):
        raise IsADirectoryError(f"{name} is not a file, so a checkpoint cannot replace it")
    os.makedirs(folder := os.path.dirname(target), exist_ok=True)
    while True:
        with (
            _partial_name(target) as partial,
            open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file,
        ):
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), os.stat(partial)):
                    continue
            except FileNotFoundError:  # the save that held the lock has renamed it
                continue

            try:
                file.truncate(0)
                with contextlib.suppress(OSError):  # there may be none yet, or no modes
                    shutil.copymode(target, partial)
                yield Store(name, file.fileno())
                os.fsync(file.fileno())
                os.replace(partial, target)
            except BaseException:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(partial)
                raise

        entry = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(entry)
        finally:
            os.close(entry)
        return
