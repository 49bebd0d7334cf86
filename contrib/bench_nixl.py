#!/usr/bin/env python3
"""Times NIXL between two processes, with this transport and with its own, and checks every byte.

One process writes scattered blocks of a host table to the other's GPU, or reads them back. Without
a GPU, both are in host memory. It prints a JSON list in the format of ucx_replay_bench --json.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import ucx_replay

# The number of descriptors, and the size of each
SHAPES = {"nixl-blocks": (1024, 32768), "nixl-rows": (8192, 1720), "nixl-odd": (20011, 1001)}
BATCH_SIZE = max(count * size for count, size in SHAPES.values())
WARM_UPS, POISON = 2, 0xA5

# NIXL asks for error handling, which keeps UCX's shared memory out unless it is told to try
TUNED = {"UCX_MM_ERROR_HANDLING": "y"}
CONTENDERS = {
    "ours": (["ucx_replay_run"], {}),
    "ours_sgl": (["ucx_replay_run"], {"NIXL_UCX_SGL_ENABLE": "1"}),
    "default": ([], {}),
    "tuned": ([], TUNED),
    "pipelined": ([], TUNED | {"UCX_RMA_PPLN_ENABLE": "y", "UCX_MM_FIFO_SIZE": "16384"}),
}


class HostBatch:
    kind, name = "DRAM", "host"

    def __init__(self) -> None:
        self.array, self.staging = np.zeros((2, BATCH_SIZE), np.uint8)
        self.address = self.array.ctypes.data

    def upload(self, size: int) -> None:
        self.array[:size] = self.staging[:size]

    def download(self, size: int) -> None:
        self.staging[:size] = self.array[:size]


class GpuBatch:
    """It calls the driver itself, so that the limit is one raw copy from pinned memory."""

    kind = "VRAM"

    def __init__(self) -> None:
        self.driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(100)
        context, self.device, self.host, self.stream = (ctypes.c_void_p() for _ in range(4))
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreateWithPriority", ctypes.byref(self.stream), 1, 0)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.call("cuMemAlloc_v2", ctypes.byref(self.device), ctypes.c_size_t(BATCH_SIZE))
        self.call("cuMemHostAlloc", ctypes.byref(self.host), ctypes.c_size_t(BATCH_SIZE), 0)
        self.name, self.address = name.value.decode(), self.device.value
        pinned = ctypes.cast(self.host, ctypes.POINTER(ctypes.c_uint8))
        self.staging = np.ctypeslib.as_array(pinned, [BATCH_SIZE])

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise OSError(f"{name} failed with status {status}")

    def copy(self, to: ctypes.c_void_p, source: ctypes.c_void_p, size: int) -> None:
        self.call("cuMemcpyAsync", to, source, ctypes.c_size_t(size), self.stream)
        self.call("cuStreamSynchronize", self.stream)

    def upload(self, size: int) -> None:
        self.copy(self.device, self.host, size)

    def download(self, size: int) -> None:
        self.copy(self.host, self.device, size)


def make_agent(name: str) -> Any:
    import nixl

    return nixl.nixl_agent(name)


def serve(pipe: Connection) -> None:
    """NIXL's own thread takes the transfers. This one fills the batch, and shows it."""
    try:
        batch: GpuBatch | HostBatch = GpuBatch()
    except OSError:
        batch = HostBatch()
    agent = make_agent("target")
    agent.register_memory([(batch.address, BATCH_SIZE, 0, "")], batch.kind)
    pipe.send((agent.get_agent_metadata(), batch.address, batch.kind, batch.name))
    while size := pipe.recv():
        pipe.recv_bytes_into(batch.staging)
        times = []
        for _ in range(4):  # the first reads the CPU's cache, which is slower
            start = time.perf_counter()
            batch.upload(size)
            times.append(time.perf_counter() - start)
        pipe.send(min(times))
        pipe.recv()
        batch.download(size)
        pipe.send_bytes(batch.staging[:size])


