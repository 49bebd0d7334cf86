"""Waits that Ctrl-C can interrupt.

They cannot rely on the signal to wake them: it may be delivered to another thread, and libraries
such as NVRTC make the kernel restart interrupted system calls. So each wait returns to Python every
`SLICE` seconds, which lets the signal handler run.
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
    """Calls `attempt` with short time-outs for up to `seconds`, and returns its last status.

    It stops as soon as the status is neither a time-out nor `again`.
    """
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
    """Holds a lock, and acquires it interruptibly, since its holder may block for a long time."""
    until(lambda seconds: lock.acquire(timeout=seconds))
    try:
        yield
    finally:
        lock.release()


def interruptibly(work: Callable[[], _T]) -> _T:
    """Runs a native call that has no time-out on a helper thread, and waits for it interruptibly.

    After a Ctrl-C, the call still runs to its end on that thread.
    """
    outcome: futures.Future[_T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="ucx_replay", daemon=True).start()
    except RuntimeError:  # no thread can start while the interpreter shuts down
        run()
    until(lambda seconds: futures.wait([outcome], seconds).done)
    return outcome.result()


@contextlib.contextmanager
def ctrl_c_ends_process() -> Iterator[None]:
    """Makes Ctrl-C kill the process. This is used at exit, when no helper thread can be started."""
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
