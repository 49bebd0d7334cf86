"""Tickets, and the details and counters of transfers."""

from dataclasses import dataclass

from . import _abi, _library
from ._checks import checked_seconds
from ._core import Core
from ._streams import Stream
from ._waits import in_slices


@dataclass(frozen=True)
class Metadata:
    """Numbers of your choice that label a transfer. They appear in `Ticket.info` and the trace."""

    tick: int = 0
    seed: int = 0
    sample_count: int = 0


@dataclass(frozen=True)
class TicketInfo:
    """The details of one transfer, from `Ticket.info`.

    Times are in seconds, on the clock of `time.monotonic`. `submit_time` and `submit_duration`
    describe the call that started the transfer. If that call waited for a slot, or because too many
    transfers were in flight, they include only the end of that wait, up to 0.4 s. `device_time` and
    `device_duration` describe the copy itself, and are 0 unless the transfer was timed and is done.
    """

    slot: int | None
    nbytes: int
    metadata: Metadata
    paths: frozenset[str]
    """How the bytes moved: any of "dma", "kernel", "staged", "cpu" and "remote"."""
    submit_time: float
    submit_duration: float
    device_time: float
    device_duration: float


@dataclass(frozen=True)
class Counters:
    """The totals of a ring or a producer. `issued` and `completed` are ticket numbers."""

    issued: int
    completed: int
    num_failed: int
    num_bytes: int
    num_stalls: int
    """Calls that waited for a slot or for earlier transfers. A long wait counts many times."""
    num_producers: int
    num_device_copies: int = 0
    """Submits, assigns and appends that copy from the device to the device."""


class Ticket:
    """Tracks one transfer. A ring's tickets complete in the order of their `number`.

    If the transfer has failed, the methods raise `ReplayError`. They raise `IndexError` if the
    cause was an out-of-range index in device memory.
    """

    def __init__(self, core: Core, number: int, is_gather: bool = False) -> None:
        self._core = core
        self._is_gather = is_gather
        self._has_raised = False
        self.number = number

    def __repr__(self) -> str:
        return f"<Ticket {self.number} on {self._core.device}>"

    def _check(self, status: int) -> None:
        if status >= 0:
            return

        error = _library.to_error(status, f"ticket {self.number}")
        if status == _abi.ERR_OUT_OF_RANGE and self._is_gather:
            error = IndexError(f"indices of ticket {self.number}: one is outside the table")
        assert error is not None
        if status not in (_abi.ERR_TIMED_OUT, _abi.ERR_NO_ELEM):
            self._core.native.unreported.pop(self.number, None)
            self._has_raised = True
        raise error

    def done(self) -> bool:
        """Returns whether the bytes have arrived, without blocking."""
        status = self._core.call("ticket_query", self.number, None)
        self._check(status)
        return status == _abi.OK

    def wait(self, timeout: float | None = None) -> None:
        """Blocks until the bytes have arrived. Raises `TimeoutError` after `timeout` seconds."""
        status = in_slices(
            lambda seconds: self._core.call("ticket_wait", self.number, seconds),
            checked_seconds(timeout, "timeout"),
        )
        self._core.let_go(self.number if status == _abi.OK else 0)
        if status < 0:
            self._check(status)

    def wait_stream(self, stream: Stream = None) -> None:
        """Makes later work on a stream wait for the transfer. The default is the current stream.

        The calling thread blocks only for work that the CPU takes part in: staging a source that is
        not pinned, appending to a host table, or gathering without the kernels. For a ring on the
        host, this is the same as `wait`.
        """
        core = self._core
        if core.gpu is None:
            self.wait()
            return

        core.wait_for_launch(self.number)
        self._check(core.call("stream_wait", self.number, core.stream(stream)))

    def info(self) -> TicketInfo:
        """Returns the transfer's details.

        They are kept for the newest 1,024 tickets, and for those whose batches are still in slots.
        """
        attr = _abi.TicketAttr.asking_for()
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
