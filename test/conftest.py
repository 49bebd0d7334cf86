"""Shared fixtures. They run programs as a user would, configured by environment variables."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def seeded():
    """A Replay takes its seed from PyTorch's generator, which starts at random."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def mocks():
    """The folder that holds the mock libraries."""
    return Path(os.environ["UCX_REPLAY_TEST_MOCKS"])


@pytest.fixture(scope="session")
def terminal():
    """Standard input for programs. A ucx_perftest built with MPI wants mpirun unless it has one."""
    ends = os.openpty()
    yield ends[1]
    for end in ends:
        os.close(end)


@pytest.fixture(scope="session")
def run(terminal):
    """Runs a command to its end. Keyword arguments are added to its environment."""

    def run_command(command, status=0, **variables):
        """Returns stdout and stderr as one text. status=None accepts any exit but by a signal."""
        result = subprocess.run(
            command.split() if isinstance(command, str) else command,
            env={**os.environ, **variables},
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode >= 0, result.stdout
        assert status is None or result.returncode == status, result.stdout
        return result.stdout

    return run_command


@pytest.fixture(scope="session")
def bench_json():
    """Runs the benchmark and parses its JSON, ignoring the progress reports on stderr."""

    def run_bench(arguments, **variables):
        result = subprocess.run(
            ["ucx_replay_bench", "--json", *arguments.split()],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        assert not re.search("UCX +(ERROR|WARN)", result.stderr), result.stderr
        return json.loads(result.stdout)

    return run_bench


@pytest.fixture
def start(terminal):
    """Starts a program in the background. It is killed if it outlives the test."""
    children = []

    def start_command(command, **variables):
        children.append(
            subprocess.Popen(
                command.split() if isinstance(command, str) else command,
                env={**os.environ, **variables},
                stdin=terminal,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        )
        return children[-1]

    yield start_command
    for child in children:
        child.kill()
        child.communicate()


@pytest.fixture(scope="session")
def has_gpu(run):
    return "Engine cuda: available" in run("ucx_replay_info")


@pytest.fixture(scope="session")
def mpi():
    if not (shutil.which("mpirun") and shutil.which("mpi_collectives")):
        pytest.skip("the build found no Open MPI")


@pytest.fixture(scope="session")
def mpi4py(request, run):
    request.getfixturevalue("mpi")
    pytest.importorskip("mpi4py")
    script = """if True:
        import mpi4py
        mpi4py.rc.initialize = False
        from mpi4py import MPI
        print("{}) {}.{}.{}".format(MPI.get_vendor()[0], *MPI.get_vendor()[1]))
    """
    library = run([sys.executable, "-c", script]).splitlines()[-1]
    if library not in run("mpirun --version"):
        pytest.skip("mpi4py does not load the MPI that mpirun belongs to")


@pytest.fixture(scope="session")
def cma(run):
    if "Transport: cma" not in run("ucx_info -d"):
        pytest.skip("ptrace rules keep processes from one another's private memory")


@pytest.fixture(scope="session")
def on_mock(mocks):
    """The environment variables that make a program use the mock driver as its GPU."""
    return {
        "LD_LIBRARY_PATH": f"{mocks}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "UCX_MODULES": "^cuda",
    }


@pytest.fixture(scope="session")
def has_kernels(run, on_mock):
    """A build without nvcc has none."""
    return "DMA and copy kernel" in run("ucx_replay_info", None, **on_mock)


@pytest.fixture(scope="session")
def gpu(has_gpu):
    """Skips the test unless there is a real CUDA GPU."""
    if not has_gpu:
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def plugin():
    return Path(os.environ["UCX_PLUGIN_PATH"].split(":")[0]) / "libuct_replay.so.0"


@pytest.fixture(scope="session")
def preload():
    """Gives the environment that puts a library first in LD_PRELOAD."""
    return lambda library: {"LD_PRELOAD": f"{library}:{os.environ.get('LD_PRELOAD', '')}"}


@pytest.fixture(scope="session")
def ucx_minor(run):
    return int(re.search(r"version: 1\.(\d+)", run("ucx_info -v"))[1])


@pytest.fixture(scope="session")
def pkg_config(run):
    """Runs pkg-config for the installed library. Skips the test if it is not installed."""
    if not (shutil.which("pkg-config") and shutil.which("cc")):
        pytest.skip("it needs pkg-config and a compiler")
    if not run("pkg-config --silence-errors --modversion ucx-replay", status=None):
        pytest.skip("the library is not installed")
    return lambda *arguments: run(["pkg-config", *arguments, "ucx-replay"]).split()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs the test with PyTorch on the CPU, and again on the GPU if there is one."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch.device("cuda:0" if request.param == "cuda" else "cpu")


@pytest.fixture
def cuda():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch.device("cuda:0")


@pytest.fixture(params=["cpu", "cuda-host", "cuda-device"])
def place(request):
    """Runs the test with each device and storage that a Replay can have here."""
    device, _, storage = request.param.partition("-")
    if device == "cuda":
        request.getfixturevalue("cuda")
    return {"device": device, "storage": storage or "host"}


@pytest.fixture
def namespaces(start):
    """Commands that enter two new network namespaces, joined by a veth pair named "cable"."""
    needs = "unshare --net ip link add x0 type veth peer name x1 && command -v nsenter"
    if subprocess.run(needs, shell=True, capture_output=True, check=False).returncode != 0:
        pytest.skip("making network namespaces needs CAP_SYS_ADMIN, veth, ip and util-linux")

    # UCX lists the devices in /sys, so each namespace gets its own.
    hold = "mount -t sysfs sysfs /sys && echo && exec sleep 600"
    holders = [start(["unshare", "--net", "--mount", "sh", "-c", hold]) for _ in range(2)]
    if any(holder.stdout.readline() != "\n" for holder in holders):
        pytest.skip("a new network namespace cannot mount /sys here")
    entries = [["nsenter", "--net", "--mount", f"--target={holder.pid}"] for holder in holders]

    def ip(side, arguments):
        subprocess.run([*entries[side], "ip", *arguments.split()], check=True)

    ip(0, f"link add cable type veth peer name cable netns {holders[1].pid}")
    for side in (0, 1):
        ip(side, f"address add 192.0.2.{side + 1}/24 dev cable")
        ip(side, "link set lo up")
        ip(side, "link set cable up")
    for entry in entries:
        show = [*entry, "ip", "link", "show", "cable"]
        while b"state UP" not in subprocess.check_output(show):
            time.sleep(0.02)
    return entries


@pytest.fixture
def torchrl_data():
    """TorchRL's wheel may be for another PyTorch, which matters only to functions not used here."""
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        return pytest.importorskip("torchrl.data")
    finally:
        sys.setdlopenflags(flags)
