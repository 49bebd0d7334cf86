"""Checks of the arguments that go to the native library."""

import math
import numbers
import operator
from typing import Any

_REAL_TYPES = (int, float, numbers.Real)  # the first two are quicker to test


def checked_int(value: Any, name: str, start: int = 0, stop: int = 2**64) -> int:
    """Checks an integer's type and range, since ctypes would silently wrap a large value."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, and must be an integer") from None
    if not start <= number < stop:
        raise ValueError(f"{name} is {number}, and must be from {start} to {stop - 1}")
    return number


def checked_seconds(value: float | None, name: str) -> float:
    """Checks a time-out. None means no limit."""
    if value is None:
        return math.inf
    if not (isinstance(value, _REAL_TYPES) and float(value) >= 0):
        raise ValueError(f"{name} is {value!r}, and must be seconds from 0 up, or None")
    return float(value)


def checked_real(value: Any, name: str) -> float:
    """Checks that a number is finite and not negative."""
    if not isinstance(value, _REAL_TYPES):
        raise TypeError(f"{name} is {value!r}, and must be a number")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} is {value}, and must be finite and not negative")
    return float(value)


def checked_type(value: Any, kind: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is a {type(value).__name__}, and must be {wanted}")
