"""Arrays in shareable memory."""

import os
import resource
import sys
from pathlib import Path

import pytest
from ucx_replay import shareable_zeros

np = pytest.importorskip("numpy")


def num_mapped():
    return Path("/proc/self/maps").read_text().count("memfd:replay_copy memory")


@pytest.mark.parametrize("shape", [5, np.int64(5), (), (0, 3), [2, 3], np.array([4, 1001])])
@pytest.mark.parametrize("dtype", [float, None, "uint8", np.bool_, str, "f4,i8", "(2,)f4"])
def test_is_like_numpy_zeros(shape, dtype):
    array, expected = shareable_zeros(shape, dtype), np.zeros(shape, dtype)
    np.testing.assert_array_equal(array, expected, strict=True)
    assert array.flags.writeable
    assert array.flags.c_contiguous


def test_is_freed_with_its_last_view():
    before = num_mapped()
    view = shareable_zeros((100, 100))[3:, 1]
    view[:] = 7
    assert num_mapped() == before + 1
    del view
    assert num_mapped() == before


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ((-1,), ValueError, "negative"),
        ((2.5,), TypeError, "integer"),
        ((3, object), TypeError, "Python objects"),
        ((2**50, "u1"), MemoryError, str(2**50)),
    ],
)
def test_refuses_what_cannot_be(arguments, error, cause):
    with pytest.raises(error, match=cause):
        shareable_zeros(*arguments)


def test_leaves_half_of_the_file_descriptors_to_the_program():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 2 * len(os.listdir("/proc/self/fd")) + 40
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, limits[1]))
    try:
        arrays = [shareable_zeros(10) for _ in range(most)]
        assert len(os.listdir("/proc/self/fd")) < 0.6 * most
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    arrays[-1][:] = 1
    assert sum(map(np.sum, arrays)) == 10


def test_loads_no_ucx_beside_that_of_mpi(run):
    script = (
        "import ucx_replay; ucx_replay.shareable_zeros(3); print(open('/proc/self/maps').read())"
    )
    mapped = run([sys.executable, "-c", script], LD_PRELOAD="")
    assert "libc." in mapped
    assert "libuc" not in mapped


@pytest.mark.usefixtures("mpi4py")
def test_a_send_from_it_is_not_copied(run):
    script = """if True:
        from mpi4py.MPI import COMM_WORLD as world
        from ucx_replay import shareable_zeros
        array = shareable_zeros(8 << 20, "u1")
        array[:] = 7 * (world.rank == 0)
        world.Bcast(array)
        assert (array == 7).all()
    """
    launcher = "ucx_replay_run --report mpirun --allow-run-as-root --oversubscribe -np 2"
    output = run(
        [*launcher.split(), sys.executable, "-m", "mpi4py", "-c", script],
        UCX_TLS="replay_copy",
        UCX_REPLAY_COPY_SHARE_MAX="1M",
        UCX_REPLAY_COPY_DIRECT="n",
    )
    assert f"{8 << 20} bytes within host memory" in output
    assert "bounce buffer" not in output
