"""Slots that other processes and GPU APIs can read and write without a copy."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from . import _abi, _dlpack, _lending, _library, _streams
from ._checks import checked_int, checked_type
from ._core import Core
from ._descriptor import Descriptor
from ._interrupts import after_collection

_HOST_REMEDY = "put it in a shared file first, as PyTorch's share_memory_ does"
_GPU_REMEDY = "PyTorch's need PYTORCH_ALLOC_CONF=expandable_segments:True, and to lie in one page"


class _Keeper(Core):
    """A ring that only owns shared memory. Exit does not close it, as views may still be in use."""

    def __del__(self) -> None:
        if not sys.is_finalizing():
            super().__del__()


@functools.cache
def _keeper(device: str) -> _Keeper:
    try:
        return _Keeper(_abi.RingParams(device=device.encode()), outlives_exit=True)
    except _library.ReplayError as error:
        if error.status is None:
            raise
        raise _library.ReplayError(f"device '{device}': {error}", error.status) from None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keeper.cache_clear)


class _Memory:
    """Memory that a keeper has allocated or imported."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.address = ctypes.c_void_p()
        self._freeing = core.native.once("memory_free", self.address)

    def wait_for_readers(self) -> None:
        core = self._core
        if self.address and core.gpu is not None and not core.native.is_inherited:
            _streams.finish_current(core.gpu)

    def free(self) -> None:
        """Frees the memory, unless that is done already."""
        if self.address and not self._core.native.is_inherited:
            for status in self._freeing:
                self.address.value = None
                _library.check(status, "cannot free the slot")

    def wait_and_free(self) -> None:
        self.wait_for_readers()
        self.free()


def _checked_layout(shape: Sequence[int] | None, dtype: object) -> tuple[tuple[int, ...], str, int]:
    """Returns the shape as a tuple, the dtype's name, and the size in bytes."""
    checked_type(shape, Sequence, "shape", "a tuple of sizes")
    sizes = tuple(checked_int(size, "shape", 1) for size in shape or ())
    name = str(getattr(dtype, "__name__", dtype)).strip().lower().rpartition(".")[2]
    nbytes = math.prod(sizes) * _dlpack.encode(name)[1] // 8
    if not sizes or nbytes >= 2**63:
        raise ValueError(f"shape is {sizes}, and must have at least one axis and fit in memory")
    return sizes, name, nbytes


