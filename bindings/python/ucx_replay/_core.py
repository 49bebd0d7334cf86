"""A native ring's lifetime: calls that cannot overlap its close, and the buffers that it uses."""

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
# For a fill behind a timeline, when nobody asked to wait for it
_TIMELINE_PATIENCE = 10.0
_REAL_TYPES = (int, float, numbers.Real)  # the first two are quicker to test


def checked_int(value: Any, name: str, start: int = 0, stop: int = 2**64) -> int:
    """ctypes would silently wrap one that is out of range."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, and must be an integer") from None
    if not start <= number < stop:
        raise ValueError(f"{name} is {number}, and must be from {start} to {stop - 1}")
    return number


def checked_seconds(value: float | None, name: str) -> float:
    """None is for ever."""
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
    # Producers first, as their owners may be here too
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
    """It closes itself when no ring, table or ticket is left, or when the process ends."""

    def __init__(self, function: str, *arguments: Any) -> None:
        self._ring = ctypes.c_void_p()
        self._is_inherited = False
        self._calls: dict[object, int] = {}  # with their threads
        self._close_lock = threading.Lock()
        self._unreported = _abi.OK
        self._in_flight: dict[object, tuple[ctypes.c_uint64, list[_dlpack.View]]] = {}
        self._takes_signals = True
        self.has_timelines = False
        self.is_closed = False
        self.held: dict[object, _dlpack.View] = {}
        """Slots, tables and registered arrays."""

        library = _library.load()
        self._functions = {name: getattr(library, f"ucx_replay_{name}") for name in _abi.FUNCTIONS}
        status = self._functions[function](*arguments, self._ring)
        _library.check(status, function.replace("ring_", "cannot ") + " the ring")
        self.device: str = self.query().device.decode()
        self.gpu = int(self.device.partition(":")[2]) if ":" in self.device else None

        # A forked child of multiprocessing ends with no regard for atexit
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
            # Counted before the check, so that close sees the call or the call sees the close
            self._calls[token] = threading.get_ident()
            # A signal may be what a close is waiting for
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
        """Of an array on the ring's device, or else, if that will do, in host memory."""
        self.check_open()
        view = _dlpack.view(array, name, stream)
        if view.gpu != self.gpu and (on_device or view.gpu is not None):
            place = "in host memory" if view.gpu is None else f"on GPU {view.gpu}"
            raise ValueError(f"{name} is {place}, and the ring's device is {self.device}")
        return view

    def transfer(self, start: Callable[[ctypes.c_uint64], int], views: list[_dlpack.View]) -> int:
        """Returns the ticket, or a status below zero. The views live until it is complete."""
        ticket = ctypes.c_uint64(_NOT_ISSUED)
        try:
            # Before the call, as a Ctrl-C may come right after it
            self._in_flight[object()] = ticket, views
            status = start(ticket)
        finally:
            if ticket.value == _NOT_ISSUED:
                ticket.value = 0

        # Not before the start, for which the device may be waiting
        if len(self._in_flight) > 1:
            self.let_go()
        return ticket.value or status

    def wait_for_launch(self, ticket: int) -> None:
        """Native calls that order a stream would wait for this too, but deaf to a Ctrl-C."""
        while self.query().launched < ticket:
            self.call("ring_progress")
            time.sleep(_LAUNCH_POLL)

    def unlaunched_fill(self, slot: int) -> int:
        """The slot's ticket if that still needs the CPU, or else 0."""
        counters = self.query()
        for ticket in range(counters.issued, counters.launched, -1):
            attr = _abi.TicketAttr(slot=0)
            # The library takes a failure that it returns here as told
            self._unreported = self._unreported or min(self.call("ticket_query", ticket, attr), 0)
            if attr.slot == slot:
                return ticket
        return 0

    def let_go(self) -> None:
        """Of the buffers of complete transfers."""
        if self._in_flight:
            completed = self.query().completed
            for key, (ticket, _) in self._in_flight.copy().items():
                if ticket.value <= completed:
                    self._in_flight.pop(key, None)

    def close(self, *, is_quiet: bool = False) -> None:
        """After a Ctrl-C the close goes on, and another call waits for it and reports."""
        caller = threading.get_ident()
        self.is_closed = True
        interruptibly(lambda: self._shut(caller, _TIMELINE_PATIENCE if is_quiet else math.inf))
        with contextlib.suppress(Exception) if is_quiet else contextlib.nullcontext():
            self._report()

    def _drains_within(self, patience: float) -> bool:
        """Whether all transfers complete, with no longer than that between two."""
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
                # Forcing the fill could overwrite what a slow consumer is reading
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
                message = "a ring stays open, as a fill still waits for a timeline"
                warnings.warn(message, RuntimeWarning, 2)
                return

            self._takes_signals = False
            # The caller's own is one that a signal handler has interrupted, outside the library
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
