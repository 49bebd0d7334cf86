"""`Ring` and `Table`: the API of the process that owns a ring."""

import ctypes
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from threading import get_ident
from typing import Any

from . import _abi, _dlpack, _interrupts, _library, _streams
from ._checks import checked_int, checked_seconds, checked_type
from ._core import NOT_ISSUED, Core
from ._descriptor import Descriptor
from ._dlpack import RAW_BYTES, Array, RowType, View
from ._producer import Handle
from ._sender import Sender, Shape, TraceFile, ring_params, transfer_params
from ._slots import Slots
from ._streams import Stream
from ._ticket import Metadata, Ticket
from ._timeline import Timeline, checked_value

_INDEX_TYPES = ("int32", "int64", "uint32", "uint64")


class Table:
    """An array of rows that a ring gathers from and appends to. `Ring.add_table` returns it.

    Its `id` is the number by which a `Producer` names it.
    """

    def __init__(self, core: Core, number: int, view: View) -> None:
        self._core = core
        self._row_size = view.nbytes // view.length
        self.id = number

    def __repr__(self) -> str:
        return f"<Table {self.id} on {self._core.device}>"

    def _query(self) -> Any:
        attr = _abi.TableAttr.asking_for()
        _library.check(self._core.call("table_query", self.id, attr), f"table {self.id}")
        return attr

    @property
    def head(self) -> int:
        """The index of the row after the newest one. Only completed appends count."""
        return int(self._query().head)

    @property
    def size(self) -> int:
        """The number of rows from completed appends, up to the table's capacity."""
        return int(self._query().size)

    @property
    def num_issued(self) -> int:
        """The number of rows ever appended, including those still in flight.

        A gather that starts now sees all of them.
        """
        return int(self._query().num_issued)


