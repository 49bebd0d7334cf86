"""ucx_replay.torch.ReplayBuffer, against plain indexing."""

import multiprocessing
import random

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

from ucx_replay.torch import ReplayBuffer, ReplayWriter  # noqa: E402

FIELDS = {
    "done": ((), torch.bool),
    "frame": ((3, 3), torch.uint8),
    "obs": (5, torch.float32),
    "half": ((1,), torch.bfloat16),
    "action": ((), torch.int64),
}
SMALL = {"obs": ((2,), torch.float32), "action": ((), torch.int32)}
storages = pytest.mark.parametrize("storage", ["host", "device"])


def random_rows(count):
    return {
        "done": torch.rand(count) < 0.5,
        "frame": torch.randint(256, (count, 3, 3), dtype=torch.uint8),
        "obs": torch.randn(5, count).T,
        "half": torch.randn(count, 1).bfloat16(),
        "action": torch.randint(2**62, (count,)),
    }


class Model:
    def __init__(self, capacity, seed, prefetch):
        self.table, self.capacity, self.added = random_rows(capacity), capacity, 0
        self.generator = torch.Generator().manual_seed(seed)
        self.prefetch, self.next = prefetch, None

    def __len__(self):
        return min(self.added, self.capacity)

    def add(self, rows):
        places = (self.added + torch.arange(len(rows["done"]))) % self.capacity
        self.added += len(places)
        for name, column in self.table.items():
            column[places] = rows[name]

    def index(self, indices):
        return {name: column[indices] for name, column in self.table.items()}

    def draw(self, n):
        return self.index(torch.randint(len(self), (n,), generator=self.generator))

    def sample(self, n):
        batch = self.next if self.next and len(self.next["done"]) == n else self.draw(n)
        self.next = self.draw(n) if self.prefetch else None
        return batch


@storages
@pytest.mark.parametrize("seed", range(4))
def test_batches_equal_plain_indexing_and_stay_valid(device, storage, seed):
    chance, prefetch, pairs = random.Random(seed), seed > 0, []
    torch.manual_seed(seed)
    model = Model(50, seed, prefetch)
    with ReplayBuffer(
        FIELDS, 50, device=device, storage=storage, seed=seed, prefetch=prefetch
    ) as buffer:
        for _ in range(60):
            rows = random_rows(chance.randint(1, 20))
            model.add(rows)
            given = {k: v.to(chance.choice([device, "cpu"])) for k, v in rows.items()}
            buffer.add(**given)
            given["action"].zero_()
            assert len(buffer) == len(model)

            if chance.random() < 0.3:
                indices = torch.randint(len(model), (7,))
                batch = buffer.sample(indices=indices.to(chance.choice([device, "cpu"])))
                pairs.append((batch, model.index(indices)))
            else:
                n = chance.choice([16, 16, 16, 1])
                pairs.append((buffer.sample(n), model.sample(n)))

    for batch, expected in pairs:
        assert list(batch) == list(FIELDS)
        for name, value in batch.items():
            assert (value.device, value.dtype) == (device, expected[name].dtype)
            assert torch.equal(value.cpu(), expected[name])


def test_takes_single_rows_of_arrays_and_numbers(device):
    with ReplayBuffer(SMALL, 4, device=f" {str(device).upper()}", storage=" Host ") as buffer:
        buffer.add(obs=np.array([2, 1], np.float32)[::-1], action=7)
        buffer.add(obs=[[3, 4.5], [5, 6]], action=np.array([8, 9], np.int32))
        buffer.add(obs=torch.zeros(0, 2), action=torch.zeros(0, dtype=torch.int32))
        batch = buffer.sample(indices=[2, 0, 1])
        assert batch["obs"].tolist() == [[5, 6], [1, 2], [3, 4.5]]
        assert batch["action"].tolist() == [9, 7, 8]


def test_a_change_to_one_field_leaves_the_gradients_of_another(device):
    weight = torch.ones(2, device=device, requires_grad=True)
    with ReplayBuffer(SMALL, 1, device=device) as buffer:
        buffer.add(obs=[3.0, 4.0], action=1)
        batch = buffer.sample(1)
    loss = (batch["obs"] * weight).sum()
    batch["action"].mul_(2)
    loss.backward()
    assert weight.grad.tolist() == [3, 4]


