"""Replay batches from host memory to a GPU, in order with the learner's streams.

`Ring` takes any DLPack array. `ucx_replay.torch` has a replay buffer and a transfer backend.
"""

from ._library import ReplayError, get_diagnostic, is_available
from ._producer import Handle, Producer
from ._ring import Ring, Table
from ._ticket import Counters, Metadata, Ticket, TicketInfo

__all__ = [
    "Counters",
    "Handle",
    "Metadata",
    "Producer",
    "ReplayError",
    "Ring",
    "Table",
    "Ticket",
    "TicketInfo",
    "get_diagnostic",
    "is_available",
]
