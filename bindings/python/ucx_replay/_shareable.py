"""NumPy arrays that another process's GPU can read in place."""

import ctypes
import math
import weakref
from typing import TYPE_CHECKING, Any

from . import _library
from ._checks import checked_int

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class _Memory:
    """The base of an array and its views, which frees the memory after the last of them."""

    def __init__(self, length: int) -> None:
        library, address = _library.load(), ctypes.c_void_p()
        # This comes first, so that a Ctrl-C cannot leak the memory
        finalizer = weakref.finalize(self, library.ucx_replay_shareable_free, address)
        # Other threads and exit handlers may use the memory until the process ends
        finalizer.atexit = False  # type: ignore[misc]
        if library.ucx_replay_shareable_alloc(length, address) < 0:
            raise MemoryError(f"cannot allocate {length} bytes of shareable memory")
        self.__array_interface__ = {
            "version": 3,
            "shape": (length,),
            "typestr": "|u1",
            "data": (address.value, False),
        }


def shareable_zeros(shape: Any, dtype: "DTypeLike" = float) -> "NDArray[Any]":
    """Like `numpy.zeros`, but an MPI or UCP send from the array needs no copy by the sender.

    `torch.from_numpy` makes a tensor of it. A forked child shares the array with its parent.
    """
    import numpy as np  # noqa: PLC0415 - the rest of the package works without it

    item = np.dtype(dtype)
    if item.hasobject:
        raise TypeError(f"dtype is {item}, and Python objects cannot be in shareable memory")

    shape = np.broadcast_shapes(shape)
    length = checked_int(math.prod(shape) * item.itemsize, "the size in bytes")
    return np.ndarray(shape, item, np.asarray(_Memory(max(length, 1))))
