"""Lanes: each holds the state of one slot of a transfer backend, and fills and waits for it."""

import threading
import time
from collections.abc import Callable

import torch

from .._interrupts import locked
from .._ring import Ring
from .._ticket import Metadata, Ticket
from .._waits import Event, slices

Copy = Callable[[torch.Tensor, torch.Tensor], None]


class StreamLane:
    """A slot that the ring fills asynchronously, once its previous readers are done."""

    def __init__(self, ring: Ring, device: torch.device) -> None:
        self._ring = ring
        self._device = device
        self._lock = threading.Lock()
        self._ticket: Ticket | None = None
        self._may_lack_ticket = False
        # A reference, so that PyTorch's allocator does not reuse the memory
        self._dst: torch.Tensor | None = None
        self._consumers: set[torch.cuda.Stream] = set()
        # This stream runs no work. It only collects the waits that the next fill depends on.
        self._gate = torch.cuda.Stream(device)

    def adopt(self, dst: torch.Tensor) -> None:
        """Makes the next fill wait for the current stream, if `dst` is a new destination.

        PyTorch's allocator returns memory that earlier work on that stream may still be using.
        """
        if self._dst is None or dst.data_ptr() != self._dst.data_ptr():
            self._gate.wait_stream(torch.cuda.current_stream(self._device))
            self._dst = dst

    def clear(self) -> None:
        locked(self._lock, self._wait_for_consumers)

    def _wait_for_consumers(self) -> None:
        for stream in self._consumers:
            self._gate.wait_stream(stream)
        self._consumers.clear()

    def submit(
        self, dst: torch.Tensor, src: torch.Tensor, metadata: Metadata | None, timed: bool
    ) -> Ticket | None:
        self.clear()
        self.adopt(dst)
        try:
            self._ticket = self._ring.submit(
                src, out=dst, stream=self._gate, metadata=metadata, timed=timed
            )
        except BaseException:
            self._may_lack_ticket = True
            raise
        return self._ticket

    def _last_fill(self) -> Ticket | None:
        """After an interrupted submit, the ring's newest ticket stands in for the lost one."""
        if self._may_lack_ticket:
            if newest := self._ring.counters.issued:
                self._ticket = Ticket(self._ring._core, newest)
            self._may_lack_ticket = False
        return self._ticket

    def is_ready(self) -> bool:
        ticket = self._last_fill()
        return ticket is None or ticket.done()

    def synchronize(self) -> None:
        if ticket := self._last_fill():
            ticket.wait()

    def wait_current_stream(self) -> float:
        stream = torch.cuda.current_stream(self._device)
        if ticket := self._last_fill():
            ticket.wait_stream(stream)
        locked(self._lock, self._consumers.add, stream)
        return 0.0

    def close(self) -> None:
        self._ticket = self._dst = None


class BlockingLane:
    """A slot with a blocking copy, made at the submit or, if deferred, when the consumer waits."""

    def __init__(self, copy: Copy, *, is_deferred: bool) -> None:
        self._copy = copy
        self._is_deferred = is_deferred
        self._pending: tuple[torch.Tensor, torch.Tensor] | None = None
        self._ready = Event()
        self._is_closed = False

    def adopt(self, dst: torch.Tensor) -> None:
        """Does nothing, since a blocking copy already waits for the device's earlier work."""

    def clear(self) -> None:
        self._ready.clear()
        self._pending = None

    def submit(
        self, dst: torch.Tensor, src: torch.Tensor, metadata: Metadata | None, timed: bool
    ) -> Ticket | None:
        self.clear()
        if self._is_deferred:
            self._pending = dst, src
        else:
            self._copy(dst, src)
        self._ready.set()
        return None

    def is_ready(self) -> bool:
        return self._ready.is_set

    def synchronize(self) -> None:
        for seconds in slices():
            if self._ready.wait(seconds):
                break
        if self._is_closed:
            raise ValueError("the backend is closed")

    def wait_current_stream(self) -> float:
        """Returns the seconds that a deferred copy took."""
        self.synchronize()
        pending = self._pending
        if pending is None:
            return 0.0

        start = time.perf_counter()
        self._copy(*pending)
        if self._pending is pending:  # only now, so that an interrupted copy is made again
            self._pending = None
        return time.perf_counter() - start

    def close(self) -> None:
        self._is_closed = True
        self._pending = None
        self._ready.set()
