"""The ring, as its owner sees it."""

import ctypes
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _abi, _dlpack, _library, _streams
from ._core import Core, checked_int, checked_seconds, checked_type
from ._descriptor import Descriptor
from ._dlpack import RAW_BYTES, Array, RowType, View
from ._producer import Handle
from ._sender import Sender, Shape, TraceFile, ring_params, transfer_params
from ._streams import Stream
from ._ticket import Metadata, Ticket
from ._timeline import Timeline, checked_value
from ._waits import in_slices

_INDEX_TYPES = ("int32", "int64", "uint32", "uint64")


class Table:
    """An array of rows that a ring gathers from and appends to."""

    def __init__(self, core: Core, number: int, view: View) -> None:
        self._core = core
        self._row_size = view.nbytes // view.length
        self.id = number

    def __repr__(self) -> str:
        return f"<Table {self.id} on {self._core.device}>"

    def _query(self) -> Any:
        attr = _abi.TableAttr()
        attr.ask_for_all()
        _library.check(self._core.call("table_query", self.id, attr), f"table {self.id}")
        return attr

    @property
    def head(self) -> int:
        """The row after the newest that has landed."""
        return int(self._query().head)

    @property
    def size(self) -> int:
        """The number of rows that have landed, up to the array's."""
        return int(self._query().size)

    @property
    def num_issued(self) -> int:
        """Of rows ever appended, landed or not. A gather that starts now sees them all."""
        return int(self._query().num_issued)


