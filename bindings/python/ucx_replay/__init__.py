"""Replay batches from host memory to a GPU, in order with the learner's streams.

`Ring` takes any DLPack array. `ucx_replay.torch` has a replay buffer and a transfer backend.
"""

from ._descriptor import Descriptor
from ._library import ReplayError, get_diagnostic, is_available
from ._producer import Handle, Producer
from ._ring import Ring, Table
from ._shared import SharedSlot
from ._ticket import Counters, Metadata, Ticket, TicketInfo
from ._timeline import Timeline

__all__ = [
    "Counters",
    "Descriptor",
    "Handle",
    "Metadata",
    "Producer",
    "ReplayError",
    "Ring",
    "SharedSlot",
    "Table",
    "Ticket",
    "TicketInfo",
    "Timeline",
    "get_diagnostic",
    "is_available",
]
