"""Rules know an ipset by an index, which another set can take. So we save its name."""

import _socket
import struct
from contextlib import closing

from hostundo.undo.model import HostundoError
from hostundo.undo.system import libc
from hostundo.undo.system.netlink import from_text, text

_SO_IP_SET, _VERSION, _BY_NAME, _BY_INDEX, _NONE = 83, 0x100, 6, 7, 0xFFFF


def name_of(index: str) -> str:
    return text(_ask(_BY_INDEX, struct.pack("=H", int(index))))


def index_of(name: str) -> str:
    (index,) = struct.unpack_from("=H", _ask(_BY_NAME, from_text(name)))
    if index == _NONE:
        raise HostundoError(f"it needs the ipset {name}, which is gone", fix="make that set again")
    return str(index)


def _ask(operation: int, about: bytes) -> bytes:
    import ctypes  # Python's own getsockopt cannot pass anything in

    def call(request: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(request, len(request))
        size = ctypes.byref(ctypes.c_uint(len(request)))
        try:
            libc.call("getsockopt", socket.fileno(), _socket.SOL_IP, _SO_IP_SET, buffer, size)
        except OSError as error:
            raise OSError(error.errno, "the kernel's ipsets cannot be read") from None
        return buffer.raw

    with closing(_socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)) as socket:
        version = call(struct.pack("=II", _VERSION, 0))[4:]
        return call(struct.pack("=I4s32s", operation, version, about))[8:]
