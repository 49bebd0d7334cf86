"""Waits that sleep, and that Ctrl-C can interrupt.

A signal does not end a sleep in the native library, nor one in Python if it goes to another thread.
So a wait returns to Python after each slice of time, which lets it notice a signal, or that its
ring was closed. The slices grow, so that a long wait costs almost no CPU.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from . import _abi

FIRST_SLICE = 0.05
LONGEST_SLICE = 0.4


def slices(seconds: float = math.inf, first: float = FIRST_SLICE) -> Iterator[float]:
    """Yields growing time-outs until `seconds` have passed, and always at least one."""
    deadline = time.monotonic() + seconds
    length = first
    while seconds >= 0:
        yield min(length, seconds)
        length = min(2 * length, LONGEST_SLICE)
        seconds = deadline - time.monotonic()


def in_slices(
    attempt: Callable[[float], int], seconds: float, again: int = _abi.ERR_TIMED_OUT
) -> int:
    """Calls `attempt` with short time-outs for up to `seconds`, and returns its last status.

    It stops as soon as the status is neither a time-out nor `again`.
    """
    start = time.monotonic()
    status = attempt(seconds if seconds < FIRST_SLICE else FIRST_SLICE)
    if status == _abi.ERR_TIMED_OUT or status == again:
        for length in slices(start + seconds - time.monotonic(), 2 * FIRST_SLICE):
            status = attempt(length)
            if status not in (_abi.ERR_TIMED_OUT, again):
                break
    return status


class Event:
    """Like `threading.Event`, but with no shared lock that Ctrl-C or a fork could leave held."""

    def __init__(self) -> None:
        self.is_set = False
        self._sleepers: set[threading.Lock] = set()

    def set(self) -> None:
        self.is_set = True
        with contextlib.suppress(KeyError):
            while self._sleepers:
                self._sleepers.pop().release()

    def clear(self) -> None:
        self.is_set = False

    def wait(self, seconds: float) -> bool:
        """Returns whether the event is set, or is within `seconds`."""
        if self.is_set:
            return True

        sleeper = threading.Lock()
        sleeper.acquire()
        try:
            self._sleepers.add(sleeper)
            return self.is_set or sleeper.acquire(timeout=seconds) or self.is_set
        finally:
            self._sleepers.discard(sleeper)
