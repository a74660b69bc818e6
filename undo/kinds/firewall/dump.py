"""Reads nf_tables as the kernel holds it. No program's text or JSON can say all of that.

The numbers are attribute types from the kernel's nf_tables.h.
"""

import errno
import json
from collections.abc import Callable, Iterator
from typing import Any

from hostundo.undo.kinds.firewall import ipsets, netlink
from hostundo.undo.kinds.firewall.expressions import expression, protocol, renamed, split_state
from hostundo.undo.kinds.firewall.model import CHAIN, Item, Part, Table, Tables, short_digest
from hostundo.undo.kinds.firewall.netlink import Attributes, number, only, pack, pack_list, parse
from hostundo.undo.system.netlink import each, text

_TABLE_OWNED, _INTERVAL_END = 0x2, 0x1
_SET_ANONYMOUS, _SET_INTERVAL, _SET_MOVING = 0x1, 0x4, 0x30


def is_owned(header: Attributes) -> bool:
    """Whether a table belongs to a running program, so that nobody else can change it."""
    return bool(number(header.get(2)) & _TABLE_OWNED)


def tables(netfilter: netlink.Netfilter, choose: Callable[[str], bool]) -> Tables:
    return {
        name: _Reader(netfilter, netlink.FAMILIES[name.split()[0]], header).table()
        for name, header in netfilter.tables().items()
        if choose(name) and not is_owned(header)
    }


class _Reader:
    def __init__(self, netfilter: netlink.Netfilter, family: int, header: Attributes) -> None:
        self.netfilter, self.family, self.header = netfilter, family, header
        self.rules: dict[str, list[Attributes]] = {}
        # Anonymous sets and chains are saved inside their rule, since their names mean nothing.
        self.anonymous_sets: dict[str, Part] = {}
        self.anonymous_chains: set[str] = set()

    def table(self) -> Table:
        parts = {}
        for found in self._listed(netlink.OBJECT):
            type_ = {1: "counter", 2: "quota"}.get(number(found[3]), f"object-{number(found[3])}")
            found[4], stateless = split_state(type_, found[4])
            data = pack(only(found, 3, 4, 8)).hex()
            parts[f"{type_} {text(found[2])}"] = Part(stateless.hex(), data, [], [])
        for found in self._listed(netlink.FLOWTABLE):
            hook = parse(found[3])
            data = pack({**only(found, 7), 3: pack(only(hook, 1, 2))}).hex()
            parts[f"flowtable {text(found[2])}"] = Part(data, data, [], _devices(hook.get(3, b"")))
        for found in self._listed(netlink.SET):
            if number(found.get(3)) & _SET_ANONYMOUS:
                self.anonymous_sets[text(found[2])] = self._set(found)
            else:
                parts[f"set {text(found[2])}"] = self._set(found)
        chains = {text(found[3]): found for found in self._listed(netlink.CHAIN)}
        self.anonymous_chains = {n for n in chains if number(chains[n].get(10)) & netlink.ANONYMOUS}
        for found in self._listed(netlink.RULE):
            self.rules.setdefault(text(found[2]), []).append(found)
        for name, found in chains.items():
            if name not in self.anonymous_chains:
                parts[CHAIN + name] = self._chain(name, found)
        return Table(str(number(self.header.get(2))), pack(only(self.header, 2, 6)).hex(), parts)

    def _listed(self, what: int) -> list[Attributes]:
        name = self.header[1]
        try:
            listed = self.netfilter.dump(what, self.family, {1: name})
        except OSError as error:
            if what != netlink.FLOWTABLE or error.errno != errno.EINVAL:  # it has no flowtables
                raise
            return []
        return [found for _, found in listed if found[1] == name]

    def _chain(self, name: str, found: Attributes) -> Part:
        hook, policy = parse(found.get(4, b"")), ""
        devices = _devices(hook[4]) if 4 in hook else [text(hook[3])] if 3 in hook else []
        if hook:
            found[4], policy = pack(only(hook, 1, 2)), "accept" if number(found[5]) else "drop"
        key, data = pack(only(found, 4, 7)), pack(only(found, 4, 7, 8, 10, 12))
        return Part(key.hex(), data.hex(), self._rules(name), devices, policy)

    def _rules(self, chain: str) -> list[Item]:
        return [self._rule(found) for found in self.rules.get(chain, ())]

    def _rule(self, found: Attributes) -> Item:
        expressions = [expression(dumped) for _, dumped in each(found.get(4, b""))]
        inside: dict[str, Any] = {}
        keys: dict[tuple[str, str], str] = {}
        jumps = []
        for reference in (to for one in expressions for to in one.references):
            type_, name = reference
            if type_ == "ipset":
                inside[f"ipset {name}"] = ipsets.name_of(name)
                meaning = inside[f"ipset {name}"]
            elif type_ == "set" and name in self.anonymous_sets:
                part = inside[f"set {name}"] = self.anonymous_sets[name]
                jumps += [target for item in part.items for target in item.jumps]
                meaning = [part.key, [] if part.moving else sorted(i.key for i in part.items)]
            elif type_ == "chain" and name in self.anonymous_chains:
                rules = inside[f"chain {name}"] = self._rules(name)
                jumps += [target for item in rules for target in item.jumps]
                meaning = [item.key for item in rules]
            else:
                jumps += [name] if type_ == "chain" else []
                continue
            keys[reference] = json.dumps(meaning)
        stateless = [
            renamed(one.stateless, lambda reference: "0" if reference in keys else reference[1])
            if keys and one.references
            else one.stateless
            for one in expressions
        ]
        data = {4: pack_list([one.data for one in expressions]), **only(found, 7)}
        if compat := protocol(self.family, expressions):
            data[5] = compat
        key = b"".join([*stateless, found.get(7, b""), *(k.encode() for k in keys.values())])
        return Item(short_digest(key), [pack(data).hex(), inside], jumps)

    def _set(self, found: Attributes) -> Part:
        selector = {1: self.header[1], 2: found[2]}
        pieces = self.netfilter.dump(netlink.ELEMENTS, self.family, selector)
        elements = [parse(one) for _, piece in pieces for _, one in each(piece.get(3, b""))]
        flags = number(found.get(3))
        data = pack(only(found, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 17, 18))
        key = pack(only(found, 3, 4, 5, 6, 7, 11, 15))
        items = list(_elements(elements, ranges=bool(flags & _SET_INTERVAL)))
        return Part(key.hex(), data.hex(), items, [], moving=bool(flags & _SET_MOVING))


