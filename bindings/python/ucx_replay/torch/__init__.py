"""For PyTorch learners: a replay buffer, and a transfer backend for UniLab."""

from ._backend import ReplayTransferBackend
from ._buffer import ReplayBuffer, ReplayHandle, ReplayWriter

__all__ = ["ReplayBuffer", "ReplayHandle", "ReplayTransferBackend", "ReplayWriter"]
