"""Stock ucx_perftest and the UCP examples, as two processes."""

import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

UCT = "-x replay_copy -d replay"
GPU_PERFTESTS = [
    f"{UCT} -t put_bw",
    f"{UCT} -t put_bw -D zcopy -s 1720",
    f"{UCT} -t put_lat",
    f"{UCT} -t get",
    f"{UCT} -t get -D zcopy -s 1000000",
    *(f"{UCT} -t {test}" for test in ["add_mr", "fadd", "swap -s 4", "cswap"]),
    "-t ucp_fadd",
    *(
        f"-t {test} -s {size}"
        for test in ["tag_bw", "tag_lat", "ucp_put_bw", "ucp_get", "ucp_am_bw", "stream_bw"]
        for size in [8, 1000000]
    ),
]
HOST_PERFTESTS = [f"{UCT} -t get -D bcopy", "-t tag_bw -e", *GPU_PERFTESTS]
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def finish(child):
    output = child.communicate(timeout=120)[0]
    assert child.returncode == 0, output
    assert "ERROR" not in output
    return output


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_listener(server, port):
    while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
        assert server.poll() is None, server.communicate()[0]
        time.sleep(0.01)


def check_perftest(start, arguments, **variables):
    """Returns the output of both sides."""
    variables = {"UCX_TLS": "replay_copy"} | variables
    port = free_port()
    command = f"ucx_perftest -p {port} -n 100 -w 10 {arguments}"
    server = start(command, **variables)
    wait_for_listener(server, port)
    output = finish(start(f"{command} 127.0.0.1", **variables))
    assert "Final:" in output
    return output + finish(server)


@pytest.mark.parametrize("arguments", HOST_PERFTESTS)
def test_perftest(start, arguments):
    check_perftest(start, arguments)


def test_perftest_of_each_other_type(run, start):
    # Built with MPI, it can print its usage only if its input is not a terminal
    usage = run(["sh", "-c", "ucx_perftest -h </dev/null"], status=None)
    tests = re.findall(r"^ +(\w+) - (UC[TP]) ", usage, re.MULTILINE)
    assert len(tests) > 20, usage
    for test, layer in tests:
        arguments = f"{UCT} -t {test}" if layer == "UCT" else f"-t {test}"
        if arguments not in HOST_PERFTESTS:
            check_perftest(start, arguments)


@pytest.mark.parametrize(("tls", "is_ours"), [("replay_copy", True), ("replay_copy,tcp", False)])
def test_ucp_gets_our_atomics_only_when_we_are_alone(start, tls, is_ours):
    output = check_perftest(start, "-t ucp_fadd", UCX_TLS=tls, UCX_PROTO_INFO="y")
    assert bool(re.search(r"\| atomic fetch +\| replay_co", output)) == is_ours, output


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"{UCT} -t {test}" for test in ["put_bw", "put_lat", "get", "put_bw -D zcopy -s 100000"]),
        *(f"-t {test}" for test in ["ucp_put_bw", "ucp_put_lat", "ucp_get", "ucp_get -s 1000000"]),
    ],
)
@pytest.mark.usefixtures("cma")
def test_perftest_whose_target_makes_no_progress(start, arguments):
    check_perftest(start, f"-o {arguments}")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("arguments", GPU_PERFTESTS)
def test_perftest_to_the_gpu(start, arguments):
    check_perftest(start, f"{arguments} -m host,cuda")


@pytest.fixture(params=["real", "mock"])
def learner(request, on_mock, has_gpu):
    """The learner's environment, and the kind of memory that it should report."""
    if request.param == "mock":
        return on_mock, "GPU"
    return {}, "GPU" if has_gpu else "host"


def test_collector_with_no_driver_feeds_a_learner(start, tmp_path, learner):
    variables, memory = learner
    file = tmp_path / "invitation"
    child = start(["ucp_learner", file], UCX_TLS="replay_copy", **variables)
    finish(start(["ucp_collector", file], UCX_TLS="replay_copy", **NO_GPU))
    assert finish(child).count(f"rows are right, in {memory} memory") == 4


