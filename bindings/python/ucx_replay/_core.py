"""Manages a native ring's lifetime, and checks the arguments that go to it.

No call into the library may overlap the ring's close, and the arrays that the ring uses must stay
alive until it has finished with them.
"""

import atexit
import contextlib
import ctypes
import math
import numbers
import operator
import os
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from . import _abi, _dlpack, _library, _streams
from ._waits import SLICE, ctrl_c_ends_process, interruptibly

_NOT_ISSUED = 2**64 - 1
_LAUNCH_POLL = 20e-6
# Seconds that an implicit close (at exit, on garbage collection or after an exception) waits for a
# fill that is blocked on a timeline
_TIMELINE_PATIENCE = 10.0
_REAL_TYPES = (int, float, numbers.Real)  # the first two are quicker to test


def checked_int(value: Any, name: str, start: int = 0, stop: int = 2**64) -> int:
    """Checks an integer's type and range, since ctypes would silently wrap a large value."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, and must be an integer") from None
    if not start <= number < stop:
        raise ValueError(f"{name} is {number}, and must be from {start} to {stop - 1}")
    return number


def checked_seconds(value: float | None, name: str) -> float:
    """Checks a time-out. None means no limit."""
    if value is None:
        return math.inf
    if not (isinstance(value, _REAL_TYPES) and float(value) >= 0):
        raise ValueError(f"{name} is {value!r}, and must be seconds from 0 up, or None")
    return float(value)


def checked_type(value: Any, kind: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is a {type(value).__name__}, and must be {wanted}")


_cores: "weakref.WeakSet[Core]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    # Close producers first: closing one needs its owner, which may be in this process too
    with ctrl_c_ends_process():
        for core in sorted(_cores, key=lambda core: core.device != "remote"):
            core.__del__()


def _disown_all() -> None:
    for core in _cores:
        core._is_inherited = True
    _cores.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)


class Core:
    """A native ring, shared by the Python objects that refer to it.

    It closes itself when the last of those (rings, tables, tickets) is gone, or at exit.
    """

    def __init__(self, function: str, *arguments: Any) -> None:
        self._ring = ctypes.c_void_p()
        self._is_inherited = False
        self._calls: dict[object, int] = {}  # the thread id of each call in progress
        self._close_lock = threading.Lock()
        self._unreported = _abi.OK
        self._in_flight: dict[object, tuple[ctypes.c_uint64, list[_dlpack.View]]] = {}
        self._takes_signals = True
        self.has_timelines = False
        self.is_closed = False
        self.held: dict[object, _dlpack.View] = {}
        """Keeps the slots, tables and registered arrays alive."""

        library = _library.load()
        self._functions = {name: getattr(library, f"ucx_replay_{name}") for name in _abi.FUNCTIONS}
        status = self._functions[function](*arguments, self._ring)
        _library.check(status, function.replace("ring_", "cannot ") + " the ring")
        self.device: str = self.query().device.decode()
        self.gpu = int(self.device.partition(":")[2]) if ":" in self.device else None

        # A child that multiprocessing forks does not run atexit handlers, but does run these
        if not _cores and "multiprocessing.util" in sys.modules:
            sys.modules["multiprocessing.util"].Finalize(None, _close_all, exitpriority=0)
        _cores.add(self)

    def __del__(self) -> None:
        if self._ring:
            self._shut(threading.get_ident(), _TIMELINE_PATIENCE)
            try:
                self._report()
            except (_library.ReplayError, TimeoutError) as error:
                warnings.warn(f"in a ring that was not closed, {error}", RuntimeWarning, 2)

    def check_open(self) -> None:
        if self.is_closed:
            raise ValueError("the ring is closed")
        if self._is_inherited:
            raise ValueError("the ring is the parent process's; attach to it with its handle")

    def call(self, function: str, *arguments: Any) -> int:
        token = object()
        try:
            # Record the call before the check, so that either close sees this call and waits for
            # it, or this call sees the close
            self._calls[token] = threading.get_ident()
            # Allow timeline signals during a close, which may be waiting for one
            if not (self.is_closed and self._takes_signals and function == "timeline_signal"):
                self.check_open()
            return int(self._functions[function](self._ring, *arguments))
        finally:
            self._calls.pop(token, None)

    def query(self) -> Any:
        attr = _abi.RingAttr()
        attr.ask_for_all()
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
    ) -> _dlpack.View:
        """Returns a view of an array on the ring's device or, unless `on_device`, on the host."""
        self.check_open()
        view = _dlpack.view(array, name, stream)
        if view.gpu != self.gpu and (on_device or view.gpu is not None):
            place = "in host memory" if view.gpu is None else f"on GPU {view.gpu}"
            raise ValueError(f"{name} is {place}, and the ring's device is {self.device}")
        return view

    def transfer(self, start: Callable[[ctypes.c_uint64], int], views: list[_dlpack.View]) -> int:
        """Calls `start`, and keeps the views alive until the transfer is complete.

        Returns the ticket's number, or a negative status.
        """
        ticket = ctypes.c_uint64(_NOT_ISSUED)
        try:
            # Record the views first, since a Ctrl-C may arrive right after the transfer starts
            self._in_flight[object()] = ticket, views
            status = start(ticket)
        finally:
            if ticket.value == _NOT_ISSUED:
                ticket.value = 0

        # Clean up after starting the transfer, since the device may be idle until it starts
        if len(self._in_flight) > 1:
            self.let_go()
        return ticket.value or status

    def wait_for_launch(self, ticket: int) -> None:
        """Waits until the CPU's part of a transfer is done.

        The native calls that order a stream would wait for this too, but Ctrl-C cannot interrupt
        them.
        """
        while self.query().launched < ticket:
            self.call("ring_progress")
            time.sleep(_LAUNCH_POLL)

    def unlaunched_fill(self, slot: int) -> int:
        """Returns the ticket of the slot's fill if that still needs the CPU, and otherwise 0."""
        counters = self.query()
        for ticket in range(counters.issued, counters.launched, -1):
            attr = _abi.TicketAttr(slot=0)
            # Once a query has returned a failure, the library's close does not report it. So
            # remember it for our own close.
            self._unreported = self._unreported or min(self.call("ticket_query", ticket, attr), 0)
            if attr.slot == slot:
                return ticket
        return 0

    def let_go(self) -> None:
        """Drops the references to the arrays of completed transfers."""
        if self._in_flight:
            completed = self.query().completed
            for key, (ticket, _) in self._in_flight.copy().items():
                if ticket.value <= completed:
                    self._in_flight.pop(key, None)

    def close(self, *, is_quiet: bool = False) -> None:
        """Closes the ring, and raises any unreported failure unless `is_quiet`.

        After a Ctrl-C the close continues in the background. A second call waits for it and reports
        its result.
        """
        caller = threading.get_ident()
        self.is_closed = True
        interruptibly(lambda: self._shut(caller, _TIMELINE_PATIENCE if is_quiet else math.inf))
        with contextlib.suppress(Exception) if is_quiet else contextlib.nullcontext():
            self._report()

    def _drains_within(self, patience: float) -> bool:
        """Waits for all transfers. Returns False if none completes for `patience` seconds."""
        attr = _abi.RingAttr(issued=0)
        completed, deadline = -1, math.inf
        while (
            self._functions["ring_query"](self._ring, attr) == _abi.OK
            and attr.completed < attr.issued
        ):
            if attr.completed > completed:
                completed, deadline = attr.completed, time.monotonic() + patience
            elif time.monotonic() > deadline:
                return False
            time.sleep(SLICE / 50)
        return True

    def _shut(self, caller: int, patience: float) -> None:
        if self._is_inherited:
            return

        with self._close_lock:
            self.is_closed = True
            if self._ring and self.has_timelines and not self._drains_within(patience):
                # Leak the ring: forcing the fill could overwrite what a slow consumer is reading
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
                message = "a ring stays open, as a fill still waits for a timeline"
                warnings.warn(message, RuntimeWarning, 2)
                return

            self._takes_signals = False
            # Wait for the other threads' calls. If the closing thread has a call recorded, a signal
            # handler interrupted it in Python code, so it is not inside the library.
            while set(self._calls.copy().values()) - {caller}:
                time.sleep(SLICE / 50)
            if self._ring:
                status = self._functions["ring_close"](self._ring)
                self._unreported = self._unreported or status
                self._ring.value = None
            self._in_flight.clear()
            self.held.clear()

    def _report(self) -> None:
        status, self._unreported = self._unreported, _abi.OK
        _library.check(status, "a transfer failed, or the trace")
