"""Random environments, and a plain model of what a Replay must return for their steps."""

import numpy as np
import torch


def mapped(function, *trees):
    if isinstance(trees[0], dict):
        return {key: mapped(function, *(tree[key] for tree in trees)) for key in trees[0]}
    return function(*trees)


def stacked(steps):
    return mapped(lambda *values: np.stack(values), *steps)


def assert_same(batch, expected):
    def compare(tensor, array):
        assert tensor.is_contiguous()
        np.testing.assert_array_equal(tensor.cpu().numpy(), array, strict=True)

    assert batch.keys() == expected.keys()
    mapped(compare, batch, expected)


class Env:
    """Its observation has a small vector, a large one, and a stack of frames of an odd size."""

    STACK = 3

    def __init__(self, random, end_chance=0.15):
        self.random, self.end_chance = random, end_chance
        self.reset()

    def observe(self, frames):
        vector, wide = self.random.random(3, np.float32), self.random.random(130)
        return {"vector": vector, "pixels": {"stack": np.stack(frames)}, "wide": wide}

    def frame(self):
        return self.random.integers(256, size=(19, 21), dtype=np.uint8)

    def reset(self):
        first = self.frame()
        padding = [first, 0 * first, self.frame()][self.random.integers(3)]
        self.obs = self.observe([padding] * (self.STACK - 1) + [first])

    def step(self):
        # Some steps break the pattern, as with a vector environment's late reset
        if self.random.random() < 0.05:
            self.reset()
        obs, frames = self.obs, list(self.obs["pixels"]["stack"])
        self.obs = self.observe(
            frames[1:] + [self.frame() if self.random.random() < 0.9 else frames[-1]]
        )
        if self.random.random() < 0.05:
            self.reset()

        terminated, truncated = self.random.random(2) < self.end_chance / 2
        step = {
            "action": self.random.integers(-99, 99, 5, np.int16),
            "next_obs": dict(reversed(self.obs.items())),
            "obs": obs,
            "reward": self.random.integers(-8, 8, 2).astype(np.float32),
            "terminated": terminated,
            "truncated": np.float32(truncated),
            "odd": self.random.integers(256, size=37, dtype=np.uint8),
        }
        if terminated or truncated:
            self.reset()
        return step


class Model:
    """Keeps every step, by its id."""

    def __init__(self, capacity, alpha=None, eps=1e-8):
        self.capacity, self.alpha, self.eps = capacity, alpha, eps
        self.steps, self.following, self.last = [], {}, {}
        self.priorities, self.highest = [], 1.0

    @property
    def ids(self):
        return range(max(len(self.steps) - self.capacity, 0), len(self.steps))

    def add(self, env, step):
        if env in self.last:
            self.following[self.last[env]] = len(self.steps)
        self.last[env] = len(self.steps)
        self.steps.append(step)
        self.priorities.append(self.highest)
        return step

    def update(self, ids, priorities):
        for id_, priority in zip(ids, priorities, strict=True):
            if id_ in self.ids:
                self.priorities[id_] = abs(priority)
                self.highest = max(self.highest, abs(priority))

    def masses(self, ids):
        return (np.array([self.priorities[id_] for id_ in ids]) + self.eps) ** self.alpha

    def walk(self, id_, limit, crosses=False):
        steps = []
        while id_ is not None and len(steps) < limit:
            steps.append(step := self.steps[id_])
            has_ended = (step["terminated"] or step["truncated"]) and not crosses
            id_ = None if has_ended else self.following.get(id_)
        return steps

    def n_step(self, id_, n, gamma):
        steps = self.walk(id_, n)
        reward = sum(gamma**k * step["reward"].astype(float) for k, step in enumerate(steps))
        last = {name: steps[-1][name] for name in ("next_obs", "terminated", "truncated")}
        sums = {"reward": np.float32(reward), "discount": np.float32(gamma ** len(steps))}
        return steps[0] | last | sums

    def sequence(self, id_, length, crosses):
        steps = self.walk(id_, length, crosses)
        padding = [mapped(np.zeros_like, steps[0])] * (length - len(steps))
        return stacked(steps + padding) | {"mask": np.arange(length) < len(steps)}

    def check(self, batch, n_step=None, gamma=0.99, beta=0.4, length=None, cross_episodes=False):
        batch = dict(batch)
        ids = batch.pop("id").tolist()
        assert set(ids) <= set(self.ids)
        if self.alpha is not None:
            weights = (self.masses(ids) / self.masses(self.ids).min()) ** -beta
            torch.testing.assert_close(batch.pop("weight").cpu(), torch.tensor(weights).float())

        if length is not None:
            expected = [self.sequence(id_, length, cross_episodes) for id_ in ids]
        elif n_step is not None:
            expected = [self.n_step(id_, n_step, gamma) for id_ in ids]
        else:
            expected = [self.steps[id_] for id_ in ids]
        assert_same(batch, stacked(expected))
