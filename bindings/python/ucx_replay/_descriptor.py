"""Descriptors, which pass memory or a timeline to another process or GPU API."""

import os
import re
from multiprocessing import reduction
from typing import Any

from . import _abi
from ._core import checked_int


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
            self.fd = os.dup(checked_int(fd, "fd", 0, 2**31))
        except OSError as error:
            raise ValueError(f"fd is {fd}: {error.strerror}") from None

    def close(self) -> None:
        """Closes the file descriptor. Whatever was imported from it stays valid."""
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "fd": reduction.DupFd(self._open_fd())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, fd=state["fd"].detach())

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
    def _from_native(cls, native: Any) -> "Descriptor":
        """Converts a ucx_replay_descriptor_t, and takes ownership of its file descriptor."""
        try:
            made = cls(native.fd, uuid=bytes(native.uuid), size=native.size, offset=native.offset)
        finally:
            os.close(native.fd)
        made._type, made._length = native.type, native.length
        return made
