"""Shared slots, timelines, and wrapping and assigning PyTorch's tensors."""

import gc
import multiprocessing
import os
import pickle
import sys
import threading
import weakref

import pytest
from ucx_replay import Descriptor, ReplayError, Ring, SharedSlot, _dlpack

torch = pytest.importorskip("torch")
np = pytest.importorskip("numpy")

SHAPE = (64, 430)
NUM_BATCHES = 200


@pytest.fixture
def device(device):
    if device.type == "cuda" and torch.version.hip:
        pytest.skip("the ROCm engine shares no memory")
    return device


def batch(number):
    return torch.rand(SHAPE, generator=torch.Generator().manual_seed(number))


def num_fds():
    return len(os.listdir("/proc/self/fd"))


def test_a_view_is_the_slot_itself_and_keeps_it_alive(device):
    slot = SharedSlot(SHAPE, torch.float32, device=device)
    view, alive = torch.from_dlpack(slot), weakref.ref(slot)
    assert (view.data_ptr(), view.shape, view.device) == (slot.address, SHAPE, device)

    with Ring([slot]) as ring:
        ring.submit(batch(1)).wait()
    with pytest.raises(BufferError, match="still viewed"):
        slot.close()

    del slot, ring
    SharedSlot((1,), "bool", device=device).close()
    assert torch.equal(view.cpu(), batch(1))

    del view
    SharedSlot((1,), "bool", device=device).close()
    assert alive() is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(np.float16, "float16"), (np.dtype("i8"), "int64"), (" UINT8", "uint8"), (bool, "bool")],
)
def test_numpy_views_each_dtype_in_place(typed, meant):
    slot = SharedSlot((3, 2), typed, device="cpu")
    view = np.from_dlpack(slot)
    view[...] = 1
    assert (view.dtype, view.ctypes.data) == (meant, slot.address)
    assert np.from_dlpack(SharedSlot.open(slot.export())).sum() == 6


def test_a_view_may_go_in_the_middle_of_an_exception_or_at_exit(run):
    script = (
        "import torch, ucx_replay\n"
        "slot = ucx_replay.SharedSlot((4,), 'int64', device='host')\n"
        "kept = torch.from_dlpack(slot)\n"
        "try:\n"
        "    [torch.from_dlpack(slot), 1 / 0]\n"
        "except ZeroDivisionError:\n"
        "    print('caught')"
    )
    assert run([sys.executable, "-c", script]) == "caught\n"


def test_a_view_that_another_thread_makes_during_a_sweep_stays_alive(monkeypatch):
    slot = SharedSlot((4,), "int8", device="host")
    capsules, views, read_name = [slot.__dlpack__()], [], _dlpack._capsule_name

    def read_name_and_be_overtaken(capsule):
        name = read_name(capsule)
        if capsules and capsule is capsules[0]:
            views.append(torch.from_dlpack(capsules.pop()))
        return name

    monkeypatch.setattr(_dlpack, "_capsule_name", read_name_and_be_overtaken)
    with pytest.raises(BufferError):
        slot.close()
    assert views[0].data_ptr() == slot.address


def test_a_wrapped_tensor_that_has_moved_is_noticed():
    tensor = torch.zeros(SHAPE).share_memory_()
    with Ring([SharedSlot.wrap(tensor)]) as ring:
        tensor.set_(torch.zeros(SHAPE))
        with pytest.raises(ValueError, match="has moved"):
            ring.submit(batch(0))


@pytest.mark.parametrize("closes_ring", [False, True])
def test_a_signal_ends_a_close_that_waits_for_a_dead_consumer(device, closes_ring):
    view = torch.zeros(SHAPE, device=device)
    with Ring([view]) as ring:
        consumed = ring.add_timeline()
        ring.submit(batch(0)).wait()
        ring.release_at(0, consumed, 1)
        ring.submit(batch(1))
        threading.Timer(0.2, consumed.signal, [1]).start()
        (ring if closes_ring else consumed).close()
    assert torch.equal(view.cpu(), batch(1))


