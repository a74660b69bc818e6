"""A table as plain data, whichever back end holds it.

Tables are named as nft names them, such as "inet office". That covers iptables-nft, whose tables
are "ip filter" and so on. Those of iptables-legacy have LEGACY in front: "legacy ip6 nat".
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from hostundo.undo.store.contents import digest

LEGACY = "legacy "
CHAIN = "chain "


class Item(NamedTuple):
    """A rule of a chain, or an element of a set."""

    key: str  # equal for items that do the same, whatever their counters read
    data: Any  # all that its back end needs to make it again
    jumps: list[str]


class Part(NamedTuple):
    """A chain, set, flowtable or named object."""

    key: str  # its definition
    data: Any
    items: list[Item]
    devices: list[str]
    policy: str = ""  # of a base chain: accept or drop
    moving: bool = False  # dynamic: packets or timeouts change its items
    implied: bool = False  # built in: it exists even if nobody made it


class Table(NamedTuple):
    key: str
    data: Any
    parts: dict[str, Part]  # by type and name, such as "chain input"

    @property
    def chains(self) -> dict[str, Part]:
        return {n[len(CHAIN) :]: part for n, part in self.parts.items() if n.startswith(CHAIN)}

    @property
    def rules(self) -> int:
        return sum(len(chain.items) for chain in self.chains.values())

    @property
    def drops(self) -> list[str]:
        return [name for name, chain in self.chains.items() if chain.policy == "drop"]

    def outline(self, *, moving: bool = False) -> dict[str, Any]:
        """The table's behaviour, for comparing. Dynamic items count only with `moving`."""
        outline: dict[str, Any] = {"": self.key}
        for name, part in self.parts.items():
            if part.items or part.policy == "drop" or not part.implied:
                keys = [item.key for item in part.items if moving or not part.moving]
                keys = keys if name.startswith(CHAIN) else sorted(keys)
                outline[name] = [part.key, part.policy, part.devices, keys]
        return outline

    @property
    def digest(self) -> str:
        return short_digest(json.dumps(self.outline(), sort_keys=True).encode())

    def descends_from(self, earlier: Table) -> bool:
        """Whether this is `earlier`, perhaps edited, and not a new table of the same name."""
        old, new = ({i.key for c in t.chains.values() for i in c.items} for t in (earlier, self))
        return equivalent(self, earlier) or bool(old & new or set(self.drops) & set(earlier.drops))

    def without_chains(self, names: Collection[str]) -> Table:
        """The table with neither these chains nor the rules that jump to them."""
        gone = set(names)
        parts = {
            name: part._replace(items=[i for i in part.items if gone.isdisjoint(i.jumps)])
            for name, part in self.parts.items()
            if not (name.startswith(CHAIN) and name[len(CHAIN) :] in gone)
        }
        return self._replace(parts=parts)


Tables = dict[str, Table]


def short_digest(data: bytes) -> str:
    return digest(data)[:24]


def equivalent(one: Table | None, other: Table | None, *, moving: bool = False) -> bool:
    return (one and one.outline(moving=moving)) == (other and other.outline(moving=moving))


def from_json(key: str, data: Any, parts: dict[str, list[Any]]) -> Table:
    """Rebuild a table from its JSON form."""
    plain = {name: Part(*part) for name, part in parts.items()}
    typed = {n: p._replace(items=[Item(*item) for item in p.items]) for n, p in plain.items()}
    return Table(key, data, typed)
