"""A transfer backend with the interface of UniLab's replay pipelines."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .. import _abi
from .._checks import checked_int, checked_type
from .._interrupts import locked
from .._library import ReplayError
from .._ring import Ring
from .._ticket import Metadata, Ticket
from . import _devices
from ._lanes import BlockingLane, StreamLane

# On these devices the consumer makes the copy: Metal accepts commands only from the learner's
# thread
_DEFERRED_TYPES = {"mps"}

_SPAN_METADATA = (
    "tick_id",
    "snapshot_ptr",
    "snapshot_size",
    "sample_seed",
    "sample_count",
    "batch_host_slot",
    "batch_gpu_slot",
)

_announced: set[str] = set()


def _announce_once(message: str) -> None:
    if message not in _announced:
        _announced.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def _open_ring(device: torch.device) -> Ring | None:
    name = _devices.ring_name(device)
    reason = f"it has no engine for {device.type} devices"
    if name is not None:
        try:
            return Ring(device=name, thread=device.type != "cpu")
        except ReplayError as error:
            reason = str(error)

    _announce_once(f"ucx_replay falls back to PyTorch's own copy: {reason}")
    return None


def _torch_copy(dst: torch.Tensor, src: torch.Tensor) -> None:
    # Synchronize before the copy too, since another stream may still be reading the last batch
    synchronize = getattr(getattr(torch, dst.device.type, None), "synchronize", lambda *_: None)
    arguments = () if dst.device.type in _DEFERRED_TYPES else (dst.device,)
    synchronize(*arguments)
    dst.copy_(src)
    synchronize(*arguments)


class _Span:
    """Acts as both the start and the end event of a transfer, for UniLab's trace recorder.

    It caches the duration, because the recorder may ask for it after the ring has closed.
    """

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._milliseconds: float | None = None

    def query(self) -> bool:
        if self._milliseconds is None and self._ticket.done():
            self._milliseconds = 1e3 * self._ticket.info().device_duration
        return self._milliseconds is not None

    def synchronize(self) -> None:
        if not self.query():
            self._ticket.wait()
            self.query()

    def elapsed_time(self, end_event: "_Span") -> float:
        self.synchronize()
        return self._milliseconds or 0.0


class ReplayTransferBackend:
    """Copies packed host slots to device slots, for UniLab's replay pipelines.

    On a GPU, a slot is not overwritten while it is being read. Each stream on which you call
    `wait_current_stream_for_ready` counts as a reader. The slot's next fill waits for the work that
    those streams have queued by the time of the slot's next `clear_ready` or `submit_h2d`.

    device: where the batches go. If ucx_replay cannot use it, PyTorch's own copy is used, with a
        warning.
    ring_depth: the number of slots.
    """

    def __init__(self, *, device: _devices.Device, ring_depth: int) -> None:
        depth = checked_int(ring_depth, "ring_depth", 1, _abi.MAX_DEPTH + 1)
        self.device = _devices.resolve(device)
        self._ring = ring = _open_ring(self.device)
        self._is_closed = False
        self._spans: deque[_Span] = deque()
        self._spans_lock = threading.Lock()

        is_gpu = self.device.type == "cuda"
        is_async = is_gpu and ring is not None
        is_deferred = ring is None and self.device.type in _DEFERRED_TYPES
        copy = _torch_copy if ring is None else lambda dst, src: ring.submit(src, out=dst).wait()
        self._lanes = [
            StreamLane(ring, self.device)
            if ring is not None and is_gpu
            else BlockingLane(copy, is_deferred=is_deferred)
            for _ in range(depth)
        ]

        fallback = "torch_copy_main_thread" if is_deferred else "torch_copy"
        self.device_family = "rocm" if is_gpu and torch.version.hip else self.device.type
        self.h2d_submitter = fallback if ring is None else "ucx_replay"
        self.host_memory_kind = "registered_pinned_shared" if is_async else "pageable_shared"
        self.host_pinned = self.direct_pinned_shared = False
        self.supports_pinned = self.supports_async_submit = self.supports_timing_events = is_async
        self.last_wait_copy_time_s = 0.0
        """Seconds that the last wait spent copying. Only MPS defers its copy to the wait."""

    def register_host_slots(self, slots: Iterable[torch.Tensor]) -> None:
        """Pins the host slots until `close`, if the device is a GPU."""
        self._check_open()
        tensors = list(slots)
        for index, slot in enumerate(tensors):
            self._check_tensor(slot, f"slots[{index}]", torch.device("cpu"))

        if self._ring is not None and self.supports_async_submit:
            for slot in tensors:
                if not self._ring._is_registered(slot):  # by a call that was interrupted
                    self._ring.register(slot)
            self.host_pinned = self.direct_pinned_shared = True

    def allocate_device_slots(
        self, *, count: int, shape: Sequence[int], dtype: torch.dtype
    ) -> list[torch.Tensor]:
        """Returns `count` uninitialized tensors on the device."""
        self._check_open()
        slots = [
            torch.empty(tuple(shape), dtype=dtype, device=self.device)
            for _ in range(checked_int(count, "count"))
        ]
        for lane, slot in zip(self._lanes, slots, strict=False):
            lane.adopt(slot)
        return slots

    def submit_h2d(
        self,
        *,
        slot: int,
        dst: torch.Tensor,
        src: torch.Tensor,
        metadata: Any = None,
        trace_recorder: Any = None,
        trace_cuda_events: bool = False,
        h2d_bytes: int = 0,
        pack_layout: str = "",
        pack_executor: str = "",
    ) -> float:
        """Starts copying `src` to `dst`, and returns the seconds that this call took."""
        begin_ns = time.perf_counter_ns()
        lane = self._lane(slot)
        self._check_pair(dst, src)
        if self._spans:
            locked(self._spans_lock, self._read_spans)
        self.last_wait_copy_time_s = 0.0

        is_traced = trace_recorder is not None and trace_cuda_events
        facts = {} if metadata is None else {k: getattr(metadata, k, None) for k in _SPAN_METADATA}
        numbers = (
            int(facts.get(k) or 0) % 2**64 for k in ("tick_id", "sample_seed", "sample_count")
        )
        ticket = lane.submit(dst, src, Metadata(*numbers), is_traced)
        seconds = (time.perf_counter_ns() - begin_ns) / 1e9

        if is_traced and ticket is not None:
            self._spans.append(span := _Span(ticket))
            trace_recorder.add_cuda_pending_span(
                "gpu/replay_pipeline_batch_h2d",
                category="gpu",
                cpu_begin_ns=begin_ns,
                start_event=span,
                end_event=span,
                args={
                    "slot": slot,
                    "h2d_bytes": h2d_bytes,
                    "h2d_submitter": self.h2d_submitter,
                    "pack_layout": pack_layout,
                    "pack_executor": pack_executor,
                    "pinned_memory": self.host_pinned,
                    "direct_pinned_shared": self.direct_pinned_shared,
                    **facts,
                },
            )
        return seconds

    def clear_ready(self, slot: int) -> None:
        """Tells the backend that all the work that reads the slot's batch has been queued."""
        self._lane(slot).clear()
        self.last_wait_copy_time_s = 0.0

    def ready_query(self, slot: int) -> bool:
        """Returns whether the slot's batch is ready, without blocking."""
        return self._lane(slot).is_ready()

    def synchronize_ready(self, slot: int) -> None:
        """Blocks until the slot's batch is ready."""
        self._lane(slot).synchronize()

    def wait_current_stream_for_ready(self, slot: int) -> None:
        """Makes later work on the current stream wait for the slot's batch."""
        self.last_wait_copy_time_s = self._lane(slot).wait_current_stream()

    def close(self) -> None:
        """Waits for the copies, and unpins the host slots."""
        self._is_closed = True
        self.host_pinned = self.direct_pinned_shared = False
        for lane in self._lanes:
            lane.close()

        if self._ring is None:
            return

        try:
            for span in list(self._spans):
                span.synchronize()
        except (ReplayError, ValueError):
            self._ring._core.native.close(is_quiet=True)
            raise
        self._ring.close()

    def _read_spans(self) -> None:
        """Caches the durations of finished transfers, before the ring forgets their tickets."""
        while self._spans and self._spans[0].query():
            self._spans.popleft()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError("the backend is closed")
        if self._ring is not None:
            self._ring._core.check_open()  # in a forked child, before any lock or wait

    def _lane(self, slot: int) -> StreamLane | BlockingLane:
        self._check_open()
        return self._lanes[checked_int(slot, "slot", 0, len(self._lanes))]

    @staticmethod
    def _check_tensor(tensor: torch.Tensor, name: str, device: torch.device) -> None:
        checked_type(tensor, torch.Tensor, name, "a tensor")
        if tensor.device.type != device.type or device.index not in (None, tensor.device.index):
            raise ValueError(f"{name} is on {tensor.device}, and must be on {device}")
        if not tensor.is_contiguous():
            raise ValueError(f"{name} has strides that are not contiguous")

    def _check_pair(self, dst: torch.Tensor, src: torch.Tensor) -> None:
        self._check_tensor(dst, "dst", self.device)
        self._check_tensor(src, "src", torch.device("cpu"))
        if src.dtype != dst.dtype:
            raise TypeError(f"src has dtype {src.dtype}, and dst {dst.dtype}")
        if src.shape != dst.shape:
            raise ValueError(f"src has shape {tuple(src.shape)}, and dst {tuple(dst.shape)}")
