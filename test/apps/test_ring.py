"""libucx_replay from a user's side: its examples, its installed files and its benchmark."""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "ring.c"
SMALL = "--table-size 8M --rows 300"


def test_example_builds_elsewhere_and_needs_no_variable(run, pkg_config, tmp_path):
    flags = pkg_config("--cflags", "--libs")
    source = shutil.copy(EXAMPLE, tmp_path)
    run(["cc", "-Wall", "-Wextra", "-Werror", source, *flags, "-o", tmp_path / "ring"])
    assert "the last has 0 wrong values" in run(["env", "-i", tmp_path / "ring"])


@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c99"), ("c++", "c++11")])
@pytest.mark.parametrize("header", ["ring.h", "sample.h", "shareable.h", "snapshot.h"])
def test_header_stands_alone(run, pkg_config, tmp_path, header, compiler, standard):
    flags = pkg_config("--cflags")
    source = tmp_path / "alone.c"
    source.write_text(f"#include <ucx_replay/{header}>\n")
    run([compiler, f"-std={standard}", "-Wall", "-Werror", "-fsyntax-only", *flags, source])


def test_library_exports_just_its_header_with_versions(run, pkg_config):
    [folder], [headers] = pkg_config("--variable=libdir"), pkg_config("--variable=includedir")
    exported = re.findall(r" T (\S+)", run(["nm", "-D", f"{folder}/libucx_replay.so.0"]))
    declared = [
        f"{name}@@UCX_REPLAY_{version}"
        for header, version in [
            ("ring.h", "0.1"),
            ("interop.h", "0.2"),
            ("shareable.h", "0.3"),
            ("sample.h", "0.4"),
            ("snapshot.h", "0.4"),
        ]
        for name in re.findall(
            r"^(?:ucs_status_t |void )?(ucx_replay_\w+)\(",
            (Path(headers) / "ucx_replay" / header).read_text(),
            re.MULTILINE,
        )
    ]
    assert sorted(exported) == sorted(declared)


def test_a_vulkan_queue_consumes_each_fill_in_place(run, gpu):
    if not shutil.which("vulkan_consumer"):
        pytest.skip("the build found no Vulkan")
    output = run("vulkan_consumer", status=None)
    if "no Vulkan device" in output:
        pytest.skip("the GPU has no Vulkan driver here")
    for flavour in ["shared", "dedicated"]:
        assert f"{flavour}: 1000 fills, 0 wrong, 0 device copies" in output
    assert re.search(r"unordered: 1000 fills, [1-9]\d* wrong", output)
    assert output.endswith("refused 5 mistakes, and leaked 0 descriptors\n")


def test_example_takes_the_gpu_if_there_is_one(run):
    engine = re.search(r"Engine (\w+): available", run("ucx_replay_info"))[1]
    device = engine if engine == "host" else f"{engine}:0"
    assert f"reached {device}; the last has 0 wrong values" in run("ring", UCX_TLS="tcp")
    assert "there is no device 'cuda:99'" in run("ring cuda:99", status=1)


def test_collectors_append_to_a_learner(run, on_mock):
    for variables in [{}, on_mock]:
        output = run("ring_collectors", **variables)
        assert output == "30720 rows arrived; the table holds 10000, and its head is at 720\n"


@pytest.mark.parametrize("is_on_mock", [False, True])
def test_sampler_example_gets_right_batches(run, on_mock, has_kernels, is_on_mock):
    variables = on_mock if is_on_mock else {}
    if is_on_mock and not has_kernels:
        pytest.skip("the build has no kernels")
    assert run("sampler", **variables).endswith("the last has 0 wrong samples\n")


def test_trace_has_each_call_and_each_copy(run, tmp_path):
    path = tmp_path / 'a "trace".json'
    run(["ring", "auto", path])
    name, *spans = json.loads(path.read_text())
    calls, copies = ([s for s in spans if s["cat"] == kind] for kind in ["call", "device"])

    assert name["ph"] == "M"
    assert {span["ph"] for span in spans} == {"X"}
    assert {span["tid"] for span in copies} == {name["tid"]}
    assert [span["args"]["ticket"] for span in copies] == list(range(1, 102))
    assert {span["args"]["bytes"] for span in spans} == {1024 * 1720}
    assert all(call["ts"] <= copy["ts"] for call, copy in zip(calls, copies, strict=True))
    for track in [calls, copies]:
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(track))


def test_profiler_gets_a_range_for_each_transfer(run, on_mock, mocks):
    profiler = mocks / "libprofiler.so.0"
    if b"InitializeInjectionNvtx2" not in profiler.read_bytes():
        pytest.skip("the build found no NVTX headers")
    output = run("ring_collectors", NVTX_INJECTION64_PATH=os.fspath(profiler), **on_mock)
    ranges = re.findall(r"NVTX push ucx_replay_append (\d+)\nNVTX pop\n", output)
    assert sorted(set(map(int, ranges))) == list(range(1, 61))


@pytest.mark.parametrize("uses_mock", [False, True])
def test_bench_runs_the_ring_cases(bench_json, on_mock, uses_mock):
    cases = ["ring-gather", "ring-gather-narrow", "ring-append", "ring-submit", "ring-shapes"]
    variables = on_mock if uses_mock else {}
    results = bench_json(f"{SMALL} {' '.join(cases)}", **variables)
    assert {result["case"].split("/")[0] for result in results} == set(cases)
    assert all(result["ours"] > 0 and result["limit"] > 0 for result in results)


def test_bench_checks_what_is_appended(run, on_mock):
    output = run(f"ucx_replay_bench {SMALL} ring-append", 1, GPU_MOCK_CORRUPTS="y", **on_mock)
    assert "WRONG BYTES" in output
