"""Runs programs as a user would: in a process of their own, set up by variables."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def doubles():
    return Path(os.environ["UCX_REPLAY_TEST_DOUBLES"])


@pytest.fixture(scope="session")
def run():
    def run_command(command, status=0, **variables):
        """Returns both streams as one text. A status of None takes any but a signal."""
        result = subprocess.run(
            command.split() if isinstance(command, str) else command,
            env={**os.environ, **variables},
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
def on_double(doubles):
    """The variables that put the driver double in the place of a GPU."""
    return {
        "LD_LIBRARY_PATH": f"{doubles}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "UCX_MODULES": "^cuda",
        "UCX_MEMTYPE_CACHE": "n",
    }


@pytest.fixture(scope="session")
def gpu(run):
    if "Engine cuda: available" not in run("ucx_replay_info"):
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def plugin():
    return Path(os.environ["UCX_PLUGIN_PATH"].split(":")[0]) / "libuct_replay.so.0"