ROW = {"obs": [0.0, 0.0], "action": 1}
MISTAKES = [
    (TypeError, "action has dtype float64", lambda b: b.add(**ROW | {"action": 0.5})),
    (TypeError, "action .* does not fit", lambda b: b.add(**ROW | {"action": 2**40})),
    (TypeError, "obs is 'ab'", lambda b: b.add(obs="ab", action=1)),
    (ValueError, r"obs has shape \(3,\)", lambda b: b.add(obs=torch.zeros(3), action=1)),
    (ValueError, "obs is on meta", lambda b: b.add(obs=torch.zeros(2, device="meta"), action=1)),
    (ValueError, "action has 2 rows", lambda b: b.add(**ROW | {"action": [1, 2]})),
    (TypeError, "^action: give exactly", lambda b: b.add(obs=[0.0, 0.0])),
    (TypeError, "^extra: give exactly", lambda b: b.add(**ROW, extra=1)),
    (ValueError, "n is 0", lambda b: b.sample(0)),
    (TypeError, "n or indices", lambda b: b.sample()),
    (IndexError, "indices has 1", lambda b: b.sample(indices=[1])),
    (IndexError, "indices", lambda b: b.sample(indices=[-1])),
    (TypeError, "indices has dtype", lambda b: b.sample(indices=[0.0])),
    (ValueError, "indices has shape", lambda b: b.sample(indices=[[0]])),
    (ValueError, "storage is 'disk'", lambda b: ReplayBuffer(SMALL, 1, storage="disk")),
    (ValueError, "device is 'tpu'", lambda b: ReplayBuffer(SMALL, 1, device="tpu")),
    (TypeError, "x has dtype", lambda b: ReplayBuffer({"x": ((), torch.uint8)}, 1).add(x=-1)),
    (ValueError, "capacity is 0", lambda b: ReplayBuffer(SMALL, 0)),
    (TypeError, r"fields\['x'\]", lambda b: ReplayBuffer({"x": (3, "float32")}, 1)),
]


def test_names_the_argument_that_is_wrong(device):
    with ReplayBuffer(SMALL, 4, device=device) as buffer:
        with pytest.raises(ValueError, match="the buffer is empty"):
            buffer.sample(1)
        buffer.add(**ROW)
        for error, text, mistake in MISTAKES:
            with pytest.raises(error, match=text):
                mistake(buffer)
        assert len(buffer) == 1
        buffer.sample(1)

    for use in [lambda: buffer.sample(1), lambda: buffer.add(**ROW)]:
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_bad_index_on_the_gpu_is_raised_by_a_later_call(cuda):
    with ReplayBuffer(SMALL, 4, device=cuda) as buffer:
        buffer.add(**ROW)

        def use():
            buffer.sample(indices=torch.tensor([4], device=cuda))
            torch.cuda.synchronize()
            buffer.sample(1)

        with pytest.raises(IndexError, match="indices"):
            use()
        assert buffer.sample(1)["action"].item() == 1


def overwrite(handle, width):
    with ReplayWriter(handle) as writer:
        for stamp in range(1, 301):
            rows = np.full((24, width), stamp, np.int32)
            writer.add(first=rows, last=rows)


@storages
@pytest.mark.filterwarnings("ignore:.*fork")
def test_no_batch_holds_a_half_overwritten_row(device, storage):
    width = 4096
    fields = {"first": (width, torch.int32), "last": (width, torch.int32)}
    with ReplayBuffer(fields, 32, device=device, storage=storage) as buffer:
        zeros = torch.zeros(32, width, dtype=torch.int32)
        buffer.add(first=zeros, last=zeros)
        context = multiprocessing.get_context("spawn")
        child = context.Process(target=overwrite, args=[buffer.share(), width])
        child.start()
        stamps = set()
        while child.is_alive():
            rows = torch.cat(list(buffer.sample(32).values()), 1)
            assert (rows == rows[:, :1]).all()
            stamps.update(rows[:, 0].tolist())

        assert child.exitcode == 0
        assert len(stamps) > 3
        assert buffer.sample(indices=range(32))["last"].max() == 300
