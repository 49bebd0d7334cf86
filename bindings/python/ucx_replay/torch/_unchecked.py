"""Tracks transfers that the host never waits for, so that a later call can raise their failures."""

from collections import deque

from .._checks import checked_seconds
from .._core import Core
from .._ticket import Ticket


class Unchecked:
    """Tickets whose outcome is not known yet. Each step is atomic, so threads need no lock."""

    def __init__(self) -> None:
        self._tickets: deque[Ticket] = deque()

    def add(self, ticket: Ticket) -> None:
        self._tickets.append(ticket)

    def wait(self, core: Core, timeout: float | None) -> None:
        """Waits for all of the ring's transfers, even one whose call was interrupted."""
        seconds, counters = checked_seconds(timeout, "timeout"), core.query()
        if counters.completed < counters.issued and not core.wait(counters.issued, seconds):
            raise TimeoutError(f"ticket {counters.issued}: timed out")
        core.let_go()
        self.raise_failures()

    def raise_failures(self) -> None:
        while self._tickets:
            try:
                ticket = self._tickets[0]
            except IndexError:
                return
            if not (ticket._has_raised or ticket.done()):
                return
            try:
                self._tickets.remove(ticket)
            except ValueError:  # another thread has removed it
                continue
