"""Finds the address, shape and device of any library's array, through DLPack."""

import ctypes
import functools
import math
import re
import sys
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any, NamedTuple, Protocol

from . import _streams

_HOST_TYPES = (1, 3, 11)  # plain, and pinned by CUDA or by ROCm
_GPU_TYPES = (2, 10, 13)  # CUDA, ROCm, and CUDA's managed memory
_ROCM = 10
_CUDA_DEFAULT_STREAM = 1
_VERSION = (1, 0)
_FLAG_READ_ONLY = 1
_FLAG_IS_COPIED = 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6


class Array(Protocol):
    """An array of PyTorch, CuPy, JAX, NumPy or any other library that supports DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


class _Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_and_deleter", c_uint64 * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


# Use private prototypes, because other packages change the types of those in ctypes.pythonapi
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class RowType(NamedTuple):
    """The dtype and shape of one row, that is, of one index along an array's first axis."""

    dtype: str
    shape: tuple[int, ...]

    def check(self, actual: "RowType", name: str) -> None:
        if actual.dtype != self.dtype:
            raise TypeError(f"{name} has dtype {actual.dtype}, and must have {self.dtype}")
        if actual.shape != self.shape:
            raise ValueError(f"{name} has rows of shape {actual.shape}, and must have {self.shape}")


RAW_BYTES = RowType("uint8", ())


class View(NamedTuple):
    """Describes an array's memory, and keeps that memory alive."""

    name: str
    address: int
    nbytes: int
    length: int
    row_type: RowType
    gpu: int | None
    is_read_only: bool
    capsule: object  # never consumed, so its destructor releases the array
    array: object
    tensor: Any  # the PyTorch tensor, if any, kept to detect that its storage has moved

    def check_in_place(self) -> None:
        if self.tensor is not None and self.tensor.data_ptr() != self.address:
            raise ValueError(
                f"{self.name} has moved since the ring took it, as by share_memory_, resize_ or "
                "being sent to another process"
            )

    def check_writable(self) -> None:
        if self.is_read_only:
            raise ValueError(f"{self.name} is read-only")

    def mark_changed(self) -> None:
        """Makes a backward pass that needs the old values fail, as it does after `copy_`."""
        if self.tensor is not None:
            sys.modules["torch"].autograd.graph.increment_version(self.tensor)


def _is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _is_jax(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("jax"), "Array", ()))


def _export_torch(tensor: Any) -> object:
    """PyTorch leaves the ordering of streams to the caller, and its plain export is much faster."""
    if tensor.is_conj() or tensor.is_neg():
        raise BufferError("its memory does not hold its values")
    return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)


def _export(array: Any, stream: _streams.Stream, in_place: bool) -> object:
    """Returns the array's DLPack capsule.

    By the DLPack protocol, the array's library makes `stream` wait for the work that writes the
    array. A library raises TypeError for a keyword that is newer than it is.
    """
    device_type, ordinal = array.__dlpack_device__()
    handle = _streams.handle(stream, ordinal) if device_type in _GPU_TYPES else None
    if handle == 0 and device_type != _ROCM:
        handle = _CUDA_DEFAULT_STREAM
    if in_place:
        try:
            return array.__dlpack__(stream=handle, max_version=_VERSION, copy=False)
        except TypeError:
            pass
    try:
        return array.__dlpack__(stream=handle, max_version=_VERSION)
    except TypeError:
        return array.__dlpack__(stream=handle)


def _open(capsule: object) -> tuple[_Tensor, int]:
    """Returns the tensor in a capsule, and its flags."""
    kind = _capsule_name(capsule)
    if kind == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, kind)), 0
    if kind != b"dltensor_versioned":
        raise BufferError(f"its capsule is named {kind!r}")

    # Another major version may lay out all that follows the version differently
    managed = _VersionedTensor.from_address(_capsule_pointer(capsule, kind))
    if managed.major != _VERSION[0]:
        raise BufferError(f"it has version {managed.major}.{managed.minor}, and must have 1.x")
    return managed.tensor, managed.flags


def encode(dtype: str) -> tuple[int, int]:
    """Returns DLPack's type code and width in bits, for a dtype name as used in `RowType`."""
    codes = {kind: code for code, kind in _KINDS.items()}
    if dtype == "bool":
        return _BOOL, 8
    if re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)|bfloat16|complex(64|128)", dtype):
        kind = dtype.rstrip("0123456789")
        return codes[kind], int(dtype[len(kind) :])
    if match := re.fullmatch(r"dlpack(\d\d?)_(8)", dtype):
        return int(match[1]), int(match[2])
    raise TypeError(f"dtype is {dtype!r}, and must be one such as float32, int64 or bool")


def contiguous_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@functools.lru_cache(maxsize=256)
def _describe(
    code: int, bits: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[RowType, int, bool]:
    """Returns the row type, the size in bytes, and whether the array is contiguous.

    It is cached because a training loop passes the same shapes for every batch.
    """
    dtype = "bool" if code == _BOOL else f"{_KINDS.get(code, f'dlpack{code}_')}{bits}"
    is_contiguous = all(
        size == 1 or stride == wanted
        for size, stride, wanted in zip(shape, strides, contiguous_strides(shape), strict=False)
    )
    return RowType(dtype, shape[1:]), math.prod(shape) * bits // 8, is_contiguous


def view(array: Array, name: str, stream: _streams.Stream = None, in_place: bool = False) -> View:
    """Describes an array. Unless `in_place`, the view may be of a copy that its library makes."""
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} is a {type(array).__name__}, and not a DLPack array")

    is_torch = _is_torch(array)
    try:
        capsule = _export_torch(array) if is_torch else _export(array, stream, in_place)
        tensor, flags = _open(capsule)
        if in_place and flags & _FLAG_IS_COPIED:
            raise BufferError("its library exports a copy, and not the array's own memory")
    except (BufferError, RuntimeError, ValueError) as error:
        raise ValueError(f"{name} cannot be shared through DLPack: {error}") from None

    if tensor.device_type not in _HOST_TYPES + _GPU_TYPES:
        raise ValueError(f"{name} is on a device of DLPack type {tensor.device_type}")

    gpu = tensor.device_id if tensor.device_type in _GPU_TYPES else None
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else ()
    row_type, nbytes, is_contiguous = _describe(
        tensor.code, tensor.bits * tensor.lanes, shape, strides
    )
    if not shape or nbytes == 0:
        raise ValueError(f"{name} has shape {shape}, and must have at least one row")
    if not is_contiguous:
        raise ValueError(f"{name} has strides that are not C-contiguous")

    address = tensor.data + tensor.byte_offset
    # JAX's arrays are immutable, but it exports them in the old format, which has no flags
    is_read_only = bool(flags & _FLAG_READ_ONLY) or (in_place and not is_torch and _is_jax(array))
    movable = array if is_torch else getattr(array, "_wrapped_tensor", None)
    return View(
        name, address, nbytes, shape[0], row_type, gpu, is_read_only, capsule, array, movable
    )
