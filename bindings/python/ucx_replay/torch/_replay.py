"""The replay buffer whose samples are one kernel each."""

import contextlib
import dataclasses
import os
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from .. import _abi, _library
from .._checks import checked_int, checked_real, checked_seconds, checked_type
from .._sampler import Sampler
from . import _batches, _checkpoint, _convert, _devices, _safetensors, _table
from ._adder import Adder
from ._safetensors import Path, Store
from ._schema import Names
from ._settings import Settings
from ._table import Storage
from ._writer import WriterHandle

# What the library reports of a launch, perhaps an earlier one
_FAILURES = {
    _abi.ERR_INVALID_ADDR: (IndexError, "update_priorities was given an id that no step has had"),
    _abi.ERR_OUT_OF_RANGE: (ValueError, "update_priorities was given NaN or an infinite number"),
}


def _checked_seed(seed: Any, salt: int = 0) -> int:
    if seed is None:
        return int(torch.randint(2**62, (), device="cpu")) ^ salt
    return checked_int(seed, "seed", -(2**63)) % 2**64


def _store_of(state: Any) -> Store:
    checkpoint = state.get("checkpoint") if isinstance(state, dict) else None
    checked_type(checkpoint, torch.Tensor, "state['checkpoint']", "from Replay.state_dict")
    return Store("the state", torch.as_tensor(checkpoint).cpu().contiguous().numpy())


