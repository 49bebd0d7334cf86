"""Collector processes that add to a Replay while it samples, and that stall or die."""

import itertools
import multiprocessing
import os
import pickle
import random
import signal
import sys
import time

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

from ucx_replay import ReplayError  # noqa: E402
from ucx_replay.torch import Replay, Writer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
WIDTH = 4000


def step_of(number):
    """Each word of a step follows from its number, which grows by one from step to step."""
    frames = np.repeat(number + np.arange(3, dtype=np.int64), WIDTH).reshape(3, WIDTH)
    return {"obs": frames[:2], "next_obs": frames[1:], "row": frames[0], "number": number}


def assert_whole(batch):
    numbers, mask = batch["number"], batch["mask"]
    times = torch.arange(mask.shape[1], device=mask.device)
    assert mask[:, 0].all()
    assert torch.equal(numbers, (numbers[:, :1] + times) * mask)
    frames = (numbers[..., None] + times[:3]) * mask[..., None]
    assert (batch["row"] == numbers[..., None]).all()
    assert (batch["obs"] == frames[..., :2, None]).all()
    assert (batch["next_obs"] == frames[..., 1:, None]).all()


def collect(handle, first):
    writer, step = Writer(handle), step_of(first)
    arrays = step["obs"].base
    for step["number"] in itertools.count(first):
        writer.add(step)
        arrays += 1


@pytest.fixture
def collectors():
    children = []

    def start(replay):
        children.append(FORK.Process(target=collect, args=(replay.share(), len(children) << 32)))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.join()


def wait_for_steps(replay, count, since=None):
    goal, deadline = (replay.num_added if since is None else since) + count, time.monotonic() + 60
    while replay.num_added < goal:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("alpha", [None, 1.0])
def test_no_batch_is_torn_while_collectors_add_stall_and_die(place, collectors, alpha):
    replay, chance = Replay(step_of(0), 24, frame_stack=2, alpha=alpha, **place), random.Random(0)
    children = [collectors(replay) for _ in range(4)]
    wait_for_steps(replay, 100)

    def sample():
        batch = replay.sample(16, length=3, cross_episodes=True)
        if alpha is not None:
            replay.update_priorities(batch["id"], torch.rand(16, device=replay.device))
        return batch

    # Half of the batches come from a graph, where there is a GPU
    graph = torch.cuda.CUDAGraph() if replay.device.type == "cuda" else None
    if graph is not None:
        with torch.cuda.graph(graph):
            fixed = sample()

    for _ in range(12):
        os.kill(children[1].pid, signal.SIGSTOP)
        children.pop(chance.randrange(2, 4)).kill()
        children.append(collectors(replay))
        for _ in range(20):
            wait_for_steps(replay, 1)
            assert_whole(sample())
            if graph is not None:
                graph.replay()
                assert_whole(fixed)
        os.kill(children[1].pid, signal.SIGCONT)


def test_the_rows_and_frames_of_dead_collectors_are_used_again(collectors):
    replay = Replay(step_of(0), 200, frame_stack=2, device="cpu")
    for _ in range(30):
        child = collectors(replay)
        wait_for_steps(replay, 20)
        child.kill()
        child.join()

    Writer(replay.share()).close()  # by now the owner's thread has seen them go
    for number in range(600):
        replay.add(step_of(number))
    batch = replay.sample(200)
    assert sorted(batch["number"].tolist()) == list(range(400, 600))
    assert replay.nbytes < 2 * 8 * WIDTH * 260


def test_steps_that_dead_collectors_never_wrote_do_not_spoil_priorities(place):
    """The ids that they had reserved get the highest priority, like any new step."""
    replay = Replay({"x": np.zeros(2000, "u1")}, 100000, alpha=1, eps=0, **place)

    def flood(handle):
        writer, steps = Writer(handle), np.ones((500, 2000), "u1")
        for _ in range(20):
            writer.extend(x=steps)
        time.sleep(60)

    for _ in range(8):
        before = replay.num_added
        (child := FORK.Process(target=flood, args=[replay.share()])).start()
        wait_for_steps(replay, 100, before)
        child.kill()
        child.join()

    time.sleep(0.1)
    ids = replay.sample(4 * len(replay))["id"].unique()
    replay.update_priorities(ids, 1e-20)
    # Each update lowers holes to the mean mass, which includes their own. To fall below 1e-12
    # takes them about 8 to 25 updates, depending on where the collectors died.
    for _ in range(200):
        replay.update_priorities(ids[:1], 1e-12)
        batch = replay.sample(20)
        assert batch["x"].all()
    assert (batch["id"] == ids[0]).sum() >= 19


def test_a_graph_sees_steps_that_need_new_pins(cuda, collectors):
    replay = Replay(step_of(0), 20000, storage="host", frame_stack=2)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        batch = replay.sample(64, length=3, cross_episodes=True)
    child = collectors(replay)
    wait_for_steps(replay, 5000)
    child.kill()
    time.sleep(0.5)
    graph.replay()
    assert_whole(batch)
    assert batch["id"].max() > 4500


def test_a_writer_takes_more_steps_than_the_table_holds(place):
    replay = Replay({"x": np.zeros(100, "f")}, 1000, **place)
    with Writer(pickle.loads(pickle.dumps(replay.share()))) as writer:
        writer.extend(x=np.arange(100000).repeat(100).reshape(-1, 100))
    assert sorted(replay.sample(1000)["x"][:, 99].tolist()) == list(range(99000, 100000))


OWNER = """
import pickle, sys, time
from ucx_replay.torch import Replay
replay = Replay({"x": 0}, 100, device=sys.argv[1], storage=sys.argv[2])
print(pickle.dumps(replay.share()).hex(), flush=True)
time.sleep(600)
"""


def test_a_writer_notices_a_stopped_or_dead_owner(start, place):
    owner = start([sys.executable, "-W", "ignore", "-c", OWNER, *place.values()])
    handle = pickle.loads(bytes.fromhex(owner.stdout.readline()))
    writer = Writer(handle)
    owner.send_signal(signal.SIGSTOP)
    os.waitpid(owner.pid, os.WUNTRACED)
    writer.add(x=1)
    with pytest.raises(TimeoutError):
        Writer(handle, patience=0.1)

    owner.kill()
    owner.wait()
    time.sleep(0.1)
    with pytest.raises(ReplayError, match="cannot add"):
        writer.add(x=2)
    with pytest.raises(ReplayError, match="cannot reach"):
        Writer(handle)
    writer.close()


def test_a_forked_child_is_told_to_open_a_writer():
    replay = Replay({"x": 0}, 10, device="cpu")
    writer = Writer(replay.share())

    def child():
        for call in lambda: replay.add(x=1), lambda: replay.sample(1), lambda: writer.add(x=1):
            with pytest.raises(ValueError, match="parent process's"):
                call()
        writer.close()
        replay.close()

    (process := FORK.Process(target=child)).start()
    process.join()
    writer.add(x=2)
    assert (process.exitcode, replay.sample(1)["x"].item()) == (0, 2)
