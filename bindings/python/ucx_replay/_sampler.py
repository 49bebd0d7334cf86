"""The binding of ucx_replay/sample.h: opens and closes samplers and writers."""

import atexit
import contextlib
import ctypes
import importlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _abi, _library
from ._interrupts import Job
from ._waits import in_slices

if TYPE_CHECKING:
    from ._compiled import Native


_kept: list["Native"] = []
_is_exiting = False


@atexit.register
def _close_kept() -> None:
    global _is_exiting
    _is_exiting = True
    for native in _kept:
        native.close()


def _address(name: str) -> int:
    return ctypes.cast(_library.function(name), ctypes.c_void_p).value or 0


def _new_native() -> "Native":
    # Not at the top, so that the rest of the package works from a folder of plain sources
    try:
        native: Native = importlib.import_module("._compiled", __package__).Native()
    except ModuleNotFoundError:
        raise _library.ReplayError(
            "the package's compiled module is missing; install the package with pip"
        ) from None
    return native


def _query(native: "Native", name: str) -> int:
    attr = _abi.SamplerAttr.asking_for(name)
    if native.call(_library.function("sampler_query"), attr) != _abi.OK:
        raise ValueError("this is the parent process's; open a Writer with the handle from share()")
    return int(getattr(attr, name))


def _collect(native: "Native", pid: int, is_capturing: Callable[[], bool]) -> None:
    """A graph may outlive the object that it captured, and freeing memory breaks a capture."""
    with contextlib.suppress(ValueError):  # it is closed
        if (
            not _is_exiting
            and pid == os.getpid()
            and (_query(native, "is_captured") or is_capturing())
        ):
            _kept.append(native)
        else:
            native.close()


class Sampler:
    """It is ready once `create` or `attach` has returned UCS_OK."""

    def __init__(
        self, get_stream: Callable[[], int] | None, is_capturing: Callable[[], bool]
    ) -> None:
        self.native = native = _new_native()
        self._handle = native.bind(
            _address("sampler_destroy"),
            _address("sampler_add"),
            0,
            _address("sample"),
            _address("update_priorities"),
            get_stream,
        )
        self._is_capturing = is_capturing

    def _opened(self, status: int) -> int:
        # At exit too, so that the sampler's threads stop before the GPU's driver does
        if status == _abi.OK:
            weakref.finalize(self, _collect, self.native, os.getpid(), self._is_capturing)
        return status

    def create(self, fields: Sequence[tuple[int, int]], capacity: int, params: _abi.Masked) -> int:
        """fields: the size and the role of each."""
        array = (_abi.Field * len(fields))(*(_abi.Field(*field) for field in fields))
        create = _library.function("sampler_create")
        return self._opened(create(array, len(fields), capacity, params, self._handle))

    def attach(self, handle: str, params: _abi.Masked, patience: float) -> int:
        attach = _library.function("sampler_attach")
        return self._opened(
            Job(lambda: attach(handle.encode(), params, patience, self._handle)).result()
        )

    def call(self, name: str, *arguments: Any) -> None:
        """Calls ucx_replay_NAME with the sampler, and raises if that fails."""
        function = _library.function(name)
        status = self.native.call(lambda handle, rest: function(handle, *rest), arguments)
        _library.check(status, f"ucx_replay_{name} failed")

    def close(self) -> None:
        self.native.close()

    def query(self, name: str) -> int:
        return _query(self.native, name)

    def share(self, remotely: bool) -> str:
        text = ctypes.c_char_p() if remotely else ctypes.create_string_buffer(_abi.HANDLE_SIZE)
        self.call("sampler_share_remotely" if remotely else "sampler_share", text)
        return (text.value or b"").decode()


class Writer:
    def __init__(self, handle: str, num_envs: int, patience: float) -> None:
        self.native = native = _new_native()
        address = native.bind(_address("writer_close"), 0, _address("writer_add"), 0, 0, None)

        def connect(_kept: "Native" = native) -> Any:
            return _library.function("writer_open")(handle.encode(), num_envs, patience, address)

        # In a thread, so that Ctrl-C ends the wait without breaking off a slow connection
        _library.check(Job(connect).result(), "cannot reach the Replay")

    def flush(self, seconds: float) -> None:
        flush = _library.function("writer_flush")
        status = in_slices(lambda part: self.native.call(flush, part), seconds)
        _library.check(status, "cannot deliver the steps")
