#!/usr/bin/env python3
"""Times Replay in a training loop against other buffers, and checks the batches of each.

It prints a JSON list in the format of ucx_replay_bench --json, with figures in calls a second,
or for the crowd in GB/s.
A peer that is not installed is left out: Stable-Baselines3, TorchRL or cpprb.
"""

import argparse
import contextlib
import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from bench_crowd import measure_crowd
from bench_peers import Batch, CpprbBuffer, NumpyBuffer, PlainBuffer, Sb3Buffer, TorchRlBuffer
from torch import nn
from ucx_replay.torch import Replay

WARM_UPS = 2
POISON = 0xA5
GAMMA = 0.99
# The floats of an observation and of an action, in a step of each size
WIDTHS = {168: (17, 6), 868: (98, 19), 1720: (199, 30)}
ODD_SIZE = 1001

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
IS_GPU = DEVICE.type == "cuda"

Result = dict[str, Any]


@dataclass
class Contender:
    call: Callable[[], Any]
    check: Callable[[Any], bool]
    calls: int = 100  # between two waits for the GPU


def synchronize() -> None:
    if IS_GPU:
        torch.cuda.synchronize()


def measure(case: str, repeats: int, **contenders: Callable[[], Contender]) -> Result:
    """The contenders take turns. The last result of each turn is checked, and then poisoned."""
    print(f"bench_replay.py: {case}", file=sys.stderr)
    ready: dict[str, Contender] = {}
    for who, make in contenders.items():
        try:
            ready[who] = make()
        except ImportError as error:
            print(f"bench_replay.py: {case} leaves out {who}: {error}", file=sys.stderr)

    rates: dict[str, list[float]] = {who: [] for who in ready}
    for _, (who, contender) in itertools.product(range(WARM_UPS + repeats), ready.items()):
        synchronize()
        start = time.perf_counter()
        for _ in range(contender.calls):
            result = contender.call()
        synchronize()
        rates[who].append(contender.calls / (time.perf_counter() - start))
        if not contender.check(result):
            sys.exit(f"bench_replay.py: WRONG BYTES: {who} in {case}")
        for tensor in result.values() if isinstance(result, dict) else ():
            tensor.reshape(-1).view(torch.uint8).fill_(POISON)

    name = torch.cuda.get_device_name() if IS_GPU else "host"
    medians = {who: float(f"{statistics.median(r[WARM_UPS:]):.4g}") for who, r in rates.items()}
    return {"case": case, "ours": None, "peer": None, "limit": None, "device": name} | medians


def limit(size: int) -> Contender:
    """The CPU never touches the source, since a GPU reads a core's cache more slowly."""
    expected = torch.randint(256, (size,), dtype=torch.uint8, device=DEVICE)
    source = torch.empty(size, dtype=torch.uint8, pin_memory=IS_GPU).copy_(expected)
    out = {"bytes": torch.empty_like(source, device=DEVICE)}

    def copy() -> Batch:
        out["bytes"].copy_(source, non_blocking=True)
        return out

    return Contender(copy, lambda batch: torch.equal(batch["bytes"], expected))


class Steps:
    """Random steps of five fields. A step's reward is its index, by which a batch is checked."""

    def __init__(self, size: int, count: int) -> None:
        def floats(width: int) -> torch.Tensor:
            return torch.rand(count, width, device=DEVICE)

        def odd_bytes(width: int) -> torch.Tensor:
            return torch.randint(256, (count, width), dtype=torch.uint8, device=DEVICE)

        random = odd_bytes if size == ODD_SIZE else floats
        obs, action = (487, 19) if size == ODD_SIZE else WIDTHS[size]
        self.count, self.size = count, size
        self.tensors = {
            "obs": random(obs),
            "action": random(action),
            "reward": torch.arange(count, dtype=torch.float32, device=DEVICE),
            "next_obs": random(obs),
            "terminated": (floats(1)[:, 0] < 0.01).float(),
        }
        self.arrays = {name: tensor.cpu().numpy() for name, tensor in self.tensors.items()}

    def step(self, index: int) -> dict[str, Any]:
        return {name: array[index] for name, array in self.arrays.items()}

    def replay(self, storage: Any = "host", alpha: float | None = None) -> Replay:
        replay = Replay(self.step(0), self.count, storage=storage, device=DEVICE, alpha=alpha)
        replay.extend(self.arrays)
        return replay

    def check(self, batch: Batch) -> bool:
        rows = batch["reward"].reshape(-1).long().clamp(0, self.count - 1)
        return all(
            torch.equal(batch[name].reshape(len(rows), -1), table[rows].reshape(len(rows), -1))
            for name, table in self.tensors.items()
        )


