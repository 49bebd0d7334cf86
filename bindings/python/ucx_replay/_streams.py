"""Gets stream handles from PyTorch or CuPy if the program uses them, without importing either."""

import functools
import sys
from collections.abc import Callable
from typing import Any

Stream = Any
"""A stream of PyTorch or CuPy, an object with `__cuda_stream__`, or a handle as an int."""

_RAW_STREAM = "_cuda_getCurrentRawStream"


def _current(gpu: int) -> Any:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and torch.cuda.is_initialized():
        return torch.cuda.current_stream(gpu)
    if cupy is not None:
        return cupy.cuda.get_current_stream(gpu)
    return 0


def handle(stream: Stream, gpu: int) -> int:
    """Returns a stream's native handle.

    None means PyTorch's current stream if PyTorch has initialized the GPU, otherwise CuPy's if CuPy
    is imported, and otherwise the default stream.
    """
    if stream is None:
        # PyTorch's own compiled kernels use this call. It is faster because it creates no object.
        torch = sys.modules.get("torch")
        if torch is not None and torch.cuda.is_initialized() and hasattr(torch._C, _RAW_STREAM):
            return int(getattr(torch._C, _RAW_STREAM)(gpu))
        stream = _current(gpu)
    if isinstance(stream, int) and stream >= 0:
        return stream
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream is {stream!r}, and not a stream or its handle")


def torch_getter(gpu: int) -> Callable[[], int]:
    """Returns the quickest function that gives the handle of PyTorch's current stream."""
    return functools.partial(getattr(sys.modules["torch"]._C, _RAW_STREAM), gpu)


def finish_current(gpu: int) -> None:
    stream = _current(gpu)
    if hasattr(stream, "synchronize"):
        stream.synchronize()
