"""Ends this process at a deadline, even if a library is stuck with the interpreter lock."""

import ctypes
import os
import time

_SIGEV_THREAD = 2


class _Event(ctypes.Structure):
    """Linux's `struct sigevent`."""

    _fields_ = (
        ("argument", ctypes.c_long),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("unused", ctypes.c_char * 40),
    )


def exit_within(wait_s: int, exit_code: int) -> None:
    """A timer's thread calls C's `_exit`. An alarm or `faulthandler` could not choose the exit code."""
    library, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = _Event(exit_code, 0, _SIGEV_THREAD, ctypes.cast(library._exit, ctypes.c_void_p))
    once = (ctypes.c_long * 4)(0, 0, wait_s, 0)
    failed = library.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer))
    if failed or library.timer_settime(timer, 0, once, None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
