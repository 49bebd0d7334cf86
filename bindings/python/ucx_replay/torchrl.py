"""A storage and a sampler for TorchRL's replay buffers.

storage = ucx_replay.torchrl.ReplayStorage(1_000_000, alpha=0.6)
buffer = TensorDictReplayBuffer(storage=storage, sampler=storage.sampler(beta=0.4))
"""

import json
import os
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data.replay_buffers import samplers, storages

from ._checks import checked_real
from .torch import Replay, _devices, _safetensors
from .torch._schema import MEANINGS, OUTPUTS, is_mapping

__all__ = ["ReplaySampler", "ReplayStorage"]

_FILE, _DIMENSIONS_FILE = "replay.safetensors", "batch_dimensions.json"
_ONE_PROCESS = "a ReplayStorage serves one process; others add with a Writer of its replay.share()"
_TENSOR, _ID, _WEIGHT = "ucx_replay_tensor", "ucx_replay_id", "ucx_replay_weight"


def _names(example: dict[str, Any]) -> dict[str, Any]:
    """Only the observation has a meaning here, so that it is stored once."""
    obs = next((key for key in ("pixels", "observation") if key in example), None)
    names: dict[str, Any] = dict.fromkeys(MEANINGS + OUTPUTS) | {"id": _ID, "weight": _WEIGHT}
    later: Any = example.get("next")
    return names | {
        "obs": obs,
        "next_obs": ("next", obs) if is_mapping(later) and obs in later else None,
    }


def _first(values: Any) -> Any:
    return (
        {key: _first(value) for key, value in values.items()} if is_mapping(values) else values[0]
    )


def _as_dict(data: Any, name: str = "the data") -> Any:
    if isinstance(data, torch.Tensor):
        return data
    if isinstance(data, dict | TensorDictBase):
        return {key: _as_dict(value, repr(key)) for key, value in data.items()}
    raise TypeError(
        f"{name} is a {type(data).__name__}, and a ReplayStorage keeps only TensorDicts and tensors"
    )


def _dimensions(data: Any, num_leading: int, key: tuple[str, ...] = ()) -> list[Any]:
    """Lists the TensorDicts that have more batch dimensions than the buffer's, innermost first."""
    if not isinstance(data, TensorDictBase):
        return []
    found = [x for k, value in data.items() for x in _dimensions(value, num_leading, (*key, k))]
    return found + [[key, list(data.shape[num_leading:])]] * (data.ndim > num_leading)