class Ring(Sender):
    """Moves batches to a device, in order with the program's streams.

    Arrays are C-contiguous, of any DLPack library. The ring keeps those that it uses alive, but a
    source must stay as it is until its ticket is done. Any thread may call it.

    Call `share_memory_` on a tensor before the ring takes it, and never resize it: both move it.

    A stream defaults to PyTorch's current one, else to CuPy's. A transfer with a source, indices,
    table or `out` on the GPU starts after the work on that stream. Only `release` orders a slot.

    slots: equal arrays on the device, to fill. A flat one of uint8 takes any bytes; others take
        rows of their own dtype and shape. Without slots, give each fill an `out`.
    device: "host", an ordinal, "cuda:N" or a UUID. The default is that of the slots, or "auto".
    thread: have a native thread serve producers, and stage sources that are not pinned.
    timed: time every transfer on the device.
    trace_file: write a trace for Perfetto there.
    """

    def __init__(
        self,
        slots: Iterable[Array] = (),
        *,
        device: object = None,
        thread: bool = True,
        timed: bool = False,
        trace_file: TraceFile = None,
    ) -> None:
        checked_type(slots, Iterable, "slots", "a list of arrays")
        self.slots = tuple(slots)
        views = [_adopt(slot, f"slots[{i}]") for i, slot in enumerate(self.slots)]
        for view in views:
            views[0].row_type.check(view.row_type, view.name)
            if (view.length, view.gpu) != (views[0].length, views[0].gpu):
                raise ValueError(f"{view.name} has another length or device than slots[0]")

        if device is None:
            device = "auto" if not views else "host" if views[0].gpu is None else views[0].gpu

        params = ring_params(thread, timed, trace_file, device=str(device).encode())
        if views:
            params.set("depth", len(views))
            params.set("slot_size", views[0].nbytes)
            params.set("slots", (ctypes.c_void_p * len(views))(*(v.address for v in views)))

        try:
            core = Core("ring_create", params)
        except _library.ReplayError as error:
            if error.status in (_abi.ERR_NO_DEVICE, _abi.ERR_INVALID_PARAM):
                names = f"device '{device}'" + (" and slots" if views else "")
                raise _library.ReplayError(f"{names}: {error}", error.status) from None
            raise

        core.held.update({("slot", i): view for i, view in enumerate(views)})
        super().__init__(core, len(views), _shape_of(views[0]) if views else None)

    @property
    def device(self) -> str:
        """As "host" or "cuda:0"."""
        return self._core.device

    def add_table(self, array: Array, *, num_appended: int = 0) -> Table:
        """Takes an array on the device, or pins one on the host. Its first axis counts the rows.

        num_appended: start as if so many rows had been appended.
        """
        self._core.view(array, "array")
        view = _adopt(array, "array")
        number = ctypes.c_uint32()
        params = _abi.TableParams(
            address=view.address, num_appended=checked_int(num_appended, "num_appended")
        )
        row_size = view.nbytes // view.length
        status = self._core.call("table_add", view.length, row_size, params, number)
        _library.check(status, "cannot make a table of array")
        self._core.held["table", number.value] = view._replace(name=f"table {number.value}")
        self._table_shapes[number.value] = _shape_of(view)
        return Table(self._core, number.value, view)

    def remove_table(self, table: Table) -> None:
        """Waits for the transfers so far, and lets go of its array."""
        number = self._table_id(table, "table")
        del self._table_shapes[number]
        self._give_up("table_remove", "table", number)

    def share(self) -> Handle:
        """Lets producers attach, to the slots and to the tables so far."""
        text = ctypes.create_string_buffer(_abi.HANDLE_SIZE)
        _library.check(self._core.call("ring_share", text), "cannot share the ring")
        return Handle(text.value.decode(), self._depth, self._slot_shape, dict(self._table_shapes))

    def submit(
        self,
        source: Array,
        slot: int | None = None,
        *,
        out: Array | None = None,
        stream: Stream = None,
        timeout: float | None = 0,
        metadata: Metadata | None = None,
        timed: bool = False,
    ) -> Ticket:
        """Copies a packed batch to the start of that slot, of any free one, or of `out`.

        timeout: the seconds to wait for a slot that is in use.
        """
        view = self._core.view(source, "source", stream)
        return self._submit(view, slot, out, transfer_params(metadata, timed), stream, timeout)

    def assign(
        self,
        array: Array,
        slot: int,
        *,
        stream: Stream = None,
        timeout: float | None = 0,
        metadata: Metadata | None = None,
    ) -> Ticket:
        """Fills a slot from an array on the device, after the work on the stream.

        If the array is the slot's own view, written in place, nothing is copied. Any other costs
        one copy, which `counters.num_device_copies` counts.
        """
        view = self._core.view(array, "array", stream, on_device=True)
        own = self._core.held["slot", self._slot_number(checked_int(slot, "slot"))]
        if 0 < abs(view.address - own.address) < view.nbytes:
            raise ValueError("array overlaps the slot, and does not start where it does")

        params = transfer_params(metadata, False)
        params.set("flags", _abi.TRANSFER_FLAG_ASSIGN)
        return self._submit(view, slot, None, params, stream, timeout)

    def _submit(
        self,
        source: View,
        slot: int | None,
        out: Array | None,
        params: _abi.Masked,
        stream: Stream,
        timeout: float | None,
    ) -> Ticket:
        views = [source]
        number, shape = self._place(slot, out, stream, params, views)
        shape.check_batch(source)
        arguments = [number, source.address, source.nbytes]
        return self._start("submit", arguments, params, views, stream, timeout)

    def gather(
        self,
        tables: Table | Sequence[Table],
        indices: Array,
        slot: int | None = None,
        *,
        out: Array | None = None,
        run_length: int = 1,
        offsets: Sequence[int] | None = None,
        stream: Stream = None,
        timeout: float | None = 0,
        metadata: Metadata | None = None,
        timed: bool = False,
    ) -> Ticket:
        """Fills a slot or `out`, as `submit` does, with the indexed rows of one table or several.

        indices: flat, of 32 or 64 bits. Those on the host are read before this returns.
        run_length: rows for each index: its own and the next, wrapping at the table's end. The
            batch then has the shape (indices, run_length, ...).
        offsets: for several tables, the byte at which each one's rows start in a flat uint8 slot.
            The default is the next multiple of 256.
        """
        listed = [tables] if isinstance(tables, Table) else self._check_together(tables)
        numbers = [self._table_id(table, "tables") for table in listed]
        count, num_rows = len(numbers), self._table_shapes[numbers[0]].num_rows

        params = transfer_params(metadata, timed)
        params.set("run_length", checked_int(run_length, "run_length", 1, num_rows + 1))
        views = [self._core.view(indices, "indices", stream)]
        length = _check_indices(views[0])
        number, shape = self._place(slot, out, stream, params, views)

        name = "slot" if out is None else "out"
        if shape.row_type == RAW_BYTES:
            sizes = [length * run_length * table._row_size for table in listed]
            starts = _lay_out(sizes, offsets, shape.num_rows, name)
            params.set("offsets", (ctypes.c_size_t * count)(*starts))
        elif count > 1 or offsets is not None:
            raise TypeError(f"{name} must be flat uint8 to take several tables, or offsets")
        else:
            _check_typed(shape, self._table_shapes[numbers[0]].row_type, length, run_length, name)

        views += self._table_views(numbers)
        index_size = views[0].nbytes // length
        arguments = [number, (ctypes.c_uint32 * count)(*numbers), count]
        arguments += [views[0].address, index_size, length]
        return self._start("gather", arguments, params, views, stream, timeout)

    def append(
        self,
        rows: Mapping[Table, Array],
        *,
        stream: Stream = None,
        metadata: Metadata | None = None,
        timed: bool = False,
    ) -> Ticket:
        """Adds equally many rows to each table, wrapping at its end over the oldest."""
        checked_type(rows, Mapping, "rows", "a mapping of tables to arrays")
        by_id = {self._table_id(table, "rows"): array for table, array in rows.items()}
        return self._append(
            by_id, transfer_params(metadata, timed), stream, self._table_views(by_id)
        )

    def acquire(self, timeout: float | None = None) -> tuple[int, Ticket]:
        """Takes the oldest fill that nobody has taken. Wait for its ticket before you read."""
        slot, number = ctypes.c_uint(), ctypes.c_uint64()
        status = in_slices(
            lambda seconds: self._core.call("acquire", seconds, slot, number),
            checked_seconds(timeout, "timeout"),
        )
        _library.check(status, "cannot acquire a slot")
        return slot.value, Ticket(self._core, number.value, is_gather=True)

    def release(self, slot: int, stream: Stream = None) -> None:
        """Frees a slot. Its next fill waits, on the device, for the work on the stream so far."""
        number = self._slot_number(checked_int(slot, "slot"))
        if self._core.gpu is not None and (ticket := self._core.unlaunched_fill(number)):
            self._core.wait_for_launch(ticket)
        status = self._core.call("release", number, self._core.stream(stream))
        _library.check(status, f"cannot release slot {slot}")

    def add_timeline(self, descriptor: Descriptor | None = None) -> Timeline:
        """Imports a timeline, or makes one at 0 that can be exported."""
        checked_type(descriptor, Descriptor | None, "descriptor", "a Descriptor")
        native, number = None if descriptor is None else descriptor._to_native(), ctypes.c_uint32()
        _library.check(self._core.call("timeline_add", native, number), "cannot add the timeline")
        self._core.has_timelines = True
        return Timeline(self._core, number.value)

    def release_at(self, slot: int, timeline: Timeline, value: int) -> None:
        """Frees a slot. Its next fill waits, on the device, until the timeline has the value."""
        if not (isinstance(timeline, Timeline) and timeline._core is self._core):
            raise ValueError(f"timeline: {timeline!r} is no timeline of this ring")
        number = self._slot_number(checked_int(slot, "slot"))
        status = self._core.call("release_at", number, timeline._id(), checked_value(value))
        _library.check(status, f"cannot release slot {slot}")

    def _table_id(self, table: Table, name: str) -> int:
        self._core.check_open()
        if not (isinstance(table, Table) and table._core is self._core):
            raise ValueError(f"{name}: {table!r} is no table of this ring")
        self._table_shape(table.id, name)
        return table.id

    def _check_together(self, tables: Sequence[Table]) -> Sequence[Table]:
        checked_type(tables, Sequence, "tables", "a Table or a list of them")
        checked_int(len(tables), "the number of tables", 1, _abi.MAX_TABLES + 1)
        if len({self._table_shapes[self._table_id(t, "tables")].num_rows for t in tables}) > 1:
            raise ValueError("tables share their indices, and must have equally many rows")
        return tables

    def _table_views(self, numbers: Iterable[int]) -> list[View]:
        views = [self._core.held["table", number] for number in numbers]
        for view in views:
            view.check_in_place()
        return views

    def _place(
        self,
        slot: int | None,
        out: Array | None,
        stream: Stream,
        params: _abi.Masked,
        views: list[View],
    ) -> tuple[int, Shape]:
        """Gives the slot to name and its shape. An `out` joins the parameters and the views."""
        if out is None:
            number = self._slot_number(slot)
            for index in range(self._depth) if slot is None else [number]:
                self._core.held["slot", index].check_in_place()
            assert self._slot_shape is not None
            return number, self._slot_shape
        if slot is not None:
            raise ValueError("give slot or out, and not both")

        view = self._core.view(out, "out", stream, on_device=True)
        view.check_writable()
        views.append(view)
        params.set("destination", view.address)
        params.set("destination_size", view.nbytes)
        return _abi.NO_SLOT, _shape_of(view)


