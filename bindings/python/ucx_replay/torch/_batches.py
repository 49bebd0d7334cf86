"""The shapes of a Replay's batches, worked out once for each kind of sample."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import _abi
from .._checks import checked_int, checked_real
from ._schema import OUTPUTS, Schema, is_mapping, leaves, name_of, nest

Plan = tuple[dict[Any, Any], int, int, int, int, int]
"""As `Native.sample` takes it."""

_ALWAYS = ("flags", "n_step", "gamma", "beta", "beta_address", "given_ids")
_OUTPUT_DTYPES = (torch.int64, torch.float32, torch.float32, torch.bool)


def _check_n_step(schema: Schema) -> None:
    schema.require("n_step", "reward")
    schema.require("n_step", "next_obs")
    schema.require_ends("n_step")
    for field in schema.under("reward"):
        if field.role == _abi.ROLE_DATA:
            raise ValueError(
                f"n_step sums {field.name}, which has dtype {field.dtype}; give it float32 or "
                "float64 in the example"
            )


def _plan(
    schema: Schema,
    device: torch.device,
    has_weights: bool,
    batch_size: Any,
    n_step: Any,
    length: Any,
    crosses: Any,
) -> Plan:
    count = checked_int(batch_size, "batch_size", 1, _abi.MAX_BATCH + 1)
    n = 1 if n_step is None else checked_int(n_step, "n_step", 1, _abi.MAX_N_STEP + 1)
    time = () if length is None else (checked_int(length, "length", 1, _abi.MAX_BATCH + 1),)
    if time and n > 1:
        raise ValueError("give n_step or length, and not both")
    if crosses and not time:
        raise ValueError("cross_episodes is for sequences, so give a length")
    if n > 1:
        _check_n_step(schema)
    if time and not crosses:
        schema.require_ends("a sequence within one episode")

    def leaf(index: int, shape: tuple[int, ...], dtype: torch.dtype) -> list[Any]:
        make = functools.partial(torch.empty, shape, dtype=dtype, device=device)
        return [index, make, shape, dtype, device]

    fields = ((index, schema.fields[index]) for index in schema.order)
    items = [(f.path, leaf(index, (count, *time, *f.shape), f.dtype)) for index, f in fields]
    applies = (True, has_weights, n_step is not None and not time, bool(time))
    members = [*_ALWAYS, *["length"] * len(time)]
    for index, output in enumerate(OUTPUTS):
        if applies[index] and (path := schema.output_path(output)):
            shape = (count, *time) if output == "mask" else (count,)
            items.append((path, leaf(_abi.MAX_FIELDS + index, shape, _OUTPUT_DTYPES[index])))
            members.append(f"{output}s")

    field_mask = sum(_abi.Batch.bits[member] for member in members)
    flags = _abi.BATCH_FLAG_CROSS_EPISODES if crosses else 0
    return nest(items), count, field_mask, flags, n, sum(time)


def planner(schema: Schema, device: torch.device, *, has_weights: bool) -> Callable[..., Plan]:
    """Returns a function of (batch_size, n_step, length, cross_episodes)."""
    plan = functools.partial(_plan, schema, device, has_weights)
    plan(1, None, None, False)  # a clash of names shows before any step is added
    return functools.lru_cache(maxsize=64, typed=True)(plan)


def read_beta(beta: Any, device: torch.device) -> tuple[float, int]:
    """Returns its value, or else the address from which the kernel reads it."""
    if not isinstance(beta, torch.Tensor):
        return checked_real(beta, "beta"), 0
    if beta.numel() != 1:
        raise ValueError(f"beta has shape {tuple(beta.shape)}, and must be one number")
    if beta.is_cuda and beta.device == device and beta.dtype == torch.float32:
        return 0.0, beta.data_ptr()
    return checked_real(beta.item(), "beta"), 0


def misfit(tree: dict[Any, Any], out: Any) -> Exception:
    """Says why `out` cannot take a batch."""
    found = dict(leaves(out)) if is_mapping(out) else {}
    for path, (_, _, shape, dtype, device) in leaves(tree):
        tensor = found.get(path)
        if not isinstance(tensor, torch.Tensor):
            return TypeError(f"out has no tensor {name_of(path)}; give a batch of the same kind")
        actual = (tuple(tensor.shape), tensor.dtype, tensor.device)
        if actual != (shape, dtype, device) or not tensor.is_contiguous():
            return ValueError(
                "out's {} is {} of {} on {}, and must be contiguous and {} of {} on {}".format(
                    name_of(path), *actual, shape, dtype, device
                )
            )
    return TypeError("out must be a dict of tensors")
