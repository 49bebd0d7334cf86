"""Tells whether the package works on a device."""

from . import _abi, _library
from ._core import Core


def get_diagnostic(device: str | int = "host") -> str | None:
    """Returns None if a ring can be created on the device, and otherwise the reason and a remedy.

    Asking about a GPU creates a context on it.
    """
    try:
        _library.load()
    except _library.ReplayError as error:
        return str(error)

    try:
        core = Core(_abi.RingParams(device=str(device).encode()))
    except _library.ReplayError as error:
        cause = _library.to_error(error.status or 0, f"cannot make a ring on device '{device}'")
        return f"{cause}, and ucx_replay_info lists the usable devices and the remedies"

    core.native.close_implicitly()
    return None


def is_available(device: str | int = "host") -> bool:
    """Returns whether the native library loads and can create a ring on the device."""
    return get_diagnostic(device) is None
