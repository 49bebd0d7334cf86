"""The base class of `Ring` and `Producer`: registering, starting transfers and closing."""

import ctypes
import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _abi, _library
from ._checks import checked_int, checked_seconds, checked_type
from ._core import NOT_ISSUED, Core
from ._dlpack import RAW_BYTES, Array, RowType, View
from ._streams import Stream
from ._ticket import Counters, Metadata, Ticket
from ._waits import in_slices

_Self = TypeVar("_Self", bound="Sender")

TraceFile = str | os.PathLike[str] | None


class Shape(NamedTuple):
    """The shape of a slot or a table."""

    num_rows: int
    row_type: RowType

    def check_rows(self, rows: View) -> None:
        self.row_type.check(rows.row_type, rows.name)
        if rows.length > self.num_rows:
            raise ValueError(f"{rows.name} has {rows.length} rows, and {self.num_rows} fit")

    def check_batch(self, batch: View) -> None:
        if self.row_type != RAW_BYTES:
            self.check_rows(batch)
        elif batch.nbytes > self.num_rows:
            raise ValueError(f"{batch.name} has {batch.nbytes} bytes, and {self.num_rows} fit")


def ring_params(thread: bool, timed: bool, trace_file: TraceFile, **members: Any) -> _abi.Masked:
    flags = (_abi.RING_FLAG_THREAD if thread else 0) | (_abi.RING_FLAG_TIMED if timed else 0)
    path = None if trace_file is None else os.fsencode(trace_file)
    if path is not None:
        open(path, "a").close()  # fail here, with an OSError that names the file and the cause
    return _abi.RingParams(flags=flags, trace_file=path, **members)


def transfer_params(metadata: Metadata | None, timed: bool) -> _abi.Masked:
    params = _abi.TransferParams()
    if timed:
        params.set("flags", _abi.TRANSFER_FLAG_TIMED)
    if metadata is not None:
        checked_type(metadata, Metadata, "metadata", "a Metadata")
        for name in ("tick", "seed", "sample_count"):
            params.set(name, checked_int(getattr(metadata, name), f"metadata.{name}"))
    return params


class Sender:
    def __init__(self, core: Core, depth: int, slot_shape: Shape | None) -> None:
        self._core = core
        self._depth = depth
        self._slot_shape = slot_shape
        self._table_shapes: dict[int, Shape] = {}

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._core.native.close(is_quiet=error_type is not None)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} does not pickle; send the handle from share()")

    def close(self) -> None:
        """Waits for all transfers, then unpins all memory.

        If a transfer failed and its ticket has not raised the error yet, this call raises it.
        """
        self._core.native.close()

    @property
    def counters(self) -> Counters:
        """A snapshot of the totals so far."""
        attr = self._core.query()
        return Counters(*(getattr(attr, field.name) for field in dataclasses.fields(Counters)))

    def progress(self) -> None:
        """Advances work that needs the CPU, without blocking.

        Calls that start, query or wait for a transfer do this too, as does the native thread.
        """
        self._core.call("ring_progress")
        self._core.let_go()

    def register(self, array: Array) -> None:
        """Pins a host array, so that the device can read it without a staging copy."""
        view = self._core.view(array, "array", in_place=True)
        if view.gpu is not None:
            raise ValueError("array is on a GPU, and must be in host memory")
        core, key = self._core, ("host", view.address)

        def pin() -> None:
            if key in core.held:
                raise ValueError("array is registered already")
            status = core.call("host_register", view.address, view.nbytes)
            _library.check(status, "cannot register array")
            core.held[key] = view

        core.run(key, f"register {view.nbytes}", pin)

    def unregister(self, array: Array) -> None:
        """Waits for all transfers so far, then unpins an array that was registered."""
        core, address = self._core, self._core.view(array, "array").address
        key = "host", address

        def unpin() -> None:
            if key not in core.held:
                raise ValueError("array is not registered")
            _library.check(core.call("host_release", address), "cannot let go of the array")
            core.held.pop(key, None)

        core.run(key, "unregister", unpin)

    def _is_registered(self, array: Array) -> bool:
        view = self._core.view(array, "array")
        held = self._core.held.get(("host", view.address))
        return held is not None and held.nbytes == view.nbytes

    def _slot_number(self, slot: int | None) -> int:
        return _abi.ANY_SLOT if slot is None and self._depth else self._named_slot(slot)

    def _named_slot(self, slot: int | None) -> int:
        if self._depth == 0:
            raise ValueError("slot: the ring has none")
        return checked_int(slot, "slot", 0, self._depth)

    def _table_shape(self, table: Any, name: str) -> Shape:
        if table not in self._table_shapes:
            raise ValueError(f"{name}: {table!r} is not the id of a table of this ring")
        return self._table_shapes[table]

    def _start(
        self,
        function: str,
        arguments: Sequence[Any],
        params: _abi.Masked,
        views: list[View],
        stream: Stream,
        timeout: float | None,
        ticket: ctypes.c_uint64 | None = None,
    ) -> Ticket:
        """Starts a transfer. `ticket` gets its number, even if this call is then interrupted."""
        core = self._core
        if ticket is None:
            ticket = ctypes.c_uint64(NOT_ISSUED)
        seconds = checked_seconds(timeout, "timeout")
        if core.gpu is not None and (stream is not None or any(v.gpu is not None for v in views)):
            params.set("stream", core.stream(stream))

        def attempt(slice_seconds: float) -> int:
            params.set("timeout", slice_seconds)
            return core.call(function, *arguments, params, ticket)

        def start() -> int:
            # `timeout` limits only the wait for a slot. If too many transfers are in flight, wait
            # without a limit, since they complete without the caller's help.
            status = in_slices(attempt, seconds, _abi.ERR_BUSY)
            if status == _abi.ERR_TIMED_OUT:
                status = in_slices(attempt, math.inf)
            return status

        number = core.transfer(start, ticket, views)
        if number < 0:
            self._raise_refusal(number, function, views)
        return Ticket(core, number, function == "gather")

    def _raise_refusal(self, status: int, function: str, views: list[View]) -> None:
        if status == _abi.ERR_BUSY:
            raise _library.ReplayError("slot is still in use; release it first", status)
        if status == _abi.ERR_OUT_OF_RANGE and function == "gather":
            raise IndexError("indices: one is outside the table")
        if status == _abi.ERR_OUT_OF_RANGE and self._core.device == "remote":
            size = sum(view.nbytes for view in views)
            raise ValueError(f"window is too small for a transfer of {size} bytes")
        _library.check(status, f"cannot {function}")

    def _append(
        self,
        rows: Mapping[int, Array],
        params: _abi.Masked,
        stream: Stream,
        tables: Sequence[View] = (),
    ) -> Ticket:
        checked_int(len(rows), "the number of tables in rows", 1, _abi.MAX_TABLES + 1)
        views = [self._core.view(array, f"rows[{table}]", stream) for table, array in rows.items()]
        for table, view in zip(rows, views, strict=True):
            self._table_shape(table, "rows").check_rows(view)
            if view.length != views[0].length:
                raise ValueError(
                    f"{view.name} has {view.length} rows, and {views[0].name} {views[0].length}"
                )

        count = len(views)
        arguments = [
            (ctypes.c_uint32 * count)(*rows),
            count,
            (ctypes.c_void_p * count)(*(view.address for view in views)),
            (ctypes.c_size_t * count)(*(view.nbytes for view in views)),
        ]
        ticket = self._core.wait_for_room(sum(view.nbytes for view in views))
        return self._start("append", arguments, params, [*views, *tables], stream, 0, ticket)