def _unpickle(state: Any, device: torch.device, storage: Storage) -> "Replay":
    is_here = device.type == "cpu" or device.index < torch.cuda.device_count()
    return Replay.load(
        {"checkpoint": torch.from_numpy(state)}, device=device if is_here else None, storage=storage
    )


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
        settings = Settings.checked(example, capacity, num_envs, alpha, eps, frame_stack, names)
        self._create(settings, device, storage, _checked_seed(seed))

    def _create(self, settings: Settings, device: Any, storage: Any, seed: int) -> None:
        place = _devices.resolve_for_ring(device)[0]
        chosen = _table.choose_storage(storage, place, settings)
        self._bind(settings, place, chosen, _table.create(settings, place, chosen, seed))

    def _bind(
        self, settings: Settings, device: torch.device, storage: Storage, sampler: Sampler
    ) -> None:
        self.capacity, self.num_envs, self.alpha = (
            settings.capacity,
            settings.num_envs,
            settings.alpha,
        )
        self.device, self.storage = device, storage
        self._plan = _batches.planner(settings.schema, device, has_weights=self.alpha is not None)
        self._settings, self._sampler = settings, sampler
        self._handle: WriterHandle | None = None  # once it is shared or attached
        self._is_attached = False
        values_device = None if sampler.query("needs_host_values") else device
        super().__init__(settings.schema, self.num_envs, sampler.native, values_device)

    @classmethod
    def attach(
        cls,
        handle: WriterHandle,
        *,
        device: _devices.Device | None = None,
        seed: int | None = None,
        num_envs: int | None = None,
        patience: float | None = 30,
    ) -> "Replay":
        """Makes a second learner of another process's table, in this machine's host memory.

        It has its own draws, and may add steps of its own environments. Each of its calls of
        `update_priorities` also takes in what the other learners have set since the last.

        seed: the default comes from PyTorch's generator, and the process's rank or else its id.
        """
        checked_type(handle, WriterHandle, "handle", "from Replay.share")
        count = handle._settings.num_envs if num_envs is None else num_envs
        count = checked_int(count, "num_envs", 1, handle._settings.capacity + 1)
        salt = int(os.environ["RANK"]) + 1 if "RANK" in os.environ else os.getpid()
        place, seconds = _devices.resolve_for_ring(device)[0], checked_seconds(patience, "patience")
        sampler = _table.attach(handle.text, place, count, _checked_seed(seed, salt), seconds)
        replay = cls.__new__(cls)
        replay._bind(dataclasses.replace(handle._settings, num_envs=count), place, "host", sampler)
        replay._handle, replay._is_attached = handle, True
        return replay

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
        return _unpickle, (self.state_dict()["checkpoint"].numpy(), self.device, self.storage)

    def close(self) -> None:
        """Frees the table. Batches stay valid, but a graph that samples it must not run again."""
        self._sampler.close()

    def share(self, *, remote: bool = False) -> WriterHandle:
        """Returns a handle with which other processes can open a `Writer`, or `attach`.

        remote: also accept writers on other machines, over the networks that UCX has. The handle
            then holds a secret, which they need. Nothing is encrypted, so trust the network.
        """
        if self._handle is None or not self._is_attached:
            self._handle = WriterHandle(self._sampler.share(remote), self._settings)
        elif remote and len(self._handle.text.split()) == 1:
            raise ValueError("only the Replay's owner can open it to other machines")
        return self._handle

    def _saver(self) -> _checkpoint.Saver:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return _checkpoint.Saver(self._sampler, self._settings)

    def save(self, path: Path, *, progress: bool = True) -> None:
        """Writes a checkpoint, in the safetensors format. It replaces a file only when whole.

        Collectors may go on adding. The checkpoint then has the steps from before the call, less
        any that they overwrite before those are saved.

        progress: if it takes over two seconds, say how far it is on standard error.
        """
        with _safetensors.replacing(path) as store:
            self._saver().write(store, progress)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Returns a checkpoint in memory, as one tensor of bytes. `save` needs no such copy."""
        saver = self._saver()
        saver.write(Store("the state", data := np.empty(saver.size, np.uint8)), False)
        return {"checkpoint": torch.from_numpy(data)}

    @classmethod
    def load(
        cls,
        source: Path | dict[str, torch.Tensor],
        *,
        example: Any = None,
        device: _devices.Device | None = None,
        storage: Storage = "auto",
        continue_episodes: bool = True,
        progress: bool = True,
    ) -> "Replay":
        """Makes a Replay from a file or a `state_dict`. It draws what the saved one would have.

        example: if given, a checkpoint with other fields raises `CheckpointError`, as a damaged
            one does.
        continue_episodes: whether the next step of each environment follows its last saved one.
            Turn it off if you reset the environments.
        """
        replay = cls.__new__(cls)
        options = example, device, storage, continue_episodes, progress
        if isinstance(source, dict):
            replay._restore(_store_of(source), *options)
        else:
            with open(os.path.expanduser(source), "rb") as file:
                with contextlib.suppress(OSError):  # a pipe is refused below, with the cause
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
                replay._restore(Store(os.fsdecode(source), file.fileno()), *options)
        return replay

    def _restore(
        self,
        store: Store,
        expected: Any,
        device: Any,
        storage: Any,
        continues: bool,
        progress: bool,
    ) -> None:
        """expected: the settings or the example that the checkpoint must have, or None."""
        loader = _checkpoint.Loader(store)
        if expected is not None:
            if not isinstance(expected, Settings):
                expected = loader.settings.with_example(expected)
            if differences := expected.differences(loader.settings):
                raise store.error(f"is for another Replay: {'; '.join(differences)}")
        self._create(loader.settings, device, storage, 0)
        loader.restore(self._sampler, continues, progress)

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        """Replaces all that this Replay holds. Do it before sharing it or capturing a graph."""
        if self._handle is not None or self._sampler.query("is_captured"):
            raise ValueError("this Replay is shared or captured in a graph; load it before that")
        loaded = type(self).__new__(type(self))
        loaded._restore(_store_of(state), self._settings, self.device, self.storage, True, False)
        vars(self).update(vars(loaded))

    def copy(self, *, device: _devices.Device | None = None, storage: Storage = "auto") -> "Replay":
        """Returns a Replay with the same contents and draws, by default for the same device."""
        place = self.device if device is None else device
        return self.load(self.state_dict(), device=place, storage=storage, progress=False)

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
        return self._fill(
            self._plan(batch_size, n_step, length, cross_episodes), gamma, beta, 0, out
        )

    def get(
        self,
        ids: Any,
        *,
        n_step: int | None = None,
        gamma: float = 0.99,
        beta: float | torch.Tensor = 0.4,
        length: int | None = None,
        cross_episodes: bool = False,
        out: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Like `sample`, but for these steps. One that the table lacks is zeros, with `id` -1."""
        given = self._on_device("ids", ids, torch.int64)
        plan = self._plan(given.numel(), n_step, length, cross_episodes)
        return self._fill(plan, gamma, beta, given.data_ptr(), out)

    def _fill(
        self, plan: _batches.Plan, gamma: Any, beta: Any, ids: int, out: Any
    ) -> dict[str, Any]:
        beta_address = 0
        if type(beta) is not float:
            beta, beta_address = _batches.read_beta(beta, self.device)
        if type(gamma) is not float or not (0 <= gamma <= 1 and 0 <= beta <= 1):
            gamma, beta = checked_real(gamma, "gamma"), checked_real(beta, "beta")

        batch = {} if out is None else out
        on_refill = None if out is None else torch.autograd.graph.increment_version
        status = self._native.sample(plan, gamma, beta, beta_address, ids, batch, on_refill)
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


def _refuse_to_send(replay: Replay) -> Any:
    raise TypeError("another process would get only a copy of a Replay; send it replay.share()")


ForkingPickler.register(Replay, _refuse_to_send)
