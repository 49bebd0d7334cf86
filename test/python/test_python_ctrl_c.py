"""Ctrl-C ends each wait in the Python package, even if the signal interrupts no system call."""

import contextlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from ucx_replay import Producer, Ring

torch = pytest.importorskip("torch")

from ucx_replay.torch import ReplayBuffer, ReplayTransferBackend, ReplayWriter  # noqa: E402

BATCH = torch.zeros(8, 5)
FIELDS = {"x": ((), torch.int64)}


@pytest.fixture(params=["plain", "restarts_calls", "in_another_thread"])
def interrupt(request):
    """Runs a wait and sends Ctrl-C, which must end it. An alarm fails the test if it hangs."""
    handlers = {
        signal.SIGINT: signal.default_int_handler,  # a background process may ignore it
        signal.SIGALRM: lambda *_: pytest.fail("a wait outlasted its Ctrl-C"),
    }
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    # NVRTC makes SIGINT restart system calls, for example once CuPy has compiled a kernel
    signal.siginterrupt(signal.SIGINT, request.param != "restarts_calls")

    def press():
        if request.param == "in_another_thread":
            signal.raise_signal(signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.SIGINT)

    def interrupt_wait(wait):
        timer = threading.Timer(0.05, press)
        signal.alarm(10)
        try:
            timer.start()
            wait()
        except KeyboardInterrupt:
            return
        finally:
            timer.cancel()
            signal.alarm(0)
        pytest.fail("it did not wait")

    yield interrupt_wait
    for number, handler in before.items():
        signal.signal(number, handler)


def test_the_waits_of_a_ring_and_a_producer(device, interrupt):
    with Ring([BATCH.to(device, copy=True)]) as ring, Producer(ring.share()) as producer:
        ring.submit(BATCH, 0)
        ring.acquire()
        parked = producer.submit(BATCH + 1, 0)
        with pytest.raises(TimeoutError):
            parked.wait(0.01)

        interrupt(parked.wait)
        interrupt(ring.acquire)
        interrupt(lambda: ring.submit(BATCH, 0, timeout=None))
        interrupt(producer.close)

        ring.release(0)
        ring.acquire(10)[1].wait()
        assert torch.equal(ring.slots[0].cpu(), BATCH + 1)


def test_attaching(interrupt):
    with Ring(device="host", thread=False) as silent:
        interrupt(lambda: Producer(silent.share(), patience=None))


def test_a_backend_that_waits_for_a_submit(interrupt):
    with contextlib.closing(ReplayTransferBackend(device="cpu", ring_depth=1)) as backend:
        interrupt(lambda: backend.synchronize_ready(0))
        interrupt(lambda: backend.wait_current_stream_for_ready(0))


@contextlib.contextmanager
def stuck_in_another_thread(monkeypatch, kind, method, work):
    """Blocks a thread inside a method that can wait, as a stalled device or owner would."""
    entered, may_go_on, original = threading.Event(), threading.Event(), getattr(kind, method)

    def stall(*arguments, **keywords):
        if threading.current_thread() is thread:
            entered.set()
            may_go_on.wait()
        return original(*arguments, **keywords)

    monkeypatch.setattr(kind, method, stall)
    thread = threading.Thread(target=work)
    thread.start()
    try:
        assert entered.wait(10)
        yield
    finally:
        may_go_on.set()
        thread.join()


def test_a_sample_behind_that_of_another_thread(interrupt, monkeypatch):
    with ReplayBuffer(FIELDS, 4, device="cpu") as buffer:
        buffer.add(x=7)
        with stuck_in_another_thread(monkeypatch, Ring, "gather", lambda: buffer.sample(1)):
            interrupt(lambda: buffer.sample(1))
        assert buffer.sample(1)["x"].item() == 7


def test_a_writer_does_not_wait_behind_another_thread(monkeypatch):
    def add_and_flush():
        writer.add(x=2)
        writer.flush(5)

    with ReplayBuffer(FIELDS, 4, device="cpu") as buffer, ReplayWriter(buffer.share()) as writer:
        with stuck_in_another_thread(monkeypatch, Producer, "append", lambda: writer.add(x=1)):
            other = threading.Thread(target=add_and_flush)
            other.start()
            other.join(10)
            assert (other.is_alive(), len(buffer)) == (False, 1)
        writer.flush()
        assert buffer.sample(indices=[0, 1])["x"].tolist() == [2, 1]


def test_the_waits_for_a_fill_that_needs_the_cpu(run, on_mock):
    output = run([sys.executable, Path(__file__).with_name("stalled_fill.py")], **on_mock)
    assert output == "wait_stream was interrupted\nrelease was interrupted\ndone\n"


STUCK_PRODUCER = """
import atexit, signal, numpy, ucx_replay
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.siginterrupt(signal.SIGINT, False)
atexit.register(print, "ending", flush=True)
ring = ucx_replay.Ring([numpy.zeros(1)])
producer = ucx_replay.Producer(ring.share(), patience=None)
for _ in range(2):
    producer.submit(numpy.ones(1))
"""


@pytest.mark.parametrize("ending", ["", "print('ending', flush=True); producer.close()"])
def test_the_end_of_a_program_whose_producer_is_stuck(start, ending):
    child = start([sys.executable, "-c", STUCK_PRODUCER + ending])
    assert child.stdout.readline() == "ending\n"
    deadline = time.monotonic() + 10
    while child.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        child.send_signal(signal.SIGINT)
    assert child.poll() == -signal.SIGINT
