"""Open MPI and UCC on this transport."""

import re
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("mpi")

MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none -x UCX_TLS=replay_copy "
    "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
)
UCC = "--mca coll_ucc_enable 1 --mca coll_ucc_priority 100 -x UCC_TLS=ucp"
COLLECTIVES = ["bcast", "scatterv", "allgather"]
OPERATIONS = ["send", *COLLECTIVES]
SMALL = "--table-size 8M --rows 700 --operations 2000"


@pytest.fixture
def mpirun(run, has_gpu):
    def run_ranks(ranks, arguments, transports="replay_copy", **variables):
        cuda = f"--mca opal_cuda_support {int(has_gpu)}"
        launcher = MPIRUN.replace("replay_copy", transports)
        output = run(f"{launcher} {cuda} -np {ranks} {arguments}", **variables)
        assert not re.search(r"UC[XC] +(ERROR|WARN)", output), output
        return output

    return run_ranks


@pytest.fixture
def ucc():
    if not shutil.which("ucc_replay"):
        pytest.skip("the build found no UCC")


def check_ranks(output, ranks, operations, has_gpu):
    for rank in range(ranks):
        memory = "GPU" if has_gpu and rank > 0 else "host"
        for operation in operations:
            assert f"rank {rank}: {operation} is right, in {memory} memory" in output


def check_transport(output):
    """UCX_PROTO_INFO names the transport and the device of each protocol."""
    assert "replay_co/replay" in output
    assert not re.search(r"\w/(memory|lo|cuda)\b", output)


@pytest.mark.parametrize("ranks", [2, 3])
def test_mpi(mpirun, has_gpu, ranks):
    output = mpirun(ranks, f"mpi_collectives {' '.join(OPERATIONS)}", UCX_PROTO_INFO="y")
    check_ranks(output, ranks, OPERATIONS, has_gpu)
    check_transport(output)


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.usefixtures("ucc")
def test_mpi_on_ucc(mpirun, has_gpu, ranks):
    command = f"{UCC} mpi_collectives {' '.join(OPERATIONS)}"
    output = mpirun(ranks, command, UCX_PROTO_INFO="y", UCC_COLL_TRACE="info")
    check_ranks(output, ranks, OPERATIONS, has_gpu)
    check_transport(output)
    for name in COLLECTIVES:
        # The root traces each collective: five sizes from each of two tables.
        traces = re.findall(rf"coll_init: {name}\b.*TL_UCP", output, re.IGNORECASE)
        assert len(traces) >= 10, name


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"UCX_RNDV_SCHEME": "put_zcopy"},
        {"UCX_RCACHE_ENABLE": "n"},
        {"UCX_MEM_EVENTS": "n"},
        {"UCX_MEM_MMAP_HOOK_MODE": "none", "OMPI_MCA_memory": "^patcher"},
    ],
    ids=str,
)
def test_mpi_into_the_mock(run, on_mock, setting):
    """Only operations that Open MPI leaves to UCX, since its own copies need a real driver."""
    variables = on_mock | setting
    output = run(f"{MPIRUN} --mca accelerator null -np 2 mpi_collectives send bcast", **variables)
    check_ranks(output, 2, ["send", "bcast"], has_gpu=True)


@pytest.fixture(params=["shared", "private"])
def source(request):
    if request.param == "private":
        request.getfixturevalue("cma")
    return request.param


@pytest.mark.parametrize("transports", ["replay_copy", "replay_copy,sm"])
def test_receive_completes_while_its_sender_computes(mpirun, has_gpu, source, transports):
    memory = "GPU" if has_gpu else "host"
    assert f"busy sender, in {memory} memory" in mpirun(2, f"mpi_crowd busy {source}", transports)


def test_receive_into_the_mock_completes_while_its_sender_computes(run, on_mock, source):
    output = run(f"{MPIRUN} --mca accelerator null -np 2 mpi_crowd busy {source}", **on_mock)
    assert "busy sender, in GPU memory" in output


def test_all_to_all_takes_no_more_memory_than_twice_sm(mpirun):
    def kib(transports):
        output = mpirun(8, "mpi_crowd memory", transports)
        return int(re.search(r"shared memory: (\d+)", output)[1])

    stock = kib("self,sm")
    if stock == 0:
        pytest.skip("this kernel does not report shared memory in smaps_rollup")
    assert kib("replay_copy") <= 2 * stock


@pytest.mark.parametrize(
    "program", ["mpi_replay", f"{UCC} mpi_replay", "-x UCC_TLS=ucp ucc_replay"]
)
def test_example(request, mpirun, has_gpu, program):
    if "UCC" in program:
        request.getfixturevalue("ucc")
    memory = "GPU" if has_gpu else "host"
    assert mpirun(3, program).count(f"ticks are right, in {memory} memory") == 2


def test_bench_runs_two_processes(bench_json):
    results = {result["case"]: result for result in bench_json(f"--host {SMALL} xproc")}
    for case in ["shared", "malloc", "rows-put", "rows-mpi"]:
        assert min(results[f"xproc-{case}"][who] for who in ["ours", "peer", "limit"]) > 0
        assert results[f"xproc-{case}/one-core"]["ours"] > 0
    assert results["xproc-host"]["peer"] > 0
    assert results["xproc-memory"]["operations"] >= 2000


def test_bench_catches_a_wrong_byte(run, on_mock):
    variables = on_mock | {"GPU_MOCK_CORRUPTS": "1", "OMPI_MCA_accelerator": "null"}
    variables["OMPI_MCA_opal_cuda_support"] = "0"
    assert "WRONG BYTES" in run(f"ucx_replay_bench {SMALL} xproc-shared", 1, **variables)