def _devices(data: bytes) -> list[str]:
    return sorted(text(name) + ("*" if type_ == 2 else "") for type_, name in each(data))


def _elements(elements: list[Attributes], *, ranges: bool) -> Iterator[Item]:
    """An item's data is where it starts, where it ends, and the kernel's one or two elements."""

    def is_end(element: Attributes) -> bool:
        return bool(number(element.get(3)) & _INTERVAL_END)

    groups: list[list[Attributes]] = []
    for element in sorted(elements, key=lambda e: (e.get(1, b""), not is_end(e))):
        if is_end(element) and groups and len(groups[-1]) == 1 and 1 in groups[-1][0]:
            groups[-1].append(only(element, 1, 3))
        else:
            groups.append([element])
    for group in groups:
        first = group[0]
        stateless = pack(only(first, 1, 2, 3, 6, 9, 10))
        attached = [first[7]] if 7 in first else [one for _, one in each(first.get(11, b""))]
        if attached:
            stateless += b"".join(expression(one).stateless for one in attached)
            usable = [expression(one).data for one in attached]
            first.update({7: usable[0]} if 7 in first else {11: pack_list(usable)})
        start = end = (first.get(1, b"") + first.get(10, b"")).hex()
        if is_end(first):
            start = end = "-"  # nft marks the gap before the first range
        elif ranges and start and 10 not in first:
            end = group[1][1].hex() if len(group) == 2 else "~"
        verdict = parse(parse(first.get(2, b"")).get(2, b""))
        data = [start, end, [pack(element).hex() for element in group]]
        jumps = [text(verdict[2])] if 2 in verdict else []
        yield Item(short_digest(stateless + end.encode()), data, jumps)
