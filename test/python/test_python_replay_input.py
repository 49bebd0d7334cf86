"""What users give to Replay and ReplayBuffer: other dtypes and containers, and mistakes."""

import collections
import os
import threading
import time
import types
from multiprocessing.reduction import ForkingPickler

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

from ucx_replay.torch import Replay, ReplayBuffer, ReplayWriter, Writer  # noqa: E402

PAIR = [1, 0]
FORMS = {
    "list": lambda: PAIR,
    "tuple of floats": lambda: (1.0, 0.0),
    "bools": lambda: [True, np.False_],
    "float64": lambda: np.array(PAIR, float),
    "uint64": lambda: np.array(PAIR, np.uint64),
    "big-endian": lambda: np.array(PAIR, ">f4"),
    "reversed view": lambda: np.array([0, 1], np.float32)[::-1],
    "read-only": lambda: np.frombuffer(bytes(PAIR), np.uint8),
    "tensor with a gradient": lambda: torch.tensor([1.0, 0.0], requires_grad=True),
    "strided tensor": lambda: torch.tensor([1, 7, 0])[::2],
    "bfloat16": lambda: torch.tensor(PAIR).bfloat16(),
    "list of tensors": lambda: [torch.tensor(1), torch.tensor(0)],
    "list of arrays": lambda: [np.array(1), np.array(0)],
    "mixed list": lambda: [1.0, torch.tensor(0.0, requires_grad=True)],
    "reversed axis of one": lambda: np.array([PAIR], np.float32)[::-1],
    "range": lambda: range(1, -1, -1),
    "deque": lambda: collections.deque(PAIR),
}
DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.int64, torch.bool]


def stored(value, dtype, device):
    """Yields what each of the two buffers keeps of a pair of numbers."""
    with Replay({"x": torch.zeros(2, dtype=dtype)}, 2, device=device) as replay:
        yield lambda: (replay.add(x=value), replay.sample(1)["x"][0])[1]
        yield lambda: (replay.extend(x=[value] * 2), replay.sample(1)["x"][0])[1]
    with ReplayBuffer({"x": (2, dtype)}, 1, device=device) as buffer:
        yield lambda: (buffer.add(x=value), buffer.sample(1)["x"][0])[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_same_numbers_is_stored_alike(device, form):
    for dtype in DTYPES:
        for store in stored(FORMS[form](), dtype, device):
            assert torch.equal(store().cpu(), torch.tensor(PAIR).to(dtype))


@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (0.5, torch.uint8),
        (300, torch.uint8),
        (-1, torch.uint8),
        (float("nan"), torch.int64),
        (2.0**63, torch.int64),
        (2**31, torch.int32),
        (2, torch.bool),
        (1e39, torch.float32),
        (70000, torch.float16),
        (1e39, torch.bfloat16),
        (1j, torch.float32),
    ],
)
def test_a_cast_that_changes_the_meaning_is_refused(device, number, dtype):
    array = np.array([0, number])
    for value in (
        [0, number],
        [torch.tensor(0.0), number],
        array,
        torch.from_numpy(array).to(device),
    ):
        for store in stored(value, dtype, device):
            with pytest.raises(ValueError, match=r"^x has dtype .* does not fit"):
                store()


def test_single_numbers_of_any_kind(place):
    replay = Replay({"reward": 0, "terminated": False, "action": 0}, 1, **place)
    for reward in (
        -1.5,
        np.float64(-1.5),
        np.array([-1.5]),
        torch.tensor(-1.5, device=replay.device),
    ):
        for done in True, 1, np.True_, 1.0:
            replay.add(
                types.MappingProxyType({"reward": reward, "terminated": done, "action": 3.0})
            )
            batch = replay.sample(1)
            assert [batch[name].item() for name in list(batch)[:3]] == [-1.5, True, 3]
    replay.add(reward=float("inf"), terminated=False, action=0)
    assert replay.sample(1)["reward"].item() == float("inf")
    with pytest.raises(TypeError, match="reward .* does not fit"):
        replay.add(reward=1e39, terminated=False, action=0)


def test_a_mixed_list_keeps_each_number():
    example = {"real": np.zeros(2), "whole": np.zeros(2, np.uint64), "info": {}}
    replay = Replay(example, 1, device="cpu")
    replay.add(real=[torch.tensor(1.0), 0.1], whole=[2**63 + 1, 5], info={})
    batch = replay.sample(1)
    assert (batch["real"].tolist(), batch["whole"].tolist()) == ([[1, 0.1]], [[2**63 + 1, 5]])


def test_lists_of_dicts_at_any_depth():
    replay = Replay({"obs": {"a": 0}}, 8, num_envs=2, device="cpu")
    replay.add([{"obs": {"a": 0}}, {"obs": {"a": 1}}])
    replay.add(obs=[{"a": 2}, {"a": 3}])
    replay.extend({"obs": {"a": [n, n + 1]}} for n in (4, 6))
    batch = replay.sample(8)
    assert torch.equal(batch["obs"]["a"], batch["id"])


