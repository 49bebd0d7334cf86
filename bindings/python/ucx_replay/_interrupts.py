"""The tools that keep an object whole when an exception, such as Ctrl-C's, can arrive anywhere.

Python raises a signal handler's exception in the main thread, between two bytecodes. So a result
can be lost between a call and its assignment, and a `finally` block can be cut short. Three rules
deal with that:

- A quick call with an effect goes through `capture`, so that an `except` block knows whether it
  happened. That block repairs the state with at most one native call, since Python looks for a
  second signal only at a function's start, after a native call, and at a loop's turn.
- A slow call, with its bookkeeping, is a `Job`. It runs on a helper thread, which gets no signals.
- What `__del__` frees is also given to `after_collection`, in case `__del__` is interrupted.

From 3.11 on, Python looks for no signal when a Python function returns to a plain call, one without
`*arguments`. So the last step of a public method reaches the program, if it is called in that way.
"""

import _thread
import contextlib
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any, Generic, TypeVar

from ._waits import Event, slices

_T = TypeVar("_T")


def capture(results: list[Any], function: Callable[..., Any], *arguments: Any) -> None:
    """Calls a native function and appends its result, with no bytecode between the two."""
    results.extend(starmap(function, (arguments,)))


def once(function: Callable[..., _T], *arguments: Any) -> Iterator[_T]:
    """Returns an iterator that calls a native function for its first consumer, and never again."""
    return starmap(function, (arguments,))


def locked(lock: Any, work: Callable[..., _T], *arguments: Any) -> _T:
    """Calls `work` under a lock. Ctrl-C ends the wait for the lock, and never leaves it held."""
    steps: list[bool | None] = []  # the last one is True while the lock is held
    try:
        capture(steps, lock.acquire, False)
        if not steps[-1]:
            for seconds in slices():
                capture(steps, lock.acquire, True, seconds)
                if steps[-1]:
                    break
        result = work(*arguments)
        capture(steps, lock.release)
        return result
    except BaseException:
        if steps and steps[-1]:
            lock.release()
        raise


def _gets_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class Job(Generic[_T]):
    """Work that runs once, and to its end, whatever happens to the thread that waits for it."""

    value: _T

    def __init__(self, work: Callable[[], _T]) -> None:
        self._unclaimed = [work]
        self.error: BaseException | None = None
        self._ended = Event()

    def _run(self) -> None:
        try:
            work = self._unclaimed.pop()
        except IndexError:
            return

        try:
            self.value = work()
        except BaseException as error:
            self.error = error
        del work
        self._ended.set()

    def start(self) -> None:
        """Starts the work on a helper thread, or does it here if no thread can start."""
        if self._unclaimed:
            try:
                # Thread.start is Python code with locks of its own, which Ctrl-C can leave held
                _thread.start_new_thread(self._run, ())
            except (RuntimeError, MemoryError):
                self._run()

    def wait(self) -> None:
        """Starts the work if need be, and waits for its end."""
        if not _gets_signals():
            self._run()
        for seconds in slices():
            self.start()  # again, since a new thread that is short of memory dies silently
            if self._ended.wait(seconds):
                return

    def result(self) -> _T:
        self.wait()
        if self.error is not None:
            raise self.error
        return self.value


def create(work: Callable[[], _T], undo: Callable[[_T], object]) -> _T:
    """Runs a job that makes an object. If the wait is interrupted, `undo` removes the object.

    This must be the last step of the public method.
    """
    job = Job(work)
    undoing = Job(lambda: undo(job.result()))
    try:
        return job.result()
    except BaseException:
        if job.error is None:
            try:
                _thread.start_new_thread(undoing._run, ())
            except (RuntimeError, MemoryError):
                undoing._run()
        raise


_cleanups: dict["weakref.ref[Any]", Callable[[], object]] = {}
_collected: set["weakref.ref[Any]"] = set()


def after_collection(owner: object, cleanup: Callable[[], object]) -> None:
    """Calls `cleanup` once `owner` is gone, in a later call of this. It may be called twice."""
    for reference in list(_collected):
        if due := _cleanups.get(reference):
            due()
            _cleanups.pop(reference, None)
        _collected.discard(reference)
    _cleanups[weakref.ref(owner, _collected.add)] = cleanup  # a native callback is not interrupted


@contextlib.contextmanager
def ctrl_c_ends_process() -> Iterator[None]:
    """Makes Ctrl-C kill the process. This is used at exit, when no helper thread can be started."""
    is_ours = _gets_signals() and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
