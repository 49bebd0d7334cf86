"""Moves replay batches from host memory to a GPU, ordered with the learner's streams.

Start with `Ring`, which works with any DLPack array. `Producer` feeds a ring from another process.
`SharedSlot` and `Timeline` let another process or GPU API read batches in place. `ucx_replay.torch`
has a replay buffer and a transfer backend for PyTorch. `shareable_zeros` makes arrays for MPI.
"""

from ._descriptor import Descriptor
from ._diagnostic import get_diagnostic, is_available
from ._library import ReplayError
from ._producer import Handle, Producer
from ._ring import Ring, Table
from ._shareable import shareable_zeros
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
    "shareable_zeros",
]