@functools.lru_cache(maxsize=1)
def steps_of(size: int, count: int) -> Steps:
    return Steps(size, count)


def step_add(args: argparse.Namespace) -> Iterator[Result]:
    steps = steps_of(168, args.capacity)
    some = [steps.step(index) for index in range(min(1000, args.capacity))]

    def adding(buffer: Any) -> Contender:
        turns = itertools.cycle(some)
        return Contender(
            lambda: buffer.add(next(turns)), lambda _: steps.check(buffer.sample(256)), 1000
        )

    yield measure(
        "step-add",
        args.repeats,
        ours=lambda: adding(steps.replay()),
        peer=lambda: adding(Sb3Buffer(steps.arrays, DEVICE)),
        ours_device=lambda: adding(steps.replay("device")),
    )


def sampling(
    case: str, size: int, count: int, storage: str = "host", reuses: bool = False
) -> Callable[[argparse.Namespace], Iterator[Result]]:
    def run(args: argparse.Namespace) -> Iterator[Result]:
        steps = steps_of(size, args.capacity)
        replay, plain = steps.replay(storage), PlainBuffer(steps.tensors)
        out = replay.sample(count) if reuses else None
        yield measure(
            case,
            args.repeats,
            ours=lambda: Contender(lambda: replay.sample(count, out=out), steps.check),
            peer=lambda: Contender(lambda: plain.sample(count), steps.check),
            limit=lambda: limit(size * count),
        )

    return run


def sample_priority(args: argparse.Namespace) -> Iterator[Result]:
    steps, count = steps_of(868, args.capacity), 4096
    errors = itertools.cycle(torch.rand(64, count, device=DEVICE) * 4)

    def learning(buffer: Any, calls: int) -> Contender:
        def call() -> Batch:
            batch: Batch = buffer.sample(count)
            buffer.update_priorities(batch["id"], next(errors))
            return batch

        return Contender(call, steps.check, calls)

    yield measure(
        "sample-priority",
        args.repeats,
        ours=lambda: learning(steps.replay(alpha=0.6), 100),
        peer=lambda: learning(TorchRlBuffer(steps.tensors, DEVICE, "cpu", alpha=0.6), 20),
        limit=lambda: limit(steps.size * count),
        ours_device=lambda: learning(steps.replay("device", alpha=0.6), 100),
        torchrl_device=lambda: learning(TorchRlBuffer(steps.tensors, DEVICE, DEVICE, 0.6), 20),
        ours_torchrl=lambda: learning(TorchRlBuffer(steps.tensors, DEVICE, None, 0.6), 100),
    )


class Video:
    """Endless random frames. A step's action is its time, by which a batch is checked."""

    LOOP, EPISODE = 30011, 997

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.frames = torch.randint(256, (self.LOOP, *shape), dtype=torch.uint8, device=DEVICE)
        self.array = torch.cat([self.frames, self.frames[:4]]).cpu().numpy()

    def at(self, times: torch.Tensor) -> torch.Tensor:
        return self.frames[times % self.LOOP]

    def atari_step(self, time: int) -> dict[str, Any]:
        first, is_last = time % self.LOOP, (time + 1) % self.EPISODE == 0
        stacks = self.array[first : first + 4], self.array[first + 1 : first + 5]
        action = np.array([time], np.float32)
        return dict(
            obs=stacks[0], action=action, reward=1.0, next_obs=stacks[1], terminated=is_last
        )

    def check_atari(self, batch: Batch) -> bool:
        times = batch["action"].long().reshape(-1, 1) + torch.arange(4, device=DEVICE)
        num_summed = batch["reward"].round().long().reshape(-1, 1)
        # Only cpprb has "done", and where that is set its next_obs is arbitrary
        rows = batch["done"].ravel() == 0 if "done" in batch else slice(None)
        return (
            torch.equal(batch["obs"], self.at(times))
            and torch.equal(batch["next_obs"][rows], self.at(times + num_summed)[rows])
            and num_summed.float().mean().item() > 2.8
        )


