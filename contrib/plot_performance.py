#!/usr/bin/env python3
"""Generates the tables in docs/performance.md, and its plot, from docs/performance.json.

Usage: plot_performance.py [--check | RESULTS.json...]
Each RESULTS.json is the output of a benchmark. Its cases first replace those with the same names in
docs/performance.json. With --check, the script changes nothing and fails if a file is out of date.
"""

import json
import math
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NotRequired, TypedDict
from xml.sax.saxutils import escape

TOP = Path(__file__).resolve().parent.parent
DOCS = TOP / "docs"
GENERATED = re.compile(r"(<!-- generated (\w+) -->\n).*?(<!-- end -->\n)", re.DOTALL)
MIB = 1 << 20

# For each case, the factor and the rate that it multiplies: "peer" or "limit"
TARGETS = {
    case: (float(factor), base)
    for case, factor, base in re.findall(
        r'^BENCH_TARGET\("(.+)", *([\d.]+), *(peer|limit)\)',
        (TOP / "src/tools/bench/targets.def").read_text(encoding="utf-8"),
        re.MULTILINE,
    )
}
SWEEP_TARGET, _ = TARGETS["sweep/*"]
SWEPT = ("sweep/", "mpi-sweep/", "mpi-host/", "mpi-device/")
MEMORY_CASES = {"memory": "A worker", "xproc-memory": "A collector and a learner"}
RING_CASES = {
    "ring-gather/device-indices": "`ring-gather`, with the indices on the GPU",
    "ring-submit": "Submit of a batch",
    "ring-submit/1K": "Submit of 1 KiB",
    "ring-submit/1K/timed": "Submit of 1 KiB, with timing on",
}
LEARNERS = {
    "ours-host": "`ReplayBuffer`, on the host",
    "pack-and-copy": "Pack and copy",
    "torchrl": "TorchRL's host buffer",
    "ours-device": "`ReplayBuffer`, on the device",
    "resident": "A plain tensor on the device",
}
TRAINING = ("step-add", "sample-", "learner-graph")
TRAINERS = ("sb3-", "atari-dqn")
STORAGE = ("checkpoint-", "remote-collector")
OTHER_BUFFERS = {
    "ours_device": "`Replay`, on the device",
    "ours_torchrl": "TorchRL with our storage and sampler, on the host",
    "torchrl_device": "TorchRL, on the device",
    "torchrl": "TorchRL, on the host",
    "numpy": "NumPy",
    "sb3": "Stable-Baselines3",
    "cpprb": "cpprb",
}

PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 340, 200, 60
SIZE_RANGE = (6, 28)  # powers of two
RATE_RANGE = (-2.5, 2)  # powers of ten
COLOURS = {"ours": "#0b6fb8", "peer": "#d1620a"}
DASHES = {"stream": "none", "single": "5 3"}


class Result(TypedDict):
    case: str
    ours: float | None
    peer: float | None
    limit: float | None
    device: str
    operations: NotRequired[int]
    worker_bytes: NotRequired[int]
    growth_bytes: NotRequired[int]
    slowdown: NotRequired[float]
    cores: NotRequired[float]
    steps_per_second: NotRequired[float]
    table_bytes: NotRequired[int]
    cpprb: NotRequired[float]
    ours_sgl: NotRequired[float]
    default: NotRequired[float]
    memory: NotRequired[dict[str, int]]


Series = dict[int, Result]


def rate(result: Result, who: str) -> float:
    """Returns the rate of "ours", "peer" or "limit", or zero if it was not measured."""
    return {"ours": result["ours"], "peer": result["peer"], "limit": result["limit"]}[who] or 0


def size_name(size: int) -> str:
    for unit, scale in [("MiB", MIB), ("KiB", 1 << 10)]:
        if size >= scale:
            return f"{size // scale} {unit}"
    return f"{size} B"


def met_or_missed(ratio: float, target: float) -> str:
    return "met" if ratio >= target else "**missed**"


def read_sweeps(results: list[Result]) -> dict[tuple[str, str, str], Series]:
    sweeps: dict[tuple[str, str, str], Series] = {}
    for result in results:
        if result["case"].startswith("sweep/"):
            _, verb, memory, mode, size = result["case"].split("/")
            sweeps.setdefault((verb, memory, mode), {})[int(size)] = result
    return sweeps


