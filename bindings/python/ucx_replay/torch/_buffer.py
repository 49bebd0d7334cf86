"""A replay buffer that prefetches its next batch, and a writer for collector processes."""

import threading
from dataclasses import dataclass
from typing import Any, Literal

import torch

from .. import _abi
from .._checks import checked_int, checked_type
from .._interrupts import locked
from .._producer import Handle, Producer
from .._ring import Ring
from .._sender import TraceFile
from .._ticket import Metadata, Ticket
from . import _convert, _devices
from ._layout import Fields, Layout
from ._unchecked import Unchecked


@dataclass(frozen=True)
class ReplayHandle:
    """What a `ReplayWriter` needs. `ReplayBuffer.share` returns it. It can be pickled."""

    _ring: Handle
    _table: int
    _capacity: int
    _layout: Layout


@dataclass(frozen=True)
class _Batch:
    rows: torch.Tensor
    ticket: Ticket


_WINDOW = 16 << 20


class ReplayBuffer:
    """A replay buffer of rows with named fields. When full, it overwrites its oldest rows.

    fields: maps each field's name to the shape and dtype of its value in one row.
    capacity: the number of rows that the buffer holds.
    device: where batches go. The default is the current GPU, or the CPU if there is none.
    storage: "host" keeps the rows in pinned host memory, and "device" keeps them on `device`.
    seed: the indices of each batch are `torch.randint(len(buffer), (n,), generator=g)`, where `g`
        is one CPU generator with this seed.
    prefetch: make `sample(n)` also draw the next batch and start its transfer. That batch cannot
        contain rows that are added in between, and is discarded if the next call has another `n`.
    trace_file: as for `ucx_replay.Ring`.
    """

    def __init__(
        self,
        fields: Fields,
        capacity: int,
        *,
        device: _devices.Device | None = None,
        storage: Literal["host", "device"] = "host",
        seed: int = 0,
        prefetch: bool = True,
        trace_file: TraceFile = None,
    ) -> None:
        self.device, ring_device = _devices.resolve_for_ring(device)
        self.capacity = checked_int(capacity, "capacity", 1, _abi.MAX_ROWS + 1)
        place = {"host": torch.device("cpu"), "device": self.device}.get(
            str(storage).strip().lower()
        )
        if place is None:
            raise ValueError(f"storage is {storage!r}, and must be 'host' or 'device'")

        self._layout = Layout(fields)
        self._seed = checked_int(seed, "seed")
        self._generator = torch.Generator().manual_seed(self._seed)
        self._prefetch = prefetch
        self._pins_new_rows = place.type != "cpu"
        self._sample_lock = threading.Lock()
        self._next: _Batch | None = None
        self._unchecked = Unchecked()
        self._num_batches = 0

        self._ring = Ring(device=ring_device, trace_file=trace_file)
        shape = (self.capacity, self._layout.row_size)
        self._table = self._ring.add_table(torch.zeros(shape, dtype=torch.uint8, device=place))

    def __len__(self) -> int:
        return min(self._table.num_issued, self.capacity)

    def __enter__(self) -> "ReplayBuffer":
        return self

    def __exit__(self, *error: Any) -> None:
        self._next = None
        self._ring.__exit__(*error)

    def close(self) -> None:
        """Frees the table. Batches that were returned stay valid."""
        self.__exit__(None)

    def add(self, /, **values: Any) -> None:
        """Adds one row or many. Pass each field by name, as a tensor, an array or numbers.

        All fields must have the same number of rows. The values are cast to the fields' dtypes,
        unless that changes their meaning. You may change them as soon as this returns.
        """
        rows = self._layout.pack(values, self.device, pin=self._pins_new_rows)
        self._unchecked.raise_failures()
        for part in rows.split(self.capacity) if len(rows) > 0 else ():
            self._unchecked.add(self._ring.append({self._table: part}))

    def sample(self, n: int | None = None, *, indices: Any = None) -> dict[str, torch.Tensor]:
        """Returns `n` random rows, or the rows at `indices`, ready for use on the current stream.

        The fields are strided views of one new tensor, which you may keep. Indices on the GPU are
        checked only against the capacity, and a bad one raises `IndexError` in a later call.
        """
        if (n is None) == (indices is None):
            raise TypeError("give n or indices, and not both")

        # In a forked child, a thread of the parent may hold the lock
        self._ring._core.check_open()
        self._unchecked.raise_failures()
        if indices is not None:
            batch = locked(self._sample_lock, self._start, self._check_indices(indices))
        else:
            count = checked_int(n, "n", 1, _abi.MAX_INDICES + 1)
            batch = locked(self._sample_lock, self._take, count)

        batch.ticket.wait_stream()
        if batch.rows.is_cuda:
            batch.rows.record_stream(torch.cuda.current_stream(self.device))
        return self._layout.unpack(batch.rows)

    def share(self) -> ReplayHandle:
        """Returns a handle with which other processes can open a `ReplayWriter`."""
        return ReplayHandle(self._ring.share(), self._table.id, self.capacity, self._layout)

    def _check_indices(self, indices: Any) -> torch.Tensor:
        array = _convert.read("indices", indices)
        if "int" not in str(array.dtype) and 0 not in array.shape:
            raise TypeError(f"indices has dtype {array.dtype}, and must have integers")
        tensor = _convert.to_tensor("indices", array, torch.int64)
        if tensor.ndim != 1 or len(tensor) == 0:
            raise ValueError(
                f"indices has shape {tuple(tensor.shape)}, and must be flat, not empty"
            )

        size = len(self)
        if tensor.is_cpu and size < self.capacity and int(tensor.max()) >= size:
            raise IndexError(f"indices has {int(tensor.max())}, and the buffer has {size} rows")
        return tensor

    def _draw(self, n: int) -> _Batch:
        size = len(self)
        if size == 0:
            raise ValueError("the buffer is empty")
        return self._start(torch.randint(size, (n,), generator=self._generator, device="cpu"))

    def _take(self, n: int) -> _Batch:
        batch, self._next = self._next, None
        if batch is None or len(batch.rows) != n:
            batch = self._draw(n)
        if self._prefetch:
            self._next = self._draw(n)
        return batch

    def _start(self, indices: torch.Tensor) -> _Batch:
        shape = (len(indices), self._layout.row_size)
        rows = torch.empty(shape, dtype=torch.uint8, device=self.device)
        metadata = Metadata(self._num_batches, self._seed, len(indices))
        ticket = self._ring.gather(self._table, indices, out=rows, metadata=metadata)
        self._num_batches += 1
        self._unchecked.add(ticket)
        return _Batch(rows, ticket)


