"""The netlink transport: it frames messages and attributes, and leaves their meaning to callers.

It needs no library, so a snapshot can use it. iproute.py says what goes through pyroute2 instead.
"""

from __future__ import annotations

import _socket
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import closing

from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import decode, encode

ROUTING, NETFILTER = 0, 12  # protocols
ACK, DUMP, REPLACE, CREATE, APPEND = 0x4, 0x300, 0x100, 0x400, 0x800  # flags of a request
REFUSED = "the kernel refused"
_REQUEST, _INTERRUPTED, _EXPLAINED = 0x1, 0x10, 0x200
_ERROR, _DONE = 2, 3
_SOL_NETLINK, _EXTENDED_ACK, _STRICT_CHECK = 270, 11, 12
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_TYPE_BITS = 0x3FFF  # the rest are flags
_ATTEMPTS = 20


def each(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and value of each attribute."""
    position, last = 0, len(data) - _ATTRIBUTE.size
    while position <= last:
        length, type_ = _ATTRIBUTE.unpack_from(data, position)
        yield type_ & _TYPE_BITS, data[position + 4 : position + length]
        position += (length + 3) & ~3 or 4


def attribute(type_: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(len(value) + 4, type_) + value + bytes(-len(value) % 4)


def text(value: bytes) -> str:
    return decode(value.partition(b"\0")[0])


def from_text(value: str) -> bytes:
    return encode(value) + b"\0"


def message(type_: int, flags: int, body: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), type_, _REQUEST | flags) + body


class Socket(_socket.socket):
    refused = REFUSED  # how the text of an error begins
    interrupted = False  # whether the kernel has said that something changed during a dump

    def __init__(self, protocol: int, *, strict: bool = False) -> None:
        """A strict socket has its dumps filtered by the kernel, and its errors explained."""
        super().__init__(_socket.AF_NETLINK, _socket.SOCK_RAW, protocol)
        self.bind((0, 0))
        for option in (_STRICT_CHECK, _EXTENDED_ACK) if strict else ():
            self.setsockopt(_SOL_NETLINK, option, 1)

    def request(self, type_: int, flags: int, body: bytes) -> Iterator[bytes]:
        self.send(message(type_, flags, body))
        return self.replies()

    def replies(self, receive_flags: int = 0) -> Iterator[bytes]:
        """The body of each reply, up to the end of the answer. A refusal raises OSError."""
        while True:
            data, position = self.recv(1 << 17, receive_flags), 0
            while position < len(data):
                length, type_, flags = _HEADER.unpack_from(data, position)
                body = data[position + _HEADER.size : position + length]
                if flags & _INTERRUPTED:
                    self.interrupted = True
                if type_ in (_ERROR, _DONE):
                    self._raise_if_refused(type_, flags, body)
                    return
                yield body
                position += (length + 3) & ~3

    def _raise_if_refused(self, type_: int, flags: int, body: bytes) -> None:
        if code := -struct.unpack_from("=i", body)[0]:
            # After the code, an error repeats the request. The explanation comes last.
            repeated = _HEADER.unpack_from(body, 4)[0] if type_ == _ERROR else 0
            details = dict(each(body[4 + repeated :])) if flags & _EXPLAINED else {}
            words = text(details.get(1, b"")) or os.strerror(code)
            raise OSError(code, f"{self.refused}: {words}")


def change(type_: int, body: bytes, flags: int = 0) -> None:
    """Send one routing request, and wait until the kernel has carried it out."""
    with closing(Socket(ROUTING, strict=True)) as socket:
        list(socket.request(type_, flags | ACK, body))


def dump(
    type_: int, body: bytes, keep: Callable[[bytes], object] | None = None, *, strict: bool = True
) -> list[bytes]:
    """A complete routing dump. Replies that `keep` rejects are dropped at once, to save memory."""
    for _ in range(_ATTEMPTS):
        with closing(Socket(ROUTING, strict=strict)) as socket:
            replies = list(filter(keep, socket.request(type_, DUMP, body)))
            if not socket.interrupted:
                return replies
    raise HostundoError("the network kept changing while it was listed", code="unreadable")
