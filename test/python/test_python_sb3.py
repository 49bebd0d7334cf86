"""ucx_replay.sb3, against Stable-Baselines3's own buffers and in its algorithms."""

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
sb3 = pytest.importorskip("stable_baselines3")

from gymnasium import spaces  # noqa: E402
from stable_baselines3.common import buffers, envs  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from ucx_replay.sb3 import ReplayBuffer  # noqa: E402

IMAGE = spaces.Box(0, 255, (4, 36, 36), np.uint8)
OBSERVATIONS = {
    "vector": spaces.Box(-9, 9, (3,), np.float64),
    "discrete": spaces.Discrete(5),
    "binary": spaces.MultiBinary([2, 3]),
    "image": IMAGE,
    "dict": spaces.Dict(image=IMAGE, goal=spaces.Discrete(3), vector=spaces.Box(-9, 9, (2,))),
}


def draw(space, count):
    if isinstance(space, spaces.Dict):
        return {key: draw(part, count) for key, part in space.items()}
    return np.stack([space.sample() for _ in range(count)])


def assert_same_samples(ours, theirs, env=None):
    """Each step has an action of its own, by which the two batches are matched."""
    batch, expected = ours.sample(len(ours.replay), env), theirs.sample(100, env)
    rows = (expected.actions[:, None] == batch.actions).all(2).nonzero()[:, 1]
    assert type(batch) is type(expected)
    assert len(rows) == 100
    for actual, wanted in zip(tree_leaves(batch), tree_leaves(expected), strict=True):
        torch.testing.assert_close(None if actual is None else actual[rows], wanted)


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(
    ("kind", "n_steps"), [*((k, 1) for k in OBSERVATIONS), ("vector", 3), ("image", 4)]
)
def test_samples_hold_what_its_own_buffers_do(device, kind, n_steps, n_envs):
    space, actions, chance = (
        OBSERVATIONS[kind],
        spaces.Box(0, 999, (1,), np.float64),
        np.random.default_rng(0),
    )
    options = {"n_steps": n_steps, "gamma": 0.9} if n_steps > 1 else {}
    own = (
        buffers.NStepReplayBuffer
        if options
        else buffers.DictReplayBuffer
        if kind == "dict"
        else buffers.ReplayBuffer
    )
    pair = [cls(31, space, actions, device, n_envs, **options) for cls in (ReplayBuffer, own)]
    for time in range(45):
        ends = chance.integers(8, size=n_envs)
        step = draw(space, n_envs), draw(space, n_envs), np.arange(n_envs)[:, None] + 3.0 * time
        for buffer in pair:
            buffer.add(
                *step,
                np.sin(step[2][:, 0]),
                ends < 2,
                [{"TimeLimit.truncated": e == 1} for e in ends],
            )
        assert pair[0].size() == pair[1].size()
        assert_same_samples(*pair)


@pytest.mark.parametrize("n_steps", [1, 3])
def test_vec_normalize_and_time_limits_in_a_model(device, n_steps):
    models = []
    for options in [
        {
            "replay_buffer_class": ReplayBuffer,
            "replay_buffer_kwargs": {"n_steps": n_steps, "gamma": 0.99},
        },
        {"n_steps": n_steps},
    ]:
        env = make_vec_env("Pendulum-v1", 2, 0, env_kwargs={"max_episode_steps": 7})
        env = VecNormalize(env, clip_obs=1, clip_reward=0.3)
        models.append(sb3.TD3("MlpPolicy", env, seed=0, device=device, **options).learn(90))
    assert_same_samples(*(model.replay_buffer for model in models), env)


def test_n_steps_needs_gamma_and_an_action_may_be_a_matrix():
    box = spaces.Box(-9, 9, (2, 3))
    with pytest.raises(ValueError, match="gamma too"):
        ReplayBuffer(9, box, box, "cpu", n_steps=3)
    buffer, value = ReplayBuffer(9, box, box, "cpu"), draw(box, 1)
    buffer.add(value, value, value, np.ones(1), np.zeros(1), [{}])
    np.testing.assert_array_equal(buffer.sample(1).actions, value.reshape(1, 6))


def test_dict_observations_with_vec_normalize(device):
    env = make_vec_env(
        lambda: envs.SimpleMultiObsEnv(discrete_actions=False, channel_last=False), 2, 0
    )
    env = VecNormalize(env, norm_obs_keys=["vec"])
    model = sb3.SAC(
        "MultiInputPolicy", env, 1e-3, 200, 40, 4, replay_buffer_class=ReplayBuffer, device=device
    )
    buffer = model.learn(50).replay_buffer
    raw = buffer.replay.copy().sample(8)["obs"]
    expected = env.normalize_obs({key: value.cpu().numpy() for key, value in raw.items()})
    for key, value in buffer.sample(8, env).observations.items():
        np.testing.assert_array_equal(value.cpu().numpy(), expected[key], strict=True)


def test_a_model_and_its_buffer_are_saved_and_loaded(device, tmp_path):
    options = {"replay_buffer_class": ReplayBuffer, "optimize_memory_usage": True}
    model = sb3.DQN("MlpPolicy", "CartPole-v1", device="cpu", **options).learn(152)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = sb3.DQN.load(tmp_path / "model", model.get_env(), device)
    loaded.load_replay_buffer(tmp_path / "buffer")
    batch = loaded.replay_buffer.sample(50)
    assert batch.observations.device.type == device.type
    assert torch.equal(batch.observations.cpu(), model.replay_buffer.sample(50).observations)
    with pytest.warns(UserWarning, match="last trajectory"):
        assert loaded.learn(20).replay_buffer.size() == 172


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def learns(model, steps, goal):
    for _ in range(20):
        model.learn(steps, reset_num_timesteps=False)
        if evaluate_policy(model, make_vec_env(model.get_env().envs[0].spec.id, 1, 0), 3)[0] > goal:
            return True
    return False


def test_dqn_learns_cartpole(one_thread):
    """Random play lasts about 22 steps."""
    options = dict(learning_rate=2e-3, batch_size=64, train_freq=256, gradient_steps=128, seed=0)
    options |= dict(target_update_interval=10, policy_kwargs={"net_arch": [128, 128]}, device="cpu")
    assert learns(
        sb3.DQN("MlpPolicy", "CartPole-v1", replay_buffer_class=ReplayBuffer, **options), 2048, 150
    )


def test_sac_learns_pendulum(one_thread):
    """Random play earns about -1200."""
    options = dict(
        learning_rate=3e-3, batch_size=128, gamma=0.98, policy_kwargs={"net_arch": [64, 64]}, seed=0
    )
    assert learns(
        sb3.SAC(
            "MlpPolicy", "Pendulum-v1", replay_buffer_class=ReplayBuffer, device="cpu", **options
        ),
        1000,
        -400,
    )
