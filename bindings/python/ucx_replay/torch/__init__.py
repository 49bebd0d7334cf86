"""For PyTorch learners: replay buffers, and a transfer backend for UniLab."""

from ._backend import ReplayTransferBackend
from ._buffer import ReplayBuffer, ReplayHandle, ReplayWriter
from ._replay import Replay
from ._safetensors import CheckpointError
from ._writer import Writer, WriterHandle

__all__ = [
    "CheckpointError",
    "Replay",
    "ReplayBuffer",
    "ReplayHandle",
    "ReplayTransferBackend",
    "ReplayWriter",
    "Writer",
    "WriterHandle",
]
