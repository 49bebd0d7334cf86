"""Waits that a Ctrl-C ends.

None relies on the signal to wake it: the signal may land in another thread, and libraries such as
NVRTC have the kernel restart the call. So each comes back to Python after a slice of time.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TypeVar

from . import _abi

SLICE = 0.05

_T = TypeVar("_T")


def in_slices(
    attempt: Callable[[float], int], seconds: float, again: int = _abi.ERR_TIMED_OUT
) -> int:
    """Repeats a native wait for as long as it times out or gives `again`."""
    deadline = time.monotonic() + seconds
    while True:
        status = attempt(min(SLICE, max(deadline - time.monotonic(), 0)))
        if status not in (_abi.ERR_TIMED_OUT, again) or time.monotonic() >= deadline:
            return status


def until(succeeds_within: Callable[[float], object]) -> None:
    while not succeeds_within(SLICE):
        pass


@contextlib.contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """For a lock whose holder may be waiting."""
    until(lambda seconds: lock.acquire(timeout=seconds))
    try:
        yield
    finally:
        lock.release()


def interruptibly(work: Callable[[], _T]) -> _T:
    """For a native wait that takes no time-out. After a Ctrl-C, it ends by itself."""
    outcome: futures.Future[_T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="ucx_replay", daemon=True).start()
    except RuntimeError:  # the interpreter is ending
        run()
    until(lambda seconds: futures.wait([outcome], seconds).done)
    return outcome.result()


@contextlib.contextmanager
def ctrl_c_ends_process() -> Iterator[None]:
    """For the end of the program, when no thread can be started to wait."""
    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
