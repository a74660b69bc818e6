"""Turns a table that was dumped into the messages that make it again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from hostundo.undo.kinds.firewall import ipsets, netlink
from hostundo.undo.kinds.firewall.expressions import Reference, renamed
from hostundo.undo.kinds.firewall.model import Part, Table
from hostundo.undo.kinds.firewall.netlink import Attributes, Message, from_number, pack_list, parse
from hostundo.undo.system.netlink import attribute, each, from_text

_ELEMENT_BYTES = 40_000  # an attribute holds 64 kB


def replace(name: str, table: Table | None) -> list[Message]:
    """The messages that give the table this content, whether or not it exists.

    None deletes the table.
    """
    replay = _Replay(name)
    replay.add(netlink.TABLE, {})
    replay.add(netlink.TABLE + netlink.DELETE, {})
    if table:
        replay.table(table)
    return replay.messages


def _attributes(data: str) -> Attributes:
    return parse(bytes.fromhex(data))


class _Replay:
    def __init__(self, name: str) -> None:
        family, _, bare = name.partition(" ")
        self.family, self.name = netlink.FAMILIES[family], from_text(bare)
        self.messages: list[Message] = []
        self.numbers = count(1)

    def add(self, type_: int, attributes: Attributes) -> None:
        self.messages.append((type_, self.family, {1: self.name, **attributes}))

    def table(self, table: Table) -> None:
        self.add(netlink.TABLE, _attributes(table.data))
        for name, part in table.chains.items():
            self._chain(name, part)
        others = [(label.split(" ", 1), part) for label, part in table.parts.items()]
        # Elements can refer to objects and chains, and rules to anything.
        for (type_, name), part in others:
            fields = {2: from_text(name), **_attributes(part.data)} if type_ != "chain" else {}
            if type_ == "flowtable":
                fields[3] += attribute(3, _devices(part.devices)) if part.devices else b""
                self.add(netlink.FLOWTABLE, fields)
            elif type_ not in ("chain", "set"):
                self.add(netlink.OBJECT, fields)
        for (type_, name), part in others:
            if type_ == "set":
                self._set(name, part.data, part.items)
        for name, part in table.chains.items():
            self._rules(name, part.items)

    def _chain(self, name: str, chain: Part) -> None:
        fields = {3: from_text(name), **_attributes(chain.data)}
        if chain.policy:
            fields[5] = from_number(chain.policy == "accept")
        if len(chain.devices) == 1 and not chain.devices[0].endswith("*"):
            fields[4] += attribute(3, from_text(chain.devices[0]))
        elif chain.devices:
            fields[4] += attribute(4, _devices(chain.devices))
        self.add(netlink.CHAIN, fields)

    def _set(self, name: str, data: str, items: Sequence[Any]) -> None:
        named = {2: from_text(name)}
        self.add(netlink.SET, {**named, **_attributes(data), 10: from_number(next(self.numbers))})
        piece = bytearray()
        for elements in _distinct(items):
            piece += pack_list(map(bytes.fromhex, elements))
            if len(piece) > _ELEMENT_BYTES:
                self.add(netlink.ELEMENTS, {**named, 3: bytes(piece)})
                piece.clear()
        if piece:
            self.add(netlink.ELEMENTS, {**named, 3: bytes(piece)})

    def _rules(self, chain: str, rules: Sequence[Any]) -> None:
        for _, (data, inside), _ in rules:
            fields = _attributes(data)
            if inside:
                fields[4] = self._with_fresh_names(fields[4], inside)
            self.add(netlink.RULE, {2: from_text(chain), **fields})

    def _with_fresh_names(self, expressions: bytes, inside: dict[str, Any]) -> bytes:
        """Make the rule's anonymous sets and chains, and find where its ipsets now are."""
        names: dict[Reference, str] = {}
        for label, saved in inside.items():
            type_, name = label.split(" ", 1)
            if type_ == "ipset":
                fresh = ipsets.index_of(saved)
            elif type_ == "set":  # a meter is an anonymous set that has the user's name
                fresh = f"{name[:5]}{next(self.numbers)}" if name.startswith("__") else name
                self._set(fresh, saved[1], saved[2])
            else:
                fresh = f"__bound{next(self.numbers)}"
                self.add(netlink.CHAIN, {3: from_text(fresh), 10: from_number(netlink.ANONYMOUS)})
                self._rules(fresh, saved)
            names[type_, name] = fresh
        return pack_list(
            renamed(one, lambda reference: names.get(reference, reference[1]))
            for _, one in each(expressions)
        )


def _devices(names: Sequence[str]) -> bytes:
    return b"".join(attribute(2 if n.endswith("*") else 1, from_text(n.rstrip("*"))) for n in names)


def _distinct(items: Sequence[Any]) -> Iterator[list[str]]:
    """A set's elements in order, less any that another covers, as happens after a merge."""
    widest_first = sorted((item[1] for item in items), key=lambda data: data[1], reverse=True)
    reached = None
    for _, end, elements in sorted(widest_first, key=lambda data: data[0]):
        if reached is None or end > reached:
            reached = end
            yield elements
