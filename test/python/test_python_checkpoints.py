"""Saving and loading a Replay."""

import copy
import io
import multiprocessing
import os
import pickle
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

from replay_model import Env, Model, mapped, stacked  # noqa: E402
from test_python_replay import random_options  # noqa: E402
from test_python_replay_writers import (  # noqa: E402, F401
    assert_whole,
    collectors,
    step_of,
    wait_for_steps,
)
from ucx_replay.torch import CheckpointError, Replay, _checkpoint  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
VERSION_1 = Path(__file__).with_name("checkpoint_v1.safetensors")


def through_a_file(replay, path, **place):
    replay.save(path)
    return Replay.load(path, **place)


def through_torch_save(replay, path, **place):
    torch.save(replay.state_dict(), file := io.BytesIO())
    return Replay.load(torch.load(io.BytesIO(file.getvalue()), weights_only=True), **place)


WAYS = [
    through_a_file,
    through_torch_save,
    lambda replay, path, **place: pickle.loads(pickle.dumps(replay)),
    lambda replay, path, **place: copy.deepcopy(replay),
]


@pytest.mark.parametrize("seed", range(4))
def test_a_resumed_run_draws_what_the_unbroken_one_does(place, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(_checkpoint, "_BLOCK_SIZE", 20000)
    chance, capacity, alpha = (
        np.random.default_rng(seed),
        [30, 301][seed % 2],
        [None, 0.6][seed // 2],
    )
    envs, model = [Env(chance) for _ in range(3)], Model(capacity, alpha)
    example = Env(chance).step()
    unbroken = Replay(example, capacity, 3, seed=seed, alpha=alpha, frame_stack=Env.STACK, **place)
    resumed = Replay(example, capacity, 3, alpha=alpha, frame_stack=Env.STACK, **place)
    resumed.load_state_dict(unbroken.state_dict())
    for turn in range(24):
        times = [
            stacked([model.add(e, e.step()) for e in envs]) for _ in range(chance.integers(1, 40))
        ]
        options, errors, batches = random_options(chance), chance.normal(size=9).astype("f"), []
        for replay in unbroken, resumed:
            replay.extend(times)
            batches.append(mapped(torch.Tensor.cpu, replay.sample(9, **options)))
            if alpha is not None and turn % 3:
                replay.update_priorities(batches[-1]["id"], errors)

        model.check(batches[1], **options)
        torch.testing.assert_close(*batches, rtol=1e-6, atol=0)
        if alpha is not None and turn % 3:
            model.update(batches[0]["id"].tolist(), errors.tolist())
        # Each turn may move it between the CPU and the GPU too
        where = place if turn % 8 else {"device": "cpu"}
        resumed = WAYS[turn % 4](resumed, tmp_path / "new" / "replay", **where)
        assert (len(resumed), resumed.num_added) == (len(unbroken), unbroken.num_added)


def test_a_graph_resumes_its_draws(cuda, tmp_path):
    def captured(replay):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            batch = replay.sample(20)
        return lambda: graph.replay() or batch["id"].tolist()

    replay = Replay({"x": 0}, 1000)
    replay.extend(x=range(1000))
    first = (draw := captured(replay))()
    assert captured(through_a_file(replay, tmp_path / "replay"))() == draw() != first
    with pytest.raises(ValueError, match="captured"):
        replay.load_state_dict(replay.state_dict())


def test_episodes_go_on_unless_told_otherwise():
    replay = Replay(step := {"reward": 1.0, "next_obs": 0, "done": False}, 4, device="cpu")
    replay.add(step)
    for continues, reward in (True, 2), (False, 1):
        loaded = Replay.load(replay.state_dict(), device="cpu", continue_episodes=continues)
        loaded.add(step)
        assert loaded.get([0, 7], n_step=2, gamma=1)["reward"].tolist() == [reward, 0]


def version_1_contents():
    """The calls that made the stored file. Never change them, nor that file."""
    frames = (np.arange(12 * 512).reshape(12, 512) * np.arange(1, 13)[:, None] % 251).astype("u1")
    step = {"obs": frames[:2], "next_obs": frames[:2], "reward": 0.0, "terminated": False}
    replay = Replay(step | {"info": {"n": 0}}, 6, 1, "host", "cpu", 1, 0.5, 2)
    for n in range(9):
        stacks = {"obs": frames[n : n + 2], "next_obs": frames[n + 1 : n + 3]}
        replay.add(stacks, reward=n, terminated=n == 5, info={"n": -n})
        if n == 6:
            replay.update_priorities([3, 4], [9, 0.25])
    replay.sample(1)
    return replay


def test_a_file_of_version_1_loads_whole(place):
    loaded, expected = Replay.load(VERSION_1, **place), version_1_contents()
    batch = mapped(torch.Tensor.cpu, loaded.get(range(3, 9), n_step=2, gamma=0.5, beta=1))
    torch.testing.assert_close(batch, expected.get(range(3, 9), n_step=2, gamma=0.5, beta=1))
    assert batch["reward"].tolist() == [5, 6.5, 5, 9.5, 11, 8]
    assert batch["weight"].tolist() == pytest.approx([1 / 6, 1, 0.5, 0.5, 1 / 6, 1 / 6])
    assert loaded.sample(8)["id"].tolist() == expected.sample(8)["id"].tolist()


def test_safetensors_opens_a_checkpoint(tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file
    (replay := version_1_contents()).save(tmp_path / "replay")
    tensors, batch = load_file(tmp_path / "replay"), replay.get(range(3, 9))
    assert torch.equal(tensors["steps/info.n"], batch["info"]["n"])
    assert tensors["frames/obs"].shape == (8, 512)
    assert torch.equal(
        tensors["frames/obs"][tensors["steps/next_obs"].long() - 1], batch["next_obs"]
    )


def test_any_damage_is_refused_with_its_cause(tmp_path):
    whole, path, chance = VERSION_1.read_bytes(), tmp_path / "replay", random.Random(0)
    header_end = 8 + int.from_bytes(whole[:8], "little")

    def assert_refused(content, cause):
        path.write_bytes(content)
        with pytest.raises(CheckpointError, match=cause):
            Replay.load(path, device="cpu")

    for at in [*range(0, header_end + 200, 3), *chance.sample(range(len(whole)), 50)]:
        assert_refused(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], str(path))
    assert_refused(whole[:-1] + b"?", "steps 0 to 5 fail their checksum")
    assert_refused(whole[:-1], "is cut short")
    assert_refused(whole[:100], "is cut short")
    assert_refused(whole + b"\0", "bytes after its end")
    assert_refused(b"", "not a safetensors file")
    assert_refused(pickle.dumps(list(range(99))), "not a safetensors file")
    assert_refused(whole.replace(b'"version": "1"', b'"version": "2"'), "version 2 .* upgrade")


def test_a_checkpoint_for_other_fields_is_refused():
    saved = Replay({"a": 0.0, "b": [1, 2]}, 4).state_dict()
    Replay({"b": [1, 2], "a": 0.0}, 4).load_state_dict(saved)
    with pytest.raises(CheckpointError, match=r"b is \(2,\) of torch.int64, not \(3,\) of"):
        Replay.load(saved, example={"a": 0.0, "b": [1, 2, 3]})
    with pytest.raises(CheckpointError, match="capacity is 4, not 5; .*c is missing"):
        Replay({"a": 0.0, "c": 0}, 5).load_state_dict(saved)


def filled(number):
    replay = Replay({"x": np.zeros(1000, "i4")}, 500, device="cpu")
    replay.extend(x=np.full((500, 1000), number, "i4"))
    return replay


def test_a_hundred_kills_during_saves_lose_no_checkpoint(tmp_path):
    def save_for_good(number, ready):
        replay = filled(number)
        ready.set()
        while True:
            replay.save(path)

    path, fork, chance, seen = (
        tmp_path / "replay",
        multiprocessing.get_context("fork"),
        random.Random(0),
        set(),
    )
    first, began = filled(0), time.monotonic()
    first.save(path)
    longest_life = max(0.03, 2 * (time.monotonic() - began))  # on a slow disk too, some saves end
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for number in range(1, 101):
        (child := fork.Process(target=save_for_good, args=(number, ready := fork.Event()))).start()
        assert ready.wait(60)
        time.sleep(chance.random() * longest_life)
        child.kill()
        child.join()
        [found] = Replay.load(path, device="cpu").sample(500)["x"].unique().tolist()
        assert found in (number, max(seen, default=0))
        seen.add(found)
    torch.set_num_threads(threads)
    assert len(seen) > 1
    filled(0).save(path)
    assert os.listdir(tmp_path) == ["replay"]


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    filled(1).save(path := tmp_path / "replay")
    replay, limits = filled(2), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            replay.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, before)
    assert os.listdir(tmp_path) == ["replay"]
    assert Replay.load(path).sample(500)["x"].unique().tolist() == [1]


def test_saving_while_collectors_add_keeps_only_whole_steps(place, collectors, tmp_path):  # noqa: F811
    replay, outcomes = Replay(step_of(0), 1500, frame_stack=2, alpha=1, **place), []
    children = [collectors(replay) for _ in range(2)]
    wait_for_steps(replay, 1600)
    for attempt in range(8):
        # They run for a part of each save
        for child in children:
            os.kill(child.pid, signal.SIGCONT)
        stop = threading.Timer(
            0.004 * attempt, lambda: [os.kill(c.pid, signal.SIGSTOP) for c in children]
        )
        stop.start()
        try:
            loaded = through_a_file(replay, tmp_path / "replay", **place)
        except RuntimeError as error:
            outcomes.append("collectors overwrote" in str(error))
        else:
            assert_whole(batch := loaded.sample(300, length=3, cross_episodes=True))
            outcomes.append(len(batch["id"].unique()) > 200 and "saved")
        stop.join()
    assert all(outcomes)
    assert "saved" in outcomes


def test_a_long_save_shows_progress(tmp_path, capsys, monkeypatch):
    filled(0).save(tmp_path / "replay")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(_checkpoint, "_QUIET_SECONDS", 0)
    filled(0).save(tmp_path / "replay")
    assert capsys.readouterr().err.endswith("replay: 100%\n")


def test_a_program_can_save_as_it_exits(run, tmp_path):
    program = "import atexit, sys, ucx_replay.torch as t\n"
    program += "replay = t.Replay({'x': 0}, 9, device='cpu'); replay.extend(x=range(5))\n"
    run(
        [
            sys.executable,
            "-c",
            f"{program}atexit.register(replay.save, sys.argv[1])",
            tmp_path / "f",
        ]
    )
    assert len(Replay.load(tmp_path / "f")) == 5


def test_a_signals_handler_can_save_during_a_save(tmp_path, monkeypatch):
    replay, path, real = Replay({"x": 0}, 9, device="cpu"), tmp_path / "f", os.fsync
    replay.extend(x=range(5))

    def interrupt(file):
        monkeypatch.setattr(os, "fsync", real)
        replay.save(path)
        assert len(Replay.load(path)) == 5

    monkeypatch.setattr(os, "fsync", interrupt)
    replay.save(path)
    assert os.listdir(tmp_path) == ["f"]


def test_a_path_may_be_bytes_and_a_file_keeps_its_mode(tmp_path):
    replay, path = Replay({"x": 0}, 9, device="cpu"), tmp_path / "f"
    path.touch(0o600)
    replay.save(bytes(path))
    assert (path.stat().st_mode & 0o777, Replay.load(bytes(path)).capacity) == (0o600, 9)
    with pytest.raises(IsADirectoryError, match="not a file"):
        replay.save(f"{tmp_path}/new/")
