"""Choosing where a Replay's table goes, and opening it."""

import os
from typing import Any, Literal

import torch

from .. import _abi, _library, _streams
from .._sampler import Sampler
from . import _devices
from ._settings import Settings

Storage = Literal["auto", "host", "device"]

# The share of the GPU's free memory up to which storage="auto" puts the table there
_AUTO_SHARE = 1 / 4

_REFUSALS = {
    _abi.ERR_UNSUPPORTED: "only a table on the host can have several learners; use storage='host'",
    _abi.ERR_BUSY: "its owner has captured a graph already; attach before that",
    _abi.ERR_EXCEEDS_LIMIT: "a table with priorities has at most 16 learners",
}


def choose_storage(storage: Any, device: torch.device, settings: Settings) -> Storage:
    name = str(storage).strip().lower()
    if name not in ("auto", "host", "cpu", "device", "gpu", "cuda"):
        raise ValueError(f"storage is {storage!r}, and must be 'auto', 'host' or 'device'")
    if device.type == "cpu" or name in ("host", "cpu"):
        return "host"
    size = settings.schema.table_size(settings.capacity)
    fits = name != "auto" or size <= _AUTO_SHARE * torch.cuda.mem_get_info(device)[0]
    return "device" if fits else "host"


def _unopened(device: torch.device, **params: Any) -> tuple[Sampler, _abi.Masked]:
    name = _devices.resolve_for_ring(device)[1].encode()
    if device.type == "cpu":
        return Sampler(None, bool), _abi.SamplerParams(device=name, **params)
    torch.cuda.init()
    sampler = Sampler(_streams.torch_getter(device.index), torch.cuda.is_current_stream_capturing)
    return sampler, _abi.SamplerParams(device=name, **params)


def create(settings: Settings, device: torch.device, storage: Storage, seed: int) -> Sampler:
    schema, capacity = settings.schema, settings.capacity
    sampler, params = _unopened(
        device,
        storage=_abi.STORAGE_HOST if storage == "host" else _abi.STORAGE_DEVICE,
        num_envs=settings.num_envs,
        frame_stack=schema.frame_stack,
        seed=seed,
        alpha=settings.alpha,
        eps=settings.eps,
    )
    status = sampler.create([(field.size, field.role) for field in schema.fields], capacity, params)
    if status != _abi.ERR_NO_MEMORY:
        _library.check(status, "cannot create the table")
        return sampler

    if storage == "device":
        room = f"{device} has {torch.cuda.mem_get_info(device)[0] / 1e9:.1f} GB free"
    else:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        room = f"the machine has {total / 1e9:.1f} GB, of which a job may be allowed less"
    raise MemoryError(
        f"{capacity} steps of {schema.step_size} bytes need about "
        f"{schema.table_size(capacity) / 1e9:.1f} GB, and {room}"
    )


def attach(handle: str, device: torch.device, num_envs: int, seed: int, patience: float) -> Sampler:
    sampler, params = _unopened(device, num_envs=num_envs, seed=seed)
    status = sampler.attach(handle, params, patience)
    if status in _REFUSALS:
        raise _library.ReplayError(f"cannot attach to the Replay: {_REFUSALS[status]}", status)
    _library.check(status, "cannot reach the Replay")
    return sampler