DEAD_CONSUMER = """
import sys, ucx_replay
ucx_replay._lifetime._TIMELINE_PATIENCE = 0.2
source = ucx_replay.SharedSlot((8,), "int8", device="host")
with ucx_replay.Ring([ucx_replay.SharedSlot((8,), "int8", device=sys.argv[1])]) as ring:
    consumed = ring.add_timeline()
    ring.submit(source).wait()
    ring.release_at(0, consumed, 1)
    ring.submit(source)
    consumed.wait(1, timeout=0.01)
"""


def test_a_program_ends_although_its_consumer_is_dead(run, device):
    output = run([sys.executable, "-c", DEAD_CONSUMER, str(device)], status=1)
    assert "a fill still waits for a timeline" in output
    assert "TimeoutError" in output


def test_assigning_copies_only_what_is_not_the_slots_own(device):
    slot = SharedSlot(SHAPE, "float32", device=device)
    view, other = torch.from_dlpack(slot), batch(2).to(device)
    with Ring([slot]) as ring:
        torch.add(other, 1, out=view)
        ring.assign(view, 0).wait()
        assert ring.counters.num_device_copies == 0
        assert view.data_ptr() == slot.address
        assert torch.equal(view, other + 1)

        ring.release(0)
        ring.assign(other, 0).wait()
        assert ring.counters.num_device_copies == 1
        assert view.data_ptr() == slot.address != other.data_ptr()
        assert torch.equal(view, other)

        ring.release(0)
        with pytest.raises(ValueError, match="array has strides"):
            ring.assign(other.t(), 0)
        with pytest.raises(ValueError, match="array overlaps the slot"):
            ring.assign(view[1:], 0)
        with pytest.raises(TypeError, match="array has dtype"):
            ring.assign(other.double(), 0)
        assert ring.counters.num_device_copies == 1


def test_an_assign_comes_after_the_work_on_its_stream(cuda):
    with Ring([torch.zeros(SHAPE, device=cuda)]) as ring, torch.cuda.stream(torch.cuda.Stream()):
        for array in [ring.slots[0], torch.zeros(SHAPE, device=cuda)]:
            torch.cuda._sleep(100_000_000)
            array.fill_(ring.counters.issued + 1)
            ticket = ring.assign(array, 0)
            with torch.cuda.stream(torch.cuda.Stream()):
                ticket.wait_stream()
                assert ring.slots[0].min().item() == ticket.number
                ring.release(0)


def check_wrapping(tensor):
    pointer, alive = tensor.data_ptr(), weakref.ref(tensor)
    slot = SharedSlot.wrap(tensor)
    del tensor
    assert (slot.address, torch.from_dlpack(slot).data_ptr()) == (pointer, pointer)
    assert alive() is not None

    imported = torch.from_dlpack(SharedSlot.open(slot.export()))
    assert imported.data_ptr() != pointer
    with Ring([slot]) as ring:
        alive().copy_(batch(3))
        ring.assign(alive(), 0).wait()
        assert ring.counters.num_device_copies == 0
    assert torch.equal(imported.cpu(), batch(3))

    slot.close()
    gc.collect()
    assert alive() is None


def test_wraps_a_shared_tensor_on_the_host():
    check_wrapping(torch.zeros(3, *SHAPE).share_memory_()[1])


def test_wraps_a_part_of_another_slot(device):
    check_wrapping(torch.from_dlpack(SharedSlot((3, *SHAPE), "float32", device=device))[1])


def test_wraps_a_tensor_of_pytorchs_own_allocator(run, cuda):
    if torch.version.hip:
        pytest.skip("the ROCm engine shares no memory")
    script = (
        f"import runpy, torch; tests = runpy.run_path({__file__!r}); first = torch.ones(9).cuda()\n"
        "tests['check_wrapping'](torch.zeros(tests['SHAPE'], device='cuda')); print('wrapped')"
    )
    output = run([sys.executable, "-c", script], PYTORCH_ALLOC_CONF="expandable_segments:True")
    assert output.endswith("wrapped\n")


def test_says_why_a_tensor_cannot_be_wrapped(device):
    SharedSlot((1,), "uint8", device=device).close()
    tensor, before = torch.zeros(SHAPE, device=device), num_fds()
    with pytest.raises(ReplayError, match=r"array is not in exportable memory; .* or assign"):
        SharedSlot.wrap(tensor)
    with pytest.raises(ValueError, match="array has strides"):
        SharedSlot.wrap(tensor.t())
    assert num_fds() == before