class SharedSlot:
    """An array whose memory can be shared with another process or GPU API.

    The constructor allocates exportable memory, `open` imports memory, and `wrap` uses an existing
    array's. Give the result to `Ring` as a slot or as `out`. Any library's `from_dlpack` views it
    without a copy, and such a view keeps it alive.

    dtype: a NumPy or PyTorch dtype, or a name such as "float32".
    device: as for `Ring`.
    """

    _core: Core | None = None
    _memory: _Memory | None = None
    _wrapped: _dlpack.View | None = None

    def __init__(self, shape: Sequence[int], dtype: object, *, device: object = "auto") -> None:
        self.shape, self.dtype, self.nbytes = _checked_layout(shape, dtype)
        self._obtain(_keeper(str(device)), "memory_alloc", self.nbytes, "cannot allocate the slot")

    @classmethod
    def open(
        cls, descriptor: Descriptor, shape: Sequence[int] | None = None, dtype: object = None
    ) -> "SharedSlot":
        """Imports the memory that a descriptor names, on the device with the descriptor's UUID.

        `shape` and `dtype` default to the exporter's. Memory from another API needs both.
        """
        checked_type(descriptor, Descriptor, "descriptor", "a Descriptor")
        if descriptor._type == _abi.DESCRIPTOR_TIMELINE:
            raise ValueError("descriptor is of a timeline; give it to Ring.add_timeline")

        if descriptor._layout is None and (shape is None or dtype is None):
            raise TypeError("another API's memory needs a shape and a dtype")

        known_shape, known_dtype = descriptor._layout or (None, None)
        slot = cls.__new__(cls)
        slot.shape, slot.dtype, slot.nbytes = _checked_layout(
            known_shape if shape is None else shape, known_dtype if dtype is None else dtype
        )
        room = descriptor._length or descriptor.size - descriptor.offset
        if slot.nbytes > room:
            raise ValueError(f"shape needs {slot.nbytes} bytes, and the descriptor has {room}")

        core = _keeper(descriptor.uuid.hex() if any(descriptor.uuid) else "host")
        slot._obtain(core, "memory_import", descriptor._to_native(), "cannot import descriptor")
        return slot

    @classmethod
    def wrap(cls, array: _dlpack.Array) -> "SharedSlot":
        """Makes a slot from an array's own memory, and keeps the array alive.

        Raises `ReplayError` if that memory cannot be exported. An importer gets access to the whole
        allocation that holds the array, which may hold other arrays too.
        """
        view = _dlpack.view(array, "array", in_place=True)
        view.check_writable()
        slot = cls.__new__(cls)
        slot.shape, slot.dtype = (view.length, *view.row_type.shape), view.row_type.dtype
        slot.nbytes, slot.address = view.nbytes, view.address
        slot._wrapped = view
        slot._core = _keeper("host" if view.gpu is None else str(view.gpu))
        slot.export().close()
        return slot

    def _obtain(self, core: Core, function: str, argument: object, failure: str) -> None:
        _lending.sweep()
        self._memory = memory = _Memory(core)
        after_collection(self, memory.wait_and_free)
        _library.check(core.call(function, argument, memory.address), failure)
        self.address: int = memory.address.value or 0
        self._core = core

    def _open_core(self) -> Core:
        if self._core is None:
            raise ValueError("the slot is closed")
        if self._core.native.is_inherited:
            raise ValueError("the slot is the parent process's; open a descriptor of it")
        if self._wrapped is not None:
            self._wrapped.check_in_place()
        return self._core

    @property
    def _wrapped_tensor(self) -> Any:
        """The wrapped PyTorch tensor, if any. A ring uses it to detect that the storage moved."""
        return None if self._wrapped is None else self._wrapped.tensor

    @property
    def device(self) -> str:
        """The slot's device, such as "host" or "cuda:0"."""
        return self._open_core().device

    def export(self) -> Descriptor:
        """Returns a descriptor, which another process passes to `SharedSlot.open`."""
        descriptor = Descriptor._export(self._describe)
        descriptor._layout = self.shape, self.dtype
        return descriptor

    def _describe(self, native: _abi.Masked) -> None:
        core = self._open_core()
        status = core.call("memory_export", self.address, self.nbytes, native)
        if status == _abi.ERR_UNSUPPORTED and self._wrapped is not None:
            remedy = _HOST_REMEDY if core.gpu is None else _GPU_REMEDY
            raise _library.ReplayError(
                f"array is not in exportable memory; {remedy}, or assign it to a new SharedSlot",
                status,
            )

        _library.check(status, "cannot export the slot")

    def close(self) -> None:
        """Waits for the current stream, then frees the memory.

        Raises `BufferError` if an array still views the slot, or an open ring uses it.
        """
        if _lending.is_lent(self):
            raise BufferError("the slot is still viewed by an array, or used by an open ring")
        self._free()

    def _free(self) -> None:
        if self._memory is not None:
            self._memory.wait_for_readers()
        self._core = self._wrapped = None
        if self._memory is not None:
            self._memory.free()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self._free()

    def __reduce__(self) -> Any:
        raise TypeError("a SharedSlot does not pickle; send the descriptor from export()")

    def __repr__(self) -> str:
        place = "closed" if self._core is None else f"on {self._core.device}"
        return f"<SharedSlot {self.shape} of {self.dtype}, {place}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _lending.device_of(self._open_core().gpu)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Exports the slot through DLPack. `stream` is ignored: wait for a ticket or timeline."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a SharedSlot is only ever viewed in place")

        gpu = self._open_core().gpu
        is_versioned = max_version is not None and max_version[0] >= 1
        return _lending.lend(
            self, self.address, gpu, self.shape, self.dtype, is_versioned=is_versioned
        )
