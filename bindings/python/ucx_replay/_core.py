"""What the Python objects of one ring share: its calls, its transfers and its unfinished calls."""

import ctypes
import math
import time
from collections import deque
from collections.abc import Callable, Hashable
from threading import get_ident
from typing import Any, TypeVar

from . import _abi, _dlpack, _library, _streams
from ._interrupts import Job, after_collection
from ._lifetime import NativeRing
from ._waits import LONGEST_SLICE, in_slices

_T = TypeVar("_T")

NOT_ISSUED = 2**64 - 1
_SHORTEST_LAUNCH_WAIT = 20e-6
_MAX_BACKLOG = 64 << 20
_MAX_IN_FLIGHT = 128


class Core:
    """A native ring, shared by the Python objects that refer to it.

    It closes itself when the last of those (rings, tables, tickets) is gone, or at exit.

    handle: the owner to attach to, for a producer.
    """

    def __init__(
        self, params: _abi.Masked, handle: bytes | None = None, *, outlives_exit: bool = False
    ) -> None:
        self.native = NativeRing(is_producer=handle is not None, outlives_exit=outlives_exit)
        after_collection(self, self.native.forget)
        self.call = self.native.call
        self.check_open = self.native.check_open
        self.held = self.native.held
        self._in_flight = self.native.in_flight
        # Calls that have not returned to the program. A call that Ctrl-C ended stays here, where
        # its repetition finds it.
        self._jobs: dict[Hashable, tuple[str, Job[Any]]] = {}
        self.unreturned: dict[Hashable, list[int]] = {}
        # The tickets and bytes of the newest sources, and no less than the bytes still in flight
        self._sources: deque[tuple[ctypes.c_uint64, int]] = deque(maxlen=_MAX_IN_FLIGHT)
        self._backlog = 0

        self.native.open(*([params] if handle is None else [handle, params]))
        self.device: str = self.query().device.decode()
        self.gpu = int(self.device.partition(":")[2]) if ":" in self.device else None

    def __del__(self) -> None:
        # A close that is under way may be in this very thread, if garbage is being collected
        if hasattr(self, "native") and not self.native.is_closed:
            self.native.close_implicitly()

    def call_once(
        self, subject: Hashable, failure: str, function: str, arguments: tuple[Any, ...]
    ) -> None:
        """Makes a quick call, unless it repeats one that was interrupted after it had succeeded.

        This must be the last step of the public method.
        """
        key = get_ident(), subject
        statuses = self.unreturned.setdefault(key, [])
        if _abi.OK not in statuses and self.call(function, *arguments, into=statuses) < 0:
            del self.unreturned[key]
            _library.check(statuses[-1], failure)
        del self.unreturned[key]

    def run(self, subject: Hashable, name: str, work: Callable[[], _T]) -> _T:
        """Runs a slow call as a job, or resumes the wait for it if it repeats an interrupted one.

        A different call on the same subject comes after the interrupted one. This must be the last
        step of the public method.
        """
        self.check_open()
        key = get_ident(), subject
        last_name, job = self._jobs.get(key, (None, None))
        if job is None or last_name != name:
            if job is not None:
                job.wait()
            job = Job(work)
            self._jobs[key] = name, job

        job.wait()
        if job.error is not None:
            del self._jobs[key]
            raise job.error
        result: _T = job.value
        del self._jobs[key]
        return result

    def query(self) -> Any:
        attr = _abi.RingAttr.asking_for()
        _library.check(self.call("ring_query", attr), "query")
        return attr

    def stream(self, stream: _streams.Stream) -> int:
        return _abi.NO_STREAM if self.gpu is None else _streams.handle(stream, self.gpu)

    def view(
        self,
        array: _dlpack.Array,
        name: str,
        stream: _streams.Stream = None,
        *,
        on_device: bool = False,
        in_place: bool = False,
    ) -> _dlpack.View:
        """Returns a view of an array on the ring's device or, unless `on_device`, on the host."""
        self.check_open()
        view = _dlpack.view(array, name, stream, in_place)
        if view.gpu != self.gpu and (on_device or view.gpu is not None):
            place = "in host memory" if view.gpu is None else f"on GPU {view.gpu}"
            raise ValueError(f"{name} is {place}, and the ring's device is {self.device}")
        return view

    def transfer(
        self, start: Callable[[], int], ticket: ctypes.c_uint64, views: list[_dlpack.View]
    ) -> int:
        """Calls `start`, which sets `ticket`, and keeps the views alive until that is complete.

        Returns the ticket's number, or a negative status.
        """
        key = object()
        try:
            # Record the views first, since a Ctrl-C may arrive right after the transfer starts
            self._in_flight[key] = ticket, views
            status = start()
            if status < 0:
                self._in_flight.pop(key, None)
                return status
        except BaseException:
            if ticket.value == NOT_ISSUED:
                self._in_flight.pop(key, None)
            raise

        # Clean up after starting the transfer, since the device may be idle until it starts
        if len(self._in_flight) > 1:
            self.let_go()
        return ticket.value

    def wait(self, ticket: int, timeout: float) -> bool:
        """Returns whether a ticket completes in time. Its `Ticket`, or close, raises a failure."""
        status = in_slices(lambda seconds: self.call("ticket_wait", ticket, seconds), timeout)
        if status == _abi.ERR_TIMED_OUT:
            return False
        self.native.note(ticket, status)
        return True

    def wait_for_room(self, nbytes: int) -> ctypes.c_uint64:
        """Limits the bytes of sources that wait, since only this package may be keeping them.

        Two transfers may be in flight whatever their size. A ring with timelines has no limit,
        because its caller may be the one who has to signal. Returns the ticket to give `transfer`.
        """
        if self._backlog + nbytes > _MAX_BACKLOG and not self.native.has_timelines:
            completed = self.query().completed
            sources = [(ticket.value, size) for ticket, size in self._sources.copy()]
            waiting = sorted(source for source in sources if completed < source[0] < NOT_ISSUED)
            backlog = sum(size for _, size in waiting)
            for number, size in waiting[:-1]:
                if backlog + nbytes > _MAX_BACKLOG:
                    self.wait(number, math.inf)
                    backlog -= size
            self._backlog = backlog

        ticket = ctypes.c_uint64(NOT_ISSUED)
        self._backlog += nbytes
        self._sources.append((ticket, nbytes))
        return ticket

    def wait_for_launch(self, ticket: int) -> None:
        """Waits until the CPU's part of a transfer is done.

        The native calls that order a stream would wait for this too, but Ctrl-C cannot interrupt
        them. Only a ticket's completion wakes a wait that has a time-out, so this one looks at the
        launch after each eighth of the time that has passed.
        """
        start = time.monotonic()
        while self.query().launched < ticket:
            seconds = _SHORTEST_LAUNCH_WAIT + (time.monotonic() - start) / 8
            self.wait(ticket, min(seconds, LONGEST_SLICE))

    def slot_of(self, ticket: int) -> int:
        attr = _abi.TicketAttr.asking_for("slot")
        attr.slot = _abi.NO_SLOT
        status = self.call("ticket_query", ticket, attr)
        if status < 0:
            self.native.note(ticket, status)
        slot: int = attr.slot
        return slot

    def let_go(self, completed: int = 0) -> None:
        """Drops the references to the arrays of the transfers up to a ticket that is complete.

        By default that is the newest such ticket.
        """
        if self._in_flight:
            completed = completed or self.query().completed
            for key, entry in self._in_flight.copy().items():
                if entry[0].value <= completed:
                    self._in_flight.pop(key, None)