def sample_atari(args: argparse.Namespace) -> Iterator[Result]:
    video, count = Video((84, 84)), 512
    example = video.atari_step(0)
    # The peers store eight frames a step, so they get a tenth of the steps
    fewer = max(args.capacity // 10, 1000)

    def filled(buffer: Any, num_steps: int, calls: int, **options: Any) -> Contender:
        for moment in range(num_steps):
            buffer.add(video.atari_step(moment))
        return Contender(lambda: buffer.sample(count, **options), video.check_atari, calls)

    replay = Replay(example, args.capacity, storage="host", device=DEVICE, frame_stack=4)
    result = measure(
        "sample-atari",
        args.repeats,
        ours=lambda: filled(replay, args.capacity, 100, n_step=3, gamma=GAMMA),
        sb3=lambda: filled(Sb3Buffer.n_step(example, fewer, DEVICE, 3, GAMMA), fewer, 5),
        cpprb=lambda: filled(CpprbBuffer(example, fewer, DEVICE, 3, GAMMA), fewer, 5),
        limit=lambda: limit(count * 2 * example["obs"].nbytes),
    )
    result["peer"] = max(result.get("sb3", 0), result.get("cpprb", 0)) or None
    yield result | {"table_bytes": replay.nbytes}


def sample_sequence(args: argparse.Namespace) -> Iterator[Result]:
    video, count, length = Video((64, 64, 3)), 16, 64
    replay = Replay({"obs": video.array[0]}, args.capacity, storage="host", device=DEVICE)
    for first in range(0, args.capacity, video.LOOP):
        replay.extend(obs=video.array[: min(video.LOOP, args.capacity - first)])

    def check(batch: Batch) -> bool:
        times = batch["id"][:, None] + torch.arange(length, device=DEVICE)
        mask = times < args.capacity
        frames = video.at(times) * mask[..., None, None, None]
        return torch.equal(batch["mask"], mask) and torch.equal(batch["obs"], frames)

    def sample() -> Batch:
        return replay.sample(count, length=length, cross_episodes=True)

    yield measure(
        "sample-sequence",
        args.repeats,
        ours=lambda: Contender(sample, check),
        limit=lambda: limit(count * length * video.array[0].nbytes),
    )


def soft_actor_critic(obs_width: int, action_width: int) -> Callable[[Batch], None]:
    def network(inputs: int, outputs: int) -> nn.Module:
        layers = nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
        return nn.Sequential(*layers, nn.Linear(256, outputs)).to(DEVICE)

    actor = network(obs_width, 2 * action_width)
    critics, targets = (
        nn.ModuleList(network(obs_width + action_width, 1) for _ in range(2)) for _ in range(2)
    )
    optimizers = {
        net: torch.optim.Adam(net.parameters(), fused=True, capturable=IS_GPU)
        for net in (actor, critics)
    }

    def values(nets: nn.ModuleList, obs: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        return torch.cat([net(torch.cat([obs, action], 1)) for net in nets], 1)

    def soft_value(nets: nn.ModuleList, obs: torch.Tensor) -> torch.Tensor:
        mean, log_std = actor(obs).chunk(2, 1)
        noise, log_std = torch.randn_like(mean), log_std.clamp(-5, 2)
        action = (mean + noise * log_std.exp()).tanh()
        log_prob = (-noise.square() / 2 - log_std - (1.000001 - action.square()).log()).sum(1)
        value: torch.Tensor = values(nets, obs, action).amin(1) - 0.2 * log_prob
        return value

    def descend(net: nn.Module, loss: torch.Tensor) -> None:
        optimizers[net].zero_grad()
        loss.backward(inputs=list(net.parameters()))
        optimizers[net].step()

    def learn(batch: Batch) -> None:
        with torch.no_grad():
            later = (1 - batch["terminated"]) * soft_value(targets, batch["next_obs"])
            goal = batch["reward"].sin() + GAMMA * later
        errors = values(critics, batch["obs"], batch["action"]) - goal[:, None]
        descend(critics, errors.square().mean())
        descend(actor, -soft_value(critics, batch["obs"]).mean())
        with torch.no_grad():
            torch._foreach_lerp_(list(targets.parameters()), list(critics.parameters()), 0.005)

    return learn


def captured(step: Callable[[], Batch]) -> Callable[[], Batch]:
    if not IS_GPU:
        return step

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        batch = step()

    # The graph does not keep the step's tensors alive
    def replay(_step: Any = step) -> Batch:
        graph.replay()
        return batch

    return replay


def learner_graph(args: argparse.Namespace) -> Iterator[Result]:
    steps, count = steps_of(868, args.capacity), 4096
    torch.set_float32_matmul_precision("high")

    def learning(buffer: Any, is_in_graph: bool) -> Contender:
        learn, fixed = soft_actor_critic(*WIDTHS[868]), buffer.sample(count)
        # Each step is added again in its own place, so every batch can still be checked
        turns = itertools.cycle(range(steps.count))

        def step() -> Batch:
            batch: Batch = buffer.sample(count) if is_in_graph else fixed
            learn(batch)
            return batch

        def call() -> Batch:
            buffer.add(steps.step(next(turns)))
            for name, tensor in ({} if is_in_graph else buffer.sample(count)).items():
                fixed[name].copy_(tensor)
            return graph()

        graph = captured(step)
        return Contender(call, steps.check, 100 if is_in_graph else 20)

    yield measure(
        "learner-graph",
        args.repeats,
        ours=lambda: learning(steps.replay(), True),
        peer=lambda: learning(PlainBuffer(steps.tensors), True),
        ours_device=lambda: learning(steps.replay("device"), True),
        numpy=lambda: learning(NumpyBuffer(steps.arrays, DEVICE), False),
        torchrl=lambda: learning(TorchRlBuffer(steps.tensors, DEVICE, "cpu"), False),
    )


def crowd(args: argparse.Namespace) -> Iterator[Result]:
    rates = measure_crowd(args.capacity, args.repeats, WARM_UPS)
    yield {"case": "crowd/replay", "limit": None, "device": "host", **rates}


CASES = {
    "crowd": crowd,
    "step-add": step_add,
    "sample-small": sampling("sample-small", 168, 256),
    "sample-small-out": sampling("sample-small-out", 168, 256, reuses=True),
    "sample-medium": sampling("sample-medium", 868, 4096),
    "sample-priority": sample_priority,
    "learner-graph": learner_graph,
    "sample-large": sampling("sample-large", 1720, 32768),
    "sample-device": sampling("sample-device", 1720, 32768, "device"),
    "sample-odd": sampling("sample-odd", ODD_SIZE, 20011),
    "sample-odd-device": sampling("sample-odd-device", ODD_SIZE, 20011, "device"),
    "sample-atari": sample_atari,
    "sample-sequence": sample_sequence,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=str.lower, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--capacity", type=int, default=10**6, help="steps in a table (1000000)")
    parser.add_argument("--repeats", type=int, default=7, help="whose median is reported (7)")
    args = parser.parse_args()
    if not set(args.cases) <= CASES.keys():
        parser.error(f"the cases are {', '.join(CASES)}")
    if not 1000 <= args.capacity <= 2**24 or args.repeats < 1:
        parser.error("the capacity must be from 1000 to 16777216, and the repeats at least 1")

    # TorchRL logs to standard output
    with contextlib.redirect_stdout(sys.stderr):
        results = [result for case in args.cases or CASES for result in CASES[case](args)]
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
