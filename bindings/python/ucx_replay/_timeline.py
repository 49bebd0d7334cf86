"""Timelines, which order a ring's transfers with another process or GPU API."""

from . import _abi, _library
from ._checks import checked_int, checked_seconds, checked_type
from ._core import Core
from ._descriptor import Descriptor
from ._streams import Stream
from ._ticket import Ticket
from ._waits import in_slices


def checked_value(value: int) -> int:
    return checked_int(value, "value", 0, _abi.MAX_TIMELINE_VALUE + 1)


class Timeline:
    """A shared counter that only increases, like a Vulkan timeline semaphore.

    `Ring.add_timeline` returns one. Both sides can signal it and wait for it.

    A fill that waits for a timeline blocks the ring's later transfers, and closing the ring. If the
    other side has died, signal the awaited value yourself.
    """

    def __init__(self, core: Core, number: int) -> None:
        self._core = core
        self._number: int | None = number

    def __repr__(self) -> str:
        return f"<Timeline {self._number} on {self._core.device}>"

    def _id(self) -> int:
        if self._number is None:
            raise ValueError("the timeline is closed")
        return self._number

    def export(self) -> Descriptor:
        """Returns a descriptor, which another process passes to `Ring.add_timeline`.

        Only the ring that created a timeline can export it.
        """
        number = self._id()
        return Descriptor._export(
            lambda native: _library.check(
                self._core.call("timeline_export", number, native), "cannot export the timeline"
            )
        )

    def signal(self, value: int, *, after: Ticket | None = None, stream: Stream = None) -> None:
        """Sets the timeline to `value` once earlier work is done.

        With `after`, that work is the ticket's transfer. Without it, it is the work already on
        `stream`, by default the current stream. With both, the stream waits for the ticket and then
        signals.
        """
        core, number, value = self._core, self._id(), checked_value(value)
        handle = core.stream(stream) if after is None or stream is not None else _abi.NO_STREAM
        if after is not None:
            checked_type(after, Ticket, "after", "a Ticket")
            if after._core is not core:
                raise ValueError("after is a ticket of another ring")
            core.wait_for_launch(after.number)

        arguments = number, value, after.number if after else 0, handle
        core.call_once((number, value), f"cannot signal {value}", "timeline_signal", arguments)

    def wait(self, value: int, timeout: float | None = None) -> None:
        """Blocks until the timeline reaches `value`, or raises `TimeoutError`.

        A timeline that was imported from another API does not support this; use `wait_stream`.
        """
        number, value = self._id(), checked_value(value)
        status = in_slices(
            lambda seconds: self._core.call(
                "timeline_wait", number, value, _abi.NO_STREAM, seconds
            ),
            checked_seconds(timeout, "timeout"),
        )
        _library.check(status, f"waiting for {value}")

    def wait_stream(self, value: int, stream: Stream = None) -> None:
        """Makes later work on a stream wait until the timeline reaches `value`.

        The calling thread does not block, except for a ring on the host, where this is `wait`.
        """
        core = self._core
        if core.gpu is None:
            self.wait(value)
            return

        status = core.call(
            "timeline_wait", self._id(), checked_value(value), core.stream(stream), 0
        )
        _library.check(status, f"cannot wait for {value}")

    def close(self) -> None:
        """Waits for the transfers that use the timeline, then removes it from the ring.

        Your own streams must have finished with it. If a slot was released with `release_at` and
        has not been filled since, its next fill does not wait for this timeline.
        """
        if not self._core.native.is_closed and (number := self._number) is not None:
            self._core.run(("timeline", number), "close", self._remove)

    def _remove(self) -> None:
        # The number is cleared last, because the removal may be waiting for a call to `signal`
        _library.check(self._core.call("timeline_remove", self._id()), "cannot close it")
        self._number = None
