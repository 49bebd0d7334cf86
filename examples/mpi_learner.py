#!/usr/bin/env python3
"""Trains a policy for CartPole on rank 0, from steps that the other MPI ranks play.

    ucx_replay_run mpirun -np 3 python -m mpi4py examples/mpi_learner.py

The collectors use only NumPy, so they get no GPU context. MPI gathers their steps straight into
the learner's GPU, if it has one.
"""

import sys

import gymnasium
import numpy as np
import ucx_replay
from mpi4py import MPI
from numpy.typing import NDArray

# The columns of a step
OBS, ACTION, RETURN, WIDTH = slice(0, 4), 4, 5, 6
ROUND_STEPS, MAX_ROUNDS = 2048, 100
DISCOUNT, GOAL = 0.99, 200  # random play lasts about 22 steps

Array = NDArray[np.float32]
world = MPI.COMM_WORLD


def play(env: gymnasium.Env[Array, int], weights: Array, steps: Array) -> int:
    """Fills `steps`, and returns the number of episodes that they belong to."""
    starts = [0]
    obs, _ = env.reset()
    for i, noise in enumerate(env.np_random.logistic(size=len(steps))):
        action = int(obs @ weights > noise)
        steps[i, OBS], steps[i, ACTION] = obs, action
        obs, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            starts.append(i + 1)
            obs, _ = env.reset()

    # Each step has a reward of 1
    for start, end in zip(starts, [*starts[1:], len(steps)], strict=True):
        steps[start:end, RETURN] = (1 - DISCOUNT ** np.arange(end - start, 0, -1)) / (1 - DISCOUNT)
    return len(starts)


def collect() -> None:
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=world.rank)
    # The learner's GPU can read this array in place
    steps = ucx_replay.shareable_zeros((ROUND_STEPS, WIDTH), np.float32)
    while (weights := world.bcast(None)) is not None:
        world.reduce(play(env, weights, steps))
        # Open MPI's blocking gather would take one collector at a time, in small fragments
        world.Igatherv(steps, None).Wait()


def learn() -> bool:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    counts = [0] + [ROUND_STEPS * WIDTH] * (world.size - 1)
    batch = torch.empty(sum(counts) // WIDTH, WIDTH, device=device)
    weights = torch.zeros(4, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=0.3)

    for number in range(MAX_ROUNDS):
        # MPI knows nothing of PyTorch's streams. This copy waits for them, so no kernel still reads
        # the batch when MPI fills it.
        world.bcast(weights.detach().cpu().numpy())
        num_episodes = world.reduce(0)
        world.Igatherv(MPI.IN_PLACE, [batch, counts]).Wait()

        length = len(batch) / (num_episodes or 1)
        print(f"round {number}: an episode lasts {length:.0f} steps; the batch is on {device}")
        if length >= GOAL:
            return True

        policy = torch.distributions.Bernoulli(logits=batch[:, OBS] @ weights)
        advantage = batch[:, RETURN] - batch[:, RETURN].mean()
        optimizer.zero_grad()
        (-policy.log_prob(batch[:, ACTION]) * advantage).mean().backward()
        optimizer.step()
    return False


if world.size < 2:
    sys.exit("this needs a collector too; start it with: ucx_replay_run mpirun -np 3 python ...")
elif world.rank > 0:
    collect()
else:
    has_learned = learn()
    world.bcast(None)
    print("reached the goal" if has_learned else "did not reach the goal")
    sys.exit(not has_learned)
