"""The replay buffer whose samples are one kernel each."""

import os
from typing import Any, Literal

import torch

from .. import _abi, _library, _sampler, _streams
from .._checks import checked_int, checked_real
from . import _batches, _convert, _devices
from ._adder import Adder
from ._schema import Names, Schema
from ._writer import WriterHandle

Storage = Literal["auto", "host", "device"]

# The share of the GPU's free memory up to which storage="auto" puts the table there
_AUTO_SHARE = 1 / 4

# What the library reports of a launch, perhaps an earlier one
_FAILURES = {
    _abi.ERR_INVALID_ADDR: (IndexError, "update_priorities was given an id that no step has had"),
    _abi.ERR_OUT_OF_RANGE: (ValueError, "update_priorities was given NaN or an infinite number"),
}


def _choose_storage(storage: Any, device: torch.device, size: int) -> Storage:
    name = str(storage).strip().lower()
    if name not in ("auto", "host", "cpu", "device", "gpu", "cuda"):
        raise ValueError(f"storage is {storage!r}, and must be 'auto', 'host' or 'device'")
    if device.type == "cpu" or name in ("host", "cpu"):
        return "host"
    fits = name != "auto" or size <= _AUTO_SHARE * torch.cuda.mem_get_info(device)[0]
    return "device" if fits else "host"


