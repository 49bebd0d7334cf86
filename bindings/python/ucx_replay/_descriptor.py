"""Descriptors, which pass memory or a timeline to another process or GPU API."""

import errno
import os
import re
from collections.abc import Callable, Iterable
from multiprocessing import reduction
from typing import Any

from . import _abi
from ._checks import checked_int
from ._interrupts import after_collection, capture


def _parse_uuid(uuid: object) -> bytes:
    if isinstance(uuid, bytes | bytearray) and len(uuid) == _abi.UUID_SIZE:
        return bytes(uuid)

    digits = re.sub(r"^gpu|^mig|[-\s]", "", str(uuid).strip().lower())
    if not re.fullmatch(f"[0-9a-f]{{{2 * _abi.UUID_SIZE}}}", digits):
        raise ValueError(f"uuid is {uuid!r}, and must be 16 bytes or their 32 hexadecimal digits")
    return bytes.fromhex(digits)


class Descriptor:
    """Identifies shared memory or a timeline: a file descriptor, with what is needed to import it.

    `SharedSlot.export` and `Timeline.export` return one. You can send it to another process through
    `multiprocessing`. It owns its file descriptor, and closes it when it is garbage-collected.

    To import another API's memory or timeline semaphore, construct one yourself:

    fd: a file descriptor that Vulkan exported with a handle type ending in OPAQUE_FD_BIT. It is
        duplicated, so you must still close yours.
    uuid: the GPU's UUID (Vulkan's deviceUUID), as bytes or as text.
    size: for memory, the size of the whole allocation in bytes.
    offset: for memory, where the slot starts in the allocation.
    dedicated: whether the allocation is dedicated to one buffer or image.
    """

    fd = -1
    _closing: Iterable[None] = ()

    def __init__(
        self, fd: int, *, uuid: object, size: int = 0, offset: int = 0, dedicated: bool = False
    ) -> None:
        self.uuid = _parse_uuid(uuid)
        self.size = checked_int(size, "size")
        self.offset = checked_int(offset, "offset")
        self.dedicated = bool(dedicated)
        self._type = _abi.DESCRIPTOR_OPAQUE
        self._length = 0  # 0 means up to the end of the allocation
        self._layout: tuple[tuple[int, ...], str] | None = None
        try:
            self._own(os.dup, checked_int(fd, "fd", 0, 2**31))
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            raise ValueError(f"fd is {fd}: {error.strerror}") from None

    def _own(self, obtain: Callable[[int], int], argument: int) -> None:
        """Takes the file descriptor that a native function returns, and sees to its closing."""
        opened: list[int] = []
        self._closing = closing = map(os.close, opened)
        after_collection(self, lambda: list(closing))
        capture(opened, obtain, argument)
        self.fd = opened[0]

    def close(self) -> None:
        """Closes the file descriptor. Whatever was imported from it stays valid."""
        self.fd = -1
        list(self._closing)

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_closing"}
        return {**state, "fd": reduction.DupFd(self._open_fd())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, fd=-1)
        self._own(int, state["fd"].detach())

    def _open_fd(self) -> int:
        if self.fd < 0:
            raise ValueError("descriptor is closed")
        return self.fd

    def _to_native(self) -> _abi.Masked:
        return _abi.Descriptor(
            fd=self._open_fd(),
            type=self._type,
            flags=_abi.DESCRIPTOR_FLAG_DEDICATED if self.dedicated else 0,
            uuid=tuple(self.uuid),
            size=self.size,
            offset=self.offset,
            length=self._length,
        )

    @classmethod
    def _export(cls, fill: Callable[[Any], None]) -> "Descriptor":
        """Converts the ucx_replay_descriptor_t that `fill` writes, and closes its descriptor."""
        native = _abi.Descriptor(fd=-1)
        closed: list[None] = []
        try:
            fill(native)
            made = cls(native.fd, uuid=bytes(native.uuid), size=native.size, offset=native.offset)
            made._type, made._length = native.type, native.length
            capture(closed, os.close, native.fd)
            return made
        except BaseException:
            if native.fd >= 0 and not closed:
                os.close(native.fd)
            raise
