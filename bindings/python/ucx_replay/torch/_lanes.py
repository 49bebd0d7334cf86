"""Lanes: each holds the state of one slot of a transfer backend, and fills and waits for it."""

import threading
import time
from collections.abc import Callable

import torch

from .._ring import Ring
from .._ticket import Metadata, Ticket
from .._waits import until

Copy = Callable[[torch.Tensor, torch.Tensor], None]


class StreamLane:
    """A slot that the ring fills asynchronously, once its previous readers are done."""

    def __init__(self, ring: Ring, device: torch.device) -> None:
        self._ring = ring
        self._device = device
        self._lock = threading.Lock()
        self._ticket: Ticket | None = None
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
        with self._lock:
            while self._consumers:
                self._gate.wait_stream(self._consumers.pop())

    def submit(
        self, dst: torch.Tensor, src: torch.Tensor, metadata: Metadata | None, timed: bool
    ) -> Ticket | None:
        self.clear()
        self.adopt(dst)
        self._ticket = self._ring.submit(
            src, out=dst, stream=self._gate, metadata=metadata, timed=timed
        )
        return self._ticket

    def is_ready(self) -> bool:
        return self._ticket is None or self._ticket.done()

    def synchronize(self) -> None:
        if self._ticket is not None:
            self._ticket.wait()

    def wait_current_stream(self) -> float:
        stream = torch.cuda.current_stream(self._device)
        if self._ticket is not None:
            self._ticket.wait_stream(stream)
        with self._lock:
            self._consumers.add(stream)
        return 0.0

    def close(self) -> None:
        self._ticket = self._dst = None


class BlockingLane:
    """A slot with a blocking copy, made at the submit or, if deferred, when the consumer waits."""

    def __init__(self, copy: Copy, *, is_deferred: bool) -> None:
        self._copy = copy
        self._is_deferred = is_deferred
        self._pending: tuple[torch.Tensor, torch.Tensor] | None = None
        self._ready = threading.Event()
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
        return self._ready.is_set()

    def synchronize(self) -> None:
        until(self._ready.wait)
        if self._is_closed:
            raise ValueError("the backend is closed")

    def wait_current_stream(self) -> float:
        """Returns the seconds that a deferred copy took."""
        self.synchronize()
        pending, self._pending = self._pending, None
        if pending is None:
            return 0.0

        start = time.perf_counter()
        self._copy(*pending)
        return time.perf_counter() - start

    def close(self) -> None:
        self._is_closed = True
        self._pending = None
        self._ready.set()
