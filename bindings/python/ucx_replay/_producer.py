"""Producers, which send data to another process's ring."""

from collections.abc import Mapping
from dataclasses import dataclass

from ._checks import checked_int, checked_seconds, checked_type
from ._core import Core
from ._dlpack import Array
from ._interrupts import Job
from ._sender import Sender, Shape, TraceFile, ring_params, transfer_params
from ._ticket import Metadata, Ticket


@dataclass(frozen=True)
class Handle:
    """What a `Producer` needs to attach to a ring. `Ring.share` returns it. It can be pickled."""

    text: str
    """The handle as a string, which a producer in C passes to `ucx_replay_ring_attach`."""
    _depth: int
    _slot_shape: Shape | None
    _table_shapes: Mapping[int, Shape]


class Producer(Sender):
    """Submits and appends to a ring from any process of the same user on the same machine.

    A producer needs no GPU context. It can use the tables that the ring had when `Ring.share` was
    called. Sources must be in host memory, and must not change until their tickets are done.
    A call waits while 64 MiB of earlier transfers, or 128 of them, are not done.

    Close a producer explicitly, or use it in a `with` block. If it is garbage-collected instead, it
    blocks for up to `patience` seconds and cannot be interrupted.

    handle: the result of `Ring.share` in the process that owns the ring.
    window: the most bytes that may be in flight, which is also the largest transfer. The owner
        reserves this much memory on its device. The default is the larger of a slot's size and 16
        MiB.
    patience: how many seconds attaching and closing wait for the owner; None for no limit. Leaving
        a `with` block or the program closes the producer, even after an exception.
    thread: start a native thread, so that sending continues between your calls.
    timed, trace_file: as for `Ring`.
    """

    def __init__(
        self,
        handle: Handle,
        *,
        window: int | None = None,
        patience: float | None = 30,
        thread: bool = True,
        timed: bool = False,
        trace_file: TraceFile = None,
    ) -> None:
        checked_type(handle, Handle, "handle", "from Ring.share")
        params = ring_params(
            thread,
            timed,
            trace_file,
            window=None if window is None else checked_int(window, "window", 1),
            patience=checked_seconds(patience, "patience"),
        )

        core = Job(lambda: Core(params, handle.text.encode())).result()
        super().__init__(core, handle._depth, handle._slot_shape)
        self._table_shapes.update(handle._table_shapes)

    def submit(
        self,
        source: Array,
        slot: int | None = None,
        *,
        metadata: Metadata | None = None,
        timed: bool = False,
    ) -> Ticket:
        """Copies a packed batch to a slot of the owner's ring, and returns its ticket.

        If `slot` is None, any free slot is used. The transfer waits until the owner has released
        the slot.
        """
        number = self._slot_number(slot)
        view = self._core.view(source, "source")
        assert self._slot_shape is not None
        self._slot_shape.check_batch(view)
        params = transfer_params(metadata, timed)
        arguments = [number, view.address, view.nbytes]
        ticket = self._core.wait_for_room(view.nbytes)
        return self._start("submit", arguments, params, [view], None, 0, ticket)

    def append(
        self, rows: Mapping[int, Array], *, metadata: Metadata | None = None, timed: bool = False
    ) -> Ticket:
        """Appends rows to one or more tables, and returns the ticket.

        `rows` maps each `Table.id` to an array, and all arrays must have the same number of rows.
        Either all of the rows arrive, or none do.
        """
        checked_type(rows, Mapping, "rows", "a mapping of table ids to arrays")
        return self._append(rows, transfer_params(metadata, timed), None)
