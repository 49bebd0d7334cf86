"""ucx_replay.Ring and Producer, with the arrays of several libraries."""

import gc
import json
import multiprocessing
import os
import pickle
import signal
import threading
import time
import weakref

import pytest
from ucx_replay import Metadata, Producer, ReplayError, Ring

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

SLOW_CYCLES = 20_000_000  # about 10 ms


def name_of(device):
    return "host" if device.type == "cpu" else str(device)


def same(tensor, expected):
    return torch.equal(tensor.cpu(), torch.as_tensor(expected).cpu())


@pytest.fixture
def ring(device):
    with Ring([torch.zeros(8, 5, device=device) for _ in range(2)]) as made:
        yield made


def test_submits_tensors_and_arrays(ring, device):
    frozen = np.random.rand(8, 5).astype(np.float32)
    frozen.flags.writeable = False
    sources = [torch.rand(8, 5), torch.rand(3, 5, device=device, requires_grad=True), frozen]
    assert ring.device == name_of(device)
    for source in sources:
        ring.submit(source, 1).wait_stream()
        assert ring.slots[1][: len(source)].tolist() == source.tolist()
        ring.release(1)


@pytest.mark.parametrize("index_type", [torch.int32, torch.int64])
@pytest.mark.parametrize("is_on_device", [False, True])
def test_gathers_as_indexing_does(ring, device, index_type, is_on_device):
    place = device if is_on_device else "cpu"
    rows = torch.rand(100, 5, device=place)
    indices = torch.randint(100, (8,), dtype=index_type, device=place)
    ring.gather(ring.add_table(rows), indices)
    slot, ticket = ring.acquire()
    ticket.wait_stream()
    assert same(ring.slots[slot], rows[indices])


def test_gathers_runs_and_several_tables(device):
    frames, rewards = torch.randint(256, (10, 3, 3), dtype=torch.uint8), np.random.rand(10)
    runs = torch.empty(2, 4, 3, 3, dtype=torch.uint8, device=device)
    raw = torch.zeros(512, dtype=torch.uint8, device=device)
    with Ring(device=device) as ring:
        tables = [ring.add_table(frames), ring.add_table(rewards)]
        ring.gather(tables[0], np.array([8, 1]), out=runs, run_length=4)
        ring.gather(tables, np.array([7, 2]), out=raw).wait()
        assert same(runs, frames[torch.tensor([[8, 9, 0, 1], [1, 2, 3, 4]])])
        assert same(raw[:18], frames[[7, 2]].flatten())
        assert same(raw[256:272].view(torch.float64), rewards[[7, 2]])
        ring.gather(tables, np.array([5]), out=raw, offsets=[8, 0]).wait()
        assert same(raw[:8].view(torch.float64), rewards[[5]])


def test_appends_and_wraps(ring, device):
    rows = torch.zeros(5, dtype=torch.bfloat16, device=device)
    table = ring.add_table(rows, num_appended=3)
    ring.append({table: torch.tensor([1, 2, 3], dtype=torch.bfloat16)}).wait()
    assert (rows.tolist(), table.head, table.size, table.num_issued) == ([3, 0, 0, 1, 2], 1, 5, 6)


def test_reports_on_a_transfer(device, tmp_path):
    path = tmp_path / "trace.json"
    with Ring([torch.empty(1 << 20, device=device)], trace_file=path) as ring:
        before = time.monotonic()
        ticket = ring.submit(torch.rand(1 << 20), metadata=Metadata(3, 2**64 - 1, 5))
        ticket.wait()
        info = ticket.info()
        assert (info.slot, info.nbytes, info.metadata) == (0, 4 << 20, Metadata(3, 2**64 - 1, 5))
        assert info.paths == ({"cpu"} if device.type == "cpu" else {"staged", "dma"})
        assert before <= info.submit_time <= info.device_time < time.monotonic()
        assert info.device_duration > 0
        assert (ticket.done(), ring.counters.num_bytes) == (True, 4 << 20)
    assert json.loads(path.read_text())[-1]["args"]["seed"] == 2**64 - 1