class ReplayWriter:
    """Adds rows to another process's `ReplayBuffer`. It needs no GPU context.

    The rows of one `add` arrive together or not at all, if they fit in the window and the buffer.
    Any more are sent in parts.

    handle: the result of `ReplayBuffer.share`.
    window: the most bytes that are sent at once; 16 MiB by default. The buffer's process reserves
        this much memory on its device.
    """

    def __init__(self, handle: ReplayHandle, *, window: int | None = None) -> None:
        checked_type(
            handle,
            ReplayHandle,
            "handle",
            "from ReplayBuffer.share; for a Replay, use Writer(handle)",
        )
        self._handle = handle
        row_size = handle._layout.row_size
        window = max(_WINDOW, row_size) if window is None else checked_int(window, "window", 1)
        self._part_rows = min(max(window // row_size, 1), handle._capacity)
        self._producer = Producer(handle._ring, window=window)
        self._unchecked = Unchecked()

    def __enter__(self) -> "ReplayWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._producer.__exit__(*error)

    def close(self) -> None:
        """Waits until all rows have reached the buffer, and disconnects."""
        self._producer.close()

    def add(self, /, **values: Any) -> None:
        """Adds rows as `ReplayBuffer.add` does. The values must be in host memory."""
        rows = self._handle._layout.pack(values, torch.device("cpu"))
        self._unchecked.raise_failures()
        for part in rows.split(self._part_rows) if len(rows) > 0 else ():
            self._unchecked.add(self._producer.append({self._handle._table: part}))

    def flush(self, timeout: float | None = None) -> None:
        """Waits until all rows so far have reached the buffer, or raises `TimeoutError`."""
        self._unchecked.wait(self._producer._core, timeout)
