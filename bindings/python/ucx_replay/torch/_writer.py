"""Adding to a Replay from a collector process."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

from .. import _abi, _library, _sampler
from .._checks import checked_int, checked_seconds, checked_type
from ._adder import Adder
from ._settings import Settings


@dataclass(frozen=True)
class WriterHandle:
    """What a `Writer` or `Replay.attach` needs. `Replay.share` returns it. It can be pickled."""

    text: str = field(repr=False)  # which may hold a secret
    """The handle as a string, which a writer in C passes to `ucx_replay_writer_open`."""
    _settings: Settings = field(repr=False)


class Writer(Adder):
    """Adds steps to the `Replay` of another process. It needs no GPU.

    handle: the result of `Replay.share`.
    num_envs: how many environments this writer has; by default, as many as the `Replay`. They are
        its own, so a sample never mixes their steps with another's.
    patience: how many seconds opening and closing wait for the `Replay`; None for no limit.
    """

    def __init__(
        self, handle: WriterHandle, num_envs: int | None = None, *, patience: float | None = 30
    ) -> None:
        checked_type(handle, WriterHandle, "handle", "from Replay.share")
        num_envs = handle._settings.num_envs if num_envs is None else num_envs
        self.num_envs = checked_int(num_envs, "num_envs", 1, handle._settings.capacity + 1)
        self._patience = checked_seconds(patience, "patience")
        self._writer = _sampler.Writer(handle.text, self.num_envs, self._patience)
        self._pid = os.getpid()
        self._is_behind = False
        super().__init__(handle._settings.schema, self.num_envs, self._writer.native, None)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Writer does not pickle; send the handle, and open one in each process")

    def _check(self, status: int) -> None:
        if self._pid != os.getpid():
            raise ValueError("this Writer is the parent process's; open one here")
        if status != _abi.INPROGRESS:
            _library.check(status, "cannot add the steps")

        self._is_behind = True
        self._writer.flush(math.inf)
        self._is_behind = False

    def flush(self, timeout: float | None = None) -> None:
        """Waits until all steps so far can be sampled, or raises `TimeoutError`.

        With a table on this machine's host, they can as soon as `add` returns.
        """
        self._writer.flush(checked_seconds(timeout, "timeout"))
        self._is_behind = False

    def close(self) -> None:
        """Waits as `flush` does, for up to `patience` seconds, and disconnects."""
        try:
            self._writer.flush(self._patience)
        except ValueError:  # it is closed already
            pass
        except _library.ReplayError:
            # With the Replay gone, only an interrupted add has anything to report
            if self._is_behind and self._pid == os.getpid():
                raise
        finally:
            self._writer.native.close()
