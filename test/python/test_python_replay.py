"""ucx_replay.torch.Replay's draws, against a plain model and against other libraries."""

import contextlib
import io
import os

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

from replay_model import Env, Model, mapped, stacked  # noqa: E402
from ucx_replay.torch import Replay, Writer  # noqa: E402

SEEDS = range(int(os.environ.get("UCX_REPLAY_TEST_SEEDS", 8)))


def random_options(random):
    """A gamma of a half keeps the sums exact."""
    kinds = [
        {},
        {"n_step": int(random.integers(1, 20)), "gamma": 0.5},
        {"length": int(random.integers(1, 30)), "cross_episodes": bool(random.integers(2))},
    ]
    return kinds[random.integers(3)] | {"beta": random.random()}


def add_random_steps(random, model, adder, envs):
    count = int(random.choice([0, 1, 1, 1, 7, 40]))
    times = [stacked([model.add(env, env.step()) for env in envs]) for _ in range(count)]
    if count == 1:
        adder.add(times[0])
    else:
        adder.extend(stacked(times) if times and random.integers(2) else times)
    if isinstance(adder, Writer):
        adder.flush()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_mode_agrees_with_the_model(place, seed):
    random = np.random.default_rng(seed)
    capacity, alpha = [4, 37, 300, 1100][seed % 4], [None, 0.6, 1.0][seed % 3]
    model, counts = Model(capacity, alpha), random.integers(1, 5, 3).tolist()
    example, frame_stack = Env(random).step(), [Env.STACK, None][seed // 4 % 2]
    with contextlib.ExitStack() as stack:
        replay = Replay(example, capacity, counts[0], alpha=alpha, frame_stack=frame_stack, **place)
        adders = [replay, *(Writer(replay.share(), count) for count in counts[1:])]
        envs = {stack.enter_context(a): [Env(random) for _ in range(a.num_envs)] for a in adders}
        # The table has about 800 rows beyond its capacity
        while len(model.steps) < 2000 + capacity:
            adder = adders[random.integers(3)]
            add_random_steps(random, model, adder, envs[adder])
            assert len(replay) == len(model.ids)
            if not model.steps:
                continue

            options = random_options(random)
            model.check(replay.sample(int(random.integers(1, 12)), **options), **options)
            if alpha is not None and random.integers(2):
                ids = random.integers(max(model.ids[0] - 5, 0), len(model.steps), 20)
                priorities = random.normal(size=20).astype(np.float32) * 10 ** random.uniform(-3, 2)
                replay.update_priorities(ids, priorities)
                model.update(ids.tolist(), priorities.tolist())


def test_long_sequences_and_large_batches(place):
    random, model = np.random.default_rng(0), Model(1500)
    envs = [Env(random, end_chance=0.002) for _ in range(2)]
    replay = Replay(Env(random).step(), 1500, 2, frame_stack=Env.STACK, **place)
    replay.extend([stacked([model.add(env, env.step()) for env in envs]) for _ in range(800)])
    for count, options in [
        (5, {"length": 700, "cross_episodes": True}),
        (5, {"length": 513}),
        (9, {"n_step": 512, "gamma": 1.0}),
        (2003, {}),
    ]:
        model.check(replay.sample(count, **options), **options)


@pytest.mark.parametrize("storage", ["host", "device"])
@pytest.mark.parametrize("alpha", [None, 0.7])
def test_the_gpu_draws_what_the_host_does(cuda, storage, alpha):
    random = np.random.default_rng(1)
    envs = [Env(random) for _ in range(4)]
    pair = [
        Replay(envs[0].step(), 20011, 4, storage, device, 5, alpha, Env.STACK)
        for device in ("cpu", cuda)
    ]
    steps = stacked([stacked([env.step() for env in envs]) for _ in range(500)])
    for _ in range(25):
        options, count = random_options(random), int(random.choice([1, 33, 700]))
        errors = random.normal(size=count)
        batches = []
        for replay in pair:
            replay.extend(steps)
            batches.append(mapped(torch.Tensor.cpu, replay.sample(count, **options)))
            if alpha is not None:
                replay.update_priorities(batches[-1]["id"], errors)
        torch.testing.assert_close(*batches, rtol=1e-6, atol=0)


def numbered(count, place, **options):
    replay = Replay({"x": 0}, count, **place, **options)
    replay.extend(x=np.arange(count))
    return replay


def assert_follows(counts, masses):
    """A chi-squared test, at five standard deviations."""
    counts, masses = np.asarray(counts, float), np.asarray(masses, float)
    expected, freedom = masses / masses.sum() * counts.sum(), len(counts) - 1
    assert expected.min() > 10
    assert abs(((counts - expected) ** 2 / expected).sum() - freedom) < 5 * (2 * freedom) ** 0.5


def test_each_place_in_a_batch_is_a_uniform_draw(place):
    replay = numbered(101, place, seed=0)
    ids = torch.stack([replay.sample(37)["id"] for _ in range(4000)]).cpu().numpy()
    for position in 0, 1, 18, 36:
        assert_follows(np.bincount(ids[:, position], minlength=101), np.ones(101))
    # Neighbours come from different strata, and are otherwise unrelated
    pairs = ids[:, 0] // 26 * 4 + ids[:, 1] // 26
    sizes = np.bincount(np.arange(101) // 26)
    assert_follows(np.bincount(pairs), (np.outer(sizes, sizes) - np.diag(sizes) * 101 / 37).ravel())


def test_draws_follow_the_priorities_after_many_updates(place):
    """UCX_REPLAY_TEST_UPDATES=1e8 makes the long run."""
    capacity, random = 301, torch.Generator().manual_seed(0)
    replay, size = numbered(capacity, place, seed=0, alpha=1.0, eps=0), 100000
    for _ in range(int(float(os.environ.get("UCX_REPLAY_TEST_UPDATES", 2e6))) // size):
        ids = torch.randint(capacity, (size,), generator=random)
        replay.update_priorities(ids, 10 ** (24 * torch.rand(size, generator=random) - 12))

    priorities = 1e-9 * (1 + torch.arange(capacity) % 7) * (torch.arange(capacity) % 3 > 0)
    replay.update_priorities(torch.arange(capacity), priorities)
    ids = torch.cat([replay.sample(3)["id"] for _ in range(8000)]).cpu()
    counts = torch.bincount(ids, minlength=capacity)
    assert counts[priorities == 0].sum() == 0
    assert_follows(counts[priorities > 0], priorities[priorities > 0])


def test_new_steps_have_the_highest_priority_before_any_update(place):
    replay = numbered(40, place, seed=0, alpha=1.0)
    replay.update_priorities(range(40), [3.0] + [1.0] * 39)
    replay.extend(x=range(10))
    ids = torch.cat([replay.sample(1)["id"] for _ in range(4000)]).cpu()
    assert_follows(torch.bincount(ids - 10), [1] * 30 + [3] * 10)


def test_the_seed_follows_pytorchs(place):
    def draw(seed=None):
        return numbered(1000, place, seed=seed).sample(20)["id"].tolist()

    torch.manual_seed(3)
    first, second = draw(), draw()
    torch.manual_seed(3)
    assert draw() == first != second
    assert draw(7) == draw(np.int8(7)) != draw(8)


def test_n_step_agrees_with_stable_baselines3(place):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    box = pytest.importorskip("gymnasium.spaces").Box(0, 1, (1,))
    theirs = buffers.NStepReplayBuffer(60, box, box, "cpu", n_envs=3, n_steps=5, gamma=0.9)
    example = dict(obs=[0.0], next_obs=[0.0], reward=0.0, terminated=False, truncated=False)
    ours, random = Replay(example, 60, 3, **place), np.random.default_rng(0)
    for time in range(70):
        obs, reward = np.arange(3.0)[:, None] + 3 * time, random.normal(size=3)
        ends = random.integers(10, size=3)
        infos = [{"TimeLimit.truncated": end == 1} for end in ends]
        theirs.add(obs, obs + 0.5, obs, reward, ends < 2, infos)
        ours.add(
            obs=obs, next_obs=obs + 0.5, reward=reward, terminated=ends == 0, truncated=ends == 1
        )

        batch = mapped(torch.Tensor.cpu, ours.sample(len(ours), n_step=5, gamma=0.9))
        expected = theirs.sample(200)
        rows = batch["id"].argsort()[expected.observations[:, 0].long() - batch["id"].min()]
        for name, column in [
            ("obs", expected.observations),
            ("next_obs", expected.next_observations),
            ("reward", expected.rewards),
            ("terminated", expected.dones),
            ("discount", expected.discounts),
        ]:
            torch.testing.assert_close(batch[name][rows].float().ravel(), column.ravel())


def test_weights_agree_with_torchrl(place, torchrl_data):
    pytest.importorskip("torchrl", "0.13.3")  # earlier ones apply alpha twice to a new step
    data = torchrl_data
    theirs = data.ReplayBuffer(
        storage=data.LazyTensorStorage(50), sampler=data.PrioritizedSampler(50, 0.7, 0.5)
    )
    ours, random = Replay({"x": 0}, 50, alpha=0.7, **place), torch.Generator().manual_seed(0)
    for time in range(30):
        theirs.extend(steps := torch.arange(7) + 7 * time)
        ours.extend(x=steps)
        batch = mapped(torch.Tensor.cpu, ours.sample(1000, beta=0.5))
        weights = dict(zip(batch["x"].tolist(), batch["weight"].tolist(), strict=True))
        expected, info = theirs.sample(20, return_info=True)
        assert [weights[x] for x in expected.tolist()] == pytest.approx(
            info["priority_weight"].tolist(), rel=1e-5
        )

        # Rising, since TorchRL forgets the highest priority once that step's is changed
        ids, errors = batch["id"].unique()[-30::3], torch.rand(10, generator=random) + 0.3
        errors = torch.cat([errors[: len(ids) - 1], torch.tensor([2 + time / 10])])
        ours.update_priorities(ids, errors)
        theirs.update_priority(ids % 50, errors)


def test_a_batch_is_ordinary_tensors(place):
    random = np.random.default_rng(0)
    replay = Replay(step := Env(random).step(), 10, **place)
    replay.add(step)
    torch.save(batch := replay.sample(4), file := io.BytesIO())
    file.seek(0)
    torch.testing.assert_close(torch.load(file), batch)
    assert batch["reward"].untyped_storage().nbytes() == batch["reward"].nbytes
    double = torch.compile(lambda b: b["obs"]["wide"] * 2, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(double(batch), batch["obs"]["wide"] * 2)


def test_a_batch_passes_to_jax(place, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    replay = Replay({"x": np.float32([1, 2, 3])}, 5, **place)
    replay.add(x=[4, 5, 6])
    assert jax.dlpack.from_dlpack(replay.sample(2)["x"]).tolist() == [[4, 5, 6]] * 2


def test_refilling_a_batch_that_backward_needs_is_noticed(place):
    replay = Replay({"x": 0.0}, 8, **place)
    replay.extend(x=range(8))
    batch = replay.sample(4)
    loss = (batch["x"] * torch.ones(4, device=place["device"], requires_grad=True)).sum()
    assert replay.sample(4, out=batch) is batch
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("storage", ["host", "device"])
def test_a_graph_draws_afresh_and_sees_new_steps(cuda, storage):
    random, model = np.random.default_rng(0), Model(50, alpha=0.6)
    replay = Replay(Env(random).step(), 50, storage=storage, alpha=0.6, frame_stack=Env.STACK)
    beta, options = torch.tensor(0.0, device=cuda), {"n_step": 3, "gamma": 0.5}
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        batch = replay.sample(16, beta=beta, **options)
        replay.update_priorities(batch["id"], errors := batch["id"] % 5 + 0.5)

    adders, seen = {replay: Env(random), Writer(replay.share()): Env(random)}, set()
    for time in range(150):
        adder, env = list(adders.items())[time % 2]
        adder.add(model.add(env, env.step()))
        if adder is not replay:
            adder.flush()
        beta.fill_(time / 150)
        graph.replay()
        model.check(batch, beta=time / 150, **options)
        model.update(batch["id"].tolist(), errors.tolist())
        seen.update(batch["id"].tolist())
    assert len(seen) > 140


def test_a_graph_keeps_its_replay_and_reports_an_empty_one(cuda):
    replay = Replay({"x": 0}, 10, storage="host")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        batch = replay.sample(2)
    graph.replay()
    assert batch["id"].tolist() == [-1, -1]
    replay.add(x=5)
    with pytest.raises(ValueError, match="earlier batch has zeros"):
        replay.sample(1)
    del replay
    graph.replay()
    assert batch["x"].tolist() == [5, 5]


def test_steps_on_the_gpu_are_added_without_waiting(cuda):
    replay = Replay({"x": np.zeros(3, "f"), "terminated": False}, 64, 4, "device", alpha=1)
    steps = {"x": torch.rand(5, 4, 3, device=cuda), "terminated": np.zeros((5, 4), bool)}
    for cycles in 1, 10**9:  # a kernel's first launch may wait for the whole device
        torch.cuda._sleep(cycles)
        replay.extend(steps)
        batch = replay.sample(20)
        replay.update_priorities(batch["id"], batch["x"][:, 0].double())
    assert not torch.cuda.current_stream().query()
    assert torch.equal(batch["x"], steps["x"].view(20, 3)[batch["id"] % 20])


@pytest.mark.parametrize("storage", ["host", "device"])
def test_samples_and_graphs_may_overlap(cuda, storage):
    replay, graphs, batches = numbered(300000, {"storage": storage}), [], []
    for _ in range(2):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            batches.append(replay.sample(300000))
        graphs.append(graph)
    streams = [torch.cuda.Stream() for _ in range(4)]
    for turn in range(12):
        with torch.cuda.stream(streams[turn % 4]):
            if turn % 4 < 2:
                graphs[turn % 4].replay()
            else:
                batches.append(replay.sample(300000))
    torch.cuda.synchronize()
    for batch in batches:
        assert torch.equal(batch["x"].sort().values, torch.arange(300000, device=cuda))
    assert len({tuple(batch["x"][:9].tolist()) for batch in batches}) == len(batches)


def test_closing_waits_for_samples_on_any_stream(cuda):
    replay = numbered(100000, {"storage": "host"})
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        batch = replay.sample(1000)
    replay.close()
    torch.cuda.synchronize()
    assert torch.equal(batch["x"], batch["id"])


def test_frames_are_stored_once_and_as_they_come(place):
    frames = np.random.default_rng(0).integers(256, size=(104, 84, 84), dtype=np.uint8)
    example = {"obs": frames[:4], "next_obs": frames[:4], "truncated": False}
    replay = Replay(example, 20000, frame_stack=4, **place)
    assert place["storage"] == "device" or replay.nbytes < 35e6

    # Episodes of 100 steps, which start with a repeated frame
    stacks = frames[(np.arange(101)[:, None] + np.arange(-3, 1)).clip(0)]
    for _ in range(450):
        replay.extend(obs=stacks[:-1], next_obs=stacks[1:], truncated=np.arange(100) == 99)
    assert 20000 * 84 * 84 < replay.nbytes < 20000 * 7300 + 35e6
    batch = replay.sample(50)
    assert np.array_equal(batch["obs"].cpu(), stacks[batch["id"].cpu() % 100])


def test_get_gives_zeros_for_a_step_that_the_table_lacks(place):
    replay = Replay({"x": 0}, 10, **place)
    replay.extend(x=range(1, 100_001))
    batch = replay.get([0, 99_990, 99_999, 100_000, -5])
    assert batch["id"].tolist() == [-1, 99_990, 99_999, -1, -1]
    assert batch["x"].tolist() == [0, 99_991, 100_000, 0, 0]
