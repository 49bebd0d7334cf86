"""Stock ucx_perftest, ucx_replay_info and ucx_replay_bench."""

import json
import re
from pathlib import Path

import pytest

SMALL = "--table-size 8M --rows 300 --sweep-max 64 --operations 2000"
CASES = ["rows-put", "bulk-pinned", "bulk-pageable", "latency"]
UCT = "-x replay_copy -d replay"
PERFTESTS = [
    f"{UCT} -t put_bw",
    f"{UCT} -t put_bw -D zcopy -s 1720",
    f"{UCT} -t put_bw -D zcopy -s 100,200,3000",
    f"{UCT} -t put_lat",
    f"{UCT} -t put_lat -D zcopy",
    f"{UCT} -t get",
    f"{UCT} -t get -D zcopy -s 1000000",
    "-t tag_bw",
    "-t tag_bw -s 1000000",
    "-t ucp_put_bw",
    "-t ucp_put_bw -s 1000000",
]


def check_perftest(run, arguments):
    output = run(f"ucx_perftest -l -n 200 -w 10 {arguments}", UCX_TLS="replay_copy")
    assert "Final:" in output
    assert "ERROR" not in output


@pytest.mark.parametrize("arguments", [*PERFTESTS, f"{UCT} -t am_lat", "-t ucp_am_bw"])
def test_perftest(run, arguments):
    check_perftest(run, arguments)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("arguments", PERFTESTS)
def test_perftest_to_the_gpu(run, arguments):
    check_perftest(run, f"{arguments} -m host,cuda")


def test_info_lists_engines_and_devices(run, on_mock, ucx_minor):
    output = run("ucx_replay_info", UCX_TLS="replay_copy", **on_mock)
    for line in [
        f"UCX: 1.{ucx_minor}",
        "offered, as replay_co",
        "Engine host: available",
        "GPU 1: Driver",
    ]:
        assert line in output


@pytest.mark.parametrize(
    ("variables", "status", "remedy"),
    [
        ({}, 0, "name replay_copy in UCX_TLS"),
        ({"CUDA_VISIBLE_DEVICES": ""}, 0, "CUDA_ERROR_NO_DEVICE; check nvidia-smi"),
        ({"UCX_REPLAY_COPY_KERNEL": "n"}, 0, "unset UCX_REPLAY_COPY_KERNEL"),
        ({"UCX_REPLAY_COPY_COPY_THREADS": "0"}, 0, "allow the process more cores"),
        ({"UCX_REPLAY_COPY_DIRECT": "n"}, 0, "set UCX_REPLAY_COPY_DIRECT=y"),
        ({"UCX_REPLAY_COPY_MAX_POLL": "0"}, 1, "Invalid value for MAX_POLL"),
    ],
    ids=str,
)
def test_info_gives_the_remedy(run, on_mock, variables, status, remedy):
    assert remedy in run("ucx_replay_info", status, **(on_mock | variables))


@pytest.mark.usefixtures("pkg_config")
def test_info_names_ucx_modules_where_that_keeps_it_out(run, ucx_minor):
    if ucx_minor < 22:
        pytest.skip("UCX_MODULES has no say over a preloaded plugin")
    assert "UCX_MODULES allows" in run("ucx_replay_info", 1, UCX_MODULES="^cuda,replay")


@pytest.mark.parametrize("uses_mock", [False, True])
def test_bench_prints_json(bench_json, on_mock, uses_mock):
    listed = bench_json(
        f"{SMALL} {' '.join(CASES)} sweep memory",
        **(on_mock if uses_mock else {}),
    )
    results = {result["case"]: result for result in listed}
    for case in [*CASES, "sweep/get/pageable/single/64"]:
        assert set(results[case]) == {"case", "ours", "peer", "limit", "device"}
        assert results[case]["ours"] > 0
        assert results[case]["limit"] > 0
    assert results["memory"]["operations"] >= 2000
    assert (results["latency"]["device"] == 'Driver "mock" 0') == uses_mock


