"""Parses the counters and references in a rule's expressions. The rest is kept as dumped.

The numbers are attribute types from the kernel's nf_tables.h and nf_tables_compat.h.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from hostundo.undo.kinds.firewall.netlink import FAMILIES, from_number, number, only, pack, parse
from hostundo.undo.system.netlink import from_text, text

_SET_NAME_ATTRIBUTE = {"lookup": 1, "dynset": 1, "objref": 4}
_QUOTA_DEPLETED, _NO_IPSET = 2, 0xFFFF

Reference = tuple[str, str]  # "set" or "chain" and a name, or "ipset" and an index


class Expression(NamedTuple):
    name: str
    data: bytes  # in a form that the kernel takes back
    stateless: bytes
    references: list[Reference]


@lru_cache(maxsize=4096)
def expression(dumped: bytes) -> Expression:
    outer = parse(dumped)
    name = text(outer[1])
    data, stateless = split_state(name, outer.get(2, b""))
    whole, references = pack({**outer, 2: data}) if data else dumped, []

    def note(reference: Reference) -> str:
        references.append(reference)
        return reference[1]

    renamed(whole, note)
    return Expression(name, whole, pack({1: outer[1], 2: stateless}), references)


def split_state(name: str, data: bytes) -> tuple[bytes, bytes]:
    """An expression's data twice: as the kernel accepts it, and without what traffic changes."""
    if name in ("counter", "last"):
        return data, b""
    if name == "quota":
        fields = parse(data)
        fields[2] = from_number(number(fields[2]) & ~_QUOTA_DEPLETED)
        return pack(fields), pack(only(fields, 1, 2))
    if name == "dynset":  # a timeout of 0 is dumped, but refused for a set without timeouts
        data = pack({t: value for t, value in parse(data).items() if t != 6 or number(value)})
    return data, data


def renamed(data: bytes, rename: Callable[[Reference], str]) -> bytes:
    """The expression with each set, chain and ipset that it refers to replaced."""
    outer = parse(data)
    name = text(outer[1])
    if name not in ("immediate", "match", "target", *_SET_NAME_ATTRIBUTE):
        return data
    fields = parse(outer[2])
    if name == "immediate":
        verdict = parse(parse(fields[2]).get(2, b""))
        if 2 in verdict:
            verdict[2] = from_text(rename(("chain", text(verdict[2]))))
            fields[2] = pack({2: pack(verdict)})
    elif name in _SET_NAME_ATTRIBUTE:
        if (type_ := _SET_NAME_ATTRIBUTE[name]) in fields:
            fields[type_] = from_text(rename(("set", text(fields[type_]))))
    elif text(fields[1]) in ("set", "SET"):
        info = bytearray(fields[3])
        for at in _ipset_offsets(name, number(fields[2])):
            if (index := int.from_bytes(info[at : at + 2], sys.byteorder)) != _NO_IPSET:
                info[at : at + 2] = int(rename(("ipset", str(index)))).to_bytes(2, sys.byteorder)
        fields[3] = bytes(info)
    return pack({**outer, 2: pack(fields)})


def _ipset_offsets(name: str, revision: int) -> tuple[int, ...]:
    return (0,) if name == "match" else {0: (0, 32), 1: (0, 4), 2: (0, 4)}.get(revision, (0, 4, 8))


def protocol(family: int, expressions: Sequence[Expression]) -> bytes | None:
    """The rule's `-p`. Extensions of iptables check it as they load, and dumps leave it out."""
    if any(found.name in ("match", "target") for found in expressions):
        for load, compare in zip(expressions, expressions[1:]):
            if compare.name == "cmp" and _loads_protocol(family, load.data):
                fields = parse(parse(compare.data)[2])
                value = int.from_bytes(parse(fields[3])[1], sys.byteorder)
                return pack({1: from_number(value), 2: from_number(2 if number(fields[2]) else 0)})
    return None


@lru_cache(maxsize=256)
def _loads_protocol(family: int, data: bytes) -> bool:
    outer = parse(data)
    fields = parse(outer.get(2, b""))
    bridge = family == FAMILIES["bridge"]
    if text(outer[1]) == "meta":
        return number(fields[2]) == (1 if bridge else 16)  # protocol, l4proto
    place = (0, 12, 2) if bridge else (1, 9 if family == FAMILIES["ip"] else 6, 1)
    return text(outer[1]) == "payload" and tuple(number(fields[t]) for t in (2, 3, 4)) == place
