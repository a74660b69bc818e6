"""The few calls of bpf(2) that find and detach a program. None loads or pins anything."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.programs import decode, encode

_CALL_NUMBERS = {
    "x86_64": 321, "i686": 357, "aarch64": 280, "armv7l": 386, "riscv64": 280, "loongarch64": 280,
    "ppc64le": 361, "s390x": 351,
}  # fmt: skip
_OBJ_GET, _PROG_DETACH, _PROG_BY_ID, _GET_INFO, _PROG_QUERY, _LINK_DETACH = 7, 9, 13, 15, 16, 34
_MOST_IDS = 256
_MAP_COUNT_AT, _NAME_AT, _INFO_SIZE = 52, 64, 80  # in struct bpf_prog_info


class Program(NamedTuple):
    name: str
    maps: frozenset[int]


def _call(command: int, attributes: bytes) -> tuple[int, bytes]:
    """What it returns, and the attributes as the kernel left them."""
    import ctypes

    if (machine := os.uname().machine) not in _CALL_NUMBERS:
        raise HostundoError(f"hostundo cannot look at BPF programs on {machine}")
    buffer = ctypes.create_string_buffer(attributes.ljust(128, b"\0"), 128)
    libc = ctypes.CDLL(None, use_errno=True)
    result = libc.syscall(_CALL_NUMBERS[machine], command, buffer, len(buffer))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"bpf: {os.strerror(ctypes.get_errno())}")
    return result, buffer.raw


def _buffer(content: bytes) -> tuple[Any, int]:
    """Memory for the kernel to use, and its address."""
    import ctypes

    buffer = ctypes.create_string_buffer(content)
    return buffer, ctypes.addressof(buffer)


@contextmanager
def _opened(command: int, attributes: bytes) -> Iterator[int]:
    descriptor = _call(command, attributes)[0]
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _pin(path: str) -> Iterator[int]:
    _name, address = _buffer(encode(path))
    with _opened(_OBJ_GET, struct.pack("=Q", address)) as descriptor:
        yield descriptor


def pinned(path: str) -> dict[str, int]:
    """The ids of what is pinned there: `map_id`, `prog_id`, or `link_id` with its `prog_id`."""
    with _pin(path) as descriptor:
        rows = (line.split(":\t") for line in kernel_lines(f"/proc/self/fdinfo/{descriptor}"))
        return {row[0]: int(row[1]) for row in rows if row[0] in ("map_id", "prog_id", "link_id")}


def program(number: int) -> Program:
    maps, maps_address = _buffer(bytes(4 * _MOST_IDS))
    asked = bytes(_MAP_COUNT_AT) + struct.pack("=IQ", _MOST_IDS, maps_address)
    info, info_address = _buffer(asked.ljust(_INFO_SIZE, b"\0"))
    with _opened(_PROG_BY_ID, struct.pack("=I", number)) as descriptor:
        _call(_GET_INFO, struct.pack("=IIQ", descriptor, _INFO_SIZE, info_address))
    count = min(struct.unpack_from("=I", info, _MAP_COUNT_AT)[0], _MOST_IDS)
    name = decode(info.raw[_NAME_AT:_INFO_SIZE].partition(b"\0")[0])
    return Program(name, frozenset(struct.unpack_from(f"={count}I", maps)))


def attached(target: int, hook: int) -> tuple[int, ...]:
    """The programs at one hook of a cgroup, by descriptor, or of a link, by index."""
    ids, address = _buffer(bytes(4 * _MOST_IDS))
    try:
        answer = _call(_PROG_QUERY, struct.pack("=IIIIQI", target, hook, 0, 0, address, _MOST_IDS))
    except OSError as error:
        # No such hook or link; or a container without bpf(2), where nothing could attach one.
        if error.errno in (errno.EINVAL, errno.ENODEV, errno.ENOSYS, errno.EPERM):
            return ()
        raise
    return struct.unpack_from(f"={struct.unpack_from('=I', answer[1], 24)[0]}I", ids)


def detach(target: int, hook: int, number: int) -> None:
    with _opened(_PROG_BY_ID, struct.pack("=I", number)) as descriptor:
        _call(_PROG_DETACH, struct.pack("=III", target, descriptor, hook))


def detach_link(path: str) -> None:
    """Unpinning alone detaches it only some time later, and not while anyone holds it."""
    with _pin(path) as descriptor:
        _call(_LINK_DETACH, struct.pack("=I", descriptor))
