#!/usr/bin/env python3
"""Trains DQN on CartPole, with collector processes that feed the learner's replay buffer.

It works in rounds, so that a seed always gives the same run. In each round the collectors play
while the learner trains, and then they add their rows one collector at a time.
"""

import argparse
import copy
import multiprocessing.connection
import sys
from typing import Any

import gymnasium
import torch
import torch.multiprocessing
from torch import nn
from ucx_replay.torch import ReplayBuffer, ReplayHandle, ReplayWriter

TASK = "CartPole-v1"
FIELDS = {
    "obs": ((4,), torch.float32),
    "action": ((), torch.int64),
    "reward": ((), torch.float32),
    "next_obs": ((4,), torch.float32),
    "terminated": ((), torch.bool),
}
NUM_COLLECTORS, ROUND_STEPS, ROUND_UPDATES, BATCH_SIZE = 2, 128, 128, 64
WARM_UP_ROUNDS, EXPLORING_ROUNDS, MAX_ROUNDS = 4, 25, 200
CAPACITY = MAX_ROUNDS * NUM_COLLECTORS * ROUND_STEPS
DISCOUNT, GOAL = 0.99, 300  # random play lasts about 22 steps

Batch = dict[str, torch.Tensor]
Pipe = multiprocessing.connection.Connection


def act(policy: nn.Module, obs: Any) -> int:
    with torch.no_grad():
        return int(policy(torch.as_tensor(obs)).argmax())


def collect(handle: ReplayHandle, policy: nn.Module, learner: Pipe, seed: int) -> None:
    torch.set_num_threads(1)
    env = gymnasium.make(TASK)
    obs, _ = env.reset(seed=seed)
    with ReplayWriter(handle) as writer:
        while (epsilon := learner.recv()) is not None:
            steps = []
            for _ in range(ROUND_STEPS):
                explores = env.np_random.random() < epsilon
                action = int(env.np_random.integers(2)) if explores else act(policy, obs)
                next_obs, reward, terminated, truncated, _ = env.step(action)
                steps.append((obs.tolist(), action, reward, next_obs.tolist(), terminated))
                obs = env.reset()[0] if terminated or truncated else next_obs

            rows = dict(zip(FIELDS, zip(*steps, strict=True), strict=True))
            wants_copy = learner.recv()
            writer.add(**rows)
            writer.flush()
            learner.send(rows if wants_copy else None)


class PlainBuffer:
    """The reference for --check: plain tensors, sampled as ReplayBuffer documents that it does."""

    def __init__(self, seed: int) -> None:
        self.table = {
            k: torch.empty((0, *shape), dtype=dtype) for k, (shape, dtype) in FIELDS.items()
        }
        self.generator = torch.Generator().manual_seed(seed)
        self.next: Batch | None = None
        self.num_checked = 0

    def add(self, rows: dict[str, Any]) -> None:
        for name, old in self.table.items():
            self.table[name] = torch.cat([old, torch.tensor(rows[name], dtype=old.dtype)])

    def draw(self) -> Batch:
        indices = torch.randint(len(self.table["obs"]), (BATCH_SIZE,), generator=self.generator)
        return {name: column[indices] for name, column in self.table.items()}

    def check(self, batch: Batch) -> None:
        expected, self.next = self.next or self.draw(), self.draw()
        for name in FIELDS:
            if batch[name].cpu().numpy().tobytes() != expected[name].numpy().tobytes():
                sys.exit(f"batch {self.num_checked} has another {name} than plain indexing gives")
        self.num_checked += 1


class Learner:
    def __init__(self, device: torch.device) -> None:
        layers = [nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)]
        self.policy = nn.Sequential(*layers).share_memory()  # the collectors' copy, on the CPU
        self.q = copy.deepcopy(self.policy).to(device)
        self.target = copy.deepcopy(self.q)
        self.optimizer = torch.optim.Adam(self.q.parameters(), lr=2e-3)

    def update(self, batch: Batch) -> None:
        with torch.no_grad():
            future = self.target(batch["next_obs"]).amax(1) * ~batch["terminated"]
        value = self.q(batch["obs"]).gather(1, batch["action"][:, None])[:, 0]
        loss = nn.functional.smooth_l1_loss(value, batch["reward"] + DISCOUNT * future)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def publish(self) -> None:
        self.target.load_state_dict(self.q.state_dict())
        self.policy.load_state_dict(self.q.state_dict())


def evaluate(policy: nn.Module, num_episodes: int = 5) -> float:
    env, num_steps = gymnasium.make(TASK), 0
    for episode in range(num_episodes):
        obs, is_over = env.reset(seed=1000 + episode)[0], False
        while not is_over:
            obs, _, terminated, truncated, _ = env.step(act(policy, obs))
            is_over = terminated or truncated
            num_steps += 1
    return num_steps / num_episodes


def train(
    buffer: ReplayBuffer, learner: Learner, pipes: list[Pipe], plain: PlainBuffer | None
) -> bool:
    for number in range(MAX_ROUNDS):
        for pipe in pipes:
            pipe.send(max(1 - number / EXPLORING_ROUNDS, 0.05))

        for _ in range(ROUND_UPDATES if number >= WARM_UP_ROUNDS else 0):
            batch = buffer.sample(BATCH_SIZE)
            learner.update(batch)
            if plain is not None:
                plain.check(batch)

        for pipe in pipes:
            pipe.send(plain is not None)
            rows = pipe.recv()
            if plain is not None:
                plain.add(rows)

        learner.publish()
        score = evaluate(learner.policy)
        print(f"{len(buffer):6} steps: an episode lasts {score:.0f}", flush=True)
        if score >= GOAL:
            return True
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="the default is the GPU, if there is one")
    parser.add_argument("--storage", choices=["host", "device"], default="host")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--check", action="store_true", help="compare batches with plain indexing")
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    plain = PlainBuffer(args.seed) if args.check else None
    context = torch.multiprocessing.get_context("spawn")
    with ReplayBuffer(
        FIELDS, CAPACITY, device=args.device, storage=args.storage, seed=args.seed
    ) as buffer:
        learner = Learner(buffer.device)
        pipes, collectors = [], []
        for number in range(NUM_COLLECTORS):
            ours, theirs = context.Pipe()
            arguments = (
                buffer.share(),
                learner.policy,
                theirs,
                NUM_COLLECTORS * args.seed + number,
            )
            collectors.append(context.Process(target=collect, args=arguments, daemon=True))
            collectors[-1].start()
            theirs.close()
            pipes.append(ours)

        has_learned = train(buffer, learner, pipes, plain)
        for pipe, collector in zip(pipes, collectors, strict=True):
            pipe.send(None)
            collector.join()

    print(f"It {'learned' if has_learned else 'did not learn'} to balance, on {buffer.device}")
    if plain is not None:
        print(f"All {plain.num_checked} batches equal those of plain indexing, bit for bit")
    return 0 if has_learned else 1


if __name__ == "__main__":
    sys.exit(main())
