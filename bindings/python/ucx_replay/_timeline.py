"""Ordering a ring with another process or GPU API."""

from . import _abi, _library
from ._core import Core, checked_int, checked_seconds, checked_type
from ._descriptor import Descriptor
from ._streams import Stream
from ._ticket import Ticket
from ._waits import in_slices, interruptibly


def checked_value(value: int) -> int:
    return checked_int(value, "value", 0, _abi.MAX_TIMELINE_VALUE + 1)


class Timeline:
    """A counter that only rises, from `Ring.add_timeline`. Both sides signal it and wait for it.

    A fill that waits for it holds up the ring's later transfers, and its close. If the other side
    has died, signal the value in its place.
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
        """For `Ring.add_timeline` in another process. Only the ring that made it can."""
        native = _abi.Descriptor(fd=-1)
        status = self._core.call("timeline_export", self._id(), native)
        _library.check(status, "cannot export the timeline")
        return Descriptor._from_native(native)

    def signal(self, value: int, *, after: Ticket | None = None, stream: Stream = None) -> None:
        """Raises it once a ticket has landed, or else after the work on the current stream.

        With both a ticket and a stream, the stream waits for the ticket and then signals.
        """
        core, number, value = self._core, self._id(), checked_value(value)
        handle = core.stream(stream) if after is None or stream is not None else _abi.NO_STREAM
        if after is not None:
            checked_type(after, Ticket, "after", "a Ticket")
            if after._core is not core:
                raise ValueError("after is a ticket of another ring")
            core.wait_for_launch(after.number)

        status = core.call("timeline_signal", number, value, after.number if after else 0, handle)
        _library.check(status, f"cannot signal {value}")

    def wait(self, value: int, timeout: float | None = None) -> None:
        """Blocks this thread until it has reached the value. Another API's cannot do this."""
        number, value = self._id(), checked_value(value)
        status = in_slices(
            lambda seconds: self._core.call(
                "timeline_wait", number, value, _abi.NO_STREAM, seconds
            ),
            checked_seconds(timeout, "timeout"),
        )
        _library.check(status, f"waiting for {value}")

    def wait_stream(self, value: int, stream: Stream = None) -> None:
        """Has the stream's later work wait, while this thread goes on. On the host, as `wait`."""
        core = self._core
        if core.gpu is None:
            self.wait(value)
            return

        status = core.call(
            "timeline_wait", self._id(), checked_value(value), core.stream(stream), 0
        )
        _library.check(status, f"cannot wait for {value}")

    def close(self) -> None:
        """Waits for the transfers that use it. The program's streams must be done with it.

        A slot that was released at one of its values, and not filled since, is then simply free.
        """

        # All in one, as it goes on after a Ctrl-C. Until it ends, a signal must get through.
        def remove() -> None:
            _library.check(self._core.call("timeline_remove", self._id()), "cannot close it")
            self._number = None

        if self._number is not None and not self._core.is_closed:
            interruptibly(remove)
