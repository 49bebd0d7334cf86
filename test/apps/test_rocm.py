"""Finding HIP, choosing between vendors, and the real runtime on a machine with no AMD GPU."""

import os
import re
from pathlib import Path

import pytest

NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}
ENGINE = "UCX_REPLAY_COPY_ENGINE"


@pytest.fixture(autouse=True)
def hip_mock(mocks):
    path = mocks / "libamdhip64.so.7"
    if not path.exists():
        pytest.skip("the build found no HIP headers; install libamdhip64-dev")
    return path


def engines(run, **variables):
    output = run("ucx_replay_info", **variables)
    return dict(re.findall(r"^Engine (\w+): (.*)$", output, re.MULTILINE))


def test_the_real_runtime_has_every_symbol_and_says_why_it_has_no_gpu(run):
    found = engines(run, HIP_VISIBLE_DEVICES="-1")
    if "no libamdhip64 loads" in found["rocm"]:
        pytest.skip("HIP's runtime is not installed")
    # The engine asks for devices only after it has resolved every symbol
    assert re.match(r"unavailable: HIP [567]\.\d+ reports hipErrorNoDevice; check", found["rocm"])
    assert found["host"] == "available"


def test_a_copy_works_beside_a_real_runtime_that_has_no_gpu(run):
    output = run("ring auto", HIP_VISIBLE_DEVICES="-1", **{ENGINE: "rocm"})
    assert "no rocm engine" in output
    assert " host" in output


def test_the_kernels_are_built_for_gfx90a(run, on_mock, plugin):
    output = run("ucx_replay_info", **on_mock, **{ENGINE: "rocm"})
    if "built without hipcc" in output:
        pytest.skip("the build found no hipcc")
    assert 'GPU 1: Driver "mock" 1: DMA and copy kernel' in output
    image = plugin.with_name("libucx_replay_transport.so.0").read_bytes()
    assert b"amdgcn-amd-amdhsa--gfx90a" in image
    for kernel in [b"copy_to_device", b"copy_to_host", b"gather_rows"]:
        assert b"uct_replay_" + kernel + b".kd" in image


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("4.5", "unavailable: HIP 4.5 is not supported; use HIP 5.2 to 7"),
        ("5.1", "unavailable: HIP 5.1 is not supported; use HIP 5.2 to 7"),
        ("5.2", "available"),
        ("6.4", "available"),
        ("7.0", "available"),
        ("7.14", "available"),
        ("8.0", "unavailable: HIP 8.0 is not supported; use HIP 5.2 to 7"),
    ],
)
def test_an_unchecked_release_is_refused_by_name(run, on_mock, version, expected):
    found = engines(run, HIP_MOCK_VERSION=version, **on_mock, **{ENGINE: "rocm"})
    assert found["rocm"] == expected


@pytest.mark.parametrize(
    ("installed", "preloaded", "chosen"),
    [("567", None, "7"), ("567", "6", "6"), ("567", "5", "5"), ("78", None, "7")],
)
def test_the_programs_runtime_is_preferred_and_then_the_newest_supported(
    run, hip_mock, preload, tmp_path, installed, preloaded, chosen
):
    for major in installed:
        name = f"libamdhip64.so.{major}"
        renamed = hip_mock.read_bytes().replace(hip_mock.name.encode(), name.encode())
        (tmp_path / name).write_bytes(renamed)

    variables = preload(tmp_path / f"libamdhip64.so.{preloaded}") if preloaded else {}
    variables |= {ENGINE: "rocm", "UCX_MODULES": "^cuda,rocm", "LD_DEBUG": "files"}
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    output = run("ucx_replay_info", LD_LIBRARY_PATH=path, **variables)
    assert "Engine rocm: available" in output
    assert set(re.findall(r"calling init: .*libamdhip64\.so\.(\d)", output)) == {chosen}


@pytest.mark.parametrize(
    ("version", "setting", "is_loaded"),
    [("5.3", "try", False), ("5.3", "y", True), ("5.4", "try", True)],
)
def test_kernels_that_could_end_the_process_load_only_on_demand(
    run, on_mock, version, setting, is_loaded
):
    variables = {ENGINE: "rocm", "HIP_MOCK_VERSION": version, "UCX_REPLAY_COPY_KERNEL": setting}
    output = run("ucx_replay_info", **on_mock, **variables)
    if "built without hipcc" in output:
        pytest.skip("the build found no hipcc")
    assert ("DMA and copy kernel" if is_loaded else "set UCX_REPLAY_COPY_KERNEL=y") in output


@pytest.mark.parametrize(
    ("setting", "has_loaded_hip", "chosen"),
    [
        ("auto", False, "cuda"),
        ("auto", True, "rocm"),
        (" ROCm", False, "rocm"),
        ("cuda", True, "cuda"),
    ],
)
def test_one_vendor_is_chosen_and_the_other_says_how(
    run, on_mock, hip_mock, setting, has_loaded_hip, chosen
):
    preload = {"LD_PRELOAD": str(hip_mock)} if has_loaded_hip else {}
    found = engines(run, **on_mock, **preload, **{ENGINE: setting})
    other = {"cuda": "rocm", "rocm": "cuda"}[chosen]
    assert found[chosen] == "available"
    assert found[other].endswith(f"set {ENGINE}={other}")


def test_a_runtime_with_no_gpu_leaves_the_other_vendor(run, on_mock, hip_mock):
    found = engines(run, LD_PRELOAD=str(hip_mock), HIP_VISIBLE_DEVICES="-1", **on_mock)
    assert found["cuda"] == "available"


def test_the_runtime_is_not_loaded_where_it_has_no_chance(run, on_mock):
    if Path("/dev/kfd").exists() or Path("/dev/dxg").exists():
        pytest.skip("this machine may have an AMD GPU")
    assert "libamdhip64.so.7 [0];  generating" not in run(
        "ring auto", LD_DEBUG="files", **on_mock, **NO_CUDA
    )
    assert "libamdhip64.so.7 [0];  generating" in run(
        "ring host", LD_DEBUG="files", **on_mock, **{ENGINE: "rocm"}
    )
