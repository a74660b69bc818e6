"""Asks the bpf system call which programs are attached to a link, and what they are."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.system.programs import decode

# The C library has no wrapper for the call. These are its numbers, by the start of `uname -m`.
_CALLS = {
    "x86_64": 321, "aarch64": 280, "riscv": 280, "loongarch": 280, "arm": 386, "i686": 357,
    "ppc": 361, "s390": 351,
}  # fmt: skip
_32_BIT = {"x86_64": "i686", "aarch64": "arm"}  # for a 32-bit Python on a 64-bit kernel
_OPEN_BY_ID, _GET_INFO, _QUERY = 13, 15, 16
_MOST_AT_A_HOOK = 64
# The kernel has no bpf call, or no such hook; or the link has just gone.
_NOTHING_THERE = (errno.ENOSYS, errno.EINVAL, errno.ENODEV, errno.ENOENT)

_libc = ctypes.CDLL(None, use_errno=True)


def attached(link_index: int, hook: int) -> list[int]:
    """The ids of the programs at a hook, in the order in which they run."""
    ids = (ctypes.c_uint32 * _MOST_AT_A_HOOK)()
    try:
        _bpf(_QUERY, struct.pack("=II8xQI", link_index, hook, ctypes.addressof(ids), len(ids)))
    except OSError as error:
        if error.errno not in _NOTHING_THERE:
            raise
    return [id_ for id_ in ids if id_]


def describe(program_id: int) -> str:
    """A program's name and the hash of its code. Unlike its id, they outlast a reload."""
    info = ctypes.create_string_buffer(80)  # struct bpf_prog_info, as far as the name
    descriptor = _bpf(_OPEN_BY_ID, struct.pack("=I", program_id))
    try:
        _bpf(_GET_INFO, struct.pack("=IIQ", descriptor, len(info), ctypes.addressof(info)))
    finally:
        os.close(descriptor)
    name = decode(info.raw[64:].partition(b"\0")[0])
    return f"{name or 'unnamed'} tag {info.raw[8:16].hex()}"


def _bpf(command: int, arguments: bytes) -> int:
    machine = os.uname().machine
    if struct.calcsize("P") == 4:
        machine = _32_BIT.get(machine, machine)
    if not (call := next((_CALLS[name] for name in _CALLS if machine.startswith(name)), None)):
        raise HostundoError(f"BPF programs cannot be listed on {machine}", code="unreadable")
    buffer = ctypes.create_string_buffer(arguments, 128)  # the kernel writes beyond the arguments
    result: int = _libc.syscall(ctypes.c_long(call), command, buffer, len(buffer))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
