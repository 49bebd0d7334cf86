"""Several learners of one Replay, and collectors that reach it over a network."""

import dataclasses
import multiprocessing
import pickle
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

import cluster  # noqa: E402
from ucx_replay import ReplayError  # noqa: E402
from ucx_replay.torch import Replay, Writer  # noqa: E402

PROGRAM = [sys.executable, "-W", "ignore", Path(cluster.__file__)]


def test_learners_have_their_own_draws_and_share_steps_and_priorities(device):
    owner = Replay({"x": 0}, 100, storage="host", device=device, alpha=1, eps=0)
    owner.extend(x=range(50))
    owner.update_priorities([7], [4])
    learners = [owner, *(Replay.attach(owner.share(), device=d) for d in (device, "cpu"))]
    assert len({tuple(each.sample(30)["x"].tolist()) for each in learners}) == 3

    for turn in range(30):
        learners[turn % 3].extend(x=range(50 + 3 * turn, 53 + 3 * turn))
        learners[turn % 3].update_priorities([48 + 3 * turn, 0], [turn + 0.5, 1])
        for each in learners:
            each.update_priorities([], [])
            each.sample(1)["id"].cpu()
    weights = [each.get(range(40, 140), beta=1)["weight"].cpu() for each in learners]
    assert (1 / weights[0][8:96:3] / 2).tolist() == pytest.approx(np.arange(30) + 0.5)
    torch.testing.assert_close(weights[1][8:96:3], weights[0][8:96:3])
    torch.testing.assert_close(weights[2][8:96:3], weights[0][8:96:3])

    owner.close()
    assert learners[1].get([139])["x"].item() == 139


def test_a_late_learner_starts_from_the_priorities_so_far(device):
    owner = Replay({"x": 0}, 10, storage="host", device=device, alpha=1, eps=0)
    owner.extend(x=range(10))
    owner.update_priorities(range(10), np.eye(10)[3])
    owner.sample(1)["id"].cpu()
    for _ in range(20):
        with Replay.attach(owner.share(), device=device) as late:
            assert late.sample(5)["x"].tolist() == [3] * 5


def test_a_new_learner_takes_in_just_what_the_owner_has_not(device):
    owner = Replay({"x": 0}, 4, storage="host", device=device, alpha=1, eps=0)
    owner.extend(x=range(4))
    first = Replay.attach(owner.share(), device=device)
    for learner, ids, priorities in (first, [0], [8]), (owner, [0], [2]), (first, [1], [4]):
        learner.update_priorities(ids, priorities)
        learner.sample(1)["id"].cpu()
    second = Replay.attach(owner.share(), device=device)
    first.close()
    time.sleep(0.2)  # so that the third gets the first one's journal
    for learner in second, Replay.attach(owner.share(), device=device), owner:
        learner.update_priorities([2], [1])
        assert (1 / learner.get([0, 1, 2], beta=1)["weight"]).tolist() == pytest.approx([2, 4, 1])
    with pytest.raises(ValueError, match="only the Replay's owner"):
        second.share(remote=True)


def test_attaching_says_why_it_cannot(cuda):
    with (
        Replay({"x": 0}, 1, storage="device") as replay,
        pytest.raises(ReplayError, match="'host'"),
    ):
        Replay.attach(replay.share())
    replay = Replay({"x": 0}, 1, storage="host", alpha=1)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        replay.sample(1)
    with pytest.raises(ReplayError, match="attach before"):
        Replay.attach(replay.share())


def test_two_learners_under_torchrun_with_ddp(run):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    output = run([*torchrun, *local, cluster.__file__, "ddp"], GLOO_SOCKET_IFNAME="lo")
    assert len(set(re.findall(r"slope 2.0 likely \[100, 101\] first (.*)", output))) == 2, output


def from_afar(handle, damage=lambda text: text):
    """Hides the local socket, so that a writer takes the way through UCP."""
    local, rest = handle.text.split()
    return dataclasses.replace(handle, text=f"{local[:-16]}{0:016} {damage(rest)}")


def test_a_remote_writers_steps_arrive_in_order(place, capfd):
    replay = Replay(cluster.EXAMPLE, 5000, **place)
    handle, first = from_afar(replay.share(remote=True)), 0
    assert handle.text.split()[1][:32] not in repr(handle)
    per_message = (256 << 10) // sum(value.nbytes for value in cluster.steps(0, 1).values())
    with Writer(handle) as writer:
        for count in 1, 0, 3000, 1, 1, per_message, per_message + 1, 9000:
            writer.extend(cluster.steps(first, count))
            writer.flush()
            assert replay.num_added == (first := first + count)
        cluster.check(batch := replay.sample(5000, length=2, cross_episodes=True))
        assert torch.equal(batch["number"][:, 0], batch["id"])

        replay.close()
        with pytest.raises(ReplayError, match="cannot"):  # noqa: PT012
            writer.extend(cluster.steps(0, 3000))
            writer.flush(30)
    assert "not removed" not in capfd.readouterr().out