def test_beside_gdr_copy_it_still_carries_batches(start, tmp_path, on_mock, mocks, preload):
    # The mocks of gdr_copy and cuda_copy can copy nothing, and UCX's hooks miss the mock GPU
    rivals = preload(mocks / "libuct_rivals.so.0") | on_mock
    variables = rivals | {"UCX_REPLAY_COPY_ENABLE": "y", "UCX_MEMTYPE_CACHE": "n"}
    file = tmp_path / "invitation"
    child = start(["ucp_learner", file], **variables)
    finish(start(["ucp_collector", file], **variables))
    assert finish(child).count("rows are right, in GPU memory") == 4


def test_plain_run_takes_this_transport_over_tcp(start, tmp_path):
    file = tmp_path / "invitation"
    child = start(["ucp_learner", file], UCX_TLS="tcp,replay_copy")
    output = finish(start(["ucp_collector", file], UCX_TLS="tcp,replay_copy", UCX_PROTO_INFO="y"))
    finish(child)
    assert "replay_co/replay" in output
    assert "tcp/" not in output


@pytest.mark.parametrize("test", ["tag_bw", "ucp_get"])
@pytest.mark.usefixtures("cma")
def test_large_host_messages_are_left_to_cma(start, test):
    variables = {"UCX_TLS": "sm,replay_copy", "UCX_PROTO_INFO": "y"}
    output = check_perftest(start, f"-t {test} -s 1000000", **variables)
    largest = re.findall(r"\.\.inf \| .*(?:zero-copy|read from remote).*", output)
    assert any("cma/memory" in line for line in largest), output
    assert not any("cma/memory" in line and "replay" in line for line in largest), output


@pytest.mark.usefixtures("cma")
def test_beside_sm_an_endpoint_with_error_handling_uses_rendezvous(start):
    # sm has no error handling, so the messages are ours, and only a rendezvous is fast to a GPU
    variables = {"UCX_TLS": "sm,replay_copy", "UCX_PROTO_INFO": "y"}
    output = check_perftest(start, "-t tag_bw -e -s 32000", **variables)
    starts = re.findall(r" (\w+)\.\.\w+ \| \(\?\) rendezvous", output)
    assert any(first.isdigit() and int(first) < 32000 for first in starts), output


def test_batches_cross_namespaces_over_tcp(start, tmp_path, namespaces, learner):
    variables, memory = learner
    file = tmp_path / "invitation"
    settings = {"UCX_TLS": "tcp,replay_copy", "UCX_NET_DEVICES": "cable"}
    child = start([*namespaces[0], "ucp_learner", file], **settings, **variables)
    collector = [*namespaces[1], "ucp_collector", file]
    # Over a network, UCP puts into a GPU only from a process that has a driver.
    output = finish(start(collector, UCX_PROTO_INFO="y", **settings, **variables))
    assert finish(child).count(f"rows are right, in {memory} memory") == 4
    assert "tcp/cable" in output


def test_peer_in_another_namespace_is_unreachable(start, run, tmp_path, namespaces, ucx_minor):
    file = tmp_path / "invitation"
    start([*namespaces[0], "ucp_learner", file], UCX_TLS="replay_copy")
    output = run([*namespaces[1], "ucp_collector", file], 1, UCX_TLS="replay_copy")
    # Before 1.20, UCP does not pass on a transport's reason
    assert ("another network or user namespace" if ucx_minor >= 20 else "unreachable") in output


def test_no_room_in_dev_shm_is_needed(start, tmp_path):
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o ro,size=4k x /dev/shm && exec "$@"',
        "-",
    ]
    if (
        os.geteuid() != 0
        or subprocess.run([*hide, "true"], capture_output=True, check=False).returncode
    ):
        pytest.skip("replacing /dev/shm needs CAP_SYS_ADMIN")

    file = tmp_path / "invitation"
    child = start([*hide, "ucp_learner", file], UCX_TLS="replay_copy")
    finish(start([*hide, "ucp_collector", file], UCX_TLS="replay_copy"))
    assert finish(child).count("rows are right") == 4
