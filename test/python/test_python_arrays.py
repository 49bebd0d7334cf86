"""What the package owes to the libraries whose arrays it uses: DLPack's rules, and autograd's."""

import ctypes

import pytest
from ucx_replay import Producer, Ring, _dlpack

np = pytest.importorskip("numpy")

ROWS = np.arange(40, dtype=np.float32).reshape(10, 4)


def gather_from(ring, array):
    table, out = ring.add_table(array), np.empty((2, 4), np.float32)
    ring.gather(table, np.array([7, 2]), out=out).wait()
    assert (out == ROWS[[7, 2]]).all()
    return table


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy cannot export it")
@pytest.mark.parametrize("is_mapped", [True, False])
def test_a_read_only_table_is_read_and_never_written(tmp_path, is_mapped):
    np.save(tmp_path / "rows.npy", ROWS)
    array = np.load(tmp_path / "rows.npy", mmap_mode="r" if is_mapped else None)
    array.flags.writeable = False
    with Ring(device="host") as ring:
        table = gather_from(ring, array)
        with pytest.raises(ValueError, match="table 1 is read-only"):
            ring.append({table: ROWS[:1] + 1})
        with Producer(ring.share()) as producer, pytest.raises(RuntimeError):
            producer.append({table.id: ROWS[:1] + 1}).wait()
        ring.remove_table(table)
        ring.register(array)
    assert (array == ROWS).all()


class Foreign:
    """An array whose library changes the header of its versioned capsules."""

    def __init__(self, **header):
        self.array, self._header = ROWS.copy(), header
        self.__dlpack_device__ = self.array.__dlpack_device__

    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        address = _dlpack._capsule_pointer(capsule, b"dltensor_versioned")
        managed = ctypes.cast(address, ctypes.POINTER(_dlpack._VersionedTensor)).contents
        for name, value in self._header.items():
            setattr(managed, name, value)
        return capsule


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no versions")
def test_a_copy_is_only_a_source_and_another_major_version_is_refused():
    copied, out = Foreign(flags=2), np.zeros_like(ROWS)
    with Ring(device="host") as ring:
        ring.submit(copied, out=out).wait()
        assert (out == ROWS).all()
        for use in (lambda a: ring.submit(ROWS, out=a), ring.add_table, lambda a: Ring([a])):
            with pytest.raises(ValueError, match="exports a copy"):
                use(copied)
        with pytest.raises(ValueError, match=r"version 2\.0"):
            ring.submit(Foreign(major=2, minor=0), out=out)
        gather_from(ring, Foreign(minor=99))


@pytest.fixture
def loss_of(device):
    torch = pytest.importorskip("torch")
    weights = torch.ones(10, 4, device=device, requires_grad=True)
    return lambda batch: (weights * batch).sum()


@pytest.mark.parametrize("how", ["any slot", "named slot", "producer", "out", "append"])
def test_backward_fails_after_a_refill(device, loss_of, how):
    batch = pytest.importorskip("torch").zeros(10, 4, device=device)
    with Ring([batch]) as ring:
        handle = ring.share() if how == "producer" else None
        for _ in range(2):
            ring.submit(ROWS).wait()
            loss_of(batch).backward()
            loss = loss_of(batch)
            ring.release(0)
        if how == "producer":
            with Producer(handle) as producer:
                producer.submit(ROWS).wait()
        elif how in ("out", "append"):
            batch = batch.clone()
            table, loss = ring.add_table(batch), loss_of(batch)
            ring.submit(ROWS, out=batch) if how == "out" else ring.append({table: ROWS})
        else:
            ring.submit(ROWS, 0 if how == "named slot" else None)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_backward_works_while_another_slot_is_filled(device, loss_of):
    torch = pytest.importorskip("torch")
    with Ring([torch.zeros(10, 4, device=device) for _ in range(2)]) as ring:
        ring.submit(ROWS)
        for _ in range(4):
            slot, ticket = ring.acquire()
            ticket.wait_stream()
            loss = loss_of(ring.slots[slot])
            ring.submit(ROWS)
            loss.backward()
            ring.release(slot)

        with torch.inference_mode():
            out = torch.zeros(10, 4, device=device)
        ring.submit(ROWS, out=out).wait()
