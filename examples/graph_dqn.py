#!/usr/bin/env python3
"""Trains DQN on CartPole, with priorities and 3-step returns.

On a GPU the learner's whole step is one CUDA graph: it samples, trains, and updates the priorities.
"""

import argparse
import copy
import sys
from collections.abc import Callable

import gymnasium
import torch
from torch import nn
from ucx_replay.torch import Replay

WARM_UP_STEPS, EXPLORING_STEPS, MAX_STEPS = 1000, 5000, 50000
GOAL = 300  # random play lasts about 22 steps


def make_learner(replay: Replay, q: nn.Module) -> Callable[[], None]:
    is_gpu, target = replay.device.type == "cuda", copy.deepcopy(q)
    optimizer = torch.optim.Adam(q.parameters(), lr=1e-3, fused=True, capturable=is_gpu)

    def learn() -> None:
        batch = replay.sample(128, n_step=3, gamma=0.99, beta=0.4)
        with torch.no_grad():
            future = target(batch["next_obs"]).amax(1) * ~batch["terminated"]
        value = q(batch["obs"]).gather(1, batch["action"][:, None])[:, 0]
        errors = batch["reward"] + batch["discount"] * future - value
        optimizer.zero_grad()
        (batch["weight"] * errors.square()).mean().backward()
        optimizer.step()
        replay.update_priorities(batch["id"], errors)
        for slow, fast in zip(target.parameters(), q.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.01)

    if not is_gpu:
        return learn

    learn()  # so that the optimizer makes its state outside the graph
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        learn()
    # The default keeps the optimizer and the target alive, which the graph does not
    return lambda _learn=learn: graph.replay()  # type: ignore[misc]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="the default is the GPU, if there is one")
    parser.add_argument("--storage", choices=["auto", "host", "device"], default="auto")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    env = gymnasium.make("CartPole-v1")
    obs, _ = env.reset(seed=args.seed)
    example = dict(obs=obs, action=0, reward=0.0, next_obs=obs, terminated=False, truncated=False)
    replay = Replay(example, MAX_STEPS, storage=args.storage, device=args.device, alpha=0.6)
    layers = nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)
    q = nn.Sequential(*layers).to(replay.device)

    lengths = [0]
    for time in range(1, MAX_STEPS):
        if env.np_random.random() < max(1 - time / EXPLORING_STEPS, 0.02):
            action = int(env.np_random.integers(2))
        else:
            action = int(q(torch.as_tensor(obs, device=replay.device)).argmax())
        next_obs, reward, terminated, truncated, _ = env.step(action)
        replay.add(
            obs=obs,
            action=action,
            reward=reward,
            next_obs=next_obs,
            terminated=terminated,
            truncated=truncated,
        )
        obs = env.reset()[0] if terminated or truncated else next_obs
        lengths[-1] += 1
        lengths += [0] * (terminated or truncated)

        if time == WARM_UP_STEPS:
            learn = make_learner(replay, q)
        if time >= WARM_UP_STEPS and time % 2 == 0:
            learn()
        if time % 1000 == 0:
            score = sum(lengths[-4:-1]) / 3
            print(f"{time:6} steps: an episode lasts {score:.0f}", flush=True)
            if score >= GOAL:
                print(f"It learned to balance, on {replay.device}")
                return 0

    print("It did not learn to balance")
    return 1


if __name__ == "__main__":
    sys.exit(main())
