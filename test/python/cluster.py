"""The programs of test_python_cluster.py, which also run in other network namespaces."""

import itertools
import os
import pickle
import random
import signal
import sys
import time

import numpy as np
import torch
from ucx_replay.torch import Replay, Writer

EXAMPLE = {"number": 0, "row": np.zeros(300, np.int64)}


def steps(first, count):
    numbers = np.arange(first, first + count)
    return {"number": numbers, "row": numbers[:, None] * 3 + np.arange(300)}


def check(batch):
    """Each row follows from its number, and a sequence's numbers grow by one."""
    numbers, mask = batch["number"], batch["mask"]
    columns = torch.arange(300, device=mask.device)
    assert torch.equal(numbers, (numbers[:, :1] + columns[: mask.shape[1]]) * mask)
    assert torch.equal(batch["row"], (numbers[..., None] * 3 + columns) * mask[..., None])
    return set((numbers[:, 0] >> 40).tolist())


def collect(handle, identity):
    writer, chance, number = Writer(handle), random.Random(identity), identity << 40
    while True:
        writer.extend(steps(number, count := chance.choice([1, 1, 30, 700])))
        number += count
        time.sleep(0.002)


def collectors(handle, first, seconds):
    """Keeps eight going, and kills or stalls one of them every so often."""
    identities, chance, children = itertools.count(int(first)), random.Random(0), []
    deadline = time.monotonic() + float(seconds)
    while time.monotonic() < deadline:
        while len(children) < 8:
            identity = next(identities)
            if (child := os.fork()) == 0:
                try:
                    collect(handle, identity)
                finally:
                    os._exit(1)
            children.append(child)
        time.sleep(0.25)
        os.kill(children[0], chance.choice([signal.SIGSTOP, signal.SIGCONT]))
        os.kill(victim := children.pop(chance.randrange(4)), signal.SIGKILL)
        assert os.waitpid(victim, 0)[1] == signal.SIGKILL
    for child in children:
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL


def learn(replay, seconds):
    seen, deadline = set(), time.monotonic() + float(seconds)
    while time.monotonic() < deadline:
        if len(replay) > 0:
            seen |= check(batch := replay.sample(64, length=4, cross_episodes=True))
            replay.update_priorities(batch["id"], torch.rand(64))
        time.sleep(0.002)
    print("collectors", *sorted(seen), flush=True)


def owner(seconds, storage="host"):
    replay = Replay(EXAMPLE, 20000, storage=storage, alpha=0.5)
    print(pickle.dumps(replay.share(remote=True)).hex(), flush=True)
    learn(replay, seconds)
    for _ in sys.stdin:
        pass


def ddp():
    """Under torchrun. Each rank learns y = 2x, and makes one step of its own far likelier."""
    torch.distributed.init_process_group("gloo")
    rank, handles = torch.distributed.get_rank(), [None]
    torch.manual_seed(0)
    if rank == 0:
        replay = Replay({"x": [0.0], "y": [0.0]}, 1000, storage="host", alpha=1)
        replay.extend(x=(x := np.linspace(-1, 1, 1000)), y=2 * x)
        handles = [replay.share()]
    torch.distributed.broadcast_object_list(handles)
    replay = replay if rank == 0 else Replay.attach(handles[0])

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).to(replay.device))
    optimizer, first = torch.optim.SGD(model.parameters(), 0.3), replay.sample(5)["id"].tolist()
    for _ in range(60):
        batch = replay.sample(32)
        optimizer.zero_grad()
        (model(batch["x"]) - batch["y"]).square().mean().backward()
        optimizer.step()
        replay.update_priorities(batch["id"], 1)
    torch.distributed.barrier()
    replay.update_priorities([], [])
    replay.sample(1)["id"].cpu()
    torch.distributed.barrier()
    replay.update_priorities([100 + rank], [1e6])
    replay.sample(1)["id"].cpu()
    torch.distributed.barrier()
    replay.update_priorities([], [])
    likely = replay.sample(100)["id"].bincount().topk(2).indices.sort().values.tolist()
    sys.stdout.write(f"slope {model.module.weight.item():.1f} likely {likely} first {first}\n")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    role, *arguments = sys.argv[1:]
    if role in ("collectors", "learner"):
        handle = pickle.loads(bytes.fromhex(arguments.pop(0)))
    if role == "learner":
        learn(Replay.attach(handle), *arguments)
    elif role == "collectors":
        collectors(handle, *arguments)
    else:
        {"owner": owner, "ddp": ddp}[role](*arguments)
