#!/usr/bin/env python3
"""Writes scattered blocks of a host table to another process's GPU with NIXL, and reads them back.

    ucx_replay_run python examples/nixl_blocks.py

Only the table's allocation is ours: the other process's GPU can read such an array in place. With
any other array, the sender copies each block once. Without a GPU, the cache is in host memory.
"""

import multiprocessing
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import nixl
import torch
import ucx_replay

BLOCK_SIZE, TABLE_BLOCKS, CACHE_BLOCKS = 32768, 4096, 512


def hold_cache(pipe: Connection) -> None:
    """NIXL's progress thread serves the transfers, so this one only waits."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    cache = torch.zeros(CACHE_BLOCKS, BLOCK_SIZE, dtype=torch.uint8, device=device)
    cache[0, 0].item()  # wait for the zeros, since no transfer is ordered with PyTorch's stream
    agent = nixl.nixl_agent("cache")
    agent.register_memory(cache)
    pipe.send((agent.get_agent_metadata(), agent.get_xfer_descs(list(cache))))
    pipe.recv()


def transfer(agent: Any, verb: str, blocks: list[torch.Tensor], remote: Any) -> None:
    handle = agent.initialize_xfer(verb, agent.get_xfer_descs(blocks), remote, "cache")
    start, state = time.perf_counter(), agent.transfer(handle)
    while state == "PROC":
        state = agent.check_xfer_state(handle)
    seconds = time.perf_counter() - start
    handle.release()
    if state != "DONE":
        sys.exit(f"the {verb.lower()} failed")
    print(f"{verb.lower()}: {len(blocks) * BLOCK_SIZE / seconds / 1e9:.1f} GB/s")


def main() -> None:
    context = multiprocessing.get_context("spawn")
    pipe, other_end = context.Pipe()
    (holder := context.Process(target=hold_cache, args=[other_end], daemon=True)).start()
    other_end.close()

    table = torch.from_numpy(ucx_replay.shareable_zeros((TABLE_BLOCKS, BLOCK_SIZE), "uint8"))
    table.view(torch.int64).random_()
    agent = nixl.nixl_agent("table")
    agent.register_memory(table)
    metadata, cache = pipe.recv()
    agent.add_remote_agent(metadata)

    for _ in range(3):  # the first round also connects, and pins the table
        sources, returns = torch.randperm(TABLE_BLOCKS)[: 2 * CACHE_BLOCKS].chunk(2)
        transfer(agent, "WRITE", [table[i] for i in sources], cache)
        transfer(agent, "READ", [table[i] for i in returns], cache)
        if not torch.equal(table[sources], table[returns]):
            sys.exit("the blocks came back changed")

    pipe.send(None)
    holder.join()
    print("every byte was right")


if __name__ == "__main__":
    main()
