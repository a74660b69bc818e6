"""The node's links, routes and policy rules, and its names for route tables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_network
from typing import Any

from hostundo.undo.kinds.files.reading import read_path
from hostundo.undo.kinds.files.staging import Write
from hostundo.undo.kinds.files.writing import write_paths
from hostundo.undo.kinds.network import attributes, links, routes, rules
from hostundo.undo.model import Context, Entry, HostundoError, Key, State, Step
from hostundo.undo.node.claims import Claim, logged, of_sort
from hostundo.undo.node.named import Named, unique
from hostundo.undo.node.sparing import spare
from hostundo.undo.store.contents import digest
from hostundo.undo.system import disk, iproute
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.programs import encode

TABLE_NAMES = "/etc/iproute2/rt_tables"
# Their modules make these, and they cannot be deleted.
_PERMANENT = ("tunl0", "ip6tnl0", "gre0")
_FLANNEL = "/run/flannel"


class Links(Named):
    sorts = ("link",)
    noun = "link"

    def listing(self) -> Mapping[str, Any]:
        iproute.require()
        return {name: link for name, link in links.every().items() if name not in _PERMANENT}

    def matches(self, claim: Claim, name: str) -> bool:
        pattern, kind = claim.name.split()
        return fnmatchcase(name, pattern) and self.things[name]["kind"] == kind

    def is_wanted(self, name: str) -> bool:
        entry = self.context.entries.get(Key("link", name))
        return bool(entry and entry.original and not entry.original["exists"])

    def delete_one(self, name: str) -> None:
        links.delete(name)


class Routing(Named):
    """Rules, routes and table names, each listed as its table, protocol and how to delete it."""

    sorts = ("route-table", "route-protocol")
    noun = "routing"

    def listing(self) -> Mapping[str, Any]:
        iproute.require()
        found: dict[str, tuple[int, int | None, Any]] = {}
        for family in attributes.FAMILIES:
            # Rules come first, so that none is left looking up an empty table.
            for name, owner in rules.every(family):
                if table := re.search(r" table (\d+)", name):
                    found[unique(f"rule {name}", found)] = (int(table[1]), None, (name, owner))
            for name, paths in routes.listing(family, keep=self._may_match).items():
                for path in paths:
                    way = "".join(f" {key} {path[key]}" for key in ("via", "dev") if key in path)
                    protocol = attributes.value_of(routes.PROTOCOLS, path["protocol"])
                    thing = (int(routes.parse(name)["table"]), protocol, (name, path))
                    found[unique(f"route {name}{way}", found)] = thing
        for line in disk.read_text(TABLE_NAMES).splitlines():
            if (number := _number_in(line)) is not None:
                found[f"name {' '.join(line.split())}"] = (number, None, None)
        return found

    def _may_match(self, reply: bytes) -> bool:
        """A quick test of an undecoded route, so that a large main table is never decoded."""
        table, protocol = routes.table_of(reply), reply[routes.PROTOCOL_AT]
        return any(_covers(claim, table, protocol) for claim in self.claims)

    def matches(self, claim: Claim, name: str) -> bool:
        return _covers(claim, *self.things[name][:2])

    def select(self) -> dict[str, Claim]:
        selected = super().select()
        tables = self._tables_of_tunnels() if selected else ()
        theirs = {
            name: f"table {table} stays: a WireGuard tunnel outside the claim uses it"
            for name, (table, _, how) in self.things.items()
            if how and table in tables
        }
        return spare(selected, theirs)

    def _tables_of_tunnels(self) -> set[int]:
        """wg-quick takes the first free table from 51820, and marks its packets with the number."""
        every_link = Links(self.context, logged(self.context))
        nodes = every_link.node_objects()
        tunnels = {n for n, link in every_link.things.items() if link["kind"] == "wireguard"}
        return {
            table
            for name, (table, _, how) in self.things.items()
            if (name.startswith("rule ") and f" not 1 fwmark {table} " in name)
            or (name.startswith("route ") and how[1].get("dev") in tunnels - nodes.keys())
        }

    def is_wanted(self, name: str) -> bool:
        kind, how = name.partition(" ")[0], self.things[name][2]
        entries = self.context.entries
        if how:
            return Key(kind, how[0]) in entries
        # A line of ours is in the id of its edit, or else the whole file is ours.
        ids = (" ".join(key.id.split()) for key in entries if key.id.startswith(TABLE_NAMES))
        return any(found == TABLE_NAMES or name[5:] in found for found in ids)

    def host_state(self) -> State:
        return {"table_names": read_path(follow_links(TABLE_NAMES))}

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            with self.deleting(name):
                if name.startswith("rule "):
                    rules.delete(*self.things[name][2])
                elif name.startswith("route "):
                    routes.change("del", *self.things[name][2])
        if lines := {name[5:] for name in names if name.startswith("name ")}:
            self._drop_table_names(lines)

    def _drop_table_names(self, unwanted: set[str]) -> None:
        path = follow_links(TABLE_NAMES)
        found, was = read_path(path), of_sort(self.claims, "route-table")[0].record["table_names"]
        lines = disk.read_text(path).splitlines(keepends=True)
        content = encode("".join(line for line in lines if " ".join(line.split()) not in unwanted))
        target = {**found, "content": self.context.contents.hold(content), "size": len(content)}
        del target["mtime"]
        if was.get("content") == digest(content):
            target["mtime"] = was["mtime"]
        elif was["type"] == "absent" and not content.strip():
            target = was
        step = Step(Key("path", path), Entry(), {}, undo=True)
        write_paths([Write(path, found, target, step)], self.context.contents)
        for leftover in step.leftovers:
            raise HostundoError(f"{path}: {leftover['reason']}", fix=leftover["fix"])


class Blackholes(Named):
    """flannel's route to nowhere for the node's own subnet. Only its file tells which that is."""

    sorts = ("volatile",)
    noun = "routing"
    field = "blackholes"

    def __init__(self, context: Context, claims: Sequence[Claim]) -> None:
        super().__init__(context, [claim for claim in claims if claim.name == _FLANNEL])

    def listing(self) -> Mapping[str, Any]:
        iproute.require()

        def is_blackhole(reply: bytes) -> bool:
            return reply[routes.TYPE_AT] == routes.TYPES["blackhole"]

        tables = (routes.listing(f, routes.MAIN, is_blackhole) for f in attributes.FAMILIES)
        return {f"route {name}": (name, paths[0]) for t in tables for name, paths in t.items()}

    def matches(self, claim: Claim, name: str) -> bool:
        if not claim.record:  # it is being claimed, and flannel has yet to choose
            return True
        settings = disk.read_text(f"{_FLANNEL}/subnet.env")
        to = routes.parse(self.things[name][0])["to"]
        subnets = re.findall(r"(?m)^FLANNEL_(?:IPV6_)?SUBNET=([0-9a-f.:]+/\d+)$", settings)
        return claim.name == _FLANNEL and any(str(ip_network(s, False)) == to for s in subnets)

    def is_wanted(self, name: str) -> bool:
        return Key("route", self.things[name][0]) in self.context.entries

    def delete_one(self, name: str) -> None:
        routes.change("del", *self.things[name])


def _covers(claim: Claim, table: int, protocol: int | None) -> bool:
    if claim.sort == "route-protocol":
        return protocol == int(claim.name)
    low, _, high = claim.name.partition("-")
    return int(low) <= table <= int(high or low)


def _number_in(line: str) -> int | None:
    match = re.match(r"\s*(0x[0-9a-fA-F]+|[0-9]+)\s+\S", line)
    return int(match[1], 16 if "x" in match[1] else 10) if match else None