def test_bench_runs_a_crowd(bench_json, on_mock):
    rates, waiting = bench_json(f"{SMALL} crowd", **on_mock)
    assert (rates["case"], rates["device"]) == ("crowd", "host")
    assert rates["ours"] > 0
    assert rates["peer"] > 0
    assert waiting["cores"] < 0.02


def test_bench_puts_a_list_where_ucx_can(run, bench_json, on_mock, ucx_minor):
    if ucx_minor < 22:
        assert "rows-sgl is skipped" in run(f"ucx_replay_bench {SMALL} rows-sgl")
    else:
        (result,) = bench_json(f"{SMALL} rows-sgl", **on_mock)
        assert min(result["ours"], result["limit"]) > 0
        assert result["peer"] is None


def test_bench_keeps_the_log_of_ucx_out_of_the_json(run, tmp_path):
    path = tmp_path / "results.json"
    command = f'ucx_replay_bench --host --json {SMALL} rows-put bulk-pinned >"$0"'
    log = run(["sh", "-c", command, path], UCX_LOG_LEVEL="debug")
    assert "DEBUG" in log
    assert [result["case"] for result in json.loads(path.read_text())] == CASES[:2]


def test_bench_fails_if_its_results_are_lost(run):
    command = f"ucx_replay_bench --host {SMALL} latency >/dev/full"
    assert "could not write" in run(["sh", "-c", command], 1)


def test_bench_prints_a_table(run):
    output = run(f"ucx_replay_bench --host {SMALL} ROWS-PUT")
    assert "stock UCX, self" in output
    assert "\nrows-put " in output
    assert "bulk" not in output


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Sweep/GET/pageable/single", ["get/pageable/single/64", "get/pageable/single/128"]),
        ("sweep/*/pinned/stream", ["put/pinned/stream/64", "get/pinned/stream/64"]),
        (
            "sweep/put/pinned/single/128 sweep/put/pinned/stream",
            ["put/pinned/single/128", "put/pinned/stream/64"],
        ),
    ],
)
def test_bench_runs_part_of_the_sweep(bench_json, names, expected):
    listed = bench_json(f"--host {SMALL} --sweep-max 128 {names}")
    assert [result["case"] for result in listed] == [f"sweep/{end}" for end in expected]


def test_bench_catches_a_wrong_byte(run, on_mock):
    output = run(f"ucx_replay_bench {SMALL} bulk-pinned", 1, GPU_MOCK_CORRUPTS="1", **on_mock)
    assert "WRONG BYTES" in output


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("rows", 2, "there is no case 'rows'"),
        ("sweep/put/pin", 2, "there is no case 'sweep/put/pin'"),
        ("--sweep-max 1K sweep/put/pinned/single/2048", 2, "there is no case"),
        ("--rows 0", 2, "--rows is '0'"),
        ("--repeats 3", 2, "from 7 to"),
        ("--table-size lots", 2, "--table-size is 'lots'"),
        ("--frobnicate", 2, "unrecognized option"),
        ("--table-size 1M", 1, "--table-size must hold a batch"),
    ],
)
def test_bench_refuses_bad_arguments(run, arguments, status, cause):
    assert cause in run(f"ucx_replay_bench {arguments}", status)


@pytest.mark.parametrize("tool", ["ucx_replay_info", "ucx_replay_bench", "ucx_replay_run"])
def test_manual_page_has_every_option_and_case(run, tool):
    page = Path(__file__).parents[2] / "docs" / "man" / f"{tool}.1"
    if not page.exists():
        pytest.skip("the manual pages are not here")
    names = re.findall(r"^  ([a-z-]+) ", run(f"{tool} --help"), re.MULTILINE)
    words = re.findall(r"[a-z-]+", page.read_text().replace("\\-", "-"))
    assert names
    assert set(names) <= set(words)
