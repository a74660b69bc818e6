"""Runs on a sandbox host. A stand-in for a network plugin's datapath, of real BPF programs.

load_bpf.py tc|xdp|connect NAME PIN [MAP_PIN]   pins a program that passes everything; with a
                                                map, a tc one does so by a tail call, or drops
load_bpf.py attach|link PIN HOOK TARGET [LINK_PIN]
"""

import ctypes
import os
import socket
import struct
import sys

CALL = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
TYPES = {"tc": (3, 0, 0), "xdp": (6, 0, 2), "connect": (18, 10, 1)}  # type, hook, verdict to pass
held = []


def bpf(command, layout, *values):
    libc = ctypes.CDLL(None, use_errno=True)
    attributes = ctypes.create_string_buffer(struct.pack(layout, *values), 128)
    result = libc.syscall(CALL, command, attributes, 128)
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def address(data):
    held.append(ctypes.create_string_buffer(data))
    return ctypes.addressof(held[-1])


def pin(descriptor, path):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    bpf(6, "=QI", address(path.encode()), descriptor)


def load(kind, name, code, verdict):
    code = [*code, (0xB7, 0, 0, verdict), (0x95, 0, 0, 0)]  # return the verdict
    text = b"".join(struct.pack("=BBhi", *instruction) for instruction in code)
    values = (
        TYPES[kind][0],
        len(code),
        address(text),
        address(b"GPL"),
        name.encode(),
        TYPES[kind][1],
    )
    return bpf(5, "=IIQQ24x16s4xI", *values)


def program(kind, name, path, map_path=None):
    passing = load(kind, name, [], TYPES[kind][2])
    if map_path:
        calls = bpf(0, "=IIII", 3, 4, 4, 1)
        pin(calls, map_path)
        bpf(2, "=I4xQQ", calls, address(bytes(4)), address(struct.pack("=I", passing)))
        tail_call = [(0x18, 0x12, 0, calls), (0, 0, 0, 0), (0xB7, 3, 0, 0), (0x85, 0, 0, 12)]
        passing = load(kind, name, tail_call, 2 if kind == "tc" else 1)
    pin(passing, path)


def attach(how, path, hook, target, link_path=None):
    descriptor = bpf(7, "=Q", address(path.encode()))
    place = os.open(target, os.O_RDONLY) if "/" in target else socket.if_nametoindex(target)
    if how == "link":
        pin(bpf(28, "=III", descriptor, place, int(hook)), link_path)
    else:
        bpf(8, "=IIII", place, descriptor, int(hook), 2 if "/" in target else 0)


(program if sys.argv[1] in TYPES else attach)(*sys.argv[1:])