def test_no_end_of_an_episode_goes_unseen():
    step = {"reward": 1.0, "next_obs": 0, "terminated": False}
    replay = Replay(step | {"done": False}, 2, device="cpu")
    replay.extend([step | {"done": True}] * 2)
    assert replay.sample(2, n_step=2)["reward"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="whether truncation ends an episode"):
        Replay(step | {"truncation": False}, 2).sample(1, n_step=2)


def test_frames_that_will_not_fit_are_foreseen(capfd):
    capacity = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**18 // 6
    stack = np.zeros((8, 2**18), np.uint8)
    replay = Replay({"obs": stack}, capacity, device="cpu", frame_stack=8)
    for time_ in range(130):
        stack[:, :2] = [[time_, depth] for depth in range(8)]
        replay.add(obs=stack)
    assert "steps have 8.0 new frames each" in capfd.readouterr().out


def test_a_list_of_arrays_is_about_as_quick_as_their_stack():
    """Converting number by number would take a thousand times as long."""
    frames = [np.zeros((4, 84, 84), np.uint8) for _ in range(32)]
    replay = Replay({"obs": frames[0]}, 64, device="cpu")
    buffer = ReplayBuffer({"obs": (frames[0].shape, torch.uint8)}, 64, device="cpu")

    def seconds(add, make):
        times = []
        for _ in range(5):
            start = time.thread_time()
            add(obs=make())
            times.append(time.thread_time() - start)
        return min(times) + 1e-3

    for add in replay.extend, buffer.add:
        stack = seconds(add, lambda: np.stack(frames))
        assert seconds(add, lambda: frames) < 10 * stack
        assert seconds(add, lambda: list(map(torch.from_numpy, frames))) < 10 * stack


def test_an_empty_add_changes_nothing(place):
    replay = Replay({"x": np.zeros(3)}, 4, num_envs=2, **place)
    for adder in replay, Writer(replay.share()):
        adder.add()
        adder.add({})
        adder.add(x=[])
        adder.extend([])
        adder.extend(x=np.zeros((0, 2, 3)))
    assert len(replay) == 0
    with ReplayBuffer({"x": (3, torch.int8)}, 4) as buffer:
        buffer.add()
        buffer.add(x=[])
        assert len(buffer) == 0


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u4", "u8", ">i8"])
def test_any_integer_type_of_index(device, dtype):
    indices = np.array([1, 2], dtype)[::-1]
    with ReplayBuffer({"x": ((), torch.int64)}, 4, device=device) as buffer:
        buffer.add(x=[5, 6, 7])
        assert buffer.sample(indices=indices)["x"].tolist() == [7, 6]
    replay = Replay({"x": 0}, 4, device=device, alpha=1, eps=0)
    replay.extend(x=[5, 6, 7])
    replay.update_priorities(indices, 0)
    assert replay.sample(np.dtype(dtype).type(3))["x"].tolist() == [5] * 3


def test_a_replay_buffer_takes_any_number_of_rows(device):
    rows = np.arange(1003).repeat(50).reshape(-1, 50)
    with ReplayBuffer({"x": (50, torch.int64)}, 100, device=device) as buffer:
        buffer.add(x=rows[:251])
        with ReplayWriter(buffer.share(), window=3000) as writer:
            writer.add(x=rows[251:])
        assert buffer.sample(indices=range(100))["x"][:, 0].tolist() == [
            1000,
            1001,
            1002,
            *range(903, 1000),
        ]


def test_names_may_be_changed_and_nested():
    example = {"o": [0.0], "next": {"o": [0.0], "r": 0, "done": False}, "id": 0, "discount": 0.0}
    names = {"obs": "o", "next_obs": ("next", "o"), "reward": ("next", "r")}
    names |= {"terminated": ("next", "done"), "id": "index", "discount": ("next", "gamma")}
    replay = Replay(example, 4, names=names, device="cpu")
    later = {"o": [1, 2, 3], "r": [1, 10, 100], "done": [0, 1, 0]}
    replay.extend({"o": [0, 1, 2], "next": later, "id": [7, 8, 9], "discount": [0, 0, 0]})
    batch = replay.sample(3, n_step=3, gamma=0.5)
    order = batch["index"].argsort()
    assert {name: value[order].ravel().tolist() for name, value in batch["next"].items()} == {
        "o": [2, 2, 3],
        "r": [6, 10, 100],
        "done": [True, True, False],
        "gamma": [0.25, 0.5, 0.5],
    }


