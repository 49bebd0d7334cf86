"""contrib/check_layers.py refuses each kind of include that breaks the layers."""

import shutil
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
CHECK = TOP / "contrib" / "check_layers.py"

pytestmark = pytest.mark.skipif(not CHECK.exists(), reason="it needs the source tree")


@pytest.fixture
def src(tmp_path):
    return shutil.copytree(TOP / "src", tmp_path / "src", ignore=shutil.ignore_patterns(".*"))


@pytest.mark.parametrize(
    ("folder", "include", "complaint"),
    [
        ("uct/replay/mem", '"uct/replay/sched/sched.h"', "not below it"),
        ("uct/replay/mem", '"../md.h"', "not below it"),
        ("uct/replay/self", "<uct/replay/peer/wire.h>", "not below it"),
        ("uct/replay/cmdq", '"uct/replay/sched/queue.h"', "private to uct/replay/sched"),
        ("uct/engine", "<ucx_replay/ring.h>", "not below it"),
        ("ring/core", '"uct/replay/mem/pin.h"', "not below it"),
        ("uct/replay/other", "<stdio.h>", "in no layer"),
    ],
)
def test_a_wrong_include_fails_and_is_named(run, src, folder, include, complaint):
    (src / folder).mkdir(exist_ok=True)
    (src / folder / "new.c").write_text(f"#include {include}\n")
    (line,) = run([sys.executable, CHECK, src], status=1).splitlines()
    assert line.startswith(f"src/{folder}/new.c")
    assert complaint in line


def test_an_include_from_two_layers_down_passes(run, src):
    (src / "uct/replay/peer/new.c").write_text('#include "uct/replay/mem/pin.h"\n')
    assert run([sys.executable, CHECK, src]) == ""
