"""ucx_replay_run, and the defaults that UCX_TLS=replay_copy sets without it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

MPIRUN = "mpirun --allow-run-as-root --oversubscribe -np 2"
SMALL = "--table-size 8M --rows 700"


def environment(run, options="", **variables):
    lines = run(f"ucx_replay_run {options} env", **variables).splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def reported(output, path):
    found = re.search(rf"(\d+) bytes {path}", output)
    return int(found[1]) if found else 0


def test_loads_the_plugin_beside_the_stock_transports(run):
    output = run("env -u UCX_PLUGIN_PATH -u LD_PRELOAD -u UCX_TLS ucx_replay_run ucx_info -p -u t")
    assert "replay_co/replay" in output
    assert "sysv/memory" in output


def launcher_installed_in(folder, plugin):
    (folder / "ucx").mkdir(parents=True)
    for library in plugin.parent.glob("*replay*.so.0"):
        shutil.copy(library, folder / "ucx")
    launcher = shutil.copy(shutil.which("ucx_replay_run"), folder)
    return ["env", "-u", "UCX_PLUGIN_PATH", "-u", "LD_PRELOAD", "-u", "UCX_TLS", launcher]


def test_preloads_from_a_path_with_a_space(run, plugin, tmp_path):
    launcher = launcher_installed_in(tmp_path / "My Projects", plugin)
    output = run([*launcher, "env", "-u", "UCX_PLUGIN_PATH", "ucx_info", "-p", "-u", "t"])
    assert "replay_co/replay" in output
    assert "ld.so" not in output
    assert "LD_LIBRARY_PATH" in run([*launcher, "printenv", "PMIX_MCA_pmdl_ompi_include_envars"])


def test_info_offers_no_preload_from_a_path_with_a_space(run, plugin, tmp_path, ucx_minor):
    if ucx_minor >= 22:
        pytest.skip("this UCX needs no preload")
    *env, launcher = launcher_installed_in(tmp_path / "My Projects", plugin)
    info = shutil.copy(shutil.which("ucx_replay_info"), Path(launcher).parent)
    assert "use ucx_replay_run" in run([*env, info, "--env"], status=1)
    assert "start programs with ucx_replay_run" in run([*env, info], status=1)


def test_refuses_a_path_with_a_colon(run, plugin, tmp_path):
    launcher = launcher_installed_in(tmp_path / "a:b", plugin)
    assert "no colon" in run([*launcher, "true"], status=125)


def test_small_messages_are_an_option(run):
    assert "UCX_RNDV_THRESH" not in environment(run)
    assert environment(run, "--small-messages")["UCX_RNDV_THRESH"].startswith("intra:")


def test_leaves_variables_alone(run):
    chosen = {"OMPI_MCA_pml": "ob1", "UCX_RNDV_THRESH": "1M", "UCX_REPLAY_COPY_ENABLE": "n"}
    assert chosen.items() <= environment(run, "--small-messages", **chosen).items()


def test_leaves_files_of_settings_alone(run, tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("# osc = sm\n  pml = ob1\n")
    (tmp_path / "ucx.conf").write_text("UCX_RNDV_THRESH=1M\n")
    given = environment(run, "--small-messages", HOME=str(tmp_path))
    assert not {"OMPI_MCA_pml", "UCX_RNDV_THRESH"} & given.keys()
    assert {"OMPI_MCA_osc", "OMPI_MCA_pml_ucx_tls"} <= given.keys()


def test_leaves_listed_files_and_a_chosen_mtl_alone(run, tmp_path):
    (tmp_path / "mine.conf").write_text("osc = sm\n")
    files = f"/no/such/file,{tmp_path}/mine.conf"
    given = environment(run, OMPI_MCA_mca_base_param_files=files, OMPI_MCA_mtl="ofi")
    assert not {"OMPI_MCA_pml", "OMPI_MCA_osc"} & given.keys()
    assert environment(run, OMPI_MCA_mtl="^ofi")["OMPI_MCA_pml"] == "ucx"


def test_one_rank_gets_no_setting_that_all_must_share(run):
    assert "OMPI_MCA_shmem_sysv_priority" in environment(run)
    assert "OMPI_MCA_shmem_sysv_priority" not in environment(run, PMIX_RANK="1")


@pytest.mark.parametrize(
    ("device", "variables", "value"),
    [
        ("ch4:ucx", {}, "1"),
        ("ch4:ofi", {}, None),
        ("ch4:ucx", {"MPIR_CVAR_NOLOCAL": "0"}, "0"),
        ("ch4:ucx", {"MPIR_CVAR_NO_LOCAL": "0"}, None),
    ],
)
def test_mpich_is_sent_through_ucx_only_if_it_has_it(run, tmp_path, device, variables, value):
    folder = tmp_path / "$(false) 'bin"
    folder.mkdir()
    for name, script in [("mpiexec.hydra", "env"), ("mpichversion", f"echo Device: {device}")]:
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "mpiexec").symlink_to("mpiexec.hydra")
    variables = variables | {"PATH": f"{folder}:{os.environ['PATH']}"}
    output = run("ucx_replay_run mpiexec", **variables)
    assert re.findall(r"^MPIR_CVAR_NOLOCAL=(.)$", output, re.MULTILINE) == [value] * bool(value)
    assert ("MPI_COMM_TYPE_SHARED" in output) == (value == "1")


@pytest.mark.parametrize(
    ("transports", "warns"),
    [("sm,self", True), ("sm, Replay_Copy", False), ("^tcp", False), ("all", False)],
)
def test_warns_of_a_list_that_leaves_us_out(run, transports, warns):
    assert ("leaves out" in run("ucx_replay_run true", UCX_TLS=transports)) == warns


def test_a_program_with_address_sanitizer_still_starts(run, tmp_path):
    (source := tmp_path / "a.c").write_text("int main(void) { return 3; }")
    if not shutil.which("cc") or run(
        ["cc", "-fsanitize=address", source, "-o", tmp_path / "a"], None
    ):
        pytest.skip("it needs a compiler with AddressSanitizer")
    run(["ucx_replay_run", tmp_path / "a"], 3, ASAN_OPTIONS="detect_leaks=0")


def test_printed_settings_stay_text(run):
    hostile = '/it\'s $(echo a) `b` \\ "c"'
    script = 'eval "$(ucx_replay_run --print)"; printenv UCX_PLUGIN_PATH OMPI_MCA_pml'
    path, pml = run(["sh", "-c", script], UCX_PLUGIN_PATH=hostile).splitlines()
    assert (path.split(":", 1)[1], pml) == (hostile, "ucx")


@pytest.mark.parametrize("options", ["", "--report"])
def test_passes_on_arguments_and_status(run, options):
    command = [
        "ucx_replay_run",
        *options.split(),
        "sh",
        "-c",
        'echo "$0|$1"; exit 7',
        "--print",
        "a b",
    ]
    assert "--print|a b" in run(command, 7)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 125, "no command"),
        ("--fast true", 125, "--fast"),
        ("--print --report", 125, "nothing to --report"),
        ("no-such-program", 127, "cannot run 'no-such-program'"),
        ("--report no-such-program", 127, "cannot run 'no-such-program'"),
        ("/dev/null", 126, "cannot run '/dev/null'"),
    ],
)
def test_refuses_bad_arguments(run, arguments, status, cause):
    assert cause in run(f"ucx_replay_run {arguments}", status)


def test_report_passes_on_a_signal_and_cleans_up(tmp_path):
    command = [
        "env",
        f"TMPDIR={tmp_path}",
        "ucx_replay_run",
        "--report",
        "sh",
        "-c",
        "echo; exec sleep 60",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        assert any(tmp_path.iterdir())
        job.terminate()
        assert b"no process on this machine opened" in job.communicate(timeout=20)[1]
    assert job.returncode == -signal.SIGTERM
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("case", "path"), [("bulk-pinned", "pinned"), ("bulk-pageable", "pageable")]
)
def test_report_counts_each_path(run, on_mock, case, path):
    output = run(f"ucx_replay_run --report ucx_replay_bench {SMALL} {case}", **on_mock)
    counted = reported(output, f"between a GPU and {path}")
    assert counted > 0
    assert counted % (700 * 1720) == 0
    assert output.count("between a GPU") == 1
    assert "--small-messages" not in output


@pytest.mark.parametrize("lingers", ["y", "n"])
def test_report_suggests_the_option_for_small_messages(run, on_mock, has_kernels, lingers):
    if lingers == "y" and not has_kernels:
        pytest.skip("the build has no kernels")
    command = f"ucx_replay_run --report ucx_replay_bench {SMALL} latency-burst"
    output = run(command, UCX_REPLAY_COPY_LINGER=lingers, GPU_MOCK_IS_PROMPT="y", **on_mock)
    copies, lingered = map(int, re.search(r"(\d+) such copies, (\d+)", output).groups())
    assert reported(output, "to or from a GPU in blocking") == copies * 1024
    assert (lingered > 0) == (lingers == "y")
    assert "try --small-messages" in output


@pytest.mark.usefixtures("mpi")
def test_runs_open_mpi_with_no_options(run):
    output = run(f"env -u UCX_TLS ucx_replay_run --report {MPIRUN} mpi_collectives send")
    assert output.count("send is right") == 2
    assert "replay_copy had 2 workers" in output


@pytest.mark.usefixtures("mpi")
def test_naming_the_transport_is_enough_for_open_mpi(run):
    output = run(f"{MPIRUN} mpi_collectives send", UCX_TLS="replay_copy", UCX_PROTO_INFO="y")
    assert output.count("send is right") == 2
    assert "replay_co/replay" in output


@pytest.mark.usefixtures("mpi")
def test_naming_the_transport_turns_on_cuda_where_open_mpi_has_it(run):
    if not shutil.which("ompi_info"):
        pytest.skip("Open MPI's tools are not installed")
    listed = run("ompi_info --parsable --param opal all --level 9", UCX_TLS="replay_copy")
    values = dict(re.findall(r"opal_(built_with_cuda_support|cuda_support):value:(\w+)", listed))
    assert values["cuda_support"] == values["built_with_cuda_support"]


@pytest.mark.usefixtures("mpi")
def test_small_puts_are_copied_only_in_mpis_own_workers(run, on_mock, ucx_minor):
    if ucx_minor < 20:
        pytest.skip("this UCP does not tell a transport the memory types that it asks about")

    def zero_copy_from(case):
        # Only our jobs can succeed, since stock UCX cannot use the mock
        command = f"ucx_replay_bench {SMALL} --jobs 1 {case}"
        output = run(command, None, UCX_PROTO_INFO="y", **on_mock)
        assert "the run with UCX_TLS=self,sm,cuda_copy failed" in output
        table = output[output.index("ucp_put* from host memory to cuda") :]
        return int(re.search(r"(\d+)\.\.inf *\| zero-copy *\| replay_co", table)[1])

    assert 8192 <= zero_copy_from("mpi-put-rows") < 32768
    # These ranks have UCP workers of their own
    assert zero_copy_from("xproc-rows-put") == 0


@pytest.mark.parametrize("osc", ["sm", "ucx"])
@pytest.mark.usefixtures("mpi")
def test_a_send_from_an_allocated_window_is_not_copied(run, on_mock, osc):
    # Root can open even a deleted file, so the test drops that right
    unprivileged = "setpriv --bounding-set -all" if os.getuid() == 0 else ""
    command = f"{MPIRUN} --mca accelerator null --mca osc {osc} mpi_collectives window"
    # A direct read, from a sender that is waiting for a core, would count as a blocking copy
    launcher = "env -u UCX_TLS UCX_REPLAY_COPY_DIRECT=n ucx_replay_run --report"
    output = run(f"{unprivileged} {launcher} {command}", **on_mock)
    assert "window is right, in GPU memory" in output
    assert reported(output, "between a GPU and pinned") >= 3000001
    # The transport looks the memory up once it has copied a megabyte from it
    assert reported(output, "of all these were copied by a sender") < 2**20


@pytest.mark.usefixtures("mpi4py")
def test_mpi4py_example_learns(run):
    for module in ["gymnasium", "torch"]:
        pytest.importorskip(module)
    example = Path(__file__).parents[2] / "examples/mpi_learner.py"
    output = run(f"ucx_replay_run {MPIRUN} -np 3 {sys.executable} -m mpi4py {example}")
    assert "reached the goal" in output


def test_ranks_share_the_cores_for_copy_threads(run):
    def threads(**variables):
        return int(re.search(r"copy threads: (\d+)", run("ucx_replay_info", **variables))[1])

    if threads() == 0:
        pytest.skip("this process has one core")
    assert threads(OMPI_COMM_WORLD_LOCAL_SIZE="4096") == 0
    assert threads(MPI_LOCALNRANKS="1") == threads(LOCAL_WORLD_SIZE="many") == threads()


@pytest.mark.parametrize(
    ("options", "is_unbound"),
    [("", True), ("--bind-to core", False), ("--map-by slot:PE=1", False)],
)
@pytest.mark.usefixtures("mpi")
def test_only_copy_threads_leave_the_default_binding(run, options, is_unbound):
    script = """if True:
        import os
        from pathlib import Path
        import numpy, ucx_replay
        rows = numpy.ones(8 << 20, "u1")
        with ucx_replay.Ring([numpy.empty_like(rows)]) as ring:
            ring.submit(rows).wait()
            for task in Path("/proc/self/task").iterdir():
                name = (task / "comm").read_text().strip()
                thread = int(task.name)
                print("main" if thread == os.getpid() else name, len(os.sched_getaffinity(thread)))
    """
    pytest.importorskip("numpy")
    mpirun = f"mpirun --allow-run-as-root -np 1 {options}".split()
    # A script between mpirun and the program is bound too
    rank = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, script]
    everywhere = ["taskset", "-c", "0-1023"]
    stock, ours = (
        dict(
            re.findall(r"^(main|replay_copy) (\d+)$", run([*before, *mpirun, *rank]), re.MULTILINE)
        )
        for before in (everywhere, [*everywhere, "ucx_replay_run"])
    )
    assert ours["main"] == stock["main"]
    num_cores = int(run([*everywhere, "env", "-u", "OMP_NUM_THREADS", "nproc"]))
    if int(stock["main"]) >= num_cores:
        pytest.skip("mpirun leaves no core spare")
    assert (ours.get("replay_copy") == str(num_cores)) == is_unbound


@pytest.mark.usefixtures("mpi")
def test_bench_runs_mpi_under_the_launcher(bench_json):
    if not shutil.which("ucx_replay_bench_mpi"):
        pytest.skip("ucx_replay_bench was installed without MPI")
    listed = bench_json(
        f"--host {SMALL} --jobs 2 --sweep-max 64 mpi-small mpi-datatype MPI-sweep/send"
    )
    assert [result["case"] for result in listed if result["ours"] and result["peer"]] == [
        "mpi-small",
        "mpi-small/by-hand",
        "mpi-small/small-messages",
        "mpi-datatype",
        "mpi-datatype/stock",
        "mpi-sweep/send/to-gpu/64",
        "mpi-sweep/send/from-gpu/64",
    ]
