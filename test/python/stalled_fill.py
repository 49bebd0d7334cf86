"""Interrupts the waits for a staged fill whose stream is stalled. Runs on the mock driver."""

import ctypes
import signal
import threading

import numpy as np
from ucx_replay import Ring, _dlpack

PACE_FREE, PACE_HELD = 0, 1
DLPACK_CUDA = 2
SIZE = 1 << 20

cuda = ctypes.CDLL("libcuda.so.1")


class DeviceArray:
    """Mock device memory. NumPy builds its DLPack capsule, and never accesses it."""

    def __init__(self):
        self.address = ctypes.c_void_p()
        assert cuda.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(SIZE)) == 0

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, stream):
        memory = (ctypes.c_uint8 * SIZE).from_address(self.address.value)
        capsule = np.frombuffer(memory, np.uint8).__dlpack__()
        tensor = _dlpack._Tensor.from_address(_dlpack._capsule_pointer(capsule, b"dltensor"))
        tensor.device_type = DLPACK_CUDA
        return capsule


context, stream = ctypes.c_void_p(), ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0) == 0
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(20)

with Ring([DeviceArray(), DeviceArray()]) as ring:
    source = np.ones(SIZE, np.uint8)
    ring.submit(source, 0).wait()
    cuda.gpu_mock_set_pace(PACE_HELD)
    ticket = ring.submit(source, 1, stream=stream.value)
    ring.release(0, stream.value)  # does not wait for another slot's fill

    for name, wait in {
        "wait_stream": lambda: ticket.wait_stream(stream.value),
        "release": lambda: ring.release(1, stream.value),
    }.items():
        try:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            wait()
        except KeyboardInterrupt:
            print(name, "was interrupted", flush=True)

    cuda.gpu_mock_set_pace(PACE_FREE)
    ring.release(1, stream.value)
    ticket.wait()
    print("done")
