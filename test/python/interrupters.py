"""Interrupts calls to the package as Ctrl-C does, and repeats each call until it returns."""

import collections
import os
import random
import signal
import sys
import threading
import time

import ucx_replay

PACKAGE = os.path.dirname(ucx_replay.__file__)


class Interrupter:
    def __init__(self):
        self.counts = collections.Counter()  # of interrupts, by the line that made the call

    def __call__(self, function, *arguments, unless=lambda: False, **keywords):
        """Returns the call's result, or None once `unless` says that it need not be repeated."""
        site, is_repeat = sys._getframe(1).f_lineno, False
        while True:
            try:
                self.arm(site, is_repeat)
                result = function(*arguments, **keywords)
            except KeyboardInterrupt:
                self.counts[site] += 1
            else:
                self.returned(site)
                return result
            finally:
                self.disarm()
            if unless():
                return None
            is_repeat = True


class AtRandom(Interrupter):
    """Sends real signals, at random instants within the time that each call usually takes."""

    def __init__(self, seed, count):
        super().__init__()
        self._chance, self._count = random.Random(seed), count
        self._durations = collections.defaultdict(lambda: 1e-4)
        self._signals_left = 0

    def __enter__(self):
        self._before = signal.signal(signal.SIGALRM, self._strike)
        return self

    def __exit__(self, *_):
        time.sleep(0.01)  # for a signal that is still on its way
        signal.signal(signal.SIGALRM, self._before)

    def _strike(self, _, frame):
        """Raises only inside the package, as a result that has left it is the caller's affair."""
        self._signals_left -= 1
        if self._signals_left == 0:
            signal.setitimer(signal.ITIMER_REAL, 0)
        while self._signals_left >= 0 and frame is not None:
            if frame.f_code.co_filename.startswith(PACKAGE):
                raise KeyboardInterrupt
            frame = frame.f_back

    def arm(self, site, is_repeat):
        self._signals_left = 2
        self._start = time.perf_counter()
        if self._chance.random() < 0.8:
            delay = 1e-6 + self._chance.random() * self._durations[site]
            interval = self._chance.choice([0, 0, 0, 20e-6])  # a second signal hits the clean-up
            signal.setitimer(signal.ITIMER_REAL, delay, interval)

    def disarm(self):
        self._signals_left = 0
        signal.setitimer(signal.ITIMER_REAL, 0)

    def returned(self, site):
        self._durations[site] += (time.perf_counter() - self._start - self._durations[site]) / 4

    def is_finished(self):
        return self.counts.total() >= self._count


class AtEachPoint(Interrupter):
    """Interrupts each call at one point after another, of those where Python looks for signals.

    These are the start of a function, the end of a native call, and a jump.
    """

    TOOL = 4

    def __init__(self):
        super().__init__()
        self._next_point = collections.Counter()
        self._unfinished = set()
        self._thread = threading.get_ident()
        self._points_left = -1

    def __enter__(self):
        events = sys.monitoring.events
        sys.monitoring.use_tool_id(self.TOOL, "interrupts")
        for event in (events.PY_START, events.C_RETURN):
            sys.monitoring.register_callback(self.TOOL, event, self._at_point)
        sys.monitoring.register_callback(self.TOOL, events.JUMP, self._at_jump)
        calls = events.CALL | events.C_RETURN | events.C_RAISE
        sys.monitoring.set_events(self.TOOL, events.PY_START | events.JUMP | calls)
        return self

    def __exit__(self, *_):
        sys.monitoring.set_events(self.TOOL, 0)
        sys.monitoring.free_tool_id(self.TOOL)

    def _at_jump(self, code, source, target):
        if target < source:
            self._at_point(code)

    def _at_point(self, code, *_):
        is_ours = code.co_filename.startswith(PACKAGE)
        if is_ours and self._points_left >= 0 and threading.get_ident() == self._thread:
            self._points_left -= 1
            if self._points_left < 0:
                raise KeyboardInterrupt

    def arm(self, site, is_repeat):
        if site not in self._next_point:
            self._unfinished.add(site)
        if not is_repeat:
            self._points_left = self._next_point[site]
            self._next_point[site] += 1

    def disarm(self):
        self._points_left = -1

    def returned(self, site):
        if self._points_left >= 0:
            self._unfinished.discard(site)
            self._next_point[site] = 0

    def is_finished(self):
        return not self._unfinished
