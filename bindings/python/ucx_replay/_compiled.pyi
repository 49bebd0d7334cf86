from collections.abc import Callable
from typing import Any

class Native:
    """A sampler or a writer of libucx_replay. Calls return its status, and release the GIL."""

    def bind(
        self,
        destroy: int,
        add: int,
        write: int,
        sample: int,
        update: int,
        get_stream: Callable[[], int] | None,
        /,
    ) -> int:
        """Takes the addresses of the library's functions, and returns that of the handle."""

    def close(self) -> None:
        """Destroys the object, once the calls that are under way have returned. So does del."""

    def call(self, function: Callable[[int, Any], int], argument: Any, /) -> int:
        """Calls `function(handle, argument)`."""

    def add(self, tree: dict[Any, Any], step: Any, /) -> int | None:
        """Adds one step, or returns None if it is not a dict with the tree's keys.

        A leaf is [index, buffer format, shape without its ones, convert]. Any other value goes
        through `convert`, which returns a buffer of the right size, or None to decline the step.
        """

    def extend(self, addresses: list[int], num_steps: int, /) -> int: ...
    def sample(
        self,
        plan: tuple[dict[Any, Any], int, int, int, int, int],
        gamma: float,
        beta: float,
        beta_address: int,
        given_ids: int,
        batch: Any,
        on_refill: Callable[[list[Any]], None] | None,
        /,
    ) -> int | None:
        """Fills a batch. The plan is (tree, count, field_mask, flags, n_step, length).

        A leaf is [index, make, shape, dtype, device]. Without `on_refill`, the batch is an empty
        dict, and gets new tensors from `make`. Otherwise the result is None if they do not fit.
        """

    def update(self, count: int, ids: int, priorities: int, /) -> int: ...
