"""A native ring's lifetime.

No call into the library may overlap the ring's close, and the arrays that the ring uses must stay
alive until it has finished with them.
"""

import atexit
import ctypes
import functools
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from itertools import starmap
from threading import get_ident
from typing import Any

from . import _abi, _dlpack, _library
from ._interrupts import Job, ctrl_c_ends_process, locked, once
from ._waits import slices

# Seconds that an implicit close (at exit, on garbage collection or after an exception) waits for a
# fill that is blocked on a timeline
_TIMELINE_PATIENCE = 10.0

# These references keep a ring's arrays alive until it is closed, even if its users are gone
_open_rings: set["NativeRing"] = set()


@atexit.register
def _close_all() -> None:
    # Close producers first: closing one needs its owner, which may be in this process too
    with ctrl_c_ends_process():
        for ring in sorted(_open_rings, key=lambda ring: not ring.is_producer):
            if not ring.outlives_exit:
                ring.close_implicitly()


def _disown_all() -> None:
    for ring in _open_rings:
        ring.is_inherited = True
    _open_rings.clear()


# The first ring loads the plugin, and a child that is forked meanwhile could not use it
_loading = threading.RLock()
_has_loaded: list[bool] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class NativeRing:
    """A ring of the C library, with the arrays that it uses."""

    def __init__(self, *, is_producer: bool, outlives_exit: bool) -> None:
        library = _library.load()
        self._functions = {name: getattr(library, f"ucx_replay_{name}") for name in _abi.FUNCTIONS}
        self._ring = ctypes.c_void_p()
        self._calls: dict[object, int] = {}  # the thread id of each call in progress
        self._close_lock = threading.Lock()
        self._closing = self.once("ring_close")
        self._close_status: list[int] = []
        self._takes_signals = True
        self._is_leaked = False
        self.is_producer = is_producer
        self.outlives_exit = outlives_exit
        self.is_inherited = False
        self.is_closed = False
        self.has_timelines = False
        self.held: dict[object, _dlpack.View] = {}
        """Keeps the slots, tables and registered arrays alive."""
        self.in_flight: dict[object, tuple[ctypes.c_uint64, list[_dlpack.View]]] = {}
        """Each transfer's ticket and arrays."""
        self.unreported: dict[int, int] = {}
        """The status of each failed ticket that only this package has seen. The library's close
        reports no failure that another call has returned, so ours does."""

    def open(self, *arguments: Any) -> None:
        # A child that multiprocessing forks does not run atexit handlers, but does run these
        if not _open_rings and "multiprocessing.util" in sys.modules:
            sys.modules["multiprocessing.util"].Finalize(None, _close_all, exitpriority=0)

        _open_rings.add(self)
        verb = "attach" if self.is_producer else "create"
        call = functools.partial(self._functions[f"ring_{verb}"], *arguments, self._ring)
        status = call() if _has_loaded else locked(_loading, call)
        _has_loaded[:] = [True]
        _library.check(status, f"cannot {verb} the ring")

    def check_open(self) -> None:
        if self.is_closed:
            raise ValueError("the ring is closed")
        if self.is_inherited:
            raise ValueError("the ring is the parent process's; attach to it with its handle")

    def call(self, function: str, *arguments: Any, into: list[int] | None = None) -> int:
        """Calls the library. As with `capture`, `into` gets the status even after a Ctrl-C."""
        token = object()
        try:
            # Record the call before the check, so that either close sees this call and waits for
            # it, or this call sees the close
            self._calls[token] = get_ident()
            # Allow timeline signals during a close, which may be waiting for one
            if self.is_inherited or (
                self.is_closed and not (self._takes_signals and function == "timeline_signal")
            ):
                self.check_open()

            if into is None:
                status: int = self._functions[function](self._ring, *arguments)
            else:
                into.extend(starmap(self._functions[function], ((self._ring, *arguments),)))
                status = into[-1]
            del self._calls[token]
            return status
        except BaseException:
            self._calls.pop(token, None)
            raise

    def once(self, function: str, *arguments: Any) -> Iterator[int]:
        """Prepares a call that must not be repeated. The ring must be open when it is made."""
        return once(self._functions[function], self._ring, *arguments)

    def note(self, ticket: int, status: int) -> None:
        """Keeps a ticket's status for `close`, if it is a failure."""
        if status < 0 and status != _abi.ERR_NO_ELEM:
            self.unreported[ticket] = status

    def close(self, *, is_quiet: bool = False) -> None:
        """Closes the ring, and raises any unreported failure unless `is_quiet`.

        After a Ctrl-C the close continues in the background. A second call waits for it and reports
        its result.
        """
        if self.is_inherited:
            self.is_closed = True
            return

        caller, patience = get_ident(), _TIMELINE_PATIENCE if is_quiet else math.inf
        Job(lambda: locked(self._close_lock, self._shut, caller, patience)).result()
        error = self._take_error()
        if error is not None and not is_quiet:
            raise error

    def close_implicitly(self) -> None:
        """Closes a ring that the program has dropped, or left open at exit."""
        if self._ring and not (self.is_inherited or self._is_leaked):
            locked(self._close_lock, self._shut, get_ident(), _TIMELINE_PATIENCE)
            if error := self._take_error():
                warnings.warn(f"in a ring that was not closed, {error}", RuntimeWarning, 3)

    def forget(self) -> None:
        """Finishes with a ring whose users are gone, without blocking."""
        if not self._ring:
            _open_rings.discard(self)
        elif self in _open_rings:
            Job(self.close_implicitly).start()

    def _drains_within(self, patience: float) -> bool:
        """Waits for all transfers. Returns False if one takes more than `patience` seconds."""
        attr = _abi.RingAttr(issued=0)
        while self._functions["ring_query"](self._ring, attr) == _abi.OK:
            if attr.completed == attr.issued:
                break
            for seconds in slices(patience):
                status = self._functions["ticket_wait"](self._ring, attr.completed + 1, seconds)
                if status != _abi.ERR_TIMED_OUT:
                    self.note(attr.completed + 1, status)
                    break
            else:
                return False
        return True

    def _shut(self, caller: int, patience: float) -> None:
        self.is_closed = True
        if self.has_timelines and not self._close_status and not self._drains_within(patience):
            # Leak the ring: forcing the fill could overwrite what a slow consumer is reading
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            self._is_leaked = True
            warnings.warn(
                "a ring stays open, as a fill still waits for a timeline", RuntimeWarning, 2
            )
            return

        self._takes_signals = False
        # Wait for the other threads' calls. If the closing thread has a call recorded, a signal
        # handler interrupted it in Python code, so it is not inside the library.
        start = time.monotonic()
        while set(self._calls.copy().values()) - {caller}:
            time.sleep(min((time.monotonic() - start) / 4 + 1e-4, 0.1))

        self._close_status.extend(self._closing)
        self.in_flight.clear()
        self.held.clear()
        self._ring.value = None
        _open_rings.discard(self)

    def _take_error(self) -> Exception | None:
        statuses = [*self.unreported.values(), *self._close_status, _abi.OK]
        error = _library.to_error(statuses[0], "a transfer failed, or the trace")
        self.unreported, self._close_status = {}, self._close_status and [_abi.OK]
        return error
