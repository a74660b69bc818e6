"""Turns netlink attributes into plain data and back.

Unknown attributes are kept as hex: a rule written back without one of its selectors would match
more than it did.
"""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hostundo.undo.model import HostundoError, State
from hostundo.undo.system.netlink import attribute, each, from_text, text

UNKNOWN = "attribute-"
FAMILIES = {"ipv4": int(socket.AF_INET), "ipv6": int(socket.AF_INET6)}


class Codec(NamedTuple):
    unpack: Callable[[bytes], Any]
    pack: Callable[[Any], bytes]


Layout = Mapping[int, tuple[str, Codec]]  # a name and a codec for each type of attribute


def _number(code: str) -> Codec:
    return Codec(lambda data: struct.unpack(code, data)[0], struct.Struct(code).pack)


def family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def link_index(name: str) -> int:
    try:
        return socket.if_nametoindex(name)
    except OSError:
        raise HostundoError(f"there is no link {name}", code="unknown-link") from None


def link_name(index: int | None) -> str | None:
    return socket.if_indextoname(index) if index else None


U8, U32 = _number("B"), _number("I")
RAW = Codec(bytes, bytes)
HEX = Codec(bytes.hex, bytes.fromhex)
TEXT = Codec(text, from_text)
IP = Codec(
    lambda data: socket.inet_ntop(socket.AF_INET6 if len(data) == 16 else socket.AF_INET, data),
    lambda address: socket.inet_pton(family_of(address), address),
)
# A link is stored by name, since its index changes when a link is made again.
LINK = Codec(
    lambda data: link_name(U32.unpack(data)),
    lambda name: U32.pack(link_index(name) if name else 0),
)


def unpack_known(layout: Layout, data: bytes) -> State:
    return {layout[c][0]: layout[c][1].unpack(value) for c, value in each(data) if c in layout}


def unpack(layout: Layout, data: bytes) -> State:
    unknown = {f"{UNKNOWN}{code}": value.hex() for code, value in each(data) if code not in layout}
    return {**unpack_known(layout, data), **unknown}


def pack(layout: Layout, values: Mapping[str, Any]) -> bytes:
    codecs = dict(layout)
    codecs.update({int(n[len(UNKNOWN) :]): (n, HEX) for n in values if n.startswith(UNKNOWN)})
    packed = b""
    for code, (name, codec) in codecs.items():
        if name in values:
            packed += attribute(code, codec.pack(values[name]))
    return packed


def nested(layout: Layout) -> Codec:
    return Codec(lambda data: unpack(layout, data), lambda values: pack(layout, values))


def name_of(names: Mapping[str, int], value: int) -> str:
    return next((name for name in names if names[name] == value), str(value))


def value_of(names: Mapping[str, int], name: str) -> int:
    return names[name] if name in names else int(name)