class Replay(Adder):
    """A replay buffer of steps. When full, it overwrites the oldest.

    example: one step of one environment, as a dict that may be nested. It gives the shapes and the
        stored dtypes. Python's floats are stored as float32.
    capacity: how many steps it holds, of all environments together.
    num_envs: how many environments each `add` has a step of.
    storage: where the table is: on the "host", on the "device", or with "auto" on the device if
        it takes at most a quarter of the free memory there.
    device: where batches go. The default is the current GPU, or the CPU if there is none.
    seed: of the draws. The default comes from PyTorch's generator.
    alpha: draw by priority, in proportion to `(abs(priority) + eps) ** alpha`.
    frame_stack: the number of frames on the first axis of `obs`, so that each is stored once.
    names: your names for any of obs, next_obs, reward, terminated, truncated and done in a step,
        and for id, weight, discount and mask in a batch. A tuple is a path into nested dicts, and
        None says that there is no such value.
    """

    def __init__(
        self,
        example: Any,
        capacity: int,
        num_envs: int = 1,
        storage: Storage = "auto",
        device: _devices.Device | None = None,
        seed: int | None = None,
        alpha: float | None = None,
        frame_stack: int | None = None,
        *,
        eps: float = 1e-8,
        names: Names | None = None,
    ) -> None:
        if isinstance(capacity, float) and capacity.is_integer():
            capacity = int(capacity)
        self.capacity = checked_int(capacity, "capacity", 1, _abi.MAX_ROWS + 1)
        self.num_envs = checked_int(num_envs, "num_envs", 1, self.capacity + 1)
        self.alpha = None if alpha is None else checked_real(alpha, "alpha")
        self.device, device_name = _devices.resolve_for_ring(device)
        depth = None if frame_stack is None else checked_int(frame_stack, "frame_stack", 1, 2**32)
        self._schema = schema = Schema(example, names, depth)
        self._plan = _batches.planner(schema, self.device, has_weights=alpha is not None)
        self.storage = _choose_storage(storage, self.device, schema.table_size(self.capacity))
        if seed is None:
            seed = int(torch.randint(2**62, (), device="cpu"))

        self._pid = os.getpid()
        self._sampler = self._open(
            _abi.SamplerParams(
                device=device_name.encode(),
                storage=_abi.STORAGE_HOST if self.storage == "host" else _abi.STORAGE_DEVICE,
                num_envs=self.num_envs,
                frame_stack=depth,
                seed=checked_int(seed, "seed", -(2**63)) % 2**64,
                alpha=self.alpha,
                eps=checked_real(eps, "eps"),
            )
        )
        values_device = None if self._sampler.query("needs_host_values") else self.device
        super().__init__(schema, self.num_envs, self._sampler.native, values_device)

    def _open(self, params: _abi.Masked) -> _sampler.Sampler:
        is_gpu = self.device.type == "cuda"
        if is_gpu:
            torch.cuda.init()
        try:
            return _sampler.Sampler(
                [(field.size, field.role) for field in self._schema.fields],
                self.capacity,
                params,
                _streams.torch_getter(self.device.index) if is_gpu else None,
                torch.cuda.is_current_stream_capturing if is_gpu else bool,
            )
        except _library.ReplayError as error:
            if error.status != _abi.ERR_NO_MEMORY:
                raise
        if self.storage == "device":
            room = f"{self.device} has {torch.cuda.mem_get_info(self.device)[0] / 1e9:.1f} GB free"
        else:
            total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            room = f"the machine has {total / 1e9:.1f} GB, of which a job may be allowed less"
        raise MemoryError(
            f"{self.capacity} steps of {self._schema.step_size} bytes need about "
            f"{self._schema.table_size(self.capacity) / 1e9:.1f} GB, and {room}"
        )

    def __len__(self) -> int:
        return min(self.num_added, self.capacity)

    @property
    def num_added(self) -> int:
        """The steps so far, from all environments and writers, with those that were overwritten."""
        return self._sampler.query("num_added")

    @property
    def nbytes(self) -> int:
        """The memory that the table takes now."""
        return self._sampler.query("memory")

    def __enter__(self) -> "Replay":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Replay does not pickle; send the handle from share()")

    def close(self) -> None:
        """Frees the table. Batches stay valid, but a graph that samples it must not run again."""
        self._sampler.close()

    def share(self) -> WriterHandle:
        """Returns a handle with which other processes can open a `Writer`."""
        return WriterHandle(self._sampler.share(), self._schema, self.capacity, self.num_envs)

    def _check(self, status: int) -> None:
        is_empty = self.num_added == 0  # which raises in a forked child
        if status == _abi.ERR_NO_ELEM:
            late = "an earlier batch has zeros in place of steps: the Replay was empty, or writers "
            late += "overwrote it faster than it could be read"
            raise ValueError("the Replay is empty" if is_empty else late)
        if status in _FAILURES:
            kind, message = _FAILURES[status]
            raise kind(f"{message}; that priority was dropped")
        if status == _abi.ERR_NO_MEMORY:
            raise MemoryError("the table cannot grow; UCX's log has the cause")
        _library.check(status, "the Replay failed")

    def sample(
        self,
        batch_size: int,
        *,
        n_step: int | None = None,
        gamma: float = 0.99,
        beta: float | torch.Tensor = 0.4,
        length: int | None = None,
        cross_episodes: bool = False,
        out: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Returns random steps, as a dict of tensors that are ready on the current stream.

        It has the example's fields and each step's `id`, and with priorities its `weight`.

        n_step: follow each step for up to this many, stopping at the end of its episode. `reward`
            is then their sum, discounted by `gamma`. `next_obs`, `terminated` and `truncated` are
            the last step's, and `discount` is `gamma` to the power of their number.
        beta: the exponent of the weights. To change it between a graph's replays, give a float32
            tensor on the device.
        length: return sequences, with time as the second axis. One that reaches the newest step or
            the end of its episode is padded with zeros, where `mask` is false.
        cross_episodes: let a sequence go on into its environment's next episode.
        out: an earlier batch of the same kind, to fill again.
        """
        plan = self._plan(batch_size, n_step, length, cross_episodes)
        beta_address = 0
        if type(beta) is not float:
            beta, beta_address = _batches.read_beta(beta, self.device)
        if type(gamma) is not float or not (0 <= gamma <= 1 and 0 <= beta <= 1):
            gamma, beta = checked_real(gamma, "gamma"), checked_real(beta, "beta")

        batch = {} if out is None else out
        on_refill = None if out is None else torch.autograd.graph.increment_version
        status = self._native.sample(plan, gamma, beta, beta_address, batch, on_refill)
        if status is None:
            raise _batches.misfit(plan[0], out)
        if status:
            self._check(status)
        return batch

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Sets the priorities of steps, such as to their errors, whose signs do not matter.

        With tensors on the GPU it does not wait, so a bad id or a NaN raises in a later call. Of
        several priorities for one id, the last counts. One whose step is gone is dropped.
        """
        if self.alpha is None:
            raise ValueError("this Replay has no priorities; create it with alpha")
        ids = self._on_device("ids", ids, torch.int64)
        priorities = self._on_device("priorities", priorities, torch.float32)
        if priorities.ndim == 0:
            priorities = priorities.expand(ids.numel()).contiguous()
        if ids.numel() != priorities.numel():
            raise ValueError(
                f"ids has shape {tuple(ids.shape)} and priorities {tuple(priorities.shape)}; "
                "give one priority for each id"
            )
        if status := self._native.update(ids.numel(), ids.data_ptr(), priorities.data_ptr()):
            self._check(status)

    def _on_device(self, name: str, value: Any, dtype: torch.dtype) -> torch.Tensor:
        # The kernel catches a float that overflows, and a check here would wait for the GPU
        if isinstance(value, torch.Tensor) and (
            value.dtype == dtype or (value.is_floating_point() and dtype.is_floating_point)
        ):
            return value.detach().to(self.device, dtype).contiguous()
        return _convert.to_tensor(name, value, dtype).to(self.device)