def test_the_two_ends_may_have_other_settings_of_tcp(monkeypatch):
    replay = Replay(cluster.EXAMPLE, 5000, device="cpu")
    monkeypatch.setenv("UCX_TCP_RX_SEG_SIZE", "8k")
    handle = from_afar(replay.share(remote=True))
    for way in "RX", "TX":
        monkeypatch.setenv(f"UCX_TCP_{way}_SEG_SIZE", "1m")
    with Writer(handle) as writer:
        writer.extend(cluster.steps(0, 5000))
        writer.flush(30)
    assert replay.num_added == 5000
    cluster.check(replay.sample(5000, length=2, cross_episodes=True))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_remote_writer_notices_the_close_of_an_owner_that_has_forked():
    replay = Replay(cluster.EXAMPLE, 5000, device="cpu")
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True)
    with Writer(from_afar(replay.share(remote=True))) as writer:
        child.start()
        replay.close()
        with pytest.raises(ReplayError, match="cannot"):  # noqa: PT012
            writer.extend(cluster.steps(0, 1))
            writer.flush(10)
    child.kill()


def test_small_adds_that_pile_up_take_little_of_the_owners_memory(start):
    owner = start([*PROGRAM, "owner", "0"])
    handle = pickle.loads(bytes.fromhex(owner.stdout.readline()))

    def mapped_mib():
        status = Path(f"/proc/{owner.pid}/status").read_text()
        return int(re.search(r"VmSize:\s*(\d+)", status)[1]) >> 10

    with Writer(from_afar(handle)) as writer:
        writer.extend(cluster.steps(0, 1))
        writer.flush(30)
        before = mapped_mib()
        owner.send_signal(signal.SIGSTOP)
        for number in range(1, 20):
            writer.extend(cluster.steps(number, 1))
        owner.send_signal(signal.SIGCONT)
        writer.flush(30)
        assert mapped_mib() - before < 16


def test_a_remote_writer_gives_up_on_an_owner_that_never_answers(start, namespaces):
    near, far = namespaces
    settings = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "cable"}
    handle = start([*near, *PROGRAM, "owner", "60"], **settings).stdout.readline().strip()
    nowhere = "ip neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:99 dev cable"
    subprocess.run([*far, *nowhere.split()], check=True)
    opener = "import pickle, sys, ucx_replay.torch as t\n"
    opener += "t.Writer(pickle.loads(bytes.fromhex(sys.argv[1])), patience=0.5)"
    writer = start([*far, sys.executable, "-c", opener, handle], **settings)
    assert "TimeoutError" in writer.communicate(timeout=40)[0]


def test_nothing_is_added_unless_the_owner_allows_it_and_the_secret_is_right(capfd):
    replay = Replay(cluster.EXAMPLE, 10, device="cpu")
    assert " " not in replay.share().text
    handle = replay.share(remote=True)
    with pytest.raises(TimeoutError):
        Writer(from_afar(handle, lambda text: "01"[text[0] == "0"] + text[1:]), patience=0.5)
    assert "lacks this sampler's handle" in capfd.readouterr().out
    with pytest.raises(ReplayError, match="cannot reach"):
        Writer(from_afar(handle, lambda text: text[:31]))

    larger = dataclasses.replace(
        handle, _settings=dataclasses.replace(handle._settings, capacity=99)
    )
    with pytest.raises(ReplayError, match="cannot reach"):
        Writer(from_afar(larger), num_envs=11)
    assert "more than the capacity" in capfd.readouterr().out
    with Writer(from_afar(handle)) as writer:
        writer.extend(cluster.steps(0, 1))
    assert replay.num_added == 1


def test_two_learners_and_16_collectors_under_kills(start, namespaces):
    near, far = namespaces
    settings = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "cable"}
    owner = start([*near, *PROGRAM, "owner", "12"], **settings)
    handle = owner.stdout.readline().strip()
    assert handle.isalnum(), handle
    others = [
        start([*near, *PROGRAM, "learner", handle, "8"], **settings),
        start([*near, *PROGRAM, "collectors", handle, "0", "7"], **settings),
        start([*far, *PROGRAM, "collectors", handle, "1000", "7"], **settings),
    ]
    outputs = [child.communicate(timeout=100)[0] for child in others]
    assert [child.returncode for child in others] == [0] * 3, outputs
    # UCX logs an error if a collector dies while the owner connects to it
    own_output = next(line for line in owner.stdout if "connection establishment" not in line)
    for output in outputs[0], own_output:
        assert output.startswith("collectors"), output
        seen = np.array(output.split()[1:], int)
        assert min((seen < 1000).sum(), (seen >= 1000).sum()) > 8
    assert owner.poll() is None