STEP = {"obs": np.zeros(2, "f"), "reward": 0.0, "done": False}
MISTAKES = [
    (TypeError, "lacks done and has dome", lambda r: r.add(obs=[0, 0], reward=0, dome=False)),
    (TypeError, "obs is {", lambda r: r.add(STEP, obs={"x": 1})),
    (TypeError, "a step is a tuple", lambda r: r.add((1, 2, 3))),
    (TypeError, "obs is None", lambda r: r.add(STEP, obs=None)),
    (TypeError, "obs is 'ab'", lambda r: r.add(STEP, obs="ab")),
    (TypeError, "obs makes no array", lambda r: r.add(STEP, obs=[[1], [2, 3]])),
    (
        ValueError,
        r"obs has shape \(3,\), and must have \(2,\)$",
        lambda r: r.add(STEP, obs=[0] * 3),
    ),
    (ValueError, "use extend", lambda r: r.add(STEP, obs=np.zeros((5, 2)))),
    (ValueError, r"must have \(steps, 2\)", lambda r: r.extend(STEP)),
    (ValueError, "reward has 1 steps", lambda r: r.extend(obs=np.eye(2), reward=[0], done=[0, 0])),
    (ValueError, "batch_size is 0", lambda r: r.sample(0)),
    (TypeError, "batch_size is 2.0", lambda r: r.sample(2.0)),
    (ValueError, "n_step is 513", lambda r: r.sample(1, n_step=513)),
    (ValueError, "n_step needs a field called next_obs", lambda r: r.sample(1, n_step=2)),
    (ValueError, "called terminated or", lambda r: Replay({"x": 0}, 1).sample(1, length=2)),
    (ValueError, "not both", lambda r: r.sample(1, n_step=2, length=2)),
    (ValueError, "gamma is nan", lambda r: r.sample(1, gamma=float("nan"))),
    (ValueError, "beta is -1", lambda r: r.sample(1, beta=-1.0)),
    (ValueError, r"out's obs is \(2, 2\)", lambda r: r.sample(1, out=r.sample(2))),
    (TypeError, "out has no tensor obs", lambda r: r.sample(1, out={})),
    (ValueError, "one priority for each", lambda r: r.update_priorities([0], [1, 2])),
    (TypeError, "ids has dtype float64", lambda r: r.update_priorities([0.5], [1])),
    (TypeError, "only a copy", ForkingPickler.dumps),
    (TypeError, "Writer\\(handle\\)", lambda r: ReplayWriter(r.share())),
    (ValueError, "num_envs is 5", lambda r: Writer(r.share(), 5)),
    (ValueError, "is empty", lambda r: Replay(STEP, 1).sample(1)),
    (ValueError, "no priorities", lambda r: Replay(STEP, 1).update_priorities([0], [1])),
    (ValueError, "capacity is 0", lambda r: Replay(STEP, 0)),
    (ValueError, "storage is 'disk'", lambda r: Replay(STEP, 1, storage="disk")),
    (
        ValueError,
        "first axis",
        lambda r: Replay({"obs": np.eye(84)[..., None] + [0] * 4}, 1, frame_stack=4),
    ),
    (ValueError, "be a stack", lambda r: Replay({"obs": np.eye(84)}, 1, frame_stack=4)),
    (ValueError, "obs is a tuple", lambda r: Replay({"obs": (1, 2, 3)}, 3, num_envs=3)),
    (ValueError, "also the batch's id", lambda r: Replay({"id": 0}, 1)),
    (ValueError, "example lacks", lambda r: Replay(STEP, 1, names={"terminated": "dome"})),
    (ValueError, "holds nothing", lambda r: Replay({"x": []}, 1)),
    (TypeError, "example's x is 'a'", lambda r: Replay({"x": "a"}, 1)),
    (MemoryError, "need about 16.* GB, and", lambda r: Replay({"x": np.zeros(1000)}, 2e9)),
]


def test_names_what_is_wrong_and_goes_on(place):
    replay = Replay(
        STEP, 4, alpha=1, device=f" {place['device'].upper()}", storage=place["storage"].title()
    )
    replay.add(STEP)
    for error, text, mistake in MISTAKES:
        with pytest.raises(error, match=text):
            mistake(replay)

    def update_and_sample(id_, priority):
        replay.update_priorities([id_], [priority])
        if replay.device.type == "cuda":
            torch.cuda.synchronize()
        replay.sample(1)

    with pytest.raises(IndexError, match="no step has had"):
        update_and_sample(1, 1)
    with pytest.raises(ValueError, match="NaN"):
        update_and_sample(0, float("nan"))
    assert (len(replay), replay.sample(1)["weight"].item()) == (1, 1)


def test_a_table_that_the_gpu_cannot_hold_is_refused_with_the_sizes(cuda):
    with pytest.raises(MemoryError, match="need about 1000.* GB, and cuda:0 has .* free"):
        Replay({"x": np.zeros(10**6, "u1")}, 10**6, storage="device")
    assert Replay({"x": 0}, 10).storage == "device"


def test_closing_during_other_threads_calls(place):
    replay, errors = Replay({"x": np.zeros(10000)}, 100, **place), []
    replay.add(x=np.zeros(10000))

    def repeat(call):
        try:
            while True:
                call()
        except ValueError as error:
            errors.append(str(error))

    calls = lambda: replay.sample(50), lambda: replay.extend(x=np.ones((50, 10000))), replay.__len__
    threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    time.sleep(0.1)
    replay.close()
    for thread in threads:
        thread.join()
    assert ["closed" in error for error in errors] == [True] * 3
