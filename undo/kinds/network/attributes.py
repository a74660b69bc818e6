"""Turns netlink attributes into plain data and back, losing nothing.

pyroute2's own message classes drop attributes that they do not know. A rule written back
without one of its selectors would match more than it did, so unknown ones are kept as hex.
"""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.model.resource import State
from hostundo.undo.system.netlink_attributes import attribute, each
from hostundo.undo.system.programs import decode, encode

UNKNOWN = "attribute-"
FAMILIES = {"ipv4": int(socket.AF_INET), "ipv6": int(socket.AF_INET6)}


class Form(NamedTuple):
    unpack: Callable[[bytes], Any]
    pack: Callable[[Any], bytes]


Layout = Mapping[int, tuple[str, Form]]


def number(code: str) -> Form:
    return Form(lambda data: struct.unpack(code, data)[0], struct.Struct(code).pack)


def family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def link_index(name: str) -> int:
    try:
        return socket.if_nametoindex(name)
    except OSError:
        raise HostundoError(f"there is no link {name}", code="unknown-link") from None


U8, U16, U32 = number("B"), number("H"), number("I")
RAW = Form(bytes, bytes)
HEX = Form(bytes.hex, bytes.fromhex)
TEXT = Form(lambda data: decode(data.rstrip(b"\0")), lambda text: encode(text) + b"\0")
IP = Form(
    lambda data: socket.inet_ntop(socket.AF_INET6 if len(data) == 16 else socket.AF_INET, data),
    lambda text: socket.inet_pton(family_of(text), text),
)
# By name, since an index changes when a link is made again.
LINK = Form(
    lambda data: socket.if_indextoname(U32.unpack(data)) if any(data) else None,
    lambda name: U32.pack(link_index(name) if name else 0),
)


def unpack_known(layout: Layout, data: bytes) -> State:
    return {layout[c][0]: layout[c][1].unpack(value) for c, value in each(data) if c in layout}


def unpack(layout: Layout, data: bytes) -> State:
    unknown = {f"{UNKNOWN}{code}": value.hex() for code, value in each(data) if code not in layout}
    return {**unpack_known(layout, data), **unknown}


def pack(layout: Layout, values: Mapping[str, Any]) -> bytes:
    forms = dict(layout)
    forms.update({int(n[len(UNKNOWN) :]): (n, HEX) for n in values if n.startswith(UNKNOWN)})
    packed = b""
    for code, (name, form) in forms.items():
        if name in values:
            packed += attribute(code, form.pack(values[name]))
    return packed


def nested(layout: Layout) -> Form:
    return Form(lambda data: unpack(layout, data), lambda values: pack(layout, values))


def name_of(names: Mapping[str, int], value: int) -> str:
    return next((name for name in names if names[name] == value), str(value))


def value_of(names: Mapping[str, int], name: str) -> int:
    return names[name] if name in names else int(name)