def test_refuses_mistakes_by_name(device):
    slot = SharedSlot(SHAPE, "float32", device=device)
    exported = slot.export()
    with Ring(device=device) as ring, Ring(device=device) as other, open(os.devnull) as null:
        timeline = ring.add_timeline()
        stranger = Descriptor(null.fileno(), uuid=exported.uuid, size=4096)
        before = num_fds()
        for error, cause, mistake in [
            (TypeError, "dtype is 'float'", lambda: SharedSlot((1,), float)),
            (TypeError, "dtype is 'int128'", lambda: SharedSlot((1,), "int128")),
            (ValueError, "shape is 0", lambda: SharedSlot((0, 2), "int8")),
            (ValueError, "shape is ", lambda: SharedSlot((), "int8")),
            (ReplayError, "device '99'", lambda: SharedSlot((1,), "int8", device=99)),
            (ValueError, "shape needs", lambda: SharedSlot.open(exported, (65, 430))),
            (ValueError, "is of a timeline", lambda: SharedSlot.open(timeline.export())),
            (TypeError, "needs a shape and a dtype", lambda: SharedSlot.open(stranger)),
            (ReplayError, "cannot import", lambda: SharedSlot.open(stranger, (1,), "int8")),
            (ReplayError, "cannot add the timeline", lambda: ring.add_timeline(exported)),
            (ValueError, "fd is 9999", lambda: Descriptor(9999, uuid=exported.uuid)),
            (ValueError, "uuid is 'GPU-12'", lambda: Descriptor(0, uuid="GPU-12")),
            (ValueError, "value is -1", lambda: timeline.signal(-1)),
            (TimeoutError, "waiting for 1", lambda: timeline.wait(1, 0.01)),
            (ValueError, "no timeline of this ring", lambda: other.release_at(0, timeline, 1)),
            (TypeError, "send the descriptor", lambda: pickle.dumps(slot)),
        ]:
            with pytest.raises(error, match=cause):
                mistake()
        gc.collect()
        assert num_fds() == before

        timeline.close()
        slot.close()
        exported.close()
        for use in [timeline.export, slot.export, lambda: ring.add_timeline(exported)]:
            with pytest.raises(ValueError, match="is closed"):
                use()


def read_in_place(slots, filled, consumed):
    views = [torch.from_dlpack(SharedSlot.open(slot)) for slot in slots]
    with Ring(device=views[0].device) as ring:
        filled, consumed = ring.add_timeline(filled), ring.add_timeline(consumed)
        seen = views[0].new_empty(NUM_BATCHES, *SHAPE)
        for number in range(NUM_BATCHES):
            filled.wait_stream(number + 1)
            seen[number] = views[number % len(views)]
            consumed.signal(number + 1)
        assert torch.equal(seen.cpu(), torch.stack([batch(n) for n in range(NUM_BATCHES)]))


def test_another_process_reads_each_batch_in_place_while_the_ring_turns(device):
    slots = [SharedSlot(SHAPE, "float32", device=device) for _ in range(2)]
    batches = torch.stack([batch(number) for number in range(NUM_BATCHES)])
    with Ring(slots) as ring:
        ring.register(batches)
        filled, consumed = ring.add_timeline(), ring.add_timeline()
        reader = multiprocessing.get_context("spawn").Process(
            target=read_in_place,
            args=([slot.export() for slot in slots], filled.export(), consumed.export()),
        )
        reader.start()
        try:
            for number, rows in enumerate(batches):
                # Wait with a timeout, so that a failed reader cannot hang the test
                consumed.wait(
                    max(number - 1, 0) if device.type == "cpu" else max(number - 64, 0), 60
                )
                filled.signal(number + 1, after=ring.submit(rows, number % 2))
                ring.release_at(number % 2, consumed, number + 1)
            reader.join(60)
        finally:
            reader.kill()
            reader.join()
            consumed.signal(NUM_BATCHES + 1)

        assert reader.exitcode == 0
        assert ring.counters.num_device_copies == (0 if device.type == "cuda" else NUM_BATCHES)
