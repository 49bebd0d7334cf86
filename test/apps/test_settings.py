"""Parsing and documentation of the settings, including sloppy and invalid values."""

import re
from pathlib import Path

import pytest

PREFIX = "UCX_REPLAY_COPY_"
MANUAL = Path(__file__).parents[2] / "docs" / "settings.md"


def read_settings(run, **variables):
    output = run("ucx_info -c", UCX_TLS="replay_copy", **variables)
    return dict(re.findall(rf"^{PREFIX}(\w+)=(.*)$", output, re.MULTILINE))


def test_ucx_info_documents_them(run):
    output = run("ucx_info -c -f", UCX_TLS="replay_copy")
    for name in ["ENABLE", "MAX_POLL", "MAX_EVENTS", "BW", "COPY_THREADS"]:
        assert f"\n{PREFIX}{name}=" in output
    assert "a whole number from 1 to 16777216" in output


def test_manual_lists_each_with_its_default(run):
    if not MANUAL.exists():
        pytest.skip("the manual is not here")
    documented = dict(re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", MANUAL.read_text(), re.MULTILINE))
    defaults = read_settings(run)
    inherited = {"ALLOC", "FAILURE", "MAX_NUM_EPS"}
    assert set(documented) == set(defaults) - inherited
    assert read_settings(run, **{PREFIX + k: v for k, v in documented.items()}) == defaults


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("MAX_POLL", " 32 ", "32"),
        ("MAX_POLL", "32\r", "32"),
        ("MAX_EVENTS", "INF", "65536"),
        ("COPY_THREADS", "Auto", "auto"),
        ("COPY_THREADS", "0", "0"),
        ("STAGING_SIZE", "8 mb", "8M"),
        ("STAGING_SIZE", "8MiB", "8M"),
        ("DMA_THRESH", "4096", "4K"),
        ("SHARE_MAX", "64T", "64T"),
        ("DMA_THRESH", "1t", "1T"),
        (
            "BW",
            "H2H:12GBS,25gBs",
            "h2d:25600.00MBps,d2h:25600.00MBps,d2d:25600.00MBps,h2h:12288.00MBps",
        ),
        ("KERNEL", "OFF", "n"),
        ("KERNEL", " Try", "try"),
        ("ENGINE", " CUDA", "cuda"),
    ],
)
def test_case_and_spacing_do_not_matter(run, name, typed, meant):
    assert read_settings(run, **{PREFIX + name: typed})[name] == meant


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_POLL", "0"),
        ("MAX_POLL", "-1"),
        ("MAX_POLL", ""),
        ("MAX_POLL", "12abc"),
        ("MAX_POLL", "1 2"),
        ("MAX_POLL", "1,024"),
        ("MAX_EVENTS", "0"),
        ("MAX_EVENTS", "99999999999999999999999"),
        ("MAX_EVENTS", "auto"),
        ("COPY_THREADS", "-2"),
        ("COPY_THREADS", "100000"),
        ("COPY_THREADS", "inf"),
        ("BW", "0GBs"),
        ("BW", "-5GBs"),
        ("BW", "nanGBs"),
        ("BW", "25"),
        ("BW", "auto"),
        ("BW", "25GBs,sideways:1GBs"),
        ("BATCH_SIZE", "0"),
        ("STAGING_SIZE", "4K"),
        ("STAGING_SIZE", "1.5G"),
        ("STAGING_SIZE", "17179869185G"),
        ("KERNEL", "sometimes"),
        ("KERNEL_BLOCKS", "0"),
        ("ENABLE", "perhaps"),
        ("ENGINE", "voodoo"),
    ],
)
def test_senseless_value_is_refused_by_name(run, name, value):
    output = run("ucx_info -w -u t", status=None, UCX_TLS="replay_copy", **{PREFIX + name: value})
    assert f"Invalid value for {name}: '{value}'" in output
    assert "UCP worker '" not in output
