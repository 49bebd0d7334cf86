"""Ctrl-C at any instant leaves the package's objects working, and leaks nothing.

Each program below makes its calls through `call`, which interrupts them and repeats them. It runs
one round after another, and yields between two rounds.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import queue
import signal
import sys
import threading
import time
import weakref
from unittest import mock

import pytest
from interrupters import AtEachPoint, AtRandom
from ucx_replay import Metadata, Producer, Ring, SharedSlot, _streams, is_available

np = pytest.importorskip("numpy")

PATIENCE = 20
SEEDS = range(int(os.environ.get("UCX_REPLAY_TEST_SEEDS", 1)))


def batch(number):
    return np.full((4, 8), number)


def make_ring(device):
    """Returns a ring of two slots."""
    shape = batch(0).shape
    return Ring(
        [batch(0) if device == "host" else SharedSlot(shape, "int64", device=device) for _ in "ab"]
    )


def holds(ring, slot, number):
    return ring.device != "host" or (ring.slots[slot] == number).all()


def check_slots_are_free(ring):
    with pytest.raises(TimeoutError):
        ring.acquire(0)
    for slot in range(2):
        ring.submit(batch(0), slot).wait(PATIENCE)
        ring.release(slot)


def fill_without_acquiring(call, device):
    with make_ring(device) as ring:
        table = ring.add_table(np.concatenate([batch(0), batch(1)]))
        for n in itertools.count():
            first = call(ring.submit, batch(n), n % 2, timeout=None)
            second = call(ring.gather, table, np.full(4, n % 2 * 4))
            call(first.wait, PATIENCE)
            call(second.wait_stream)
            assert call(second.info).slot == 1 - n % 2
            assert holds(ring, n % 2, n)
            assert holds(ring, 1 - n % 2, n % 2)
            call(ring.release, 0)
            call(ring.release, 1)
            if (yield):
                return check_slots_are_free(ring)


def fill_and_acquire(call, device):
    with make_ring(device) as ring:
        for n in itertools.count():
            call(ring.submit, batch(n), metadata=Metadata(n))
            slot, ticket = call(ring.acquire, PATIENCE)
            call(ticket.wait)
            assert (ticket.info().metadata.tick, holds(ring, slot, n)) == (n, True)
            call(ring.release, slot)
            if (yield):
                return check_slots_are_free(ring)


def fill_for_another_thread(call, device):
    ticks = queue.SimpleQueue()

    def consume():
        with contextlib.suppress(ValueError):  # the ring is closed
            while True:
                slot, ticket = ring.acquire()
                ticket.wait()
                tick = ticket.info().metadata.tick
                is_right = holds(ring, slot, tick)
                ring.release(slot)
                ticks.put((tick, is_right))

    with make_ring(device) as ring:
        consumer = threading.Thread(target=consume)
        consumer.start()
        ring.submit(batch(1), metadata=Metadata(1))
        assert ticks.get(timeout=PATIENCE) == (1, True)
        for n in itertools.count(2):
            has_started = lambda n=n: ring.counters.issued == n  # noqa: E731
            call(ring.submit, batch(n), 0, timeout=None, metadata=Metadata(n), unless=has_started)
            if (yield):
                break
        assert all(ticks.get(timeout=PATIENCE) == (tick, True) for tick in range(2, n + 1))
    consumer.join()


def consume_from_a_producer(call, device):
    with make_ring(device) as ring:
        table = ring.add_table(batch(0))
        with Producer(ring.share()) as producer:
            for n in itertools.count(1):

                def has_issued(count):
                    return lambda: producer.counters.issued == count

                call(producer.append, {table.id: batch(n)}, unless=has_issued(2 * n - 1))
                sent = call(producer.submit, batch(n), unless=has_issued(2 * n))
                slot, ticket = call(ring.acquire, PATIENCE)
                call(ticket.wait, PATIENCE)
                assert (table.num_issued, holds(ring, slot, n)) == (4 * n, True)
                if sent is not None:
                    call(sent.wait, PATIENCE)
                call(ring.release, slot)
                if (yield):
                    return check_slots_are_free(ring)


def follow_timelines(call, device):
    with make_ring(device) as ring:
        filled, consumed = ring.add_timeline(), ring.add_timeline()
        for n in itertools.count(1):
            ticket = call(ring.submit, batch(n), 0)
            call(consumed.signal, n)
            call(filled.signal, n, after=ticket)
            call(filled.wait_stream, n)
            call(filled.wait, n, PATIENCE)
            assert holds(ring, 0, n)
            call(ring.release_at, 0, consumed, n + 1)
            if (yield):
                consumed.signal(n + 1)
                return check_slots_are_free(ring)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    return condition()


def add_and_remove(call, device):
    arrays = []
    with Ring(device=device) as ring:
        while True:
            rows, source = batch(0), batch(len(arrays))
            arrays += [weakref.ref(rows), weakref.ref(source)]
            table = call(ring.add_table, rows)
            call(ring.register, source)
            call(ring.append, {table: source})
            call(ring.unregister, source)
            call(ring.remove_table, table)
            assert (rows == source).all()
            timeline = call(ring.add_timeline)
            call(call(timeline.export).close)
            call(timeline.close)
            if (yield):
                break
        del rows, source
        ring.progress()
        assert eventually(lambda: all(array() is None for array in arrays))


def share_slots(call, device):
    while True:
        slot = call(SharedSlot, (4,), "int64", device=device)
        descriptor = call(slot.export)
        opened = call(SharedSlot.open, descriptor)
        call(slot.__dlpack__)
        call(descriptor.close)
        call(opened.close)
        call(slot.close)
        if (yield):
            return


def open_and_close(call, device):
    for n in itertools.count():
        ring = call(Ring, device=device)
        table = ring.add_table(rows := batch(-1))
        producer = call(Producer, call(ring.share), window=4096)
        producer.append({table.id: batch(n)})
        call(producer.close)
        call(ring.close)
        assert (rows == n).all()
        if (yield):
            assert call(is_available, device)
            return


def use_a_replay_buffer(call, device):
    torch = pytest.importorskip("torch")
    from ucx_replay.torch import ReplayBuffer, ReplayWriter

    fields = {"x": ((), torch.int64)}
    with ReplayBuffer(fields, 2, device="cpu") as buffer, ReplayWriter(buffer.share()) as writer:
        for n in itertools.count(1):
            call(buffer.add, x=torch.tensor([-n, -n]))
            assert call(buffer.sample, indices=[0, 1])["x"].tolist() == [-n, -n]
            call(writer.add, x=torch.tensor([n, n]))
            call(writer.flush, PATIENCE)
            assert buffer.sample(indices=[0, 1])["x"].tolist() == [n, n]
            assert call(buffer.sample, 1)["x"].item() in (n - 1, n)
            if (yield):
                return


def use_a_backend(call, device):
    torch = pytest.importorskip("torch")
    from ucx_replay.torch import ReplayTransferBackend

    backend = ReplayTransferBackend(device="cpu", ring_depth=1)
    dst = torch.zeros(8)
    for n in itertools.count(1):
        call(backend.clear_ready, 0)
        call(backend.submit_h2d, slot=0, dst=dst, src=torch.full((8,), float(n)))
        call(backend.synchronize_ready, 0)
        call(backend.wait_current_stream_for_ready, 0)
        assert (call(backend.ready_query, 0), dst.tolist()) == (True, [n] * 8)
        if (yield):
            return call(backend.close)


def use_a_replay(call, device):
    pytest.importorskip("torch")
    from ucx_replay.torch import Replay, Writer

    for n in itertools.count():
        replay = call(Replay, {"x": np.zeros(2)}, 1, device="cpu", alpha=1)
        writer = call(Writer, call(replay.share))
        call(replay.add, x=[0, 0])
        call(writer.extend, x=[[n, n]])
        call(writer.flush)
        drawn = call(replay.sample, 2)
        call(replay.update_priorities, drawn["id"], [1, 2])
        assert call(replay.sample, 2, out=drawn)["x"].tolist() == [[n, n]] * 2
        call(writer.close)
        call(replay.close)
        if (yield):
            return


# How many random interrupts each program gets
PROGRAMS = {
    fill_without_acquiring: 2500,
    fill_and_acquire: 1500,
    fill_for_another_thread: 600,
    consume_from_a_producer: 1500,
    follow_timelines: 1200,
    add_and_remove: 600,
    share_slots: 500,
    open_and_close: 100,
    use_a_replay_buffer: 800,
    use_a_backend: 700,
    use_a_replay: 500,
}
programs = pytest.mark.parametrize("program", PROGRAMS)


def resources():
    """Counts the open files, and the mappings of shared files but for the process's key table."""
    SharedSlot((1,), "int8", device="host").close()  # the package tidies up when it makes an object
    with open("/proc/self/maps") as maps:
        mappings = sum("/memfd:" in line and "replay_copy keys" not in line for line in maps)
        return len(os.listdir("/proc/self/fd")), mappings


