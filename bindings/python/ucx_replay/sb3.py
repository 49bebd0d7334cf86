"""A replay buffer for Stable-Baselines3's DQN, SAC, TD3 and DDPG.

model = DQN("MlpPolicy", env, replay_buffer_class=ucx_replay.sb3.ReplayBuffer)
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common import buffers
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples

from .torch import Replay

__all__ = ["ReplayBuffer"]


def _count_frames(space: spaces.Space[Any]) -> int | None:
    """Guesses from an image's channels, which are first by now. A wrong guess loses nothing."""
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    for part in filter(is_image_space, parts):
        shape: tuple[int, ...] = part.shape or ()
        channels, *size = shape
        if channels <= min(size) and channels not in (1, 3):
            return channels if channels % 3 else channels // 3
    return None


def _normalized(values: torch.Tensor, rms: Any, epsilon: float, limit: float) -> torch.Tensor:
    """As VecNormalize does it, but on the batch's own device."""
    moments = np.stack([rms.mean, np.sqrt(rms.var + epsilon)])
    mean, deviation = torch.from_numpy(moments).to(values.device, non_blocking=True)
    scaled: torch.Tensor = (values.double() - mean) / deviation
    return scaled.clamp(-limit, limit).float()


class ReplayBuffer(buffers.ReplayBuffer):  # type: ignore[misc]
    """Keeps the steps in a `Replay`, which is its attribute `replay`.

    Give these in `replay_buffer_kwargs`:

    n_steps, gamma: for n-step returns. Give both: a model does not pass on its own.
    frame_stack: as for `Replay`. By default it is the number of frames that an image seems to have.
    storage: as for `Replay`, but "host" by default, where single steps are added fastest.

    `optimize_memory_usage` changes nothing, since a large observation is always stored once.
    """

    pos: int
    full: bool

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float | None = None,
        frame_stack: int | None = None,
        storage: Any = "host",
    ) -> None:
        if n_steps > 1 and gamma is None:
            raise ValueError("n_steps needs the model's gamma too, in replay_buffer_kwargs")
        # Not the parent's constructor, which would allocate its own arrays
        buffers.BaseBuffer.__init__(
            self, buffer_size, observation_space, action_space, device, n_envs
        )
        self.buffer_size = max(buffer_size // n_envs, 1)
        self.optimize_memory_usage = optimize_memory_usage
        self.handle_timeout_termination = handle_timeout_termination
        self.n_steps, self.gamma = n_steps, 1.0 if gamma is None else gamma
        self.dones: dict[int, bool] = {}  # a model with optimize_memory_usage writes here
        self._options = {
            "storage": storage,
            "frame_stack": frame_stack or _count_frames(observation_space),
        }
        self.reset()

    def _place(self) -> torch.device:
        device: torch.device = self.device
        return device if device.type == "cuda" else torch.device("cpu")

    def reset(self) -> None:
        super().reset()
        space, shape = self.observation_space, self.obs_shape
        if isinstance(space, spaces.Dict):
            obs: Any = {key: np.zeros(shape[key], part.dtype) for key, part in space.items()}
        else:
            obs = np.zeros(shape, space.dtype)
        action = np.zeros(self.action_dim, self._maybe_cast_dtype(self.action_space.dtype))
        number = np.zeros(1, np.float32)
        example = dict(
            obs=obs, next_obs=obs, action=action, reward=number, terminated=number, done=False
        )
        # NumPy's generator, so that the model's seed gives the same network as with any buffer
        seed = int(np.random.randint(2**62))
        capacity = self.buffer_size * self.n_envs
        self.replay = Replay(
            example, capacity, self.n_envs, device=self._place(), seed=seed, **self._options
        )
        self._replay_is_for = self.device

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: NDArray[Any],
        reward: NDArray[Any],
        done: NDArray[Any],
        infos: list[dict[str, Any]],
    ) -> None:
        terminated = np.array(done, np.float32)
        for env, info in enumerate(infos if self.handle_timeout_termination else ()):
            if info.get("TimeLimit.truncated", False):
                terminated.reshape(-1)[env] = 0
        self.replay.add(
            obs=obs,
            next_obs=next_obs,
            action=np.reshape(action, (self.n_envs, self.action_dim)),
            reward=reward,
            terminated=terminated,
            done=done,
        )
        self.pos = (self.pos + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def sample(self, batch_size: int, env: Any = None) -> Any:
        # A model gives the buffer its own device after loading it
        if self._replay_is_for != self.device:
            self._replay_is_for = self.device
            self.replay = self.replay.copy(device=self._place(), storage=self._options["storage"])

        n_step = self.n_steps if self.n_steps > 1 else None
        batch = self.replay.sample(batch_size, n_step=n_step, gamma=self.gamma)
        if env is not None:
            self._normalize(batch, env)
        discounts = None if n_step is None else batch["discount"][:, None]
        values = [batch[name] for name in ("obs", "action", "next_obs", "terminated", "reward")]
        if self.device.type not in ("cpu", "cuda"):
            *values, discounts = torch.utils._pytree.tree_map_only(
                torch.Tensor, lambda tensor: tensor.to(self.device), [*values, discounts]
            )
        kind = DictReplayBufferSamples if isinstance(values[0], dict) else ReplayBufferSamples
        return kind(*values, discounts)

    def _normalize(self, batch: dict[str, Any], env: Any) -> None:
        for name in ("obs", "next_obs") if env.norm_obs else ():
            if isinstance(obs := batch[name], dict):
                for key in env.norm_obs_keys:
                    obs[key] = _normalized(obs[key], env.obs_rms[key], env.epsilon, env.clip_obs)
            else:
                batch[name] = _normalized(obs, env.obs_rms, env.epsilon, env.clip_obs)

        if env.norm_reward:
            # Each step's reward is clipped before they are summed
            rewards = batch["reward"][:, None]
            if self.n_steps > 1:
                rewards = self.replay.get(batch["id"], length=self.n_steps)["reward"]
            scaled = rewards.double() / float(np.sqrt(env.ret_rms.var + env.epsilon))
            powers = self.gamma ** torch.arange(self.n_steps, device=rewards.device)[:, None]
            batch["reward"] = (
                scaled.clamp(-env.clip_reward, env.clip_reward).float() * powers
            ).sum(1)

    def _get_samples(self, batch_inds: NDArray[Any], env: Any = None) -> Any:
        raise NotImplementedError("this buffer draws its own samples; use replay.get for given ids")