def find_target(case: str) -> tuple[float, str] | None:
    return next((target for name, target in TARGETS.items() if fnmatchcase(case, name)), None)


def case_table(results: list[Result], style: str = ".3g") -> list[str]:
    lines = ["| Case | Ours | Peer | Limit | Result | Target | |", "|---|--:|--:|--:|--:|--:|---|"]
    for result in results:
        if not result["case"].startswith(SWEPT) and (found := find_target(result["case"])):
            target, base = found
            ratio = rate(result, "ours") / rate(result, base)
            rates = " | ".join(
                f"{rate(result, who):{style}}" if rate(result, who) else "none"
                for who in ["ours", "peer", "limit"]
            )
            lines.append(
                f"| `{result['case']}` | {rates} | {ratio:.3g} × {base} | {target:g} × {base} "
                f"| {met_or_missed(ratio, target)} |"
            )
    return lines


def one_core_table(results: list[Result]) -> list[str]:
    lines = ["| Each process on one core | Ours | × limit |", "|---|--:|--:|"]
    for result in results:
        case, _, variant = result["case"].partition("/")
        if variant == "one-core":
            ours = rate(result, "ours")
            lines.append(f"| `{case}` | {ours:.3g} | {ours / rate(result, 'limit'):.2g} |")
    return lines


def sweep_table(results: list[Result]) -> list[str]:
    lines = [
        f"| Sweep | Lowest × peer | Highest × peer | {SWEEP_TARGET} × peer |",
        "|---|--:|--:|---|",
    ]
    for key, series in read_sweeps(results).items():
        ratios = sorted((rate(r, "ours") / rate(r, "peer"), size) for size, r in series.items())
        ends = " | ".join(f"{x:.3g} at {size_name(size)}" for x, size in [ratios[0], ratios[-1]])
        outcome = met_or_missed(ratios[0][0], SWEEP_TARGET)
        lines.append(f"| {', '.join(key)} | {ends} | {outcome} |")
    return lines


def memory_table(results: list[Result]) -> list[str]:
    lines = [
        "| Resident memory | After warm-up | Growth after that | Operations |",
        "|---|--:|--:|--:|",
    ]
    for result in results:
        if result["case"] in MEMORY_CASES:
            lines.append(
                f"| {MEMORY_CASES[result['case']]} | {result['worker_bytes'] / MIB:.1f} MiB "
                f"| {result['growth_bytes'] / MIB:+.1f} MiB | {result['operations']:,} |"
            )
    return lines


def ring_work(case: str) -> str | None:
    if not case.startswith("ring-shapes/"):
        return RING_CASES.get(case)
    count, run_length, size = map(int, case.partition("/")[2].split("x"))
    runs = f" runs of {run_length}" if run_length > 1 else ""
    return f"Gather of {count:,}{runs} rows of {size:,} B"


def ring_figures(results: list[Result]) -> list[str]:
    lines = ["| Work | GB/s | × limit |", "|---|--:|--:|"]
    for result in results:
        if (work := ring_work(result["case"])) is not None:
            ours = rate(result, "ours")
            lines.append(f"| {work} | {ours:.3g} | {ours / rate(result, 'limit'):.2f} |")

    lines += ["", "| Transfer, once every 10 ms | Slowdown of the matrix products |", "|---|--:|"]
    for result in results:
        if "slowdown" in result:
            lines.append(f"| {result['case'].partition('/')[2]} | {result['slowdown']:.1%} |")
    return lines


def torch_figures(results: list[Result]) -> list[str]:
    steps = {result["case"]: result.get("steps_per_second", 0) for result in results}
    lines = ["| Steps per second | Light learner | Heavy learner |", "|---|--:|--:|"]
    for who, name in LEARNERS.items():
        light, heavy = (steps[f"torch-learner/{size}/{who}"] for size in ["light", "heavy"])
        lines.append(f"| {name} | {light:.0f} | {heavy:.0f} |")
    return lines


def crowd_figures(results: list[Result]) -> list[str]:
    crowd = {result["case"]: result for result in results}
    cores = crowd["crowd/waiting"]["cores"]
    return [
        *case_table([crowd["crowd"], crowd["crowd/replay"]]),
        "",
        f"While the ring's collectors wait, they use {cores:.2%} of a core in total.",
    ]


