"""The bpf(2) system call, for which the C library has no wrapper."""

from __future__ import annotations

import os
import struct
from contextlib import AbstractContextManager
from typing import Any

from hostundo.undo.model import HostundoError
from hostundo.undo.system import libc
from hostundo.undo.system.folders import closing_descriptor
from hostundo.undo.system.programs import decode

OBJ_GET, PROG_DETACH, PROG_BY_ID, GET_INFO, PROG_QUERY, LINK_DETACH = 7, 9, 13, 15, 16, 34
# The call's numbers, by the start of `uname -m`.
_NUMBERS = {
    "x86_64": 321, "aarch64": 280, "riscv": 280, "loongarch": 280, "arm": 386, "i686": 357,
    "ppc": 361, "s390": 351,
}  # fmt: skip
_32_BIT = {"x86_64": "i686", "aarch64": "arm"}  # for a 32-bit Python on a 64-bit kernel
_NAME_AT, _INFO_SIZE = 64, 80  # in struct bpf_prog_info
_MOST_IDS = 256


def call(command: int, attributes: bytes) -> int:
    machine = os.uname().machine
    if struct.calcsize("P") == 4:
        machine = _32_BIT.get(machine, machine)
    if not (number := next((_NUMBERS[name] for name in _NUMBERS if machine.startswith(name)), 0)):
        raise HostundoError(f"BPF programs cannot be listed on {machine}", code="unreadable")
    memory, _ = buffer(attributes, 128)  # the kernel writes beyond the attributes
    try:
        return libc.call("syscall", number, command, memory, len(memory))
    except OSError as error:
        raise OSError(error.errno, f"bpf: {error.strerror}") from None


def buffer(content: bytes, size: int | None = None) -> tuple[Any, int]:
    """Memory for the kernel to use, and its address."""
    import ctypes

    memory = ctypes.create_string_buffer(content, size)
    return memory, ctypes.addressof(memory)


def opened(command: int, attributes: bytes) -> AbstractContextManager[int]:
    return closing_descriptor(call(command, attributes))


def program_info(program_id: int) -> tuple[str, bytes, list[int]]:
    """A program's name, the hash of its code, and the ids of its maps."""
    maps, address = buffer(b"", 4 * _MOST_IDS)
    info, info_address = buffer(struct.pack("=52xIQ", _MOST_IDS, address), _INFO_SIZE)
    with opened(PROG_BY_ID, struct.pack("=I", program_id)) as descriptor:
        call(GET_INFO, struct.pack("=IIQ", descriptor, _INFO_SIZE, info_address))
    return decode(info.raw[_NAME_AT:].partition(b"\0")[0]), info.raw[8:16], _ids(maps)


def query(target: int, hook: int) -> list[int]:
    """The ids of the programs at a hook, in the order in which they run.

    The target is a cgroup's descriptor, or a link's index.
    """
    ids, address = buffer(b"", 4 * _MOST_IDS)
    call(PROG_QUERY, struct.pack("=II8xQI", target, hook, address, _MOST_IDS))
    return _ids(ids)


def _ids(memory: Any) -> list[int]:
    """The ids that the kernel has filled in. No id is 0."""
    return list(filter(None, struct.unpack(f"={_MOST_IDS}I", memory)))
