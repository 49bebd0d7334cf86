"""Casts what an environment gives to a field's dtype, unless that changes its meaning."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any] | torch.Tensor


class Refusal(TypeError, ValueError):
    """A value that its field cannot hold. It may be caught as either kind of error."""


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any] | None:
    """Returns None for a dtype that only PyTorch has, such as bfloat16."""
    try:
        return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
    except TypeError:
        return None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or hasattr(value, "__cuda_array_interface__")


def _holds_tensors(values: Any) -> bool:
    """Looks at one item of each type, so that a long list of numbers takes no time."""
    if not isinstance(values, list | tuple):
        return _is_tensor(values)
    return any(map(_holds_tensors, dict(zip(map(type, values), values, strict=True)).values()))


def _stack(name: str, tensors: list[torch.Tensor]) -> torch.Tensor:
    try:
        return torch.stack(tensors)
    except RuntimeError as error:
        raise Refusal(f"{name} makes no array: {error}") from None


def read(name: str, value: Any) -> Array:
    """Returns the value as an array of its own dtype, on its own device."""
    if isinstance(value, torch.Tensor):
        return value.detach()
    if not isinstance(value, np.ndarray) and _holds_tensors(value):
        if _is_tensor(value):
            return torch.as_tensor(value, device="cuda")
        return _stack(name, [_from_array(read(name, item)) for item in value])

    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Refusal(
            f"{name} makes no array; values of several shapes need a dict: {error}"
        ) from None
    if array.dtype.kind not in "biufc":
        raise Refusal(f"{name} is {value!r:.60}, and must be numbers of at most 64 bits")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_array(array: Array) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    is_usable = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy((array if is_usable else array.copy()).view(array.dtype.str))


def _cast_array(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    if array.dtype.kind == "c" and dtype.kind != "c":
        return None
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore"):
            cast = array.astype(dtype, order="C")
    except FloatingPointError:
        return None
    return cast if dtype.kind in "fc" or (cast == array).all() else None


@functools.cache
def _always_fits(source: torch.dtype, dtype: torch.dtype) -> bool:
    def limits(kind: torch.dtype) -> tuple[float, float]:
        if kind == torch.bool:
            return 0, 1
        info = torch.finfo(kind) if kind.is_floating_point or kind.is_complex else torch.iinfo(kind)
        return info.min, info.max

    (low, high), (least, most) = limits(source), limits(dtype)
    keeps_fractions = dtype.is_floating_point or dtype.is_complex
    return least <= low and high <= most and (keeps_fractions or not source.is_floating_point)


def _cast_tensor(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor | None:
    """Waits for the GPU only if the dtypes allow a number that does not fit."""
    if tensor.is_complex() and not dtype.is_complex:
        return None
    cast = tensor.to(dtype)
    if _always_fits(tensor.dtype, dtype):
        return cast
    wide = torch.complex128 if dtype.is_complex else torch.float64
    before, after = tensor.to(wide), cast.to(wide)
    if dtype.is_floating_point or dtype.is_complex:
        before, after = before.isfinite(), after.isfinite()
    elif dtype != torch.bool:  # a GPU clamps a float, and float64 cannot tell the largest integer
        after = after.where(
            (before < torch.iinfo(dtype).max + 1.0) | (not tensor.is_floating_point()), 0
        )
    return cast if torch.equal(before, after) else None


def _may_be_rounded(array: Array, dtype: torch.dtype) -> bool:
    is_wide = dtype in (torch.int64, torch.uint64) and array.dtype == np.float64
    return is_wide and bool((np.abs(array) >= 2**53).any())


def convert(name: str, value: Any, dtype: torch.dtype) -> Array:
    """Returns the value as a contiguous array of this dtype, on its own device."""
    # A list's common dtype could change some of its numbers, so such a list goes item by item
    is_list = isinstance(value, list | tuple)
    array = None if is_list and _holds_tensors(value) else read(name, value)
    if array is None or (is_list and _may_be_rounded(array, dtype)):
        return _stack(name, [to_tensor(name, item, dtype) for item in value])

    target = numpy_dtype(dtype)
    cast: Array | None
    if isinstance(array, np.ndarray) and target is not None:
        cast = np.asarray(array, order="C") if array.dtype == target else _cast_array(array, target)
    else:
        tensor = _from_array(array).resolve_conj().resolve_neg().contiguous()
        cast = tensor if tensor.dtype == dtype else _cast_tensor(tensor, dtype)
    if cast is None:
        raise Refusal(f"{name} has dtype {array.dtype}, and a number that does not fit {dtype}")
    return cast


def to_tensor(name: str, value: Any, dtype: torch.dtype) -> torch.Tensor:
    return _from_array(convert(name, value, dtype))