def _shape_of(view: View) -> Shape:
    return Shape(view.length, view.row_type)


def _adopt(array: Array, name: str) -> View:
    """Work that is still to touch the memory must not meet the ring's, or a producer's."""
    view = _dlpack.view(array, name)
    view.check_writable()
    if view.gpu is not None:
        _streams.finish_current(view.gpu)
    return view


def _check_indices(view: View) -> int:
    if view.row_type.dtype not in _INDEX_TYPES:
        raise TypeError(f"indices has dtype {view.row_type.dtype}, and must have int32 or int64")
    if view.row_type.shape:
        raise ValueError(
            f"indices has shape {(view.length, *view.row_type.shape)}, and is not flat"
        )
    return checked_int(view.length, "the number of indices", 1, _abi.MAX_INDICES + 1)


@functools.lru_cache(maxsize=256)
def _check_typed(shape: Shape, row: RowType, length: int, run_length: int, name: str) -> None:
    is_runs = run_length > 1 or shape.row_type.shape == (1, *row.shape)
    wanted = RowType(row.dtype, (run_length, *row.shape)) if is_runs else row
    wanted.check(shape.row_type, name)
    if length > shape.num_rows:
        raise ValueError(f"indices has {length} rows, and {shape.num_rows} fit in {name}")


def _lay_out(sizes: list[int], offsets: Sequence[int] | None, room: int, name: str) -> list[int]:
    if offsets is None:
        padded = (math.ceil(size / _abi.TABLE_ALIGN) * _abi.TABLE_ALIGN for size in sizes[:-1])
        offsets = list(itertools.accumulate(padded, initial=0))
    checked_type(offsets, Sequence, "offsets", "a list")
    if len(offsets) != len(sizes):
        raise ValueError(f"offsets has {len(offsets)} items, for {len(sizes)} tables")

    starts = [checked_int(offset, "offsets") for offset in offsets]
    end = max(start + size for start, size in zip(starts, sizes, strict=True))
    if end > room:
        raise ValueError(f"the batch needs {end} bytes, and {name} has {room}")
    return starts