def test_keeps_arrays_alive_for_as_long_as_it_uses_them(device):
    def watched(array):
        return array, weakref.ref(array)

    with Ring([torch.zeros(1 << 22, device=device)], thread=False) as ring:
        source, source_ref = watched(np.ones(1 << 22, np.float32))
        rows, rows_ref = watched(np.ones(4, np.float32))
        pinned, pinned_ref = watched(np.ones(4, np.float32))
        table = ring.add_table(rows)
        ring.register(pinned)
        ticket = ring.submit(source)
        del source, rows, pinned
        gc.collect()
        assert all(ref() is not None for ref in [source_ref, rows_ref, pinned_ref])

        ticket.wait()
        ring.remove_table(table)
        assert (source_ref(), rows_ref()) == (None, None)
        assert ring.slots[0].min() == 1
    assert pinned_ref() is None


def test_pins_until_it_is_told_otherwise_or_dropped(cuda):
    first, second = torch.empty(1000).share_memory_(), torch.empty(1000)
    ring = Ring(device=cuda)
    ring.register(first)
    ring.register(second)
    ring.unregister(first)
    assert (first.is_pinned(), second.is_pinned()) == (False, True)
    del ring
    assert not second.is_pinned()


@pytest.mark.parametrize("is_default_stream", [False, True])
def test_orders_itself_with_the_current_stream(cuda, is_default_stream):
    rows, seen = torch.rand(50, 1000), []
    stream = torch.cuda.default_stream() if is_default_stream else torch.cuda.Stream()
    with torch.cuda.stream(stream), Ring([torch.empty(1, 1000, device=cuda)]) as ring:
        table = ring.add_table(rows)
        indices = torch.full((20,), 99, device=cuda)
        for tick in range(20):
            torch.cuda._sleep(SLOW_CYCLES)
            indices[tick].fill_(tick)
            ring.gather(table, indices[tick : tick + 1], 0).wait_stream()
            torch.cuda._sleep(SLOW_CYCLES)
            seen.append(ring.slots[0].clone())
            ring.release(0)
        assert not stream.query()
        assert same(torch.cat(seen), rows[:20])


def test_takes_cupy_arrays_and_streams(cuda):
    cupy = pytest.importorskip("cupy")
    rows, stream = np.random.rand(100, 7), cupy.cuda.Stream(non_blocking=True)
    with stream, Ring([cupy.empty((10, 7))]) as ring:
        indices = cupy.arange(10) * 3
        ring.gather(ring.add_table(rows), indices, stream=stream).wait_stream(stream)
        assert (ring.slots[0].get() == rows[:30:3]).all()


