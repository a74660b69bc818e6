"""System calls that Python's own library lacks."""

from __future__ import annotations

import os


def call(name: str, *arguments: object) -> int:
    import ctypes

    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
