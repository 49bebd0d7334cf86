#!/usr/bin/env python3
"""Times whole trainers with our buffer and with others, in environment steps a second.

It prints a JSON list in the format of ucx_replay_bench --json. The cases are:
  sb3-dqn, sb3-sac  Stable-Baselines3 with its defaults, on CartPole and on Pendulum
  atari-dqn         DQN on Breakout, in CleanRL's manner; it needs ale-py and OpenCV
"""

import argparse
import copy
import itertools
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
import ucx_replay.sb3
from stable_baselines3.common.buffers import ReplayBuffer
from torch import nn

Result = dict[str, Any]
Step = tuple[Any, Any, int, float, bool]  # obs, next_obs, action, reward, done
Batch = tuple[torch.Tensor, ...]  # obs, action, next_obs, done, reward


def result(case: str, device: torch.device, rates: dict[str, list[float]]) -> Result:
    name = torch.cuda.get_device_name() if device.type == "cuda" else "host"
    medians = {who: float(f"{statistics.median(r):.4g}") for who, r in rates.items()}
    return {"case": case, "limit": None, "device": name, **medians}


def algorithm(case: str, kind: Any, task: str, steps: int) -> Callable[..., Result]:
    def run(args: argparse.Namespace) -> Result:
        model, ours = (
            kind("MlpPolicy", task, replay_buffer_class=cls, device=args.device, seed=0).learn(200)
            for cls in (None, ucx_replay.sb3.ReplayBuffer)
        )
        buffers = {"ours": ours.replay_buffer, "peer": model.replay_buffer}
        rates: dict[str, list[float]] = {who: [] for who in buffers}
        # One model, and many short turns, since the buffer is a small part of the time
        for who in ["ours", "peer", "peer", "ours"] * 40 * args.repeats:
            model.replay_buffer, start = buffers[who], time.perf_counter()
            model.learn(steps, reset_num_timesteps=False)
            rates[who].append(steps / (time.perf_counter() - start))
        return result(f"{case}/{args.device.type}", args.device, rates)

    return run


def breakout() -> Any:
    import ale_py

    gymnasium.register_envs(ale_py)
    env: Any = gymnasium.make("ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), 4)


def play(env: Any, policy: Callable[[Any], int]) -> Iterator[Step]:
    obs, _ = env.reset(seed=0)
    while True:
        next_obs, reward, terminated, truncated, _ = env.step(action := policy(obs))
        yield obs, next_obs, action, float(np.sign(reward)), terminated or truncated
        obs = env.reset()[0] if terminated or truncated else next_obs


def atari_buffer(
    who: str, env: Any, args: argparse.Namespace
) -> tuple[Callable[[Step], None], Callable[[], Batch]]:
    """Returns its add and its sample. Each has its settings that save the most memory."""
    if who == "cpprb":
        import cpprb

        fields = {
            "obs": {"shape": (84, 84, 4), "dtype": np.uint8},
            "action": {"dtype": np.int64},
            "reward": {},
            "done": {},
        }
        buffer = cpprb.ReplayBuffer(args.capacity, fields, next_of="obs", stack_compress="obs")

        def add(step: Step) -> None:
            obs, next_obs = (stack.transpose(1, 2, 0) for stack in step[:2])
            buffer.add(obs=obs, next_obs=next_obs, action=step[2], reward=step[3], done=step[4])
            if step[4]:
                buffer.on_episode_end()

        def sample() -> Batch:
            arrays = buffer.sample(32)
            names = "obs", "action", "next_obs", "done", "reward"
            tensors = (torch.from_numpy(arrays[name]).to(args.device) for name in names)
            return tuple(t.permute(0, 3, 1, 2) if t.ndim == 4 else t for t in tensors)

        return add, sample

    kind = ucx_replay.sb3.ReplayBuffer if who == "ours" else ReplayBuffer
    sb3: Any = kind(
        args.capacity, env.observation_space, env.action_space, args.device, 1, True, False
    )
    return (
        lambda step: sb3.add(*step[:2], np.array([step[2]]), *step[3:], [{}]),
        lambda: sb3.sample(32)[:5],
    )


def train_atari(
    who: str, recorded: list[Step], args: argparse.Namespace
) -> tuple[list[float], int]:
    """Returns the rates, and the memory that filling the buffer took."""
    env, chance = breakout(), np.random.default_rng(0)
    layers = [
        nn.Conv2d(4, 32, 8, 4),
        nn.ReLU(),
        nn.Conv2d(32, 64, 4, 2),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3),
    ]
    q = nn.Sequential(
        *layers, nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 4)
    ).to(args.device)
    target, optimizer = copy.deepcopy(q), torch.optim.Adam(q.parameters(), 1e-4)

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    add, sample = atari_buffer(who, env, args)
    for step in itertools.islice(itertools.cycle(recorded), args.capacity):
        add(step)
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) << 10
    known = {step[0].tobytes() for step in recorded}
    if not all(obs.tobytes() in known for obs in sample()[0].cpu().numpy()):
        print(f"bench_trainers.py: {who} gave a stack that was never added", file=sys.stderr)
        if who == "ours":
            sys.exit("bench_trainers.py: WRONG BYTES")

    def policy(obs: Any) -> int:
        with torch.no_grad():
            best = int(q(torch.as_tensor(obs, device=args.device)[None] / 255).argmax())
        return int(chance.integers(4)) if chance.random() < 0.1 else best

    steps, rates = play(env, policy), []
    for _ in range(1 + args.repeats):
        start = time.perf_counter()
        for number, step in enumerate(itertools.islice(steps, 400)):
            add(step)
            if number % 4 == 0:
                obs, action, next_obs, done, reward = sample()
                with torch.no_grad():
                    goal = reward + 0.99 * target(next_obs / 255).amax(1, True) * (1 - done)
                optimizer.zero_grad()
                nn.functional.mse_loss(q(obs / 255).gather(1, action), goal).backward()
                optimizer.step()
        rates.append(400 / (time.perf_counter() - start))
    return rates[1:], memory


def atari_dqn(args: argparse.Namespace) -> Result:
    """Each buffer is first filled with a few episodes of random play, over and over."""
    env = breakout()
    recorded = list(itertools.islice(play(env, lambda _: int(env.action_space.sample())), 2000))
    recorded = recorded[: max(i for i, step in enumerate(recorded) if step[4]) + 1]
    rates, memory = {}, {}
    for who in "ours", "peer", "cpprb":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rates[who], memory[who] = pool.apply(train_atari, (who, recorded, args))
    return result("atari-dqn", args.device, rates) | {"memory": memory}


def main() -> None:
    cases = {
        "sb3-dqn": algorithm("sb3-dqn", sb3.DQN, "CartPole-v1", 12),
        "sb3-sac": algorithm("sb3-sac", sb3.SAC, "Pendulum-v1", 1),
        "atari-dqn": atari_dqn,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=str.lower, metavar="CASE", help="all by default")
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", type=torch.device, default=default, help=f"({default})")
    parser.add_argument("--capacity", type=int, default=10**6, help="for Atari (1000000)")
    parser.add_argument("--repeats", type=int, default=7, help="whose median is reported (7)")
    args = parser.parse_args()
    if not set(args.cases) <= cases.keys() or min(args.capacity, args.repeats) < 1:
        parser.error(f"the cases are {', '.join(cases)}, and the numbers must be positive")

    results = [cases[case](args) for case in args.cases or cases]
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
