"""Other replay buffers, behind Replay's `add` and `sample`, for bench_replay.py."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Batch = dict[str, torch.Tensor]
Arrays = dict[str, NDArray[Any]]


def send(arrays: Arrays, device: torch.device) -> Batch:
    return {name: torch.from_numpy(a).to(device, non_blocking=True) for name, a in arrays.items()}


class PlainBuffer:
    """Full tensors on the device."""

    def __init__(self, tensors: Batch) -> None:
        self.tensors, self.size, self.head = tensors, len(tensors["obs"]), 0
        self.device = tensors["obs"].device

    def add(self, step: dict[str, Any]) -> None:
        for name, table in self.tensors.items():
            value = torch.as_tensor(step[name])
            # From pinned memory, so that the copy does not wait for the GPU
            table[self.head].copy_(value.pin_memory() if table.is_cuda else value, True)
        self.head = (self.head + 1) % self.size

    def sample(self, count: int) -> Batch:
        rows = torch.randint(self.size, (count,), device=self.device)
        return {name: table[rows] for name, table in self.tensors.items()}


class NumpyBuffer:
    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self.arrays, self.size, self.head = arrays, len(arrays["obs"]), 0
        self.device, self.random = device, np.random.default_rng(0)

    def add(self, step: dict[str, Any]) -> None:
        for name, table in self.arrays.items():
            table[self.head] = step[name]
        self.head = (self.head + 1) % self.size

    def sample(self, count: int) -> Batch:
        rows = self.random.integers(self.size, size=count)
        return send({name: a.take(rows, 0) for name, a in self.arrays.items()}, self.device)


class Sb3Buffer:
    INFOS: tuple[dict[str, Any]] = ({},)

    def __init__(self, arrays: Arrays, device: torch.device, **n_step: Any) -> None:
        """It starts full of these arrays, unless it takes n steps."""
        from gymnasium.spaces import Box
        from stable_baselines3.common import buffers

        spaces = arrays["obs"], arrays["action"]
        obs, action = (Box(0, 1, array.shape[1:], array.dtype.type) for array in spaces)
        kind = buffers.NStepReplayBuffer if n_step else buffers.ReplayBuffer
        self.buffer: Any = kind(len(arrays["obs"]), obs, action, device, **n_step)
        if not n_step:
            self.buffer.full = True
            tables = "observations", "actions", "rewards", "next_observations", "dones"
            for table, array in zip(tables, arrays.values(), strict=True):
                getattr(self.buffer, table)[:, 0] = array

    @classmethod
    def n_step(
        cls, example: dict[str, Any], capacity: int, device: torch.device, n: int, gamma: float
    ) -> "Sb3Buffer":
        arrays = {name: np.broadcast_to(v, (capacity, *np.shape(v))) for name, v in example.items()}
        return cls(arrays, device, n_steps=n, gamma=gamma)

    def add(self, step: dict[str, Any]) -> None:
        self.buffer.add(
            step["obs"],
            step["next_obs"],
            step["action"],
            step["reward"],
            step["terminated"],
            self.INFOS,
        )

    def sample(self, count: int) -> Batch:
        names = "obs", "action", "next_obs", "terminated", "reward"
        return dict(zip(names, self.buffer.sample(count), strict=False))


class CpprbBuffer:
    def __init__(
        self, example: dict[str, Any], capacity: int, device: torch.device, n: int, gamma: float
    ) -> None:
        import cpprb

        fields: dict[str, Any] = {"action": {}, "reward": {}, "done": {}}
        for name in "obs", "next_obs":
            fields[name] = {"shape": example[name].shape, "dtype": example[name].dtype}
        n_step = {"size": n, "gamma": gamma, "rew": "reward", "next": "next_obs"}
        self.buffer, self.device = cpprb.ReplayBuffer(capacity, fields, Nstep=n_step), device

    def add(self, step: dict[str, Any]) -> None:
        self.buffer.add(**step, done=step["terminated"])
        if step["terminated"]:
            self.buffer.on_episode_end()

    def sample(self, count: int) -> Batch:
        return send(self.buffer.sample(count), self.device)


class TorchRlBuffer:
    def __init__(
        self, tensors: Batch, device: torch.device, place: Any, alpha: float | None = None
    ) -> None:
        """`place` is the device of TorchRL's own storage, or None for ours, on the host."""
        from tensordict import TensorDict
        from torchrl import data

        size, self.device, self.to_dict = len(tensors["obs"]), device, TensorDict
        sampler: Any
        if place is None:
            from ucx_replay.torchrl import ReplayStorage

            storage = ReplayStorage(size, device=device, alpha=alpha, storage="host")
            sampler, self.priority_device = storage.sampler(), device
        else:
            storage = data.LazyTensorStorage(size, device=place)
            sampler = None if alpha is None else data.PrioritizedSampler(size, alpha, 0.4)
            self.priority_device = torch.device("cpu")
        self.buffer = data.ReplayBuffer(storage=storage, sampler=sampler)
        self.buffer.extend(TensorDict(tensors, [size]).to(place or "cpu"))

    def add(self, step: dict[str, Any]) -> None:
        self.buffer.add(self.to_dict(step, []))

    def sample(self, count: int) -> Batch:
        steps, info = self.buffer.sample(count, return_info=True)
        batch = dict(steps.to(self.device, non_blocking=True))
        if "priority_weight" in info:
            batch |= {"id": info["index"], "weight": info["priority_weight"].to(self.device)}
        return batch

    def update_priorities(self, ids: torch.Tensor, priorities: torch.Tensor) -> None:
        self.buffer.update_priority(ids, priorities.to(self.priority_device))
