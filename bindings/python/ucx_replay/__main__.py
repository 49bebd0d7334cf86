"""Shows what works on this machine, then moves replay batches and checks every byte."""

import argparse
import array
import ctypes
import random
import subprocess
import sys

from . import ReplayError, Ring, SharedSlot, _tools

ROW_SIZE, TABLE_ROWS, BATCH_ROWS = 1720, 4096, 1024
BENCH_ARGUMENTS = ["--table-size", "512M", "rows-put", "ring-gather"]


def check_package() -> None:
    """Checks one gather. It runs on the host, as reading GPU memory needs an array library."""
    rows = random.randbytes(TABLE_ROWS * ROW_SIZE)
    chosen = random.choices(range(TABLE_ROWS), k=BATCH_ROWS)
    table = SharedSlot((TABLE_ROWS, ROW_SIZE), "uint8", device="host")
    batch = SharedSlot((BATCH_ROWS, ROW_SIZE), "uint8", device="host")
    indices = SharedSlot((BATCH_ROWS,), "int64", device="host")
    ctypes.memmove(table.address, rows, table.nbytes)
    ctypes.memmove(indices.address, array.array("q", chosen).tobytes(), indices.nbytes)

    with Ring([batch]) as ring:
        ring.gather(ring.add_table(table), indices).wait()
        gathered = ctypes.string_at(batch.address, batch.nbytes)

    if gathered != b"".join(rows[i * ROW_SIZE : (i + 1) * ROW_SIZE] for i in chosen):
        raise ReplayError("a gather through the Python package gave wrong bytes")


def run_tools() -> None:
    info, variables = _tools.find("ucx_replay_info"), _tools.environment()
    setting = subprocess.check_output([info, "--env"], env=variables, text=True).strip()
    name, _, value = setting.partition("=")
    variables |= {name: value, "UCX_TLS": "replay_copy"}

    subprocess.run([info], env=variables, check=True)
    print(f"For UCX, MPI and UCC programs, set: {setting} UCX_TLS=replay_copy\n", flush=True)
    subprocess.run([_tools.find("ucx_replay_bench"), *BENCH_ARGUMENTS], env=variables, check=True)


def main() -> None:
    argparse.ArgumentParser("python -m ucx_replay", description=__doc__).parse_args()
    try:
        run_tools()
        check_package()
    except subprocess.CalledProcessError as error:
        sys.exit(f"ucx_replay: {error.cmd[0]} failed with status {error.returncode}")
    except (ReplayError, OSError) as error:
        sys.exit(f"ucx_replay: {error}")
    print("\nucx_replay works: every byte was right.")


if __name__ == "__main__":
    main()