class Ring(Sender):
    """Moves batches to a device, ordered with the program's streams.

    A ring has a fixed set of slots, which are arrays on its device. `submit` or `gather` fills a
    free slot and returns a `Ticket`. The consumer waits for the ticket, reads the slot, and calls
    `release` so that it can be filled again. Any thread may call a ring.

    Arrays may come from any library that supports DLPack, and must be C-contiguous. The ring keeps
    the arrays that it uses alive, but you must not change a source until its ticket is done. If a
    tensor needs `share_memory_`, call that before giving it to the ring, and never resize it
    afterwards: both move its storage.

    A `stream` argument defaults to PyTorch's current stream, or to CuPy's if PyTorch is not using
    the GPU. If a transfer's source, indices, table or `out` is on the GPU, the transfer starts
    after the work already on that stream. A slot's earlier readers are not waited for in this way;
    only `release` orders the next fill after them.

    slots: the arrays to fill, all with the same shape, dtype and device. A flat uint8 array accepts
        any bytes; other arrays accept only rows of their own dtype and shape. A ring without slots
        needs an `out` for each submit or gather.
    device: "host", a GPU's ordinal, "cuda:N" or a UUID. The default is the slots' device, or "auto"
        if there are none: the program's GPU, then the first GPU, then the host.
    thread: start a native thread that serves producers and stages sources that are not pinned.
        Without it, that work advances only during calls to the ring.
    timed: measure every transfer on the device; see `Ticket.info`.
    trace_file: write a trace of the transfers to this file, in the JSON format that Perfetto opens.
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
            view.check_writable()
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
            core = Core(params)
        except _library.ReplayError as error:
            if error.status in (_abi.ERR_NO_DEVICE, _abi.ERR_INVALID_PARAM):
                names = f"device '{device}'" + (" and slots" if views else "")
                raise _library.ReplayError(f"{names}: {error}", error.status) from None
            raise

        self._slots = Slots(core, views)
        super().__init__(core, len(views), _shape_of(views[0]) if views else None)

    @property
    def device(self) -> str:
        """The ring's device, such as "host" or "cuda:0"."""
        return self._core.device

    def add_table(self, array: Array, *, num_appended: int = 0) -> Table:
        """Uses an array as a table, without copying it. Its first axis indexes the rows.

        array: on the ring's device, or in host memory, which is then pinned. If it is read-only,
            the table takes no appends.
        num_appended: start as if this many rows had been appended, as after a checkpoint.
        """
        self._core.view(array, "array")
        view = _adopt(array, "array")
        params = _abi.TableParams(
            address=view.address,
            flags=_abi.TABLE_FLAG_READ_ONLY if view.is_read_only else 0,
            num_appended=checked_int(num_appended, "num_appended"),
        )

        def add() -> Table:
            number, row_size = ctypes.c_uint32(), view.nbytes // view.length
            status = self._core.call("table_add", view.length, row_size, params, number)
            _library.check(status, "cannot make a table of array")
            self._core.held["table", number.value] = view._replace(name=f"table {number.value}")
            self._table_shapes[number.value] = _shape_of(view)
            return Table(self._core, number.value, view)

        return _interrupts.create(add, self._remove_table)

    def remove_table(self, table: Table) -> None:
        """Waits for all transfers so far, then unpins the table's array and stops using it."""
        if not isinstance(table, Table):
            raise ValueError(f"table: {table!r} is no table of this ring")
        self._core.run(table, "remove", lambda: self._remove_table(table))

    def _remove_table(self, table: Table) -> None:
        number = self._table_id(table, "table")
        del self._table_shapes[number]
        _library.check(self._core.call("table_remove", number), "cannot let go of the array")
        self._core.held.pop(("table", number), None)

    def share(self) -> Handle:
        """Returns a handle for a `Producer`. It covers the slots, and the tables added so far."""
        text = ctypes.create_string_buffer(_abi.HANDLE_SIZE)
        _library.check(self._core.call("ring_share", text), "cannot share the ring")
        self._slots.expect_unseen_fills()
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
        """Starts copying a packed batch to the start of a slot, and returns its ticket.

        slot: the slot to fill. By default, any free one.
        out: an array on the ring's device, to fill instead of a slot.
        stream: the copy starts after the work already on this stream.
        timeout: how many seconds to wait for a slot that is in use, before raising `ReplayError`.
            None means no limit.
        metadata: comes back in `Ticket.info`, and is written to the trace.
        timed: measure this transfer on the device.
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
        """Fills a slot from an array on the ring's device, after the work already on the stream.

        If the array is a view of that same slot, which you wrote in place, nothing is copied. Any
        other array costs one copy, which `counters.num_device_copies` counts. The other arguments
        are as for `submit`.
        """
        view = self._core.view(array, "array", stream, on_device=True)
        own = self._core.held["slot", self._named_slot(slot)]
        if 0 < abs(view.address - own.address) < view.nbytes:
            raise ValueError("array overlaps the slot, and does not start where it does")

        params = transfer_params(metadata, False)
        params.set("flags", _abi.TRANSFER_FLAG_ASSIGN)
        if view.address == own.address:
            self._slots.skip_mark(slot)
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
        return self._fill("submit", arguments, params, views, stream, timeout)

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
        """Starts copying the indexed rows of one or more tables to a slot, and returns the ticket.

        indices: a flat array of 32-bit or 64-bit integers. Indices in host memory are read before
            this call returns.
        run_length: how many consecutive rows to take, starting at each index and wrapping at the
            table's end. The batch then has the shape (len(indices), run_length, ...).
        offsets: the byte offset at which each table's rows start in the slot. By default, each
            table starts at the next multiple of 256. Offsets, and several tables, need a flat uint8
            slot.

        The other arguments are as for `submit`.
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
        return self._fill("gather", arguments, params, views, stream, timeout)

    def _fill(
        self,
        function: str,
        arguments: list[Any],
        params: _abi.Masked,
        views: list[View],
        stream: Stream,
        timeout: float | None,
    ) -> Ticket:
        """Starts a fill of the slot `arguments[0]`, or of `views[1]` if that is no slot."""
        slot = arguments[0]
        if slot == _abi.NO_SLOT:
            views[1].mark_changed()
            return self._start(function, arguments, params, views, stream, timeout)

        if self._slots.abandoned:
            self._slots.reclaim(slot)
        number, thread = ctypes.c_uint64(NOT_ISSUED), get_ident()
        try:
            ticket = self._start(function, arguments, params, views, stream, timeout, number)
            self._slots.note_fill(slot, ticket.number)
            return ticket
        except BaseException:
            if number.value != NOT_ISSUED:
                self._slots.abandoned[number.value] = thread, None
            raise

    def append(
        self,
        rows: Mapping[Table, Array],
        *,
        stream: Stream = None,
        metadata: Metadata | None = None,
        timed: bool = False,
    ) -> Ticket:
        """Starts appending rows to one or more tables, and returns the ticket.

        `rows` maps each table to an array, and all arrays must have the same number of rows. A full
        table wraps around and overwrites its oldest rows.
        """
        checked_type(rows, Mapping, "rows", "a mapping of tables to arrays")
        by_id = {self._table_id(table, "rows"): array for table, array in rows.items()}
        tables = self._table_views(by_id)
        for table in tables:
            table.check_writable()
            table.mark_changed()
        return self._append(by_id, transfer_params(metadata, timed), stream, tables)

    def acquire(self, timeout: float | None = None) -> tuple[int, Ticket]:
        """Returns the slot and ticket of the oldest fill that nobody has acquired or released.

        If there is none, it waits for one, and raises `TimeoutError` after `timeout` seconds. The
        data may still be in flight, so wait for the ticket before you read the slot.
        """
        return self._slots.acquire(checked_seconds(timeout, "timeout"))

    def release(self, slot: int, stream: Stream = None) -> None:
        """Frees a slot. Its next fill waits, on the device, for the work already on `stream`.

        Call it after `backward()`, which reads the slot too.
        """
        number = self._named_slot(slot)
        handle = self._core.stream(stream)
        if self._core.gpu is not None:
            self._slots.wait_for_launch(number)
        self._slots.release(number, "release", (number, handle))

    def add_timeline(self, descriptor: Descriptor | None = None) -> Timeline:
        """Creates a timeline with the value 0, or imports the one that `descriptor` names."""
        checked_type(descriptor, Descriptor | None, "descriptor", "a Descriptor")

        def add() -> Timeline:
            native = None if descriptor is None else descriptor._to_native()
            number = ctypes.c_uint32()
            status = self._core.call("timeline_add", native, number)
            _library.check(status, "cannot add the timeline")
            self._core.native.has_timelines = True
            return Timeline(self._core, number.value)

        return _interrupts.create(add, Timeline._remove)

    def release_at(self, slot: int, timeline: Timeline, value: int) -> None:
        """Frees a slot. Its next fill waits, on the device, until the timeline reaches `value`."""
        if not (isinstance(timeline, Timeline) and timeline._core is self._core):
            raise ValueError(f"timeline: {timeline!r} is no timeline of this ring")
        number = self._named_slot(slot)
        self._slots.release(number, "release_at", (number, timeline._id(), checked_value(value)))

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
        """Resolves a fill's destination, and returns the native slot number and the shape.

        If `out` is given, it is added to `params` and to `views`.
        """
        if out is None:
            number = self._slot_number(slot)
            for index in range(self._depth) if slot is None else [number]:
                self._core.held["slot", index].check_in_place()
            assert self._slot_shape is not None
            return number, self._slot_shape
        if slot is not None:
            raise ValueError("give slot or out, and not both")

        view = self._core.view(out, "out", stream, on_device=True, in_place=True)
        view.check_writable()
        views.append(view)
        params.set("destination", view.address)
        params.set("destination_size", view.nbytes)
        return _abi.NO_SLOT, _shape_of(view)


def _shape_of(view: View) -> Shape:
    return Shape(view.length, view.row_type)


def _adopt(array: Array, name: str) -> View:
    """Returns a view of a new slot or table, after waiting for the current stream.

    Work that is queued there may still use the memory, and must not race with the transfers of the
    ring or of a producer.
    """
    view = _dlpack.view(array, name, in_place=True)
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