def training_figures(results: list[Result]) -> list[str]:
    results = [result for result in results if result["case"].startswith(TRAINING)]
    lines = ["| Case | Another buffer | Calls a second |", "|---|---|--:|"]
    for result in results:
        lines += [
            f"| `{result['case']}` | {OTHER_BUFFERS[who]} | {figure:,.0f} |"
            for who, figure in result.items()
            if who in OTHER_BUFFERS
        ]
    atari = max(result.get("table_bytes", 0) for result in results)
    return [
        f"In calls a second, on one {results[0]['device']}:",
        "",
        *case_table(results, ",.0f"),
        "",
        *lines,
        "",
        f"The million steps of `sample-atari` take {atari / 1e9:.2f} GB.",
    ]


def trainer_figures(results: list[Result]) -> list[str]:
    results = [result for result in results if result["case"].startswith(TRAINERS)]
    atari = next(result for result in results if "memory" in result)
    sizes = {who: f"{size / 1e9:.1f} GB" for who, size in atari["memory"].items()}
    return [
        *case_table([result for result in results if result is not atari], ",.4g"),
        "",
        "| `atari-dqn` | Ours | Stable-Baselines3's buffer | cpprb |",
        "|---|--:|--:|--:|",
        f"| Steps a second | {atari['ours']:.0f} | {atari['peer']:.0f} | {atari['cpprb']:.0f} |",
        f"| Memory for a million steps | {sizes['ours']} | {sizes['peer']} | {sizes['cpprb']} |",
    ]


def storage_figures(results: list[Result]) -> list[str]:
    return case_table([result for result in results if result["case"].startswith(STORAGE)])


def nixl_figures(results: list[Result]) -> list[str]:
    results = [result for result in results if result["case"].startswith("nixl")]
    return [
        f"In GB/s, on one {results[0]['device']}:",
        "",
        *case_table(results),
        "",
        "| Case | Ours | With `NIXL_UCX_SGL_ENABLE` | Peer | NIXL's defaults |",
        "|---|--:|--:|--:|--:|",
        *(
            f"| `{r['case']}` | {r['ours']:.3g} | {r['ours_sgl']:.3g} | {r['peer']:.3g} "
            f"| {r['default']:.3g} |"
            for r in results
        ),
    ]


def mpi_figures(results: list[Result]) -> list[str]:
    results = [result for result in results if result["case"].startswith("mpi")]
    sweeps: dict[str, list[tuple[float, int]]] = {}
    for result in results:
        if found := re.fullmatch(r"(.+)/(\d+)(/by-hand)?", result["case"]):
            ratio = rate(result, "ours") / rate(result, "peer")
            sweeps.setdefault(f"{found[1]}/*{found[3] or ''}", []).append((ratio, int(found[2])))

    lines = ["| Sweep | Lowest × peer | Highest × peer | Target | |", "|---|--:|--:|--:|---|"]
    for name, ratios in sweeps.items():
        ends = " | ".join(
            f"{ratio:.3g} at {size_name(size)}" for ratio, size in [min(ratios), max(ratios)]
        )
        if target := find_target(name):
            verdict = met_or_missed(min(ratios)[0], target[0])
            lines.append(f"| `{name}` | {ends} | {target[0]:g} × peer | {verdict} |")
    return [f"In GB/s, on one {results[0]['device']}:", "", *case_table(results), "", *lines]


def igather_figures(results: list[Result]) -> list[str]:
    lines = ["| With `MPI_Igather` | GB/s | × by hand | × limit |", "|---|--:|--:|--:|"]
    for result in results:
        if result["case"].endswith("/igather"):
            ours = rate(result, "ours")
            lines.append(
                f"| `{result['case'].removesuffix('/igather')}` | {ours:.3g} "
                f"| {ours / rate(result, 'peer'):.3g} | {ours / rate(result, 'limit'):.2f} |"
            )
    return lines


def main_figures(results: list[Result]) -> list[str]:
    elsewhere = ("crowd", "mpi", "nixl", *TRAINING, *TRAINERS, *STORAGE)
    results = [result for result in results if not result["case"].startswith(elsewhere)]
    devices = " or ".join(sorted({result["device"] for result in results}))
    return [
        f"In GB/s, on one {devices}:",
        "",
        *case_table(results),
        "",
        *one_core_table(results),
        "",
        "![Speed by size, beside cuda_copy](performance.svg)",
        "",
        *sweep_table(results),
        "",
        *memory_table(results),
    ]


