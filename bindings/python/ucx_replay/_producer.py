"""Filling another process's ring."""

from collections.abc import Mapping
from dataclasses import dataclass

from ._core import Core, checked_int, checked_seconds, checked_type
from ._dlpack import Array
from ._sender import Sender, Shape, TraceFile, ring_params, transfer_params
from ._ticket import Metadata, Ticket
from ._waits import interruptibly


@dataclass(frozen=True)
class Handle:
    """What a producer needs to attach to a ring. It pickles."""

    text: str
    """For `ucx_replay_ring_attach`, in a producer that is written in C."""
    _depth: int
    _slot_shape: Shape | None
    _table_shapes: Mapping[int, Shape]


class Producer(Sender):
    """Submits and appends to a ring from any process of the same user, with no GPU context.

    It knows the tables that the ring had when it was shared. A source is in host memory, and must
    stay as it is until its ticket is done.

    window: the most bytes under way, and so the largest transfer. The owner sets as much aside on
        its device. The default is a slot's size, or 16 MiB if that is more.
    patience: the seconds for which attaching and closing wait for the owner. Leaving a `with`
        block or the program closes, after an exception too.
    thread: have a native thread send, between calls too.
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

        core = interruptibly(lambda: Core("ring_attach", handle.text.encode(), params))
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
        """Fills that slot, or any, once the owner has released it."""
        number = self._slot_number(slot)
        view = self._core.view(source, "source")
        assert self._slot_shape is not None
        self._slot_shape.check_batch(view)
        params = transfer_params(metadata, timed)
        return self._start("submit", [number, view.address, view.nbytes], params, [view], None, 0)

    def append(
        self, rows: Mapping[int, Array], *, metadata: Metadata | None = None, timed: bool = False
    ) -> Ticket:
        """Adds equally many rows to each table, named by its `id`: all of them, or none."""
        checked_type(rows, Mapping, "rows", "a mapping of table ids to arrays")
        return self._append(rows, transfer_params(metadata, timed), None)
