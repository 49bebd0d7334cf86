"""A storage and a sampler for TorchRL's replay buffers.

storage = ucx_replay.torchrl.ReplayStorage(1_000_000, alpha=0.6)
buffer = TensorDictReplayBuffer(storage=storage, sampler=storage.sampler(beta=0.4))
"""

import os
from typing import Any

import torch
from tensordict import TensorDict, is_tensor_collection
from torchrl.data.replay_buffers import samplers, storages

from ._checks import checked_real
from .torch import Replay, _devices
from .torch._schema import MEANINGS, OUTPUTS, is_mapping

__all__ = ["ReplaySampler", "ReplayStorage"]

_FILE = "replay.safetensors"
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
        **options: Any,
    ) -> None:
        # The parent is only there so that TorchRL takes a batch as it is
        storages.Storage.__init__(self, max_size)
        self.device = _devices.resolve_for_ring(device)[0]
        self.alpha = None if alpha is None else checked_real(alpha, "alpha")
        self.replay: Replay | None = None
        """Where the steps are, once there are any."""
        self._options = options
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
        return {
            name: getattr(self, name)
            for name in ("max_size", "alpha", "replay", "_options", "device")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        storages.Storage.__init__(self, state["max_size"])
        self.__dict__.update(state, _drawn=None)
        self.device = self.device if self.replay is None else self.replay.device

    def _max_size_along_dim0(self, **data: Any) -> int:
        return int(self.max_size)

    def _rand_given_ndim(self, batch_size: int) -> torch.Tensor:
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
        if isinstance(data, list):
            data = torch.stack(data)
        steps = (
            data.to_dict()
            if is_tensor_collection(data)
            else data
            if is_mapping(data)
            else {_TENSOR: data}
        )
        places = torch.as_tensor(cursor)
        if self.replay is None:
            example = _first(steps) if places.ndim else steps
            options: dict[str, Any] = {"names": _names(example)} | self._options
            self.replay = Replay(
                example, self.max_size, device=self.device, alpha=self.alpha, **options
            )
        # Reading an index on the GPU would wait for it
        if places.is_cpu and places.reshape(-1)[0] != self.replay.num_added % self.max_size:
            raise NotImplementedError("a ReplayStorage only appends, so use a round-robin writer")
        (self.replay.extend if places.ndim else self.replay.add)(steps)
        self._last_cursor = cursor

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
        steps = steps if shape == (count,) else steps.reshape(shape)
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
        return {} if self.replay is None else self.replay.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.replay = self._check(Replay.load(state_dict, **self._place())) if state_dict else None

    def dumps(self, path: Any) -> None:
        self._filled().save(os.path.join(path, _FILE))

    def loads(self, path: Any) -> None:
        self.replay = self._check(Replay.load(os.path.join(path, _FILE), **self._place()))


class ReplaySampler(samplers.PrioritizedSampler):  # type: ignore[misc]
    """Draws and gathers a `ReplayStorage`'s batch in one kernel, by priority if that has `alpha`.

    The priorities are part of the storage, and are saved with it. `beta` may be changed.
    """

    reduction = "max"
    default_priority = 1.0

    def __init__(self, storage: ReplayStorage, beta: float = 0.4) -> None:
        # The parent is only there because TorchRL updates no other sampler's priorities
        self._storage, self._beta = storage, checked_real(beta, "beta")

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