def fill_page(page: str, results: list[Result]) -> str:
    parts = {
        "main": main_figures,
        "mpi": mpi_figures,
        "igather": igather_figures,
        "ring": ring_figures,
        "torch": torch_figures,
        "crowd": crowd_figures,
        "training": training_figures,
        "trainers": trainer_figures,
        "storage": storage_figures,
        "nixl": nixl_figures,
    }
    return GENERATED.sub(lambda m: m[1] + "\n".join(parts[m[2]](results)) + "\n" + m[3], page)


def read_results(paths: list[str]) -> list[Result]:
    by_case: dict[str, Result] = {}
    for path in paths:
        by_case |= {new["case"]: new for new in json.loads(Path(path).read_text(encoding="utf-8"))}
    return list(by_case.values())


def point(size: float, speed: float) -> tuple[float, float]:
    across = (math.log2(size) - SIZE_RANGE[0]) / (SIZE_RANGE[1] - SIZE_RANGE[0])
    up = (math.log10(speed) - RATE_RANGE[0]) / (RATE_RANGE[1] - RATE_RANGE[0])
    return round(across * PANEL_WIDTH, 1), round((1 - up) * PANEL_HEIGHT, 1)


def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def line(points: list[tuple[float, float]], colour: str, dashes: str = "none") -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-dasharray="{dashes}"/>'


def axes(title: str) -> list[str]:
    parts = [label(PANEL_WIDTH / 2, -10, title)]
    for power in range(SIZE_RANGE[0], SIZE_RANGE[1] + 1, 5):
        x, _ = point(1 << power, 1)
        parts += [line([(x, 0), (x, PANEL_HEIGHT)], "#eee")]
        parts += [label(x, PANEL_HEIGHT + 16, size_name(1 << power))]
    for speed in [0.01, 0.1, 1, 10, 50]:
        _, y = point(1, speed)
        parts += [line([(0, y), (PANEL_WIDTH, y)], "#eee"), label(-6, y + 4, str(speed), "end")]
    return parts


def plot(results: list[Result]) -> str:
    sweeps = read_sweeps(results)
    width, height = 2 * (PANEL_WIDTH + MARGIN) + 20, 2 * (PANEL_HEIGHT + MARGIN) + 50
    parts = ['<rect width="100%" height="100%" fill="white"/>']

    for row, verb in enumerate(["put", "get"]):
        for column, memory in enumerate(["pinned", "pageable"]):
            x, y = MARGIN + column * (PANEL_WIDTH + MARGIN), 30 + row * (PANEL_HEIGHT + MARGIN)
            way = "to" if verb == "put" else "from"
            parts += [f'<g transform="translate({x} {y})">']
            parts += axes(f"{memory.capitalize()} memory {way} the GPU, GB/s")
            for mode, dashes in DASHES.items():
                for who, colour in COLOURS.items():
                    series = sweeps[verb, memory, mode].items()
                    parts += [line([point(s, rate(r, who)) for s, r in series], colour, dashes)]
            parts += ["</g>"]

    legend = [(who, mode) for who in COLOURS for mode in DASHES]
    for index, (who, mode) in enumerate(legend):
        x, y = MARGIN + 190 * index, height - 20
        name = "replay_copy" if who == "ours" else "cuda_copy"
        parts += [line([(x, y), (x + 26, y)], COLOURS[who], DASHES[mode])]
        parts += [label(x + 32, y + 4, f"{name}, {mode}", "start")]

    header = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" stroke-width="1.8">'
    )
    return "\n".join([header, *parts, "</svg>"]) + "\n"


def main(arguments: list[str]) -> int:
    is_check = arguments == ["--check"]
    paths = [] if is_check else arguments
    if not all(Path(path).is_file() for path in paths):
        print(__doc__, file=sys.stderr)
        return 2

    results = read_results([str(DOCS / "performance.json"), *paths])
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    wanted = {
        DOCS / "performance.json": "[\n " + ",\n ".join(map(json.dumps, results)) + "\n]\n",
        DOCS / "performance.md": fill_page(page, results),
        DOCS / "performance.svg": plot(results),
    }

    for path, text in wanted.items():
        if not is_check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            print(f"{path.name} is out of date; run contrib/plot_performance.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
