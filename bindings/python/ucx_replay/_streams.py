"""Streams of whichever libraries the program has imported. This imports none."""

import sys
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
    """With no stream, PyTorch's current one; else CuPy's; else the default one."""
    if stream is None:
        # What PyTorch's own compiled kernels use. It makes no stream object, and so is quicker.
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


def finish_current(gpu: int) -> None:
    stream = _current(gpu)
    if hasattr(stream, "synchronize"):
        stream.synchronize()
