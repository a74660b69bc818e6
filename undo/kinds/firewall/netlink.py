"""The kernel's netfilter messages: dumps, and batches of nf_tables that apply wholly or not."""

from __future__ import annotations

import _socket
import errno
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress

from hostundo.undo.system import netlink
from hostundo.undo.system.kernel import is_dormant
from hostundo.undo.system.netlink import attribute, each, text

Attributes = dict[int, bytes]
Message = tuple[int, int, Attributes]  # type, family, attributes

FAMILIES = {"inet": 1, "ip": 2, "arp": 3, "netdev": 5, "bridge": 7, "ip6": 10}
# The type of the message that creates each. Add GET to list them, or DELETE to delete one.
TABLE, CHAIN, RULE, SET, ELEMENTS, GENERATION, OBJECT, FLOWTABLE = 0, 3, 6, 9, 12, 15, 18, 22
GET, DELETE = 1, 2
ANONYMOUS = 0x4  # the flag of a chain that is bound to one rule

_NF_TABLES, _BATCH_BEGIN, _BATCH_END = 10, 16, 17
_SO_SNDBUFFORCE = 32


def parse(data: bytes) -> Attributes:
    return dict(each(data))


def pack(attributes: Mapping[int, bytes]) -> bytes:
    return b"".join([attribute(*pair) for pair in attributes.items()])


def pack_list(values: Iterable[bytes]) -> bytes:
    return b"".join([attribute(1, value) for value in values])


def only(attributes: Attributes, *types: int) -> Attributes:
    return {type_: attributes[type_] for type_ in types if type_ in attributes}


def number(value: bytes | None) -> int:
    return int.from_bytes(value or b"", "big")


def from_number(value: int) -> bytes:
    return value.to_bytes(4, "big")


class Netfilter(netlink.Socket):
    """A socket to netfilter."""

    refused = "nftables answered"

    def __init__(self) -> None:
        super().__init__(netlink.NETFILTER)

    def generation(self) -> bytes:
        """A counter that changes with each change to any table."""
        return parse(next(self.request(_NF_TABLES << 8 | GENERATION + GET, 0, _body(0, {})))[4:])[1]

    def dump(self, what: int, family: int, selector: Attributes) -> list[tuple[int, Attributes]]:
        return list(self.each(_NF_TABLES << 8 | what + GET, family, selector))

    def each(
        self, type_: int, family: int, selector: Attributes
    ) -> Iterator[tuple[int, Attributes]]:
        """A dump of any netfilter subsystem, as families and attributes."""
        replies = self.request(type_, netlink.DUMP, _body(family, selector))
        return ((reply[0], parse(reply[4:])) for reply in replies)

    def change(self, type_: int, family: int, attributes: Attributes) -> None:
        list(self.request(type_, netlink.ACK, _body(family, attributes)))

    def tables(self) -> dict[str, Attributes]:
        """The header of each table, by family and name."""
        families = {code: name for name, code in FAMILIES.items()}
        listed = self.dump(TABLE, 0, {})
        return {f"{families[family]} {text(header[1])}": header for family, header in listed}

    def commit(self, messages: Iterable[Message], generation: bytes | None) -> None:
        """Apply one batch. Given a generation, fail with ERESTART if a table has changed since."""
        begin = _body(0, {1: generation} if generation else {}, _NF_TABLES)
        batch = [netlink.message(_BATCH_BEGIN, 0, begin)]
        for type_, family, attributes in messages:
            flags = 0 if type_ == TABLE + DELETE else netlink.CREATE | netlink.APPEND
            batch.append(netlink.message(_NF_TABLES << 8 | type_, flags, _body(family, attributes)))
        data = b"".join([*batch, netlink.message(_BATCH_END, 0, _body(0, {}, _NF_TABLES))])
        for option in (_socket.SO_SNDBUF, _SO_SNDBUFFORCE):
            with suppress(PermissionError):
                self.setsockopt(_socket.SOL_SOCKET, option, len(data) + 4096)
        self.send(data)
        # Many errors overflow the socket, but the first is still there. Reading the socket's
        # error clears the overflow, which would be raised in its place.
        self.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR)
        # The kernel has done the batch by now, and answers only if it failed.
        with suppress(BlockingIOError):
            list(self.replies(_socket.MSG_DONTWAIT))


def has_nf_tables() -> bool:
    """Whether nf_tables can be asked without loading its module."""
    if is_dormant("nf_tables"):
        return False
    try:
        with closing(Netfilter()) as netfilter:
            netfilter.generation()
    except OSError as error:
        if error.errno in (errno.EPROTONOSUPPORT, errno.EINVAL):  # the kernel was built without
            return False
        raise
    return True


def table_headers() -> dict[str, Attributes]:
    if not has_nf_tables():
        return {}
    with closing(Netfilter()) as netfilter:
        return netfilter.tables()


def _body(family: int, attributes: Attributes, subsystem: int = 0) -> bytes:
    return struct.pack(">BxH", family, subsystem) + pack(attributes)
