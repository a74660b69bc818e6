"""The kernel's netfilter messages: dumps, and batches of nf_tables that apply wholly or not."""

from __future__ import annotations

import _socket
import errno
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress

from hostundo.undo.system.kernel import is_dormant
from hostundo.undo.system.netlink_attributes import attribute, each
from hostundo.undo.system.programs import decode, encode

Attributes = dict[int, bytes]
Message = tuple[int, int, Attributes]  # type, family, attributes

FAMILIES = {"inet": 1, "ip": 2, "arp": 3, "netdev": 5, "bridge": 7, "ip6": 10}
# The message that makes each. The next number lists them, and the one after deletes.
TABLE, CHAIN, RULE, SET, ELEMENTS, GENERATION, OBJECT, FLOWTABLE = 0, 3, 6, 9, 12, 15, 18, 22
GET, DELETE = 1, 2
CHAIN_BOUND = 0x4  # the flag of an anonymous chain

_NETLINK, _NETFILTER, _NF_TABLES = 16, 12, 10
_ERROR, _DONE, _BATCH_BEGIN, _BATCH_END = 2, 3, 16, 17
_REQUEST, _ACK, _DUMP, _CREATE_AT_END = 0x1, 0x4, 0x300, 0xC00
_SO_SNDBUFFORCE = 32


def parse(data: bytes) -> Attributes:
    return dict(each(data))


def pack(attributes: Mapping[int, bytes]) -> bytes:
    return b"".join([attribute(*pair) for pair in attributes.items()])


def pack_list(values: Iterable[bytes]) -> bytes:
    return b"".join([attribute(1, value) for value in values])


def only(attributes: Attributes, *types: int) -> Attributes:
    return {type_: attributes[type_] for type_ in types if type_ in attributes}


def text(value: bytes) -> str:
    return decode(value.partition(b"\0")[0])


def from_text(value: str) -> bytes:
    return encode(value) + b"\0"


def number(value: bytes | None) -> int:
    return int.from_bytes(value or b"", "big")


def from_number(value: int) -> bytes:
    return value.to_bytes(4, "big")


class Link:
    def __init__(self) -> None:
        self._socket = _socket.socket(_NETLINK, _socket.SOCK_RAW, _NETFILTER)

    def close(self) -> None:
        self._socket.close()

    def generation(self) -> bytes:
        """It changes with each change to any table."""
        self._socket.send(_message(_NF_TABLES << 8 | GENERATION + GET, 0, 0, {}))
        return parse(next(self._replies())[4:])[1]

    def dump(self, what: int, family: int, selector: Attributes) -> list[tuple[int, Attributes]]:
        return list(self.each(_NF_TABLES << 8 | what + GET, family, selector))

    def each(
        self, type_: int, family: int, selector: Attributes
    ) -> Iterator[tuple[int, Attributes]]:
        """A dump of any netfilter subsystem, as families and attributes."""
        self._socket.send(_message(type_, _DUMP, family, selector))
        return ((reply[0], parse(reply[4:])) for reply in self._replies())

    def ask(self, type_: int, family: int, attributes: Attributes) -> None:
        self._socket.send(_message(type_, _ACK, family, attributes))
        list(self._replies())

    def tables(self) -> dict[str, Attributes]:
        """The header of each, by family and name."""
        families = {code: name for name, code in FAMILIES.items()}
        listed = self.dump(TABLE, 0, {})
        return {f"{families[family]} {text(header[1])}": header for family, header in listed}

    def commit(self, messages: Iterable[Message], generation: bytes | None) -> None:
        """With a generation, it fails with ERESTART if any table has changed since."""
        batch = [_message(_BATCH_BEGIN, 0, 0, {1: generation} if generation else {})]
        for type_, family, attributes in messages:
            flags = 0 if type_ == TABLE + DELETE else _CREATE_AT_END
            batch.append(_message(_NF_TABLES << 8 | type_, flags, family, attributes))
        data = b"".join([*batch, _message(_BATCH_END, 0, 0, {})])
        for option in (_socket.SO_SNDBUF, _SO_SNDBUFFORCE):
            with suppress(PermissionError):
                self._socket.setsockopt(_socket.SOL_SOCKET, option, len(data) + 4096)
        self._socket.send(data)
        # The kernel has done the batch by now, and answers only if it failed.
        with suppress(BlockingIOError):
            list(self._replies(_socket.MSG_DONTWAIT))

    def _replies(self, flags: int = 0) -> Iterator[bytes]:
        while True:
            try:
                data, position = self._socket.recv(1 << 17, flags), 0
            except OSError as error:
                if flags and error.errno == errno.ENOBUFS:  # many errors: the first is still there
                    continue
                raise
            while position < len(data):
                length, type_ = struct.unpack_from("=IH", data, position)
                if type_ in (_ERROR, _DONE):
                    if code := -struct.unpack_from("=i", data, position + 16)[0]:
                        raise OSError(code, f"nftables answered: {os.strerror(code)}")
                    return
                yield data[position + 16 : position + length]
                position += (length + 3) & ~3


def has_nf_tables() -> bool:
    """Whether it can be asked without loading it."""
    if is_dormant("nf_tables"):
        return False
    try:
        with closing(Link()) as link:
            link.generation()
    except OSError as error:
        if error.errno in (errno.EPROTONOSUPPORT, errno.EINVAL):  # the kernel was built without
            return False
        raise
    return True


def table_headers() -> dict[str, Attributes]:
    if not has_nf_tables():
        return {}
    with closing(Link()) as link:
        return link.tables()


def _message(type_: int, flags: int, family: int, attributes: Attributes) -> bytes:
    subsystem = _NF_TABLES if type_ in (_BATCH_BEGIN, _BATCH_END) else 0
    body = struct.pack(">BxH", family, subsystem) + pack(attributes)
    return struct.pack("=IHHII", 16 + len(body), type_, _REQUEST | flags, 0, 0) + body
