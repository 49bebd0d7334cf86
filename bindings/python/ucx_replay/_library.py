"""Finds and loads libucx_replay, and turns its statuses into exceptions."""

import ctypes
import functools
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from . import _abi

_SONAME, _PLUGIN = "libucx_replay.so.0", "libuct_replay.so.0"
_UNBOUND = "libucx_replay_unbound.so.0"
_PRELOADER = r"[^: ]*/libreplay_preload\.so"

BUNDLED = Path(__file__).with_name("_native")
"""The folder of the native libraries and tools, in a wheel that includes them."""


class ReplayError(RuntimeError):
    """A failure in the native library. UCX's log has its cause."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The `ucs_status_t`, if the library gave one."""


def find() -> str:
    """Returns the library's path, or its bare name so that the system's loader searches for it."""
    plugins = [Path(p) for p in os.environ.get("UCX_PLUGIN_PATH", "").split(":") if p]
    plugins += [Path(p).parent for p in re.findall(_PRELOADER, os.environ.get("LD_PRELOAD", ""))]
    # Once installed, the library is in the parent of the plugin's folder. In a build tree the two
    # share a folder.
    folders = [near for plugin in plugins for near in (plugin.parent, plugin)]
    paths = [folder / _SONAME for folder in [BUNDLED / "lib", *folders, Path(sys.prefix) / "lib"]]
    return next((str(path) for path in paths if path.exists()), _SONAME)


def _open_with_nixls_ucx() -> tuple[ctypes.CDLL, ctypes.CDLL] | None:
    """A second UCX would cost NIXL its registration cache, so use NIXL's if that is imported."""
    packages = [m for name, m in list(sys.modules.items()) if re.fullmatch(r"nixl_cu\d+", name)]
    ucps = [f for m in packages for f in Path(m.__path__[0]).with_suffix(".libs").glob("libucp-*")]
    near = Path(find()).parent
    rings = [path for path in (near / "ucx" / _UNBOUND, near / _UNBOUND) if path.exists()]
    if not (ucps and rings):
        return None

    ucx, plugin = ctypes.CDLL(str(ucps[0])), ctypes.CDLL(str(rings[0].with_name(_PLUGIN)))
    plugin.uct_replay_bind.restype = plugin.uct_replay_link_open.restype = ctypes.c_void_p
    if plugin.uct_replay_bind(ucx.ucp_get_version, None) and plugin.uct_replay_link_open(
        bytes(rings[0]), bytes(ucps[0])
    ):
        return ctypes.CDLL(str(rings[0])), ucx
    return None


def _open() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    """Returns the library, and one that has the functions of its UCX."""
    if BUNDLED.exists():
        # Load UCX the way libucx's other users do, so that the process has only one copy
        importlib.import_module("libucx").load_library()
    library = ctypes.CDLL(find())
    return library, library


@functools.cache
def load() -> ctypes.CDLL:
    """Loads the library once. Calls into it release the GIL."""
    try:
        library, ucx = _open_with_nixls_ucx() or _open()
        for name, arguments in _abi.FUNCTIONS.items():
            function = getattr(library, f"ucx_replay_{name}")
            function.argtypes, function.restype = arguments, ctypes.c_int8
    except (OSError, AttributeError, ImportError) as error:
        raise ReplayError(
            f"cannot load {_SONAME}: {error}; install ucx-replay, which needs Linux and UCX, "
            'and export "$(ucx_replay_info --env)"'
        ) from None

    vars(library)["ucs_status_string"] = ucx.ucs_status_string
    library.ucs_status_string.argtypes = [ctypes.c_int8]
    library.ucs_status_string.restype = ctypes.c_char_p
    return library


def function(name: str) -> Any:
    """Returns the library's ucx_replay_NAME."""
    return getattr(load(), f"ucx_replay_{name}")


def to_error(status: int, what: str) -> Exception | None:
    if status == _abi.ERR_TIMED_OUT:
        return TimeoutError(f"{what}: timed out")
    if status < 0:
        text = load().ucs_status_string(status).decode()
        return ReplayError(f"{what}: {text}; UCX's log has the cause", status)
    return None


def check(status: int, what: str) -> None:
    if status < 0 and (error := to_error(status, what)):
        raise error
