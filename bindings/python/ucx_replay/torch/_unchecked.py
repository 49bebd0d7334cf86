"""Transfers that nobody waits for on the host, so that a failure shows at a later call."""

import threading
from collections import deque

from .._ticket import Ticket


class Unchecked:
    """Any thread may call it. Its lock is never held over a wait."""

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
