"""How every netlink family frames an attribute: length, type, value, and padding to four bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator

_HEAD = struct.Struct("=HH")
_TYPE_BITS = 0x3FFF  # the rest are flags


def each(data: bytes) -> Iterator[tuple[int, bytes]]:
    position, last = 0, len(data) - _HEAD.size
    while position <= last:
        length, type_ = _HEAD.unpack_from(data, position)
        yield type_ & _TYPE_BITS, data[position + 4 : position + length]
        position += (length + 3) & ~3 or 4


def attribute(type_: int, value: bytes) -> bytes:
    return _HEAD.pack(len(value) + 4, type_) + value + bytes(-len(value) % 4)
