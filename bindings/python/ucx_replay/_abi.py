"""ctypes declarations of the headers in ucx_replay/. A test compares the two."""

from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_size_t,
    c_uint,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, ClassVar

OK = 0
INPROGRESS = 1
ERR_NO_MEMORY = -4
ERR_INVALID_PARAM = -5
ERR_INVALID_ADDR = -7
ERR_NO_DEVICE = -14
ERR_NO_ELEM = -12
ERR_BUSY = -15
ERR_EXCEEDS_LIMIT = -21
ERR_OUT_OF_RANGE = -19
ERR_TIMED_OUT = -20
ERR_UNSUPPORTED = -22

NO_STREAM = 2**64 - 1
ANY_SLOT = 2**32 - 1
NO_SLOT = 2**32 - 2
HANDLE_SIZE = 128
MAX_DEPTH = 2**16
MAX_ROWS = 2**31
MAX_INDICES = 2**20
MAX_TABLES = 32
TABLE_ALIGN = 256
RING_FLAG_THREAD = 1
RING_FLAG_TIMED = 2
TABLE_FLAG_READ_ONLY = 2
TRANSFER_FLAG_TIMED = 1
TRANSFER_FLAG_ASSIGN = 2
UUID_SIZE = 16
MAX_TIMELINE_VALUE = 2**63 - 1
DESCRIPTOR_OPAQUE = 0
DESCRIPTOR_TIMELINE = 2
DESCRIPTOR_FLAG_DEDICATED = 1
MAX_FIELDS = 128
MAX_STEP_SIZE = 2**26
MAX_N_STEP = 512
MAX_BATCH = 2**24
NUM_RUNS = 4096
ROLE_DATA = 0
ROLE_OBS = 1
ROLE_STACKED_OBS = 2
ROLE_NEXT_OBS = 3
ROLE_REWARD_FLOAT = 4
ROLE_REWARD_DOUBLE = 5
ROLE_END = 6
STORAGE_HOST = 0
STORAGE_DEVICE = 1
BATCH_FLAG_CROSS_EPISODES = 1
PATHS = ("dma", "kernel", "staged", "cpu", "remote")

_Members = list[tuple[str, Any]]


class Masked(Structure):
    """A structure that starts with a `field_mask`, in which bit N stands for group N of members."""

    groups: ClassVar[list[_Members]]
    bits: ClassVar[dict[str, int]]

    def __init__(self, **members: Any) -> None:
        """Sets each member that is not None, and its bit in the mask."""
        for name, value in members.items():
            if value is not None:
                self.set(name, value)

    def set(self, name: str, value: Any) -> None:
        setattr(self, name, value)
        self.field_mask: int = self.field_mask | self.bits[name]

    @classmethod
    def asking_for(cls, name: str | None = None) -> Any:
        """Returns a structure for a query of one member's group, or by default of all members."""
        attr = cls.__new__(cls)
        attr.field_mask = (1 << len(cls.groups)) - 1 if name is None else cls.bits[name]
        return attr


def _masked(c_name: str, *groups: _Members) -> type[Masked]:
    namespace = {
        "_fields_": [("field_mask", c_uint64), *(member for group in groups for member in group)],
        "groups": list(groups),
        "bits": {name: 1 << bit for bit, group in enumerate(groups) for name, _ in group},
    }
    return type(c_name, (Masked,), namespace)


_METADATA: _Members = [("tick", c_uint64), ("seed", c_uint64), ("sample_count", c_uint64)]

RingParams = _masked(
    "ucx_replay_ring_params_t",
    [("flags", c_uint64)],
    [("trace_file", c_char_p)],
    [("device", c_char_p)],
    [("depth", c_uint)],
    [("slot_size", c_size_t)],
    [("slots", POINTER(c_void_p))],
    [("window", c_size_t)],
    [("patience", c_double)],
)
RingAttr = _masked(
    "ucx_replay_ring_attr_t",
    [("device", c_char_p)],
    [("depth", c_uint)],
    [("slot_size", c_size_t)],
    [("slots", POINTER(c_void_p))],
    [
        ("issued", c_uint64),
        ("launched", c_uint64),
        ("completed", c_uint64),
        ("num_failed", c_uint64),
        ("num_bytes", c_uint64),
        ("num_stalls", c_uint64),
        ("num_producers", c_uint),
    ],
    [("num_device_copies", c_uint64)],
)
TableParams = _masked(
    "ucx_replay_table_params_t",
    [("address", c_void_p)],
    [("flags", c_uint64)],
    [("num_appended", c_uint64)],
)
TableAttr = _masked(
    "ucx_replay_table_attr_t",
    [("address", c_void_p)],
    [("head", c_size_t)],
    [("size", c_size_t)],
    [("num_appended", c_uint64)],
    [("num_issued", c_uint64)],
)
TransferParams = _masked(
    "ucx_replay_transfer_params_t",
    [("flags", c_uint64)],
    [("stream", c_void_p)],
    [("timeout", c_double)],
    _METADATA,
    [("destination", c_void_p), ("destination_size", c_size_t)],
    [("run_length", c_size_t)],
    [("offsets", POINTER(c_size_t))],
)
TicketAttr = _masked(
    "ucx_replay_ticket_attr_t",
    [("slot", c_uint)],
    [("bytes", c_size_t)],
    _METADATA,
    [("submit_time", c_double)],
    [("submit_duration", c_double)],
    [("device_time", c_double)],
    [("device_duration", c_double)],
    [("path", c_uint)],
)
Descriptor = _masked(
    "ucx_replay_descriptor_t",
    [
        ("fd", c_int),
        ("type", c_uint),
        ("flags", c_uint64),
        ("uuid", c_uint8 * UUID_SIZE),
        ("size", c_size_t),
        ("offset", c_size_t),
        ("length", c_size_t),
    ],
)
SamplerParams = _masked(
    "ucx_replay_sampler_params_t",
    [("device", c_char_p)],
    [("storage", c_uint)],
    [("num_envs", c_uint)],
    [("frame_stack", c_uint)],
    [("seed", c_uint64)],
    [("alpha", c_double)],
    [("eps", c_double)],
)
SamplerAttr = _masked(
    "ucx_replay_sampler_attr_t",
    [("num_added", c_uint64)],
    [("memory", c_uint64)],
    [("is_captured", c_int)],
    [("needs_host_values", c_int)],
    [("oldest_id", c_uint64)],
)
Batch = _masked(
    "ucx_replay_batch_t",
    [("flags", c_uint64)],
    [("n_step", c_uint)],
    [("length", c_uint)],
    [("gamma", c_double)],
    [("beta", c_double)],
    [("beta_address", c_void_p)],
    [("ids", c_void_p)],
    [("weights", c_void_p)],
    [("discounts", c_void_p)],
    [("masks", c_void_p)],
    [("given_ids", c_void_p)],
)
State = _masked(
    "ucx_replay_state_t",
    [
        ("head", c_uint64),
        ("num_added", c_uint64),
        ("seed", c_uint64),
        ("num_samples", c_uint64),
        ("admitted", c_uint64),
        ("max_mass", c_float),
    ],
    [("last_ids", c_void_p)],
    [("masses", c_void_p)],
    [("runs", c_void_p)],
    [("framings", c_void_p)],
)


