"""Tickets, and what is known of transfers."""

from dataclasses import dataclass

from . import _abi, _library
from ._core import Core, checked_seconds
from ._streams import Stream
from ._waits import in_slices


@dataclass(frozen=True)
class Metadata:
    """Comes back with a transfer's ticket, and goes to the trace."""

    tick: int = 0
    seed: int = 0
    sample_count: int = 0


@dataclass(frozen=True)
class TicketInfo:
    """Times are in seconds, as `time.monotonic` counts them.

    The device's are 0 until a timed transfer has landed. If the call waited for a slot or for
    room, the submit's leave out all but the last 50 ms of that.
    """

    slot: int | None
    nbytes: int
    metadata: Metadata
    paths: frozenset[str]
    """Of "dma", "kernel", "staged", "cpu" and "remote"."""
    submit_time: float
    submit_duration: float
    device_time: float
    device_duration: float


@dataclass(frozen=True)
class Counters:
    issued: int
    completed: int
    num_failed: int
    num_bytes: int
    num_stalls: int
    """A call that waits for a slot or for room counts once for each 50 ms."""
    num_producers: int
    num_device_copies: int = 0
    """Submits, assigns and appends that copy from the device to the device."""


class Ticket:
    """One transfer. A ring's tickets complete in the order of their numbers.

    If it has failed, these raise `ReplayError`, or `IndexError` for an index on the device.
    """

    def __init__(self, core: Core, number: int, *, is_gather: bool = False) -> None:
        self._core = core
        self._is_gather = is_gather
        self._has_raised = False
        self.number = number

    def __repr__(self) -> str:
        return f"<Ticket {self.number} on {self._core.device}>"

    def _check(self, status: int) -> None:
        if status < 0 and status not in (_abi.ERR_TIMED_OUT, _abi.ERR_NO_ELEM):
            self._has_raised = True
        if status == _abi.ERR_OUT_OF_RANGE and self._is_gather:
            raise IndexError(f"indices of ticket {self.number}: one is outside the table")
        _library.check(status, f"ticket {self.number}")

    def done(self) -> bool:
        """Whether the bytes have landed."""
        status = self._core.call("ticket_query", self.number, None)
        self._check(status)
        return status == _abi.OK

    def wait(self, timeout: float | None = None) -> None:
        """Blocks this thread until they have, or raises `TimeoutError`."""
        status = in_slices(
            lambda seconds: self._core.call("ticket_wait", self.number, seconds),
            checked_seconds(timeout, "timeout"),
        )
        self._core.let_go()
        self._check(status)

    def wait_stream(self, stream: Stream = None) -> None:
        """Has the stream's later work wait for them, while this thread goes on.

        The default is the current stream. This thread does wait for the CPU's own part: staging a
        source that is not pinned, or an append to a host table. On the host, this is `wait`.
        """
        core = self._core
        if core.gpu is None:
            self.wait()
            return

        core.wait_for_launch(self.number)
        self._check(core.call("stream_wait", self.number, core.stream(stream)))

    def info(self) -> TicketInfo:
        """Is kept for the newest 1,024 tickets, and for those in slots."""
        attr = _abi.TicketAttr()
        attr.ask_for_all()
        status = self._core.call("ticket_query", self.number, attr)
        self._check(status)
        return TicketInfo(
            None if attr.slot >= _abi.NO_SLOT else attr.slot,
            attr.bytes,
            Metadata(attr.tick, attr.seed, attr.sample_count),
            frozenset(name for bit, name in enumerate(_abi.PATHS) if attr.path >> bit & 1),
            attr.submit_time,
            attr.submit_duration,
            attr.device_time,
            attr.device_duration,
        )
