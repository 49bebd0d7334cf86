"""Packs named fields into one row of bytes, because a GPU gathers wide rows fastest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._checks import checked_int, checked_type
from . import _convert

Fields = Mapping[str, tuple[Sequence[int] | int, torch.dtype]]


@dataclass(frozen=True)
class _Field:
    shape: tuple[int, ...]
    dtype: torch.dtype
    start: int
    end: int


def _read_field(name: str, spec: Any) -> tuple[tuple[int, ...], torch.dtype]:
    if not (isinstance(spec, Sequence) and len(spec) == 2 and isinstance(spec[1], torch.dtype)):
        raise TypeError(f"fields[{name!r}] is {spec!r}, and must be (shape, torch.dtype)")
    sizes = spec[0] if isinstance(spec[0], Sequence) else [spec[0]]
    return tuple(checked_int(size, f"a size in fields[{name!r}]", 1) for size in sizes), spec[1]


class Layout:
    def __init__(self, fields: Fields) -> None:
        checked_type(fields, Mapping, "fields", "a mapping of names to (shape, dtype)")
        if not fields:
            raise ValueError("fields is empty")

        specs = {name: _read_field(name, spec) for name, spec in fields.items()}
        placed, end = {}, 0
        # The widest types first, so that each is aligned with no gap
        for name, (shape, dtype) in sorted(specs.items(), key=lambda item: -item[1][1].itemsize):
            placed[name] = _Field(shape, dtype, end, end + math.prod(shape) * dtype.itemsize)
            end = placed[name].end

        widest = max(dtype.itemsize for _, dtype in specs.values())
        self._fields = {name: placed[name] for name in specs}
        self.row_size = math.ceil(end / widest) * widest

    def unpack(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        """Returns each field as a view of `rows`.

        `.data` gives each view its own version counter. Without it, autograd would treat an
        in-place change to one field as a change to all of them.
        """
        return {
            name: rows[:, field.start : field.end]
            .view(field.dtype)
            .view(len(rows), *field.shape)
            .data
            for name, field in self._fields.items()
        }

    def pack(
        self, values: Mapping[str, Any], device: torch.device, *, pin: bool = False
    ) -> torch.Tensor:
        """Copies the values into new rows, on the device if any value is there or on the host."""
        tensors = self._check(values or dict.fromkeys(self._fields, ()), device)
        count = len(next(iter(tensors.values())))
        place = next((t.device for t in tensors.values() if not t.is_cpu), torch.device("cpu"))
        rows = torch.empty(
            (count, self.row_size),
            dtype=torch.uint8,
            device=place,
            pin_memory=pin and place.type == "cpu",
        )
        for name, column in self.unpack(rows).items():
            column.copy_(tensors[name])
        return rows

    def _check(self, values: Mapping[str, Any], device: torch.device) -> dict[str, torch.Tensor]:
        if values.keys() != self._fields.keys():
            wrong = ", ".join(sorted(values.keys() ^ self._fields.keys()))
            raise TypeError(f"{wrong}: give exactly the fields {', '.join(self._fields)}")

        tensors = {name: _as_rows(name, values[name], f) for name, f in self._fields.items()}
        first = next(iter(tensors))
        for name, tensor in tensors.items():
            if not tensor.is_cpu and tensor.device != device:
                raise ValueError(f"{name} is on {tensor.device}, and not on {device}")
            if len(tensor) != len(tensors[first]):
                raise ValueError(
                    f"{name} has {len(tensor)} rows, and {first} {len(tensors[first])}"
                )
        return tensors


def _as_rows(name: str, value: Any, field: _Field) -> torch.Tensor:
    tensor = _convert.to_tensor(name, value, field.dtype)
    if tensor.shape == (0,):
        return tensor.reshape(0, *field.shape)
    if tensor.shape == field.shape:
        return tensor[None]
    if tensor.ndim == 0 or tensor.shape[1:] != field.shape:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}, and must have {field.shape} for each row"
        )
    return tensor