def ignoring_interrupted_finalizers():
    """pytest would keep Python's report of an interrupted `__del__`, and with it the object."""
    report = sys.unraisablehook
    return mock.patch("sys.unraisablehook", lambda e: e.exc_type is KeyboardInterrupt or report(e))


def run_program(program, interrupter, device="host"):
    def rounds_until(is_finished, call):
        rounds = program(call, device)
        next(rounds)
        while not is_finished():
            rounds.send(False)
        with pytest.raises(StopIteration):
            rounds.send(True)

    rounds_until(lambda: True, lambda f, *a, unless=None, **k: f(*a, **k))
    before = resources()
    with ignoring_interrupted_finalizers(), interrupter:
        rounds_until(interrupter.is_finished, interrupter)
    assert interrupter.counts
    assert eventually(lambda: all(a <= b for a, b in zip(resources(), before, strict=True)))


@pytest.fixture(autouse=True)
def _supervise():
    """Fails a test that hangs."""
    before = signal.signal(signal.SIGUSR1, lambda *_: pytest.fail("a call hangs"))
    watchdog = threading.Timer(60, os.kill, [os.getpid(), signal.SIGUSR1])
    watchdog.start()
    yield
    watchdog.cancel()
    signal.signal(signal.SIGUSR1, before)


@programs
@pytest.mark.parametrize("seed", SEEDS)
def test_ten_thousand_interrupts_at_random_instants(program, seed):
    run_program(program, AtRandom(seed, PROGRAMS[program]))


@programs
@pytest.mark.skipif(sys.version_info < (3, 12), reason="it needs sys.monitoring")
def test_an_interrupt_at_each_point(program):
    run_program(program, AtEachPoint())


def test_interrupts_on_a_gpu(run, on_mock):
    run([sys.executable, __file__], **on_mock)


if __name__ == "__main__":
    # The mock driver has no default stream
    cuda, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0) == 0
    _streams._current = lambda gpu: stream.value
    for each in [fill_without_acquiring, consume_from_a_producer, follow_timelines, share_slots]:
        run_program(each, AtRandom(0, 200), "cuda:0")