class Field(Structure):
    _fields_ = (("size", c_uint64), ("role", c_uint))


_RING = c_void_p
_TABLES: list[Any] = [POINTER(c_uint32), c_uint]
_TRANSFER: list[Any] = [POINTER(TransferParams), POINTER(c_uint64)]

# The argument types of each function ucx_replay_NAME. All return a one-byte ucs_status_t.
FUNCTIONS: dict[str, list[Any]] = {
    "ring_create": [POINTER(RingParams), POINTER(_RING)],
    "ring_attach": [c_char_p, POINTER(RingParams), POINTER(_RING)],
    "ring_close": [_RING],
    "ring_progress": [_RING],
    "ring_query": [_RING, POINTER(RingAttr)],
    "ring_share": [_RING, c_char_p],
    "host_register": [_RING, c_void_p, c_size_t],
    "host_release": [_RING, c_void_p],
    "table_add": [_RING, c_size_t, c_size_t, POINTER(TableParams), POINTER(c_uint32)],
    "table_remove": [_RING, c_uint32],
    "table_query": [_RING, c_uint32, POINTER(TableAttr)],
    "submit": [_RING, c_uint, c_void_p, c_size_t, *_TRANSFER],
    "gather": [_RING, c_uint, *_TABLES, c_void_p, c_size_t, c_size_t, *_TRANSFER],
    "append": [_RING, *_TABLES, POINTER(c_void_p), POINTER(c_size_t), *_TRANSFER],
    "ticket_query": [_RING, c_uint64, POINTER(TicketAttr)],
    "ticket_wait": [_RING, c_uint64, c_double],
    "stream_wait": [_RING, c_uint64, c_void_p],
    "acquire": [_RING, c_double, POINTER(c_uint), POINTER(c_uint64)],
    "release": [_RING, c_uint, c_void_p],
    "release_at": [_RING, c_uint, c_uint32, c_uint64],
    "memory_alloc": [_RING, c_size_t, POINTER(c_void_p)],
    "memory_export": [_RING, c_void_p, c_size_t, POINTER(Descriptor)],
    "memory_import": [_RING, POINTER(Descriptor), POINTER(c_void_p)],
    "memory_free": [_RING, c_void_p],
    "timeline_add": [_RING, POINTER(Descriptor), POINTER(c_uint32)],
    "timeline_export": [_RING, c_uint32, POINTER(Descriptor)],
    "timeline_remove": [_RING, c_uint32],
    "timeline_signal": [_RING, c_uint32, c_uint64, c_uint64, c_void_p],
    "timeline_wait": [_RING, c_uint32, c_uint64, c_void_p, c_double],
    "sampler_create": [POINTER(Field), c_uint, c_size_t, POINTER(SamplerParams), c_void_p],
    "sampler_query": [c_void_p, POINTER(SamplerAttr)],
    "sampler_share": [c_void_p, c_char_p],
    "sampler_share_remotely": [c_void_p, POINTER(c_char_p)],
    "sampler_attach": [c_char_p, POINTER(SamplerParams), c_double, c_void_p],
    "state_get": [c_void_p, POINTER(State)],
    "state_set": [c_void_p, POINTER(State)],
    "steps_read": [c_void_p, c_uint64, c_size_t, c_void_p, c_void_p],
    "steps_write": [c_void_p, c_uint64, c_size_t, c_void_p, c_void_p],
    "frames_read": [c_void_p, c_uint, c_void_p, c_size_t, c_void_p],
    "frames_write": [c_void_p, c_uint, c_uint32, c_size_t, c_void_p],
    "writer_open": [c_char_p, c_uint, c_double, c_void_p],
    "writer_flush": [c_void_p, c_double],
}
