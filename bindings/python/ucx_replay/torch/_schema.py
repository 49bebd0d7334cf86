"""The fields of a Replay's steps: their names, shapes and dtypes, and what they mean."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import _abi
from .._checks import checked_type
from . import _convert

Path = tuple[Any, ...]
Names = Mapping[str, str | tuple[str, ...] | None]

MEANINGS = ("obs", "next_obs", "reward", "terminated", "truncated", "done")
OUTPUTS = ("id", "weight", "discount", "mask")

_LIKE_AN_END = re.compile(
    r"(is_)?(dones?|last|terminal?s?|terminat\w+|trunc\w*|time_?outs?)", re.IGNORECASE
)
_REWARD_ROLES = {torch.float32: _abi.ROLE_REWARD_FLOAT, torch.float64: _abi.ROLE_REWARD_DOUBLE}


@dataclass(frozen=True)
class Field:
    path: Path
    shape: tuple[int, ...]
    dtype: torch.dtype
    role: int
    is_tuple: bool

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def name_of(path: Path) -> str:
    return ".".join(map(str, path))


def is_mapping(value: Any) -> bool:
    """Also true of a TensorDict, and of what `numpy.load` returns."""
    return isinstance(value, Mapping) or hasattr(value, "items")


def leaves(values: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in values.items():
        if is_mapping(value):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def nest(items: Iterable[tuple[Path, Any]]) -> dict[Any, Any]:
    """The reverse of `leaves`."""
    tree: dict[Any, Any] = {}
    for path, value in items:
        node = tree
        for key in path[:-1]:
            node = node.setdefault(key, {})
        node[path[-1]] = value
    return tree


def _read_names(names: Names | None) -> dict[str, Path | None]:
    paths: dict[str, Path | None] = {name: (name,) for name in MEANINGS + OUTPUTS}
    checked_type(names or {}, Mapping, "names", "a mapping, such as {'terminated': 'done'}")
    for name, path in (names or {}).items():
        if name not in paths:
            raise ValueError(f"names has the key {name!r}, and may have {', '.join(paths)}")
        paths[name] = (path,) if isinstance(path, str) else path and tuple(path)
    return paths


def _has_frames(shape: tuple[int, ...], depth: int) -> bool:
    """The first axis counts the frames, or their channels, or the numbers of flat ones."""
    if not shape or shape[0] % depth:
        return False
    return (
        shape[0] == depth
        or len(shape) == 1
        or (len(shape) == 3 and shape[0] <= min(4 * depth, *shape[1:]))
    )


class Schema:
    """`fields` is in the library's order, and `order` lists their indices in the example's."""

    def __init__(self, example: Any, names: Names | None, frame_stack: int | None) -> None:
        if not is_mapping(example):
            raise TypeError(f"example is a {type(example).__name__}, and must be a dict")
        self.paths = _read_names(names)
        self.frame_stack = frame_stack
        fields = [self._read_field(path, value) for path, value in leaves(example)]
        self.fields = self._pair_observations(fields)
        self.order = [self.fields.index(field) for field in fields]
        self.empty_dicts = [
            key for key, value in example.items() if is_mapping(value) and not value.keys()
        ]
        self.step_size = sum(field.size for field in fields)
        self._check(names or {})

    def under(self, meaning: str) -> list[Field]:
        return [field for field in self.fields if self._meaning(field.path) == meaning]

    def _meaning(self, path: Path) -> str | None:
        tops = ((meaning, self.paths[meaning]) for meaning in MEANINGS)
        return next((meaning for meaning, top in tops if top and path[: len(top)] == top), None)

    def _read_field(self, path: Path, value: Any) -> Field:
        meaning, array = self._meaning(path), _convert.read(f"example's {name_of(path)}", value)
        shape = tuple(array.shape)
        if 0 in shape:
            raise ValueError(f"example's {name_of(path)} has shape {shape}, so it holds nothing")

        if isinstance(array, torch.Tensor):
            dtype = array.dtype
        else:
            dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        # Python's numbers have no dtype, and one that is written as 0 is still a reward
        first = value
        while isinstance(first, list | tuple):
            first = first[0]
        if not hasattr(first, "dtype") and (dtype.is_floating_point or meaning == "reward"):
            dtype = torch.float32

        is_stacked = self.frame_stack is not None and _has_frames(shape, self.frame_stack)
        role = {
            "obs": _abi.ROLE_STACKED_OBS if is_stacked else _abi.ROLE_OBS,
            "next_obs": _abi.ROLE_NEXT_OBS,
            "reward": _REWARD_ROLES.get(dtype, _abi.ROLE_DATA),
            "terminated": _abi.ROLE_END,
            "truncated": _abi.ROLE_END,
            "done": _abi.ROLE_END,
            None: _abi.ROLE_DATA,
        }[meaning]
        return Field(path, shape, dtype, role, isinstance(value, tuple))

    def _pair_observations(self, fields: list[Field]) -> list[Field]:
        """The library pairs them by their order, so those with the same inner path go first."""

        def inner(meaning: str) -> dict[Path, Field]:
            depth = len(self.paths[meaning] or ())
            return {f.path[depth:]: f for f in fields if self._meaning(f.path) == meaning}

        obs, later = inner("obs"), inner("next_obs")
        pairs = [field for path in obs if path in later for field in (obs[path], later[path])]
        return pairs + [field for field in fields if field not in pairs]

    def _check(self, names: Names) -> None:
        if not 0 < len(self.fields) <= _abi.MAX_FIELDS:
            raise ValueError(
                f"example has {len(self.fields)} values, and must have 1 to {_abi.MAX_FIELDS}"
            )
        if self.step_size > _abi.MAX_STEP_SIZE:
            raise ValueError(f"example has {self.step_size} bytes, and may have 64 MiB")
        for meaning in MEANINGS:
            if names.get(meaning) and not self.under(meaning):
                raise ValueError(f"names calls {meaning} {names[meaning]!r}, which example lacks")
        roles = [field.role for field in self.fields]
        if self.frame_stack is not None and _abi.ROLE_STACKED_OBS not in roles:
            shapes = [field.shape for field in self.under("obs")] or "no obs"
            raise ValueError(
                f"frame_stack is {self.frame_stack}, so obs must be a stack, with its frames on "
                f"the first axis; example has {shapes}"
            )

    def require(self, purpose: str, *meanings: str) -> None:
        """Raises unless a field has one of these meanings, or `names` says that there is none."""
        if not any(self.under(meaning) or not self.paths[meaning] for meaning in meanings):
            raise ValueError(
                f"{purpose} needs a field called {' or '.join(meanings)}; if yours has another "
                f"name, create the Replay with names={{{meanings[0]!r}: 'that name'}}, or with "
                "None for the name if there is no such field"
            )

    def require_ends(self, purpose: str) -> None:
        """Raises if episodes' ends might go unseen, since steps of two would then be joined."""
        self.require(purpose, "terminated", "truncated", "done")
        missing = [m for m in ("terminated", "truncated") if self.paths[m] and not self.under(m)]
        for field in self.fields if missing and not self.under("done") else ():
            if field.role == _abi.ROLE_DATA and _LIKE_AN_END.fullmatch(str(field.path[-1])):
                raise ValueError(
                    f"{purpose} must know whether {field.name} ends an episode; create the Replay "
                    f"with names={{{missing[0]!r}: {field.path!r}}} if so, or else with None there"
                )

    def output_path(self, output: str) -> Path | None:
        path = self.paths[output]
        if path and any(f.path[: len(path)] == path[: len(f.path)] for f in self.fields):
            raise ValueError(
                f"{name_of(path)} is a field, and also the batch's {output}; give that another "
                f"name, as with names={{{output!r}: 'batch_{output}'}}"
            )
        return path

    def table_size(self, capacity: int) -> int:
        """About the bytes of a full table, in which a large observation is one frame a step."""
        size = self.step_size
        later = {field.size for field in self.under("next_obs")}
        for field in self.under("obs"):
            depth = self.frame_stack if field.role == _abi.ROLE_STACKED_OBS else None
            if field.size >= 1024:
                size -= field.size * (1 + (field.size in later)) - field.size // (depth or 1)
        return capacity * (size + 16)
