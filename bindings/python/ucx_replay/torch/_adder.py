"""Adding steps, which a Replay and its writers do alike."""

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from . import _convert
from ._convert import Array
from ._schema import Field, Schema, is_mapping, leaves, name_of, nest

if TYPE_CHECKING:
    from .._compiled import Native


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _one_step(name: str, dtype: torch.dtype, sizes: list[int], value: Any) -> NDArray[Any] | None:
    """Returns None for a value that needs the general path, or that is wrong."""
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        return None
    array = _convert.convert(name, value, dtype)
    if _squeezed(array.shape) != sizes:
        return None
    if isinstance(array, np.ndarray):
        return array
    return array.reshape(-1).view(torch.uint8).numpy() if array.is_cpu else None


def _leaf(index: int, field: Field, envs: tuple[int, ...]) -> list[Any]:
    dtype, shape = _convert.numpy_dtype(field.dtype), (*envs, *field.shape)
    code = "" if dtype is None else np.empty(0, dtype).data.format
    convert = functools.partial(_one_step, field.name, field.dtype, _squeezed(shape))
    return [index, code.encode(), tuple(_squeezed(shape)), convert]


def _collated(name: str, value: Any) -> Any:
    """Turns each list of dicts into a dict of lists."""
    if isinstance(value, list | tuple) and value and is_mapping(value[0]):
        if not all(is_mapping(item) and set(item.keys()) == set(value[0].keys()) for item in value):
            raise TypeError(f"{name} is a list of dicts whose keys differ")
        value = {key: [item[key] for item in value] for key, _ in value[0].items()}
    if is_mapping(value):
        return {key: _collated(str(key), item) for key, item in value.items()}
    return value


class Adder:
    """device: the GPU on which values may stay, or None if they must come to the host."""

    def __init__(
        self, schema: Schema, num_envs: int, native: "Native", device: torch.device | None
    ) -> None:
        for field in schema.fields:
            if field.is_tuple and num_envs > 1:
                raise ValueError(
                    f"example's {field.name} is a tuple, in which a vector environment does not "
                    "put its environments first; make it a dict or an array"
                )

        self._fields = schema.fields
        self._paths = {field.path for field in schema.fields}
        self._envs = (num_envs,) if num_envs > 1 else ()
        self._tree = nest((f.path, _leaf(i, f, self._envs)) for i, f in enumerate(self._fields))
        self._tree |= {key: {} for key in schema.empty_dicts}
        self._native = native
        self._device = device

    def _check(self, status: int) -> None:
        """Finishes an add whose status is not UCS_OK."""
        raise NotImplementedError

    def add(self, step: Any = None, /, **values: Any) -> None:
        """Adds one step of each environment, given as a dict or by keywords.

        With several environments, they are the first axis of each value. The values are copied,
        so you may change them as soon as this returns.

        Every step counts as real. So give a Gymnasium vector environment `AutoresetMode.SAME_STEP`,
        and take `next_obs` from `info["final_obs"]` where an episode has ended.
        """
        if values or step is None:
            step = values if step is None else {**step, **values}
        status = self._native.add(self._tree, step)
        if status is None:
            self._add_arrays(step, has_time=False)
        elif status:
            self._check(status)

    def extend(self, steps: Any = None, /, **values: Any) -> None:
        """Adds consecutive steps: a list, or a dict whose values have time as their first axis."""
        if isinstance(steps, Iterable) and not is_mapping(steps):
            steps = list(steps) or {}
        if values or steps is None:
            steps = values if steps is None else {**steps, **values}
        self._add_arrays(steps, has_time=True)

    def _find(self, step: Any) -> dict[Any, Any]:
        collated = _collated("what was added", step)
        if not is_mapping(collated):
            raise TypeError(f"a step is a {type(step).__name__}, and must be a dict")
        found = dict(leaves(collated))
        if found and found.keys() != self._paths:
            lacking = ", ".join(sorted(map(name_of, self._paths - found.keys())))
            extra = ", ".join(sorted(map(name_of, found.keys() - self._paths)))
            problems = [f"lacks {lacking}"] * bool(lacking) + [f"has {extra}"] * bool(extra)
            raise TypeError(f"a step {' and '.join(problems)}, unlike the example")
        return found

    def _count_steps(self, field: Field, array: Array, has_time: bool) -> int:
        """Axes of size 1 may be added or left out, since that cannot change the meaning."""
        shape, wanted = tuple(array.shape), (*self._envs, *field.shape)
        if shape[:1] == (0,):
            return 0
        if not has_time and _squeezed(shape) == _squeezed(wanted):
            return 1
        if has_time and shape and _squeezed(shape[1:]) == _squeezed(wanted):
            return int(shape[0])

        text = f"(steps{''.join(f', {size}' for size in wanted)})" if has_time else str(wanted)
        is_several = not has_time and _squeezed(shape[1:]) == _squeezed(wanted)
        advice = "; for several steps use extend, and for several environments num_envs"
        raise ValueError(
            f"{field.name} has shape {shape}, and must have {text}{advice * is_several}"
        )

    def _add_arrays(self, step: Any, has_time: bool) -> None:
        found, counts = self._find(step), []
        if not found:
            return

        arrays = []
        for field in self._fields:
            array = _convert.convert(field.name, found[field.path], field.dtype)
            counts.append(self._count_steps(field, array, has_time))
            if counts[-1] != counts[0]:
                first = self._fields[0].name
                raise ValueError(f"{field.name} has {counts[-1]} steps, and {first} {counts[0]}")
            if isinstance(array, torch.Tensor) and array.device != self._device:
                array = array.cpu()
            arrays.append(array)

        addresses = [a.data_ptr() if isinstance(a, torch.Tensor) else a.ctypes.data for a in arrays]
        if status := self._native.extend(addresses, counts[0]):
            self._check(status)
