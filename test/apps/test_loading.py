"""The plugin loads into each supported release of UCX, and stays out of any other."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LISTED = "Transport: replay_co"
PUT_TEST = "ucx_perftest -l -t ucp_put_bw -n 100 -w 10 -s 100000"
UNSET = ["env", "-u", "UCX_PLUGIN_PATH", "-u", "LD_PRELOAD"]


@pytest.fixture(scope="module")
def preloader(plugin):
    return plugin.with_name("libreplay_preload.so.0")


def check_stays_out(output, cause):
    assert "Final:" in output
    assert output.count("staying out") == 1
    assert cause in output


def test_info_prints_the_setting_that_loads_it(run, ucx_minor):
    script = 'export "$(ucx_replay_info --env)"; ' * 2 + "ucx_info -d; ucx_replay_info --env"
    output = run(["sh", "-c", script], UCX_TLS="replay_copy")
    name, value = output.splitlines()[-1].split("=")
    assert LISTED in output
    assert name == ("UCX_PLUGIN_PATH" if ucx_minor >= 22 else "LD_PRELOAD")
    assert value == os.environ[name]


@pytest.mark.usefixtures("pkg_config")
def test_installed_info_gives_the_remedy_for_a_plugin_that_is_not_loaded(run):
    assert LISTED not in run([*UNSET, "ucx_info", "-d"], UCX_TLS="replay_copy")
    setting = run([*UNSET, "ucx_replay_info", "--env"]).strip()
    assert f"set {setting}" in run([*UNSET, "ucx_replay_info"], status=1)
    assert LISTED in run([*UNSET, setting, "ucx_info", "-d"], UCX_TLS="replay_copy")


@pytest.mark.usefixtures("pkg_config")
def test_setting_keeps_the_old_value_and_leaves_out_the_log(mocks, ucx_minor):
    name = "UCX_PLUGIN_PATH" if ucx_minor >= 22 else "LD_PRELOAD"
    old = mocks / "libstats_ucx.so.0"
    command = [*UNSET, f"LD_PRELOAD={old}", f"{name}={old}", "ucx_replay_info", "--env"]
    (setting,) = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert setting.endswith(f":{old}")


def test_tools_find_the_plugin_after_the_installation_has_moved(run, plugin, tmp_path):
    info = Path(shutil.which("ucx_replay_info"))
    if info.read_bytes().startswith(b"#!"):
        pytest.skip("the tools are not installed")
    if LISTED in run([*UNSET, "ucx_info", "-d"], UCX_TLS="replay_copy"):
        pytest.skip("this UCX has the plugin among its own modules, and loads that one")

    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/ucx").mkdir(parents=True)
    shutil.copy(plugin, tmp_path / "lib/ucx")
    command = [*UNSET, shutil.copy(info, tmp_path / "bin"), "--env"]
    libraries = f"{info.parent.parent}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}"
    assert f"={tmp_path.resolve()}/lib/ucx" in run(command, LD_LIBRARY_PATH=libraries.rstrip(":"))


def test_preloading_serves_every_release(run, preloader):
    command = [*UNSET, f"LD_PRELOAD={preloader}", *PUT_TEST.split()]
    assert "Final:" in run(command, UCX_TLS="Replay_Copy")


def test_preloading_brings_no_ucx_into_other_programs(run, preloader):
    maps = run("cat /proc/self/maps", LD_PRELOAD=str(preloader))
    assert "libreplay_preload" in maps
    assert not re.search(r"/libuc[pstm]\.so", maps)


def test_preloading_reaches_a_ucx_that_is_opened_late(run, preloader):
    libucp = Path(shutil.which("ucx_info")).parent.parent / "lib" / "libucp.so.0"
    script = (
        "import ctypes, sys\n"
        "ucp, config, context = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()\n"
        "ucp.ucp_config_read(None, None, ctypes.byref(config))\n"
        "tags = (ctypes.c_uint64 * 16)(1, 1)\n"
        "print(ucp.ucp_init_version(1, 18, tags, config, ctypes.byref(context)) & 0xFF)"
    )
    command = [sys.executable, "-c", script, libucp if libucp.exists() else libucp.name]
    assert run([*UNSET, f"LD_PRELOAD={preloader}", *command], UCX_TLS="replay_copy") == "0\n"


def test_preloading_a_broken_plugin_gets_one_message(run, preloader, tmp_path):
    (tmp_path / "libuct_replay.so.0").write_text("not a library")
    copy = shutil.copy(preloader, tmp_path)
    output = run([*UNSET, f"LD_PRELOAD={copy}", *PUT_TEST.split()], UCX_TLS="self,replay_copy")
    check_stays_out(output, "libuct_replay.so.0")


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("libnewer_ucx.so.0", "is UCX 1.24; only UCX 1.18 to 1.23 is supported"),
        ("libstats_ucx.so.0", "--enable-stats"),
        ("libforked_ucx.so.0", "other layouts"),
    ],
)
def test_unsupported_ucx_gets_one_message_and_goes_on(run, mocks, preload, library, cause):
    variables = {**preload(mocks / library), "UCX_TLS": "self,replay_copy"}
    check_stays_out(run(PUT_TEST, **variables), cause)
    assert cause in run("ucx_replay_info", status=1, **variables)


def test_nothing_is_said_unless_the_transport_was_asked_for(run, mocks, preload):
    variables = {**preload(mocks / "libnewer_ucx.so.0"), "UCX_TLS": "self"}
    assert "staying out" not in run(PUT_TEST, **variables)
    check_stays_out(run(f"ucx_replay_run {PUT_TEST}", **variables), "only UCX 1.18")


def test_no_file_in_the_plugins_folder_links_ucx(run, plugin):
    for name in "libuct_replay", "libucs_replay", "libreplay_preload", "libucx_replay_transport":
        assert not re.search(r"libuc[pstm]\.so", run(["ldd", plugin.with_name(f"{name}.so.0")]))


def test_loading_the_transport_leaves_no_trace(run):
    script = "import ctypes, ucx_replay as r\n"
    script += "r.Ring([r.SharedSlot((8,), 'uint8', device='host')])\n"
    script += "print(hasattr(ctypes.CDLL(None), 'uct_md_open'), open('/proc/self/maps').read())"
    output = run([sys.executable, "-c", script])
    assert output.startswith("False")
    assert "libucx_replay_transport" in output
    assert not re.search(r"stub|xp .*\[stack", output)


def test_a_missing_transport_gets_one_message(run, plugin, tmp_path):
    shutil.copy(plugin, tmp_path)
    copy = shutil.copy(plugin.with_name("libreplay_preload.so.0"), tmp_path)
    command = [*UNSET, f"LD_PRELOAD={copy}", f"UCX_PLUGIN_PATH={tmp_path}", *PUT_TEST.split()]
    check_stays_out(run(command, UCX_TLS="self,replay_copy"), "libucx_replay_transport.so.0")


@pytest.mark.parametrize(
    ("version", "source", "cause"),
    [
        ("1.17.0", "", "UCX 1.17.0 in"),
        ("1.24.0", "", "UCX 1.24.0 in"),
        ("1.22.0", "void ucs_stats_node_alloc(void) {}", "--enable-stats"),
    ],
)
def test_configure_refuses_an_unsupported_ucx(run, tmp_path, version, source, cause):
    configure = Path(__file__).resolve().parents[2] / "configure"
    if not (configure.exists() and shutil.which("cc")):
        pytest.skip("it needs configure and a compiler")

    (tmp_path / "lib").mkdir()
    (tmp_path / "include/uct/api").mkdir(parents=True)
    (tmp_path / "include/uct/api/version.h").write_text(f'#define UCT_VERNO_STRING "{version}"\n')
    (tmp_path / "ucx.c").write_text(source)
    for name in ["libuct.so", "libucs.so"]:
        run(["cc", "-shared", "-fPIC", tmp_path / "ucx.c", "-o", tmp_path / "lib" / name])
    output = run(["env", "-C", tmp_path, configure, f"--with-ucx={tmp_path}"], status=1)
    assert cause in output.splitlines()[-1]
    assert "not supported" in output.splitlines()[-1]
