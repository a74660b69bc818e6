"""System calls that Python's own library lacks."""

import os
from functools import cache
from typing import Any


@cache
def load() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    import ctypes

    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    result: int = getattr(load(), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
