"""NIXL from PyPI, which has a UCX of its own under other names."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
AGENT = "import nixl; agent = nixl.nixl_agent('a')\n"
MAPS = "print(open('/proc/self/maps').read())\n"
RING = """
import ucx_replay
ring = ucx_replay.Ring([ucx_replay.SharedSlot((8,), 'uint8', device='host')])
"""


@pytest.fixture
def python(run, tmp_path):
    if importlib.util.find_spec("nixl") is None:
        pytest.skip("python3 lacks nixl")
    # NIXL crashes if it is loaded after conda-forge's PyTorch, whose protobuf differs
    (tmp_path / "sitecustomize.py").write_text("import nixl_cu13")
    path = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"

    def run_python(*arguments, launcher=(), **variables):
        command = [*launcher, sys.executable, *arguments]
        return run(command, PYTHONPATH=path, NIXL_LOG_LEVEL="WARN", **variables)

    return run_python


def libraries(name, maps):
    return set(re.findall(rf"\S*/{name}[-.]\S*", maps))


@pytest.mark.parametrize("launcher", [[], ["ucx_replay_run"]], ids=["unasked", "asked"])
def test_it_keeps_its_one_ucx_and_its_registration_cache(python, launcher):
    # With this setting, UCP fails to start if it cannot have the cache
    maps = python("-c", AGENT + MAPS, launcher=launcher, UCX_RCACHE_ENABLE="y")
    assert len(libraries("libucm", maps)) == 1
    assert libraries("libucx_replay_transport", maps)
    assert "replay_copy:" not in maps


@pytest.mark.parametrize("program", [AGENT + RING, f"import nixl{RING}{AGENT}"], ids=["1", "2"])
def test_a_ring_beside_it_uses_the_same_ucx(python, program):
    maps = python("-c", program + MAPS, UCX_RCACHE_ENABLE="y", UCX_REPLAY_COPY_ENABLE="y")
    assert len(libraries("libucm", maps)) == 1
    assert "staying out" not in maps


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_second_ucx_goes_on_without_us(python, is_asked):
    hide_nixl = "import sys; del sys.modules['nixl_cu13']"
    output = python("-c", hide_nixl + RING + AGENT, UCX_REPLAY_COPY_ENABLE="ny"[is_asked])
    assert output.count("staying out: this process has a second UCX") == is_asked


GLOBAL_UCX = "import ctypes, ucx_replay._library as l; ctypes.CDLL(l.find(), ctypes.RTLD_GLOBAL)\n"


def test_a_ucx_that_a_global_one_hides_goes_on_without_us(python):
    program = """if True:
        import glob, os, nixl_cu13
        [path] = glob.glob(f"{nixl_cu13.__path__[0]}.libs/libuct-*")
        results = ctypes.byref(ctypes.c_void_p()), ctypes.byref(ctypes.c_uint())
        assert ctypes.CDLL(path, os.RTLD_DEEPBIND).uct_query_components(*results) & 0xFF == 0
    """
    output = python("-c", GLOBAL_UCX + program, UCX_REPLAY_COPY_ENABLE="y")
    assert output.count("global symbols hide") == 1


def test_a_later_global_ucx_does_not_take_over_nixls_calls(python):
    program = f"{AGENT}{GLOBAL_UCX}nixl.nixl_agent('b')"
    assert python("-c", program, launcher=["ucx_replay_run"]) == ""


def test_the_preloaders_of_two_installations_find_its_ucx(python, plugin, preload, tmp_path):
    for library in plugin.parent.glob("*replay*.so.0"):
        shutil.copy(library, tmp_path)
    variables = preload(tmp_path / "libreplay_preload.so.0")
    maps = python("-c", AGENT + MAPS, launcher=["ucx_replay_run"], **variables)
    assert len(libraries("libreplay_preload", maps)) >= 2
    assert len(libraries("libucx_replay_transport", maps)) == 1
    assert "replay_copy:" not in maps


def test_a_ring_beside_it_leaves_other_users_of_ucx_their_own(python):
    program = f"import nixl{RING}{GLOBAL_UCX.replace('GLOBAL', 'LOCAL')}{MAPS}"
    assert len(libraries("libucp", python("-c", program))) == 2


@pytest.mark.parametrize("as_one_list", "01")
def test_blocks_go_to_a_gpu_and_back(python, on_mock, has_gpu, as_one_list):
    arguments = ["--pair", "--table-mib=33", "--repeats=1", "nixl-rows", "nixl-blocks/read"]
    output = python(
        next(TOP.glob("*/bench_nixl.py")),
        *arguments,
        launcher=["ucx_replay_run", "--report"],
        NIXL_UCX_SGL_ENABLE=as_one_list,
        **({} if has_gpu else on_mock),
    )
    assert len(json.loads(re.search("RATES(.*)", output)[1])[1]) == 2
    moved = re.findall(r"(\d+) bytes between a GPU and", output)
    assert sum(map(int, moved)) >= 3 * (8192 * 1720 + 1024 * 32768), output
    assert "allocate it with" not in output


def test_the_example(python):
    pytest.importorskip("torch")
    output = python(TOP / "examples/nixl_blocks.py", launcher=["ucx_replay_run", "--report"])
    assert "every byte was right" in output
    assert "replay_copy had 2 workers" in output
