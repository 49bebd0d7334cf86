"""NumPy arrays that another process's GPU can read in place.

This does not call the native library, which in a wheel would load a UCX beside that of the
program's MPI. The transport knows the memory by its file's name.
"""

import ctypes
import fcntl
import math
import mmap
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_FILE_NAME = b"replay_copy memory"

# From Linux's headers. conda-forge's Python lacks these, and os.memfd_create.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK = 1033, 1, 2


def _map_shareable(length: int) -> mmap.mmap:
    created = ctypes.CDLL(None).memfd_create(_FILE_NAME, _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if created >= 0:
        # A new descriptor has the lowest free number. The mapping keeps the next, so see what that
        # is, and leave half of them to the program.
        with open(created, "rb") as file:
            os.close(kept := os.dup(created))
            if kept < os.sysconf("SC_OPEN_MAX") // 2:
                os.posix_fallocate(created, 0, length)
                fcntl.fcntl(file, _F_ADD_SEALS, _F_SEAL_SEAL | _F_SEAL_SHRINK)
                return mmap.mmap(created, length)
    return mmap.mmap(-1, length)


def shareable_zeros(shape: Any, dtype: "DTypeLike" = float) -> "NDArray[Any]":
    """Like `numpy.zeros`, but an MPI or UCP send from the array needs no copy by the sender.

    `torch.from_numpy` makes a tensor of it. A forked child shares the array with its parent.
    """
    import numpy as np  # noqa: PLC0415 - the rest of the package works without it

    # An array gives the type its size, as for `str`, and turns a subarray into further axes
    item = np.zeros(1, dtype)
    if item.dtype.hasobject:
        raise TypeError(f"dtype is {item.dtype}, and Python objects cannot be in shareable memory")

    shape = np.broadcast_shapes(shape) + item.shape[1:]
    length = math.prod(shape) * item.itemsize
    failure = f"cannot allocate {length} bytes of shareable memory"
    # A file would accept any size, and fill the machine's memory
    if length > os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE:
        raise MemoryError(f"{failure}: the machine has less")
    try:
        memory = _map_shareable(max(length, 1))
    except OSError as error:
        raise MemoryError(f"{failure}: {error.strerror}") from None
    return np.ndarray(shape, item.dtype, memory)
