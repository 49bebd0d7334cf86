"""Many collectors, forked from a learner that is busy or stopped."""

import pickle
import signal
import sys
import threading
import time
import weakref

import pytest
from ucx_replay import Producer, Ring

np = pytest.importorskip("numpy")

OWNER = """
import pickle, time, numpy, ucx_replay
ring = ucx_replay.Ring(device="host")
ring.add_table(numpy.zeros((8, 1 << 20), "u1"))
print(pickle.dumps(ring.share()).hex(), flush=True)
time.sleep(600)
"""


def test_a_stopped_owner_holds_up_a_bounded_number_of_bytes(start):
    owner = start([sys.executable, "-c", OWNER])
    sources = []

    def collect():
        for _ in range(40):
            rows = np.ones((8, 1 << 20), np.uint8)
            sources.append(weakref.ref(rows))
            producer.append({1: rows})

    with Producer(pickle.loads(bytes.fromhex(owner.stdout.readline()))) as producer:
        owner.send_signal(signal.SIGSTOP)
        collector = threading.Thread(target=collect)
        collector.start()
        time.sleep(0.5)
        num_waiting = sum(source() is not None for source in sources)
        owner.send_signal(signal.SIGCONT)
        collector.join()
    assert num_waiting == 64 // 8 + 1


FORK_WHILE_OPENING = """
import os, signal, threading, ucx_replay
ring = ucx_replay.Ring(device="host")
handle = ring.share()

def open_and_close():
    while True:
        with ucx_replay.Ring(device="host") as other:
            other.share()

threading.Thread(target=open_and_close, daemon=True).start()
for _ in range(100):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        ucx_replay.Producer(handle).close()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


def test_a_child_that_is_forked_while_rings_open_can_attach(run):
    run([sys.executable, "-W", "ignore", "-c", FORK_WHILE_OPENING])


FORK_WHILE_LOADING = """
import os, signal, threading, time, ucx_replay

def open_and_close():
    ucx_replay.Ring(device="host").close()

(first := threading.Thread(target=open_and_close)).start()
children = []
while first.is_alive() and len(children) < 12:
    if (child := os.fork()) == 0:
        signal.alarm(20)
        open_and_close()
        os._exit(0)
    children.append(child)
    time.sleep(0.002)
assert not any(os.waitpid(child, 0)[1] for child in children)
"""


def test_a_child_that_is_forked_while_the_first_ring_opens_can_open_one(run):
    run([sys.executable, "-W", "ignore", "-c", FORK_WHILE_LOADING])


def test_small_transfers_around_a_large_one_do_not_wait_for_a_slot():
    with Ring([np.zeros(32 << 20, np.uint8)], device="host") as ring:
        ring.submit(ring.slots[0][:8].copy())
        with Producer(ring.share()) as producer:
            for size in [1024, 32 << 20, 1024]:
                producer.submit(np.ones(size, np.uint8))
            for _ in range(4):
                slot, ticket = ring.acquire()
                ticket.wait()
                ring.release(slot)
        assert ring.counters.completed == 4


FORK_FROM_A_GPU = """
import os, ucx_replay
ring = ucx_replay.Ring(device="cuda:0")
if os.fork() == 0:
    ucx_replay.Ring(device="cuda:0")
os.wait()
"""


def test_a_forked_child_is_told_why_it_has_no_gpu(run, on_mock):
    assert "was forked after" in run([sys.executable, "-c", FORK_FROM_A_GPU], **on_mock)
