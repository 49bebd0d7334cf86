"""The two ways in which one slot of a transfer backend is filled and waited for."""

import threading
import time
from collections.abc import Callable

import torch

from .._ring import Ring
from .._ticket import Metadata, Ticket
from .._waits import until

Copy = Callable[[torch.Tensor, torch.Tensor], None]


class StreamLane:
    """The ring fills it while the host goes on, once its last consumer is done with it."""

    def __init__(self, ring: Ring, device: torch.device) -> None:
        self._ring = ring
        self._device = device
        self._lock = threading.Lock()
        self._ticket: Ticket | None = None
        self._dst: torch.Tensor | None = None  # held, so that its memory is not handed out again
        self._consumers: set[torch.cuda.Stream] = set()
        # Does nothing but wait for what the next fill must wait for
        self._gate = torch.cuda.Stream(device)

    def adopt(self, dst: torch.Tensor) -> None:
        """PyTorch hands out memory that earlier work on the stream may still be using."""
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
    """Its copy blocks the thread that submits it or, if it is deferred, the one that consumes."""

    def __init__(self, copy: Copy, *, is_deferred: bool) -> None:
        self._copy = copy
        self._is_deferred = is_deferred
        self._pending: tuple[torch.Tensor, torch.Tensor] | None = None
        self._ready = threading.Event()
        self._is_closed = False

    def adopt(self, dst: torch.Tensor) -> None:
        """A blocking copy waits for the device's earlier work by itself."""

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
