"""Tracks transfers that the host never waits for, so that a later call can raise their failures."""

import threading
from collections import deque

from .._ticket import Ticket


class Unchecked:
    """Tickets whose outcome is not known yet. Thread-safe; the lock is never held while waiting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tickets: deque[Ticket] = deque()

    def add(self, ticket: Ticket) -> None:
        with self._lock:
            self._tickets.append(ticket)

    def raise_failures(self) -> None:
        with self._lock:
            while self._tickets:
                ticket = self._tickets.popleft()
                if not (ticket._has_raised or ticket.done()):
                    self._tickets.appendleft(ticket)
                    return

    def wait(self, timeout: float | None) -> None:
        with self._lock:
            newest = max(self._tickets, key=lambda ticket: ticket.number, default=None)
        if newest is not None:
            newest.wait(timeout)
        self.raise_failures()
