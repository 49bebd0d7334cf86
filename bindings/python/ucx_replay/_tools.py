"""Finds and runs the native tools."""

import importlib.util
import os
import shutil
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from . import _library


def find(name: str) -> str:
    """Returns the path of the tool that was installed with the library, or of the one on PATH."""
    near = Path(_library.find()).parent.parent / "bin" / name
    path = str(near) if near.is_absolute() and near.exists() else shutil.which(name)
    if path is None:
        raise _library.ReplayError(f"cannot find {name}; install ucx-replay, or put it on PATH")
    return path


def environment() -> dict[str, str]:
    """Returns the environment for a tool, with libucx's folder added to LD_LIBRARY_PATH.

    A wheel's tools look for libucx next to this package, but it may be installed elsewhere.
    """
    variables = dict(os.environ)
    spec = importlib.util.find_spec("libucx") if _library.BUNDLED.exists() else None
    if spec is not None and spec.origin is not None:
        folders = [str(Path(spec.origin).with_name("lib")), variables.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return variables


def _become(name: str, variables: Mapping[str, str]) -> None:
    """Execs the bundled tool. PATH is not searched, because the name there is this script."""
    tool = _library.BUNDLED / "bin" / name
    if not tool.exists():
        sys.exit(f"{name}: the ucx_replay in {tool.parents[2]} has no tools; check PYTHONPATH")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(tool, [name, *sys.argv[1:]], variables)


def bench() -> None:
    _become("ucx_replay_bench", environment())


def info() -> None:
    _become("ucx_replay_info", environment())


def run() -> None:
    # The job keeps its own UCX, and the launcher needs none.
    _become("ucx_replay_run", os.environ)