class ReplayStorage(storages.TensorStorage):  # type: ignore[misc]
    """Keeps TensorDicts, which may be nested, or plain tensors. The first gives their layout.

    It only appends, as TorchRL's default writers do. Any sampler works with it, and its own, from
    `sampler`, is the fastest.

    max_size: the number of steps that it holds.
    device: where batches go. The default is the current GPU, or the CPU if there is none.
    alpha: draw by priority, with this exponent.
    options: for `Replay`, such as `storage`, `frame_stack`, `eps` and `seed`.
    """

    def __init__(
        self,
        max_size: int,
        *,
        device: _devices.Device | None = None,
        alpha: float | None = None,
        ndim: int = 1,
        **options: Any,
    ) -> None:
        if ndim != 1:
            raise ValueError("a ReplayStorage has one dimension; flatten the steps that you add")
        # The parent is only there so that TorchRL takes a batch as it is
        storages.Storage.__init__(self, max_size)
        self.device = _devices.resolve_for_ring(device)[0]
        self.alpha = None if alpha is None else checked_real(alpha, "alpha")
        self.replay: Replay | None = None
        """Where the steps are, once there are any."""
        self._options, self._pid = options, os.getpid()
        self._dimensions: list[Any] = []
        self._drawn: tuple[torch.Tensor, dict[str, Any]] | None = None

    def sampler(self, beta: float = 0.4) -> "ReplaySampler":
        return ReplaySampler(self, beta)

    @property
    def initialized(self) -> bool:
        return self.replay is not None

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self)])

    def __len__(self) -> int:
        return 0 if self.replay is None else len(self.replay)

    def __repr__(self) -> str:
        return f"ReplayStorage({len(self)} of {self.max_size} steps, for {self.device})"

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:
            raise RuntimeError(_ONE_PROCESS)
        names = "max_size", "alpha", "replay", "_options", "_dimensions", "device"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        storages.Storage.__init__(self, state["max_size"])
        self.__dict__.update(state, _drawn=None, _pid=os.getpid())
        self.device = self.device if self.replay is None else self.replay.device

    def _max_size_along_dim0(self, **data: Any) -> int:
        return int(self.max_size)

    def _rand_given_ndim(self, batch_size: int) -> torch.Tensor:
        if self.alpha is not None:
            raise ValueError(
                "alpha needs the storage's own sampler: pass sampler=storage.sampler()"
            )
        return torch.randint(len(self), (batch_size,), generator=self._rng)

    def _filled(self) -> Replay:
        if self.replay is None:
            raise RuntimeError("the storage is empty")
        return self.replay

    def ids(self, index: Any) -> torch.Tensor:
        """Returns the ids of the steps that are now at some of TorchRL's indices."""
        if isinstance(index, tuple) and len(index) == 1:
            [index] = index
        if isinstance(index, slice | range):
            index = torch.tensor(
                range(len(self))[index] if isinstance(index, slice) else index
            ).long()
        places = torch.as_tensor(index)
        if places.dtype == torch.bool:
            places = places.nonzero()[:, 0]
        if (
            places.is_cpu
            and places.numel()
            and not -len(self) <= places.min() <= places.max() < len(self)
        ):
            raise IndexError(f"an index is outside the {len(self)} steps of the storage")
        last = self._filled().num_added - 1
        ids: torch.Tensor = last - (last - places.long() % len(self)) % self.max_size
        return ids

    def set(self, cursor: Any, data: Any, *, set_cursor: bool = True) -> None:
        if not set_cursor:
            raise NotImplementedError("a ReplayStorage only appends, and cannot change a step")
        if self._pid != os.getpid():
            raise RuntimeError(_ONE_PROCESS)
        places, head = torch.as_tensor(cursor), self._head()
        # Reading an index on the GPU would wait for it
        if places.is_cpu and places.numel() and places.reshape(-1)[0] != head:
            raise NotImplementedError("a ReplayStorage only appends, so use a round-robin writer")
        try:
            self._append(torch.stack(data) if isinstance(data, list) else data, places.ndim)
        except BaseException:
            # A writer moves on before it knows whether its steps are taken
            for buffer in self._attached_entities:
                if hasattr(buffer, "_writer"):
                    buffer._writer._cursor = self._head()
            raise
        self._last_cursor = cursor

    def _head(self) -> int:
        return 0 if self.replay is None else self.replay.num_added % int(self.max_size)

    def _append(self, data: Any, num_leading: int) -> None:
        steps = _as_dict(data)
        steps = steps if is_mapping(steps) else {_TENSOR: steps}
        if self.replay is None:
            example = _first(steps) if num_leading else steps
            place = getattr(self._rng, "device", "cpu")
            seed = int(torch.randint(2**62, (), generator=self._rng, device=place))
            options: dict[str, Any] = {"names": _names(example), "seed": seed} | self._options
            self.replay = Replay(
                example, self.max_size, device=self.device, alpha=self.alpha, **options
            )
            self._dimensions = _dimensions(data, num_leading)
        (self.replay.extend if num_leading else self.replay.add)(steps)

    def draw(self, batch_size: int, beta: float) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Returns indices and weights. The batch itself waits for the `get` that follows."""
        batch = self._filled().sample(batch_size, beta=beta)
        self._drawn = batch[_ID] % self.max_size, batch
        return self._drawn[0], batch.get(_WEIGHT)

    def get(self, index: Any) -> Any:
        drawn, self._drawn = self._drawn, None
        if drawn is not None and index is drawn[0]:
            batch, shape = drawn[1], index.shape
        else:
            ids = self.ids(index)
            batch, shape = self._filled().get(ids), ids.shape

        count = len(batch.pop(_ID))
        batch.pop(_WEIGHT, None)
        steps = TensorDict(batch, [count], device=self.device)
        for key, sizes in self._dimensions:
            (steps[tuple(key)] if key else steps).batch_size = [count, *sizes]
        steps = steps if shape == (count,) else steps.reshape((*shape, *steps.shape[1:]))
        return steps.get(_TENSOR, steps)

    def contains(self, item: Any) -> Any:
        places = torch.as_tensor(item)
        inside = (places >= 0) & (places < len(self))
        return inside if isinstance(item, torch.Tensor) else bool(inside)

    def _empty(self) -> None:
        self.replay = self._drawn = None

    def _check(self, replay: Replay) -> Replay:
        if (replay.capacity, replay.alpha) != (self.max_size, self.alpha):
            raise ValueError(
                f"the checkpoint has max_size {replay.capacity} and alpha {replay.alpha}, and this "
                f"storage {self.max_size} and {self.alpha}"
            )
        return replay

    def _place(self) -> dict[str, Any]:
        return {"device": self.device, "storage": self._options.get("storage", "auto")}

    def state_dict(self) -> dict[str, Any]:
        if self.replay is None:
            return {}
        return {**self.replay.state_dict(), "dimensions": self._dimensions}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.replay = self._check(Replay.load(state_dict, **self._place())) if state_dict else None
        self._dimensions = state_dict.get("dimensions", [])

    def dumps(self, path: Any) -> None:
        if self.replay is not None:
            self.replay.save(Path(path, _FILE))
        text = json.dumps(None if self.replay is None else self._dimensions)
        with _safetensors.replacing(Path(path, _DIMENSIONS_FILE)) as store:
            store.write(0, np.frombuffer(text.encode(), np.uint8))

    def loads(self, path: Any) -> None:
        dimensions = json.loads(Path(path, _DIMENSIONS_FILE).read_text())
        if dimensions is None:
            return self._empty()
        self.replay = self._check(Replay.load(Path(path, _FILE), **self._place()))
        self._dimensions = dimensions


class ReplaySampler(samplers.PrioritizedSampler):  # type: ignore[misc]
    """Draws and gathers a `ReplayStorage`'s batch in one kernel, by priority if that has `alpha`.

    The priorities are part of the storage, and are saved with it. `beta` may be changed.
    """

    reduction = "max"
    default_priority = 1.0

    def __init__(self, storage: ReplayStorage, beta: float = 0.4) -> None:
        # The parent is only there because TorchRL updates no other sampler's priorities
        self._storage, self._beta = storage, checked_real(beta, "beta")

    @property
    def alpha(self) -> float | None:
        return self._storage.alpha

    def __repr__(self) -> str:
        return f"ReplaySampler(alpha={self._storage.alpha}, beta={self._beta})"

    def __getstate__(self) -> dict[str, Any]:
        return {"_storage": self._storage, "_beta": self._beta}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def sample(
        self, storage: ReplayStorage, batch_size: int
    ) -> tuple[torch.Tensor, dict[str, Any]]:
        if storage is not self._storage:
            raise ValueError("this sampler is of another storage")
        index, weights = storage.draw(batch_size, self._beta)
        return index, {} if weights is None else {"priority_weight": weights}

    def update_priority(self, index: Any, priority: Any, *, storage: Any = None) -> None:
        if self._storage.alpha is not None:
            self._storage._filled().update_priorities(self._storage.ids(index), priority)

    def _nothing(self, *arguments: Any, **options: Any) -> None:
        """The storage gives each new step the highest priority by itself."""

    add = extend = mark_update = _empty = _nothing

    def state_dict(self) -> dict[str, Any]:
        return {"beta": self._beta}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._beta = state_dict["beta"]

    def dumps(self, path: Any) -> None:
        TensorDict(self.state_dict(), []).dumps(path)

    def loads(self, path: Any) -> None:
        self._beta = float(TensorDict.load(path)["beta"])
