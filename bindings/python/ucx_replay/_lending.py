"""Exports our memory to array libraries through DLPack. Each export is tracked as a loan.

DLPack calls a deleter when the borrower is done. A deleter written in Python would be unsafe, since
it may be called while an exception is propagating or after the interpreter has shut down. So the
deleter is libc's `time`, which only overwrites the first word of the structure that it is given.
`sweep` later looks for that change, and releases the loans that have ended.
"""

import ctypes
import os
import sys
import threading
from ctypes import Structure, c_int64, c_uint64, c_void_p

from . import _dlpack
from ._interrupts import locked

_CPU, _CUDA = 1, 2
_DELETER = ctypes.cast(ctypes.CDLL(None).time, c_void_p).value
_NAMES = {False: b"dltensor", True: b"dltensor_versioned"}

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _LegacyTensor(Structure):
    _fields_ = (("tensor", _dlpack._Tensor), ("manager_and_deleter", c_uint64 * 2))


def device_of(gpu: int | None) -> tuple[int, int]:
    return (_CPU, 0) if gpu is None else (_CUDA, gpu)


class _Loan:
    def __init__(self, owner: object, tensor: _dlpack._Tensor, is_versioned: bool) -> None:
        self.owner = owner
        self._name = _NAMES[is_versioned]
        self._managed = (
            _dlpack._VersionedTensor(1, 0, (0, _DELETER), 0, tensor)
            if is_versioned
            else _LegacyTensor(tensor, (0, _DELETER))
        )
        self._first_word = c_uint64.from_buffer(self._managed)
        self._first_value = self._first_word.value
        self.capsule = _new_capsule(ctypes.addressof(self._managed), self._name, None)
        self._own_references = sys.getrefcount(self.capsule)

    def has_ended(self) -> bool:
        # Read the reference count before the name. Another thread may consume the capsule in
        # between, which renames it and then drops its reference.
        is_held = sys.getrefcount(self.capsule) > self._own_references
        if _dlpack._capsule_name(self.capsule) == self._name:
            return not is_held
        return self._first_word.value != self._first_value


# Reentrant, because garbage collection may close a slot in the middle of a sweep
_lock = threading.RLock()
_loans: set[_Loan] = set()
# Never free the loans, since a borrower may outlive this module
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_loans))


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def sweep() -> None:
    """Drops the loans that have ended, and with them the references to their owners."""
    locked(_lock, lambda: _loans.difference_update([x for x in list(_loans) if x.has_ended()]))


def is_lent(owner: object) -> bool:
    sweep()
    return any(loan.owner is owner for loan in list(_loans))


def lend(
    owner: object,
    address: int,
    gpu: int | None,
    shape: tuple[int, ...],
    dtype: str,
    *,
    is_versioned: bool,
) -> object:
    """Returns a DLPack capsule. It, and any array made from it, keeps `owner` alive."""
    code, bits = _dlpack.encode(dtype)
    sizes = (c_int64 * len(shape))(*shape)
    strides = (c_int64 * len(shape))(*_dlpack.contiguous_strides(shape))
    tensor = _dlpack._Tensor(address, *device_of(gpu), len(shape), code, bits, 1, sizes, strides)
    sweep()
    loan = _Loan(owner, tensor, is_versioned)
    capsule: object = loan.capsule  # before a sweep can see the loan, which this keeps from ending
    _loans.add(loan)
    return capsule
