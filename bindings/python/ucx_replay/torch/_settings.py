"""What a Replay's table is like, which its handles and its checkpoints carry."""

import dataclasses
from typing import Any

import torch

from .. import _abi
from .._checks import checked_int, checked_real
from ._schema import Names, Schema, nest


@dataclasses.dataclass(frozen=True)
class Settings:
    schema: Schema
    capacity: int
    num_envs: int
    alpha: float | None
    eps: float

    @classmethod
    def checked(
        cls,
        example: Any,
        capacity: Any,
        num_envs: Any,
        alpha: Any,
        eps: Any,
        frame_stack: Any,
        names: Names | None,
    ) -> "Settings":
        if isinstance(capacity, float) and capacity.is_integer():
            capacity = int(capacity)
        capacity = checked_int(capacity, "capacity", 1, _abi.MAX_ROWS + 1)
        depth = None if frame_stack is None else checked_int(frame_stack, "frame_stack", 1, 2**32)
        return cls(
            Schema(example, names, depth),
            capacity,
            checked_int(num_envs, "num_envs", 1, capacity + 1),
            None if alpha is None else checked_real(alpha, "alpha"),
            checked_real(eps, "eps"),
        )

    def describe(self) -> dict[str, Any]:
        """Returns what JSON can hold."""
        schema = self.schema
        fields = [schema.fields[index] for index in schema.order]
        if odd := [key for f in fields for key in f.path if not isinstance(key, str | int)]:
            raise TypeError(
                f"a checkpoint's keys are strings or integers, and {odd[0]!r} is neither"
            )
        return {
            "fields": [
                {"path": list(f.path), "shape": list(f.shape), "dtype": str(f.dtype)[6:]}
                for f in fields
            ],
            "names": {
                name: path and list(path) for name, path in schema.paths.items() if path != (name,)
            },
            "frame_stack": schema.frame_stack,
            "capacity": self.capacity,
            "num_envs": self.num_envs,
            "alpha": self.alpha,
            "eps": self.eps,
        }

    @classmethod
    def from_description(cls, facts: dict[str, Any]) -> "Settings":
        example = nest(
            (
                tuple(f["path"]),
                torch.empty(f["shape"], dtype=getattr(torch, f["dtype"]), device="meta"),
            )
            for f in facts["fields"]
        )
        arguments = ("capacity", "num_envs", "alpha", "eps", "frame_stack", "names")
        return cls.checked(example, *(facts[name] for name in arguments))

    def with_example(self, example: Any) -> "Settings":
        facts = self.describe()
        return dataclasses.replace(
            self, schema=Schema(example, facts["names"], facts["frame_stack"])
        )

    def differences(self, other: "Settings") -> list[str]:
        """Says what the other has in place of each of these. The fields' order does not count."""

        def facts(settings: Settings) -> dict[str, Any]:
            fields = {
                f"the field {f.name}": f"{f.shape} of {f.dtype}" for f in settings.schema.fields
            }
            return settings.describe() | {"fields": None} | fields

        ours, theirs = facts(self), facts(other)
        return [
            f"{name} is {theirs.get(name, 'missing')}, not {ours.get(name, 'missing')}"
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        ]
