"""The slots of a ring: handing them to the consumer and taking them back, without losing one."""

import ctypes
import threading
from collections.abc import Callable
from itertools import starmap
from threading import get_ident

from . import _abi, _library
from ._core import Core
from ._dlpack import View
from ._interrupts import locked
from ._ticket import Ticket
from ._waits import in_slices


class Slots:
    """What the package knows of the slots, beyond what the native ring does."""

    def __init__(self, core: Core, views: list[View]) -> None:
        self._core = core
        core.held.update({("slot", i): view for i, view in enumerate(views)})
        self._put_back: dict[int, int] = {}  # the ticket of each slot whose acquire was interrupted
        self._consumers: set[int] = set()  # the threads that have called acquire
        self._lock = threading.Lock()
        # Autograd must hear of each fill of a tensor. If fills come from producers, or run beside
        # the program's stream, it hears at the release. Otherwise it hears at the fill itself.
        self._tensors = {slot for slot, view in enumerate(views) if view.tensor is not None}
        self._marks_at_release = core.gpu is not None
        self._unmarked = set(self._tensors)
        self.abandoned: dict[int, tuple[int, int | None]] = {}
        """The fills whose calls were interrupted after starting them, by ticket. Each has its
        thread, and its slot once that has been looked up."""

    def note_fill(self, slot: int, ticket: int) -> None:
        """Notes that this thread has started or acquired a fill."""
        if self._core.unreturned or self._unmarked:
            if slot == _abi.ANY_SLOT:
                slot = self._core.slot_of(ticket)
            self._mark(slot)
            # The thread's next release of the slot is a new one, and repeats no interrupted one
            self._core.unreturned.pop((get_ident(), slot), None)

    def _mark(self, slot: int) -> None:
        if slot in self._unmarked and (view := self._core.held.get(("slot", slot))):
            view.mark_changed()
            self._unmarked.discard(slot)

    def skip_mark(self, slot: int) -> None:
        """Notes that the slot's next fill changes nothing."""
        self._unmarked.discard(slot)

    def expect_unseen_fills(self) -> None:
        self._marks_at_release = True
        for slot in list(self._unmarked):
            self._mark(slot)

    def reclaim(self, wanted: int) -> None:
        """Frees the slot of this thread's abandoned fill, so that a new fill replaces it."""

        def free(thread: int, slot: int) -> bool:
            if self._consumers - {thread}:
                return True
            if thread != get_ident() or wanted not in (slot, _abi.ANY_SLOT):
                return False
            if self._core.gpu is not None:
                self.wait_for_launch(slot)
            if slot in self._tensors:
                self._unmarked.add(slot)
            self._core.call_once(slot, "cannot free a slot", "release", (slot, _abi.NO_STREAM))
            return True

        self._settle(free)

    def _settle(self, deal_with: Callable[[int, int], bool]) -> None:
        """Forgets each abandoned fill for whose thread and slot `deal_with` returns True."""

        def visit() -> None:
            for ticket, (thread, slot) in self.abandoned.copy().items():
                if slot is None:
                    slot = self._core.slot_of(ticket)
                    self._mark(slot)
                    self._core.unreturned.pop((thread, slot), None)
                    self.abandoned[ticket] = thread, slot
                if deal_with(thread, slot):
                    del self.abandoned[ticket]

        self._core.check_open()  # in a forked child, a thread of the parent may hold the lock
        locked(self._lock, visit)

    def acquire(self, timeout: float) -> tuple[int, Ticket]:
        # A program that acquires finds an abandoned fill by itself. Either a reclaim sees this
        # consumer, or this consumer waits for the reclaim.
        self._consumers.add(get_ident())
        if self.abandoned:
            self._settle(lambda *_: True)

        slot, number = ctypes.c_uint(), ctypes.c_uint64()
        taken: list[tuple[int, int]] = []

        def attempt(seconds: float) -> int:
            if self._put_back and self._take_back(taken):
                return _abi.OK
            return self._core.call("acquire", seconds, slot, number)

        try:
            _library.check(in_slices(attempt, timeout), "cannot acquire a slot")
            fill = taken[0] if taken else (slot.value, number.value)
            self.note_fill(*fill)
            return fill[0], Ticket(self._core, fill[1], is_gather=True)
        except BaseException:
            if taken:
                self._put_back[taken[0][0]] = taken[0][1]
            elif number.value:
                self._put_back[slot.value] = number.value
            raise

    def _take_back(self, taken: list[tuple[int, int]]) -> bool:
        """Moves the oldest fill that was put back to `taken`, in one step as `capture` does."""
        self._core.check_open()
        for slot, _ in sorted(self._put_back.items(), key=lambda fill: fill[1]):
            try:
                taken.extend(zip((slot,), starmap(self._put_back.pop, [(slot,)]), strict=True))
            except KeyError:  # another thread has taken it
                continue
            return True
        return False

    def wait_for_launch(self, slot: int) -> None:
        """Waits until the slot's fill no longer needs the CPU."""
        core = self._core
        counters = core.query()
        for ticket in range(counters.issued, counters.launched, -1):
            if core.slot_of(ticket) == slot:
                core.wait_for_launch(ticket)
                return

    def release(self, slot: int, function: str, arguments: tuple[int, ...]) -> None:
        """Calls one of the library's functions that free a slot."""
        if self._put_back:
            self._put_back.pop(slot, None)
        if self.abandoned:
            self._settle(lambda _, abandoned: abandoned == slot)
        if slot in self._tensors:
            self._unmarked.add(slot)
            if self._marks_at_release:
                self._mark(slot)
        self._core.call_once(slot, f"cannot release slot {slot}", function, arguments)
