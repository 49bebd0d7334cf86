"""The Python package as a whole: its declarations, its loading, its example and its benchmark."""

import ctypes
import json
import re
import sys
from pathlib import Path

import pytest
import ucx_replay
from ucx_replay import _abi

TOP = Path(__file__).resolve().parents[2]
PREFIXES = {
    "ring_params": "RING_FIELD",
    "ring_attr": "RING_ATTR_FIELD",
    "table_params": "TABLE_FIELD",
    "table_attr": "TABLE_ATTR_FIELD",
    "transfer_params": "TRANSFER_FIELD",
    "ticket_attr": "TICKET_ATTR_FIELD",
    "descriptor": "DESCRIPTOR_FIELD",
    "sampler_params": "SAMPLER_FIELD",
    "sampler_attr": "SAMPLER_ATTR_FIELD",
    "batch": "BATCH_FIELD",
    "state": "STATE_FIELD",
}
GROUP_NAMES = {
    "tick": "metadata",
    "issued": "counters",
    "head": "counters",
    "needs_host_values": "host_values",
}


def declared_facts():
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int) and name != "NO_STREAM":
            prefix = "UCS" if re.match("OK|INPROGRESS|ERR", name) else "UCX_REPLAY"
            yield f"{prefix}_{name} == {value}"

    for bit, name in enumerate(_abi.PATHS):
        yield f"UCX_REPLAY_PATH_{name.upper()} == {1 << bit}"

    yield f"sizeof(ucx_replay_field_t) == {ctypes.sizeof(_abi.Field)}"
    for struct in _abi.Masked.__subclasses__():
        c_name = struct.__name__
        yield f"sizeof({c_name}) == {ctypes.sizeof(struct)}"
        for name, c_type in struct._fields_:
            yield f"offsetof({c_name}, {name}) == {getattr(struct, name).offset}"
            yield f"sizeof((({c_name} *)0)->{name}) == {ctypes.sizeof(c_type)}"
        for (name, _), *_ in struct.groups:
            group = name if "table" in c_name else GROUP_NAMES.get(name, name)
            field = f"{PREFIXES[c_name[11:-2]]}_{group.upper()}"
            yield f"UCX_REPLAY_{field} == {struct.bits[name]}"


def test_declarations_match_the_header(run, pkg_config, tmp_path):
    source = tmp_path / "facts.c"
    facts = [f'_Static_assert({fact}, "");' for fact in declared_facts()]
    source.write_text(
        "\n".join(["#include <ucx_replay/interop.h>", "#include <ucx_replay/snapshot.h>", *facts])
    )
    assert len(facts) > 100
    run(["cc", "-fsyntax-only", *pkg_config("--cflags"), source])


def test_says_whether_a_device_can_be_used():
    assert ucx_replay.is_available()
    assert ucx_replay.get_diagnostic() is None
    assert not ucx_replay.is_available(99)
    assert re.search("device '99'.*ucx_replay_info", ucx_replay.get_diagnostic(99))


def test_imports_no_array_library_and_says_how_to_mend_a_broken_install(run, tmp_path):
    (tmp_path / "libucx_replay.so.0").write_text("not a library")
    script = (
        "import sys, ucx_replay\n"
        "assert not {'torch', 'numpy'} & sys.modules.keys()\n"
        "print(ucx_replay.is_available(), ucx_replay.get_diagnostic())"
    )
    output = run([sys.executable, "-c", script], UCX_PLUGIN_PATH=str(tmp_path / "ucx"))
    assert re.fullmatch("False cannot load libucx_replay.so.0: .*ucx_replay_info --env.*\n", output)


def test_running_the_package_reports_and_checks(run, on_mock):
    output = run([sys.executable, "-m", "ucx_replay"], **on_mock)
    for part in ["Engine cuda: available", "\nrows-put ", "\nring-gather ", "every byte was right"]:
        assert part in output


def test_running_the_package_fails_on_a_wrong_byte(run, on_mock):
    output = run([sys.executable, "-m", "ucx_replay"], 1, GPU_MOCK_CORRUPTS="1", **on_mock)
    assert "WRONG BYTES" in output
    assert "was right" not in output


def test_a_program_may_end_with_transfers_under_way(run):
    pytest.importorskip("numpy")
    script = (
        "import numpy, ucx_replay\n"
        "ring = ucx_replay.Ring([numpy.zeros(1 << 23)])\n"
        "producer = ucx_replay.Producer(ring.share())\n"
        "producer.submit(numpy.ones(1 << 23))"
    )
    assert run([sys.executable, "-c", script]) == ""


def test_agent_learns_from_the_batches_of_plain_indexing(run, device):
    pytest.importorskip("gymnasium")
    output = run([sys.executable, TOP / "examples/dqn.py", "--check", "--device", str(device)])
    lengths = [int(length) for length in re.findall(r"lasts (\d+)", output)]
    assert lengths[0] < 150
    assert lengths[-1] >= 300
    assert re.search(r"All \d{3,} batches equal", output)


def test_an_agent_learns_with_priorities_and_n_steps(run, device):
    pytest.importorskip("gymnasium")
    output = run([sys.executable, TOP / "examples/graph_dqn.py", "--device", str(device)])
    assert int(re.search(r"lasts (\d+)", output)[1]) < 50
    assert f"It learned to balance, on {device}" in output


def test_replay_bench_checks_its_cases(run):
    pytest.importorskip("torch")
    cases = ["crowd", "step-add", "sample-small-out", "sample-sequence"]
    script, sizes = next(TOP.glob("*/bench_replay.py")), ["--capacity", "2100", "--repeats", "1"]
    output = run([sys.executable, script, *sizes, *cases])
    results = json.loads(output[output.index("[\n") :])
    assert [result["ours"] > 0 for result in results] == [True] * len(cases)


@pytest.mark.parametrize(
    ("script", "arguments", "count"),
    [
        ("bench_storage.py", "checkpoint --mib 1", 3),
        ("bench_storage.py", "remote-collector --mib 1", 1),
        ("bench_trainers.py", "sb3-dqn", 1),
    ],
)
def test_other_benches_run_both_contenders(run, request, script, arguments, count):
    pytest.importorskip("stable_baselines3")
    if "remote" in arguments:
        request.getfixturevalue("namespaces")
    output = run([sys.executable, next(TOP.glob(f"*/{script}")), *arguments.split(), "--repeats=1"])
    results = json.loads(output[output.index("[\n") :])
    assert [min(result["ours"], result["peer"]) > 0 for result in results] == [True] * count


def test_bench_runs_each_contender(run):
    pytest.importorskip("torch")
    script = next(TOP.glob("*/bench_torch.py"))
    sizes = "--table-mib 1 --rows 16 --new-rows 200 --row-floats 20 --steps 1 --repeats 1"
    output = run([sys.executable, script, *sizes.split()])
    gather, *learners = json.loads(output[output.index("[\n") :])
    assert gather["case"] == "torch-gather"
    assert min(gather["ours"], gather["peer"], gather["limit"]) > 0
    assert len(learners) >= 8
    assert all(result["steps_per_second"] > 0 for result in learners)