def test_takes_jax_arrays_as_sources(ring, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu" if ring.device == "host" else "gpu")[0]):
        source = jax.numpy.arange(40.0).reshape(8, 5) * 2
    ring.submit(source, 0).wait()
    assert same(ring.slots[0], torch.arange(40.0).view(8, 5) * 2)


BATCH, INDICES = torch.zeros(8, 5), torch.zeros(8, dtype=torch.int64)
MISTAKES = [
    (TypeError, "source has dtype float64", lambda r, t: r.submit(BATCH.double())),
    (ValueError, r"source has rows of shape \(4,\)", lambda r, t: r.submit(torch.zeros(8, 4))),
    (ValueError, "source has 9 rows", lambda r, t: r.submit(torch.zeros(9, 5))),
    (ValueError, "source has strides", lambda r, t: r.submit(torch.zeros(5, 8).T)),
    (ValueError, "source has strides", lambda r, t: r.submit(BATCH.numpy()[::-1])),
    (ValueError, "source has shape", lambda r, t: r.submit(BATCH[:0])),
    (ValueError, "source cannot be shared", lambda r, t: r.submit(BATCH.to("meta"))),
    (ValueError, "source cannot be shared", lambda r, t: r.submit(np.array(["a"]))),
    (ValueError, "its values", lambda r, t: r.submit(BATCH.cfloat().conj())),
    (TypeError, "source is a list", lambda r, t: r.submit([1.0])),
    (ValueError, "slot is 2", lambda r, t: r.submit(BATCH, 2)),
    (ValueError, "slot is -1", lambda r, t: r.release(-1)),
    (ReplayError, "release slot 0", lambda r, t: r.release(0)),
    (ValueError, "slot or out", lambda r, t: r.submit(BATCH, 0, out=r.slots[0])),
    (ValueError, "timeout is -1", lambda r, t: r.submit(BATCH, timeout=-1)),
    (ValueError, "metadata.tick", lambda r, t: r.submit(BATCH, metadata=Metadata(-1))),
    (TypeError, "indices has dtype float32", lambda r, t: r.gather(t, INDICES.float())),
    (ValueError, "indices has shape", lambda r, t: r.gather(t, INDICES.view(2, 4))),
    (ValueError, "indices has 9 rows", lambda r, t: r.gather(t, np.zeros(9, np.int32))),
    (IndexError, "indices", lambda r, t: r.gather(t, INDICES + 10)),
    (IndexError, "indices", lambda r, t: r.gather(t, INDICES - 1)),
    (ValueError, "run_length is 11", lambda r, t: r.gather(t, INDICES, run_length=11)),
    (ValueError, "slot has rows of shape", lambda r, t: r.gather(t, INDICES, run_length=2)),
    (TypeError, "slot must be flat uint8", lambda r, t: r.gather([t, t], INDICES)),
    (TypeError, "out has dtype", lambda r, t: r.gather(t, INDICES, out=r.slots[0].int())),
    (ValueError, "tables: 1 is no table", lambda r, t: r.gather([1], INDICES)),
    (TypeError, r"rows\[1\] has dtype int64", lambda r, t: r.append({t: BATCH.long()})),
    (ValueError, r"rows\[1\] has 11 rows", lambda r, t: r.append({t: torch.zeros(11, 5)})),
    (ValueError, "is read-only", lambda r, t: Ring([np.frombuffer(bytes(8))])),
    (ValueError, "array is not registered", lambda r, t: r.unregister(BATCH)),
    (TypeError, r"slots\[1\] has dtype", lambda r, t: Ring([BATCH, BATCH.half()])),
    (ReplayError, "device 'tpu'", lambda r, t: Ring(device="tpu")),
    (TypeError, "handle is a str", lambda r, t: Producer(r.share().text)),
    (TypeError, "tables is a int", lambda r, t: r.gather(t.id, INDICES)),
    (TypeError, "rows is a list", lambda r, t: r.append([BATCH])),
    (TypeError, "metadata is a dict", lambda r, t: r.submit(BATCH, metadata={})),
    (TypeError, "slots is a int", lambda r, t: Ring(2)),
    (NotADirectoryError, "/dev/null/x", lambda r, t: Ring(trace_file="/dev/null/x")),
    (ValueError, "window is too small", lambda r, t: Producer(r.share(), window=8).submit(BATCH)),
    (TypeError, "does not pickle", lambda r, t: pickle.dumps(r)),
]


def test_names_the_argument_that_is_wrong(ring):
    table = ring.add_table(torch.zeros(10, 5))
    for error, text, mistake in MISTAKES:
        with pytest.raises(error, match=text):
            mistake(ring, table)
    assert ring.counters.issued == 0


def test_names_an_array_on_the_wrong_device(cuda):
    with Ring([BATCH]) as on_host, pytest.raises(ValueError, match="source is on GPU 0"):
        on_host.submit(BATCH.to(cuda))
    with Ring(device=cuda) as on_gpu, pytest.raises(ValueError, match="out is in host memory"):
        on_gpu.submit(BATCH, out=BATCH.clone())


def test_a_bad_index_on_the_gpu_is_raised_by_its_ticket_or_else_by_close(cuda):
    ring, unwatched = (Ring([BATCH.to(cuda)]) for _ in range(2))
    tickets = [r.gather(r.add_table(BATCH), INDICES.to(cuda) + 8) for r in [ring, unwatched]]
    with pytest.raises(IndexError, match="indices"):
        tickets[0].wait()
    ring.close()
    with pytest.raises(ReplayError, match="out of range"):
        unwatched.close()


def test_a_slot_in_use_is_an_error_unless_it_is_waited_for(ring):
    ring.submit(BATCH, 0)
    with pytest.raises(ReplayError, match="slot is still in use"):
        ring.submit(BATCH, 0, timeout=0.01)

    # The timer's thread needs the GIL while this one waits
    threading.Timer(0.1, ring.release, [0]).start()
    assert ring.submit(BATCH, 0, timeout=None).number == 2


def test_use_after_close_is_an_error(ring):
    table, ticket = ring.add_table(torch.zeros(10, 5)), ring.submit(BATCH)
    ring.close()
    ring.close()
    for use in [
        lambda: ring.submit(BATCH),
        lambda: ring.gather(table, INDICES),
        lambda: table.size,
        ring.share,
        ticket.wait,
        ticket.info,
    ]:
        with pytest.raises(ValueError, match="the ring is closed"):
            use()


def test_close_ends_a_wait_in_another_thread(ring):
    threading.Timer(0.1, ring.close).start()
    with pytest.raises(ValueError, match="the ring is closed"):
        ring.acquire()


def test_a_signal_handler_may_close_it_under_a_wait(ring):
    before = signal.signal(signal.SIGUSR1, lambda *_: ring.close())
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
    with pytest.raises(ValueError, match="the ring is closed"):
        ring.acquire()
    signal.signal(signal.SIGUSR1, before)


def test_a_ticket_keeps_its_ring_open(device):
    out = torch.ones(8, 5, device=device)
    Ring(device=device).submit(BATCH, out=out).wait()
    assert same(out, BATCH)


def test_refuses_a_table_or_slot_that_has_moved():
    rows, slot = BATCH.clone(), BATCH.clone()
    with Ring([slot]) as ring:
        table = ring.add_table(rows)
        rows.share_memory_()
        with pytest.raises(ValueError, match="table 1 has moved"):
            ring.gather(table, INDICES)
        slot.share_memory_()
        with pytest.raises(ValueError, match=r"slots\[0\] has moved"):
            ring.submit(BATCH)


def test_close_raises_the_failure_that_no_ticket_has(ring):
    table = ring.add_table(torch.zeros(8, 5))
    producer = Producer(ring.share())
    ring.remove_table(table)
    first, _ = (producer.append({table.id: BATCH}) for _ in range(2))
    with pytest.raises(ReplayError, match="ticket 1"):
        first.wait()
    with pytest.raises(ReplayError, match="a transfer failed"):
        producer.close()
    producer.close()


def test_reads_a_table_on_the_gpu_after_the_work_that_writes_it(cuda):
    rows = torch.zeros(8, 5, device=cuda)
    with Ring([torch.empty_like(rows)]) as ring:
        table = ring.add_table(rows)
        rows.add_(1)
        torch.cuda._sleep(10 * SLOW_CYCLES)
        rows.add_(1)
        ring.gather(table, INDICES, 0).wait()
        assert same(ring.slots[0], BATCH + 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_cannot_use_or_close_its_parents_ring(ring):
    def use():
        with pytest.raises(ValueError, match="the parent process's"):
            ring.acquire()
        ring.close()

    child = multiprocessing.get_context("fork").Process(target=use)
    child.start()
    child.join(60)
    assert child.exitcode == 0


PRODUCERS = []


def produce(handle, table):
    # The producer is never closed, so its transfers must finish when the process exits
    PRODUCERS.append(producer := Producer(handle, window=160))
    with pytest.raises(TypeError, match="source has dtype float64"):
        producer.submit(np.zeros((8, 5)))
    for tick in range(5):
        producer.submit(np.full((8, 5), tick, np.float32), metadata=Metadata(tick))
    for row in range(3):
        producer.append({table: np.array([row])})
    assert not torch.cuda.is_initialized()


@pytest.mark.parametrize("method", ["spawn", "fork"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_producer_process_attaches_with_a_pickled_handle(ring, device, method):
    rows = torch.zeros(4, dtype=torch.int64, device=device)
    table = ring.add_table(rows)
    handle = pickle.loads(pickle.dumps(ring.share()))
    child = multiprocessing.get_context(method).Process(target=produce, args=[handle, table.id])
    child.start()
    for tick in range(5):
        slot, ticket = ring.acquire(60)
        ticket.wait_stream()
        assert same(ring.slots[slot], torch.full((8, 5), float(tick)))
        assert ticket.info().metadata.tick == tick
        ring.release(slot)

    child.join(60)
    assert (child.exitcode, rows.tolist(), table.size) == (0, [0, 1, 2, 0], 3)
