"""ucx_replay.torchrl, in TorchRL's replay buffers."""

import copy
import multiprocessing

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture
def make(torchrl_data, device):
    from ucx_replay.torchrl import ReplayStorage

    def make_buffer(alpha=None, kind=torchrl_data.TensorDictReplayBuffer, **options):
        storage = ReplayStorage(50, device=device, alpha=alpha)
        return kind(storage=storage, **{"sampler": storage.sampler(0.5)} | options)

    return make_buffer


def steps(first, count):
    from tensordict import TensorDict

    n = torch.arange(first, first + count)
    pixels = [(n + k).byte()[:, None].expand(-1, 2000) for k in range(2)]
    later = {"pixels": pixels[1], "reward": n[:, None] / 2, "done": n[:, None] % 9 == 8}
    return TensorDict({"n": n, "pixels": pixels[0], "next": later, "episode": n // 9}, [count])


def assert_steps(batch):
    flat = batch.reshape(-1).cpu()
    expected = steps(0, 1000)[flat["n"]]
    torch.testing.assert_close(
        flat.select(*expected.keys(True, True)).to_dict(), expected.to_dict()
    )


def test_nested_steps_come_back_by_sample_and_by_index(make, torchrl_data, device):
    ours = make(batch_size=8)
    theirs = torchrl_data.TensorDictReplayBuffer(storage=torchrl_data.LazyTensorStorage(50))
    for turn in range(12):
        for buffer in ours, theirs:
            buffer.extend(steps(8 * turn, 7).to(device if buffer is ours else "cpu"))
            buffer.add(steps(8 * turn + 7, 1)[0])
        assert_steps(batch := ours.sample())
        assert (batch.device, len(ours)) == (device, len(theirs))
        assert torch.equal(batch["index"], batch["n"] % 50)
        for index in (
            3,
            slice(None),
            slice(1, 8, 2),
            [5, 0, 5],
            torch.tensor([[1], [2]]),
            len(ours) - 1,
        ):
            torch.testing.assert_close(ours[index].cpu().to_dict(), theirs[index].to_dict())

    with pytest.raises(IndexError, match="outside the 50 steps"):
        ours[50]
    with pytest.raises(NotImplementedError, match="only appends"):
        ours[3] = steps(0, 1)[0]
    ours.empty()
    ours.extend(steps(5, 1))
    assert ours.sample()["n"].tolist() == [5] * 8


def test_torchrls_own_samplers_transforms_and_plain_tensors(make, torchrl_data):
    buffer = make(sampler=torchrl_data.SliceSampler(slice_len=4, traj_key="episode"))
    buffer.extend(steps(0, 45))
    batch = buffer.sample(12)
    assert torch.equal(batch["pixels"][:, -1].long(), batch["n"])
    assert (batch["n"].view(3, 4).diff() == 1).all()

    buffer = make(sampler=torchrl_data.SamplerWithoutReplacement(), batch_size=10)
    buffer.extend(steps(0, 30))
    assert sorted(n for batch in buffer for n in batch["n"].tolist()) == list(range(30))

    buffer = make(kind=torchrl_data.ReplayBuffer, prefetch=2, batch_size=5, transform=lambda x: -x)
    buffer.extend(torch.arange(5))
    assert [sorted(buffer.sample().tolist()) for _ in range(3)] == [[-4, -3, -2, -1, 0]] * 3


def test_priorities_come_from_a_batchs_td_error(make):
    buffer = make(alpha=1.0)
    buffer.extend(steps(0, 40))
    buffer.extend(steps(40, 30))
    batch = buffer.sample(50)
    buffer.update_tensordict_priority(batch.set("td_error", 1.0 + 99 * (batch["n"] == 61)))
    batch = buffer.sample(149)
    assert (batch["n"] == 61).sum() in (99, 100, 101)
    torch.testing.assert_close(batch["priority_weight"], 1 - 0.9 * (batch["n"] == 61))


@pytest.mark.parametrize("way", ["dumps", "state_dict", "pickle"])
def test_a_checkpoint_resumes_the_buffer(make, way, tmp_path):
    buffer, resumed = make(alpha=0.7), make(alpha=0.7)
    buffer.extend(steps(0, 35))
    buffer.update_priority(torch.arange(35), torch.rand(35) * 3)
    buffer.sampler.beta = 0.9
    if way == "dumps":
        buffer.dumps(tmp_path)
        resumed.loads(tmp_path)
    elif way == "state_dict":
        resumed.load_state_dict(buffer.state_dict())
    else:
        resumed = copy.deepcopy(buffer)
    for each in buffer, resumed:
        each.extend(steps(35, 30))
    torch.testing.assert_close(resumed.sample(20).to_dict(), buffer.sample(20).to_dict())


@pytest.mark.parametrize("way", ["dumps", "state_dict"])
def test_further_batch_dimensions_are_kept(make, way, tmp_path):
    from tensordict import TensorDict

    data = steps(0, 12).reshape(3, 4)
    data["agents"] = TensorDict({"x": torch.rand(3, 4, 5, 2)}, [3, 4, 5])
    buffer, resumed = make(), make()
    for each in make(), buffer:
        buffer.extend(data[: 3 * (each is not buffer)].clone())
        if way == "dumps":
            each.dumps(tmp_path)
            resumed.loads(tmp_path)
        else:
            resumed.load_state_dict(each.state_dict())
        assert len(resumed) == len(each)
    assert resumed.sample(7)["agents"].shape == (7, 4, 5)
    assert resumed[1].shape == (4,)
    assert torch.equal(resumed[1]["agents", "x"].cpu(), data[1]["agents", "x"])


def test_a_refusal_names_its_cause_and_spoils_nothing(make, torchrl_data):
    buffer = make(kind=torchrl_data.ReplayBuffer)
    for data, cause in [
        ((torch.zeros(4, 2), torch.ones(4, 2)), "the data is a tuple"),
        (steps(0, 3).set_non_tensor("text", "hi"), "'text' is a NonTensor"),
        (steps(0, 3).set("n", torch.zeros(3, 7)), "shape"),
    ]:
        buffer.extend(steps(len(buffer), 2))
        with pytest.raises((TypeError, ValueError), match=cause):
            buffer.extend(data)
    buffer.extend(steps(6, 1))
    assert buffer[:]["n"].tolist() == list(range(7))

    buffer = make(alpha=1, sampler=None)
    buffer.extend(steps(0, 3))
    with pytest.raises(ValueError, match="own sampler"):
        buffer.sample(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_process_cannot_add_to_a_copy_of_its_own(make, capfd):
    child = multiprocessing.get_context("fork").Process(target=make().extend, args=[steps(0, 1)])
    child.start()
    child.join()
    assert "serves one process" in capfd.readouterr().err


def test_a_buffers_generator_fixes_the_draws(make):
    buffers = [make(generator=torch.Generator().manual_seed(seed)) for seed in (1, 1, 2)]
    draws = [[each.extend(steps(0, 50)), each.sample(9)["n"].tolist()][1] for each in buffers]
    assert draws[0] == draws[1] != draws[2]
