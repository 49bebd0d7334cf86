"""ucx_replay.torch.ReplayTransferBackend, as a replay pipeline drives it."""

import threading
import warnings
from types import SimpleNamespace

import pytest
from ucx_replay import ReplayError

torch = pytest.importorskip("torch")

from ucx_replay.torch import ReplayTransferBackend, _backend  # noqa: E402

SHAPE = (64, 100)
TICK = {
    "tick_id": 4,
    "snapshot_ptr": 10,
    "snapshot_size": 9,
    "sample_seed": -7,
    "sample_count": 64,
    "batch_host_slot": 1,
    "batch_gpu_slot": None,
}


class Recorder(list):
    def add_cuda_pending_span(self, name, **details):
        self.append(SimpleNamespace(name=name, **details))


class Pipeline:
    def __init__(self, device):
        self.backend = ReplayTransferBackend(device=device, ring_depth=2)
        self.host = [torch.rand(SHAPE).share_memory_() for _ in range(2)]
        self.backend.register_host_slots(self.host)
        self.slots = self.backend.allocate_device_slots(count=2, shape=SHAPE, dtype=torch.float32)
        self.recorder = Recorder()

    def submit(self, slot, **changes):
        arguments = {
            "slot": slot,
            "dst": self.slots[slot % 2],
            "src": self.host[slot % 2],
            "metadata": SimpleNamespace(**TICK),
            "trace_recorder": self.recorder,
            "trace_cuda_events": True,
            "h2d_bytes": 25600,
            "pack_layout": "packed",
            "pack_executor": "collector_thread",
        }
        return self.backend.submit_h2d(**arguments | changes)

    def submit_in_thread(self, slot):
        worker = threading.Thread(target=self.submit, args=[slot])
        worker.start()
        worker.join()

    def is_copied(self, slot):
        return torch.equal(self.slots[slot].cpu(), self.host[slot])


@pytest.fixture
def without_library(monkeypatch):
    def refuse(**_):
        raise ReplayError("it is not installed")

    monkeypatch.setattr(_backend, "Ring", refuse)
    monkeypatch.setattr(_backend, "_announced", set())


def test_copies_and_describes_itself(device):
    is_gpu = device.type == "cuda"
    pipeline = Pipeline(device.type)
    backend = pipeline.backend
    assert (backend.device, backend.device_family) == (device, device.type)
    assert backend.h2d_submitter == "ucx_replay"
    assert backend.host_memory_kind == ("registered_pinned_shared" if is_gpu else "pageable_shared")
    assert {backend.host_pinned, backend.direct_pinned_shared, pipeline.host[0].is_pinned()} == {
        is_gpu
    }
    assert {backend.supports_async_submit, backend.supports_timing_events} == {is_gpu}
    assert backend.supports_pinned == is_gpu

    for slot in [0, 1, 0]:
        pipeline.host[slot].uniform_()
        backend.clear_ready(slot)
        assert 0 < pipeline.submit(slot) < 10
        backend.synchronize_ready(slot)
        assert backend.ready_query(slot)
        backend.wait_current_stream_for_ready(slot)
        assert pipeline.is_copied(slot)

    backend.close()
    backend.close()
    assert {backend.host_pinned, pipeline.host[0].is_pinned()} == {False}
    assert len(pipeline.recorder) == (3 if is_gpu else 0)


def test_gives_spans_that_outlive_the_ring(cuda):
    pipeline = Pipeline(cuda)
    pipeline.submit(1, trace_cuda_events=False)
    for _ in range(1100):
        pipeline.submit(1)
    pipeline.backend.close()

    assert len(pipeline.recorder) == 1100
    for span in [pipeline.recorder[0], pipeline.recorder[-1]]:
        assert (span.name, span.category) == ("gpu/replay_pipeline_batch_h2d", "gpu")
        assert span.args.items() >= (TICK | {"slot": 1, "pinned_memory": True}).items()
        span.end_event.synchronize()
        assert 0 < span.start_event.elapsed_time(span.end_event) < 1000


def test_a_refill_waits_for_its_own_consumer_and_no_other(cuda):
    pipeline = Pipeline(cuda)
    backend, expected = pipeline.backend, pipeline.host[0].clone()
    with torch.cuda.stream(torch.cuda.Stream()):
        pipeline.slots[0].clone()
        for slot in [0, 1]:
            pipeline.submit_in_thread(slot)
            backend.synchronize_ready(slot)
            backend.wait_current_stream_for_ready(slot)

        backend.clear_ready(1)
        torch.cuda._sleep(1_000_000_000)
        consumed = pipeline.slots[0].clone()
        pipeline.host[0].uniform_()
        for slot in [1, 0]:
            pipeline.submit_in_thread(slot)

        backend.synchronize_ready(1)
        assert not backend.ready_query(0)
        assert torch.equal(consumed.cpu(), expected)
    backend.close()
    assert pipeline.is_copied(0)


def test_names_the_argument_that_is_wrong(device):
    pipeline = Pipeline(device)
    for error, text, changes in [
        (TypeError, "src has dtype", {"src": torch.zeros(SHAPE).double()}),
        (ValueError, "src has shape", {"src": torch.zeros(2, 100)}),
        (ValueError, "src has strides", {"src": torch.zeros(100, 64).T}),
        (ValueError, "dst is on meta", {"dst": torch.zeros(SHAPE, device="meta")}),
        (TypeError, "dst is a NoneType", {"dst": None}),
    ]:
        with pytest.raises(error, match=text):
            pipeline.submit(0, **changes)
    with pytest.raises(ValueError, match="slot is 2"):
        pipeline.submit(2)

    pipeline.backend.close()
    with pytest.raises(ValueError, match="the backend is closed"):
        pipeline.submit(0)


@pytest.mark.usefixtures("without_library")
def test_falls_back_to_torch_and_says_so_once(device):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        pipeline, _ = Pipeline(device), Pipeline(device)
    assert [str(one.message) for one in said] == [
        "ucx_replay falls back to PyTorch's own copy: it is not installed"
    ]
    assert pipeline.backend.h2d_submitter == "torch_copy"
    assert not pipeline.backend.ready_query(0)
    pipeline.submit(0)
    assert pipeline.backend.ready_query(0)
    assert pipeline.is_copied(0)


@pytest.mark.usefixtures("without_library")
@pytest.mark.parametrize(
    ("name", "submitter"), [("mps", "torch_copy_main_thread"), ("xpu", "torch_copy")]
)
def test_falls_back_on_other_devices(name, submitter):
    with pytest.warns(RuntimeWarning, match=f"no engine for {name}"):
        backend = ReplayTransferBackend(device=name, ring_depth=1)
    assert (backend.device_family, backend.h2d_submitter) == (name, submitter)


@pytest.mark.usefixtures("without_library")
def test_a_deferred_copy_runs_in_the_consuming_thread(monkeypatch):
    # The CPU stands in for Apple's GPU
    monkeypatch.setattr(_backend, "_DEFERRED_TYPES", {"cpu"})
    with pytest.warns(RuntimeWarning):
        pipeline = Pipeline("cpu")
    pipeline.slots[0].zero_()
    pipeline.submit_in_thread(0)
    assert pipeline.backend.ready_query(0)
    assert not pipeline.is_copied(0)
    pipeline.backend.wait_current_stream_for_ready(0)
    assert pipeline.is_copied(0)
    assert pipeline.backend.last_wait_copy_time_s > 0
