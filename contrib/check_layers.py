#!/usr/bin/env python3
"""Checks that no file under src/ includes a header from a layer above or beside its own.

docs/architecture.md has the picture. A new folder needs a line in USES.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

KERNEL_ARGUMENTS = [f"uct/engine/{name}.h" for name in ("amo", "copy", "gather", "sample")]

# What each folder may include: other folders, with all that those may include, or single headers.
USES = {
    "util": [],
    "ucs": ["util"],
    "uct/abi": ["util", "ucs"],
    "uct/engine": ["util"],
    "uct/host_copy": ["uct/engine", "uct/gpu/kernels"],
    "uct/gpu/kernels": KERNEL_ARGUMENTS,
    "uct/gpu": ["uct/engine", "uct/gpu/kernels"],
    "uct/cuda_copy": ["uct/gpu", "uct/abi"],
    "uct/rocm_copy": ["uct/gpu", "uct/abi"],
    "uct/replay/api": ["util", *KERNEL_ARGUMENTS, "uct/engine/handle.h"],
    "uct/replay/config": ["ucs", "uct/abi", "uct/engine"],
    "uct/replay/mem": ["uct/replay/api", "uct/abi", "uct/engine"],
    "uct/replay/sched": ["uct/replay/mem", "uct/replay/config"],
    "uct/replay/base": ["uct/replay/sched"],
    "uct/replay/self": ["uct/replay/base"],
    "uct/replay/peer": ["uct/replay/base"],
    "uct/replay/cmdq": ["uct/replay/sched", "uct/gpu/kernels/priority_tree.h"],
    "uct/replay": ["uct/replay/self", "uct/replay/peer", "uct/replay/cmdq"],
    "ring/include/ucx_replay": [],
    "ring/core": [
        "ring/include/ucx_replay",
        "uct/replay/api",
        "uct/abi/loader.h",
        "uct/abi/release.h",
        "ucs/tls_name.h",
    ],
    "ring/remote": ["ring/core"],
    "ring/progress": ["ring/remote"],
    "ring/api": ["ring/progress"],
    "tools": [
        "ring/include/ucx_replay",
        "uct/replay/api",
        "uct/replay/config/parser.h",
        "uct/cuda_copy/driver.h",
        "uct/abi/loader.h",
        "uct/abi/release.h",
        "ucs/tls_name.h",
    ],
    "tools/bench": ["tools"],
    "tools/bench/mpi": ["tools/bench"],
    "tools/bench/pair": ["tools/bench"],
    "tools/run": ["tools", "ucs"],
}

# Headers that only their own folder may include.
PRIVATE = {"uct/replay/sched/plan.h", "uct/replay/sched/queue.h"}

SOURCE_SUFFIXES = {".c", ".cu", ".h", ".inc", ".S"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[">]')


def allowed(folder: str) -> set[str]:
    return {folder}.union(*(allowed(used) for used in USES.get(folder, [])))


def includes(src: Path, file: str) -> Iterator[tuple[int, str]]:
    """Yields the line number and the path of each of our headers that a file includes."""
    for number, line in enumerate((src / file).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            own = [os.path.dirname(file)] if match[1] == '"' else []
            paths = (
                os.path.normpath(os.path.join(top, match[2])) for top in [*own, "", "ring/include"]
            )
            if header := next((path for path in paths if (src / path).is_file()), None):
                yield number, header


def problems(src: Path, file: str) -> Iterator[str]:
    folder = os.path.dirname(file)
    if folder not in USES:
        yield f"{file}: its folder is in no layer; add it to USES in {Path(__file__).name}"
        return

    for number, header in includes(src, file):
        home = os.path.dirname(header)
        if allowed(folder).isdisjoint({header, home}):
            yield f"{file}:{number}: {folder} may not include {header}, which is not below it"
        elif header in PRIVATE and home != folder:
            yield f"{file}:{number}: {header} is private to {home}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("src", nargs="?", type=Path, default=Path(__file__).parents[1] / "src")
    src = parser.parse_args().src
    files = sorted(path for path in src.rglob("*") if path.suffix in SOURCE_SUFFIXES)
    if not files:
        parser.error(f"there is no source file in {src}")

    found = [problem for path in files for problem in problems(src, str(path.relative_to(src)))]
    for problem in found:
        print(f"{src.name}/{problem}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