class Initiator:
    def __init__(self, pipe: Connection, table_size: int) -> None:
        self.pipe, self.agent, self.random = pipe, make_agent("initiator"), np.random.default_rng()
        self.table = ucx_replay.shareable_zeros(table_size, np.uint8)
        for part in np.array_split(self.table.view(np.uint64), 64):
            part[:] = self.random.bit_generator.random_raw(len(part))
        self.agent.register_memory([(self.table.ctypes.data, table_size, 0, "")], "DRAM")
        metadata, self.address, self.kind, self.device = pipe.recv()
        self.agent.add_remote_agent(metadata)

    def descriptors(self, addresses: Any, size: int, kind: str) -> Any:
        columns = np.broadcast_arrays(addresses, size, 0)
        return self.agent.get_xfer_descs(np.stack(columns, 1).astype(np.uint64), kind)

    def transfer(self, verb: str, count: int, size: int) -> tuple[float, float]:
        """Returns the seconds that it took, and those of the limit."""
        blocks = self.table[: len(self.table) // size * size].reshape(-1, size)
        chosen = self.random.choice(len(blocks), count, replace=False)
        expected, poison = blocks[chosen].ravel(), np.full(count * size, POISON, np.uint8)
        if verb == "READ":
            blocks[chosen] = POISON
        self.pipe.send(count * size)
        self.pipe.send_bytes(expected if verb == "READ" else poison)
        local = self.descriptors(self.table.ctypes.data + chosen * size, size, "DRAM")
        remote = self.descriptors(self.address + np.arange(count) * size, size, self.kind)
        handle = self.agent.initialize_xfer(verb, local, remote, "target")
        limit = self.pipe.recv()

        start, state = time.perf_counter(), self.agent.transfer(handle)
        while state == "PROC":
            state = self.agent.check_xfer_state(handle)
        seconds = time.perf_counter() - start

        handle.release()
        self.pipe.send(None)
        for arrived in self.pipe.recv_bytes(), blocks[chosen].tobytes():
            if state != "DONE" or arrived != expected.tobytes():
                sys.exit("bench_nixl.py: WRONG BYTES")
        return seconds, limit


def run_pair(args: argparse.Namespace) -> None:
    context = multiprocessing.get_context("spawn")
    pipe, other_end = context.Pipe()
    (target := context.Process(target=serve, args=[other_end], daemon=True)).start()
    other_end.close()
    initiator, rates = Initiator(pipe, args.table_mib << 20), {}
    for case in args.cases:
        count, size = SHAPES[case.removesuffix("/read")]
        verb = "READ" if case.endswith("/read") else "WRITE"
        times = [initiator.transfer(verb, count, size) for _ in range(WARM_UPS + args.repeats)]
        rates[case] = [
            float(f"{count * size / statistics.median(each) / 1e9:.4g}")
            for each in zip(*times[WARM_UPS:], strict=True)
        ]
    pipe.send(0)
    target.join()
    print("RATES", json.dumps([initiator.device, rates]))


def main() -> None:
    cases = [f"{shape}{way}" for shape in SHAPES for way in ("", "/read")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=str.lower, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--table-mib", type=int, default=4096, help="the table's size (4096)")
    parser.add_argument("--repeats", type=int, default=7, help="whose median is reported (7)")
    parser.add_argument("--pair", action="store_true", help="run once, in this environment")
    args = parser.parse_args()
    args.cases = args.cases or cases
    if not set(args.cases) <= set(cases) or args.table_mib <= BATCH_SIZE >> 20 or args.repeats < 1:
        parser.error(f"the cases are {', '.join(cases)}, and the table must be over 32 MiB")
    if args.pair:
        return run_pair(args)

    found = {}
    for who, (launcher, variables) in CONTENDERS.items():
        command = [*launcher, sys.executable, __file__, "--pair", *sys.argv[1:]]
        output = subprocess.check_output(command, env=os.environ | variables, text=True)
        device, found[who] = json.loads(output.partition("RATES")[2].splitlines()[0])

    results = []
    for case in args.cases:
        rates = {who: each[case][0] for who, each in found.items()}
        peer = max(rate for who, rate in rates.items() if not who.startswith("ours"))
        facts = {"case": case, "peer": peer, "limit": found["ours"][case][1], "device": device}
        results.append(facts | rates)
    print("[\n " + ",\n ".join(map(json.dumps, results)) + "\n]")


if __name__ == "__main__":
    main()
