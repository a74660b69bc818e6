"""The node's iptables chains on both back ends, its nftables tables and its ipsets."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from hostundo.undo.kinds.firewall import iptables, live, netlink, proof
from hostundo.undo.kinds.firewall.model import CHAIN, LEGACY, Item, Table, Tables
from hostundo.undo.model import HostundoError, Key, State
from hostundo.undo.node.claims import Claim, of_sort
from hostundo.undo.node.named import Named
from hostundo.undo.node.sparing import cgroups_outside_pods, spare
from hostundo.undo.snapshot import iptables_twin
from hostundo.undo.system import iproute
from hostundo.undo.system.kernel import is_dormant
from hostundo.undo.system.netlink import each, text

_EXPRESSIONS, _USER_DATA = 4, 7
_CNI, _CNI_ADMIN = "CNI-", "CNI-ADMIN"
_NAMES_ONLY, _SET_IN_USE = 2, 4100


class Chains(Named):
    """Named as `ip nat KUBE-SERVICES`. A rule is named by its chain and its comment."""

    sorts = ("chains", "comments")
    noun = "iptables"

    def listing(self) -> Mapping[str, Any]:
        return self._index(live.read(_is_iptables))

    def _index(self, tables: Tables) -> dict[str, tuple[str, str]]:
        found = {}
        self._tables, self._frame = tables, list(tables)
        for label, table in tables.items():
            for name, chain in table.chains.items():
                if chain.policy:
                    self._frame.append(f"{label} {name}")
                else:
                    found[f"{label} {name}"] = ("chains", name)
                for rule in chain.items if self._reads_comments(name) else ():
                    if comment := _comment(rule):
                        found[f"{label} {name} /* {comment} */"] = ("comments", comment)
        return found

    def _reads_comments(self, chain: str) -> bool:
        prefixes = tuple(claim.name for claim in of_sort(self.claims, "chains"))
        return bool(of_sort(self.claims, "comments")) and not chain.startswith(prefixes)

    def matches(self, claim: Claim, name: str) -> bool:
        sort, text = self.things[name]
        return bool(sort == claim.sort and text.startswith(claim.name))

    def select(self) -> dict[str, Claim]:
        return spare(super().select(), _cni_chains_of_others(self._tables))

    def rules_of_node(self) -> Iterator[Item]:
        doomed = self.node_objects()
        for label, table in self._tables.items():
            for name, chain in table.chains.items():
                yield from chain.items if f"{label} {name}" in doomed else ()

    def host_state(self) -> State:
        return {"frame": self._frame}  # the tables and built-in chains that there are

    def delete_all(self) -> None:
        """Chosen from the very tables that are written back, which nobody else may have changed."""
        live.update(_is_iptables, self._changes)

    def _changes(self, tables: Tables) -> live.Changes:
        self.things = self._index(tables)
        doomed = self.select()
        frame = {name for claim in self.logged for name in claim.record["frame"]}
        changes: dict[str, Table | None] = {}
        for label, table in tables.items():
            rest = table.without_chains([n for n in table.chains if f"{label} {n}" in doomed])
            for name, chain in rest.chains.items():
                place, rules = f"{label} {name}", chain.items
                if self._reads_comments(name):
                    rules = [r for r in rules if f"{place} /* {_comment(r)} */" not in doomed]
                rest.parts[CHAIN + name] = chain._replace(items=rules)
                # iptables-nft makes built-in chains as it needs them, and never removes one.
                if chain.policy == "accept" and not (rules or chain.implied or place in frame):
                    del rest.parts[CHAIN + name]
            if not rest.parts and label not in frame:
                changes[label] = None
            elif rest != table:
                changes[label] = rest
        # The host's own rules are written back with the table, so that must be exact.
        proof.prove({label: table for label, table in changes.items() if table and table.rules})
        return changes


def _is_iptables(table: str) -> bool:
    return bool(iptables_twin(table.removeprefix(LEGACY)))


def _cni_chains_of_others(tables: Tables) -> dict[str, str]:
    """Podman and Nomad run the node's CNI plugins too, so their chains have the same prefix.

    The rule that leads to a container's own chain names that container. All share the rest.
    """
    chains = {f"{label} {n}": c for label, t in tables.items() for n, c in t.chains.items()}
    containers = {
        f"{place.rpartition(' ')[0]} {target}": named[1]
        for place, chain in chains.items()
        for rule in chain.items
        for target in rule.jumps
        if target.startswith(_CNI) and (named := re.search(r' id: "([^"]{12,})"', _comment(rule)))
    }
    cgroups = cgroups_outside_pods() if containers else ""
    running = {container for container in containers.values() if container in cgroups}
    theirs = {}
    for place, chain in chains.items():
        name = place.rpartition(" ")[2]
        if name == _CNI_ADMIN and chain.items:
            theirs[place] = f"{name} stays: its rules are the administrator's"
        elif running and name.startswith(_CNI) and containers.get(place) in (None, *running):
            theirs[place] = f"the {_CNI} chains that containers outside the node use stay"
    return theirs


def _comment(rule: Item) -> str:
    if isinstance(rule.data, str):
        return iptables.comment(rule.data)
    attributes = netlink.parse(bytes.fromhex(rule.data[0]))
    for _, dumped in each(attributes[_EXPRESSIONS]):
        expression = netlink.parse(dumped)
        if text(expression[1]) == "match":
            match_ = netlink.parse(expression[2])
            if text(match_[1]) == "comment":
                return text(match_[3])
    note = attributes.get(_USER_DATA, b"")
    return text(note[2:]) if note[:1] == b"\0" else ""


class NftTables(Named):
    sorts = ("nftables",)
    noun = "nftables"

    def listing(self) -> Mapping[str, Any]:
        return live.nf_tables_names()

    def is_wanted(self, name: str) -> bool:
        return Key("table", name) in self.context.entries

    def delete_one(self, name: str) -> None:
        live.write({name: None})


class IpSets(Named):
    """Over netlink, since pods bring their own `ipset` and the host may have none."""

    sorts = ("ipset",)
    noun = "ipset"

    def listing(self) -> Mapping[str, Any]:
        if is_dormant("ip_set"):
            return {}
        try:
            with self._socket() as link:
                listed = link.list(flags=_NAMES_ONLY)
                return dict.fromkeys(found.get_attr("IPSET_ATTR_SETNAME") for found in listed)
        except OSError as error:
            if error.errno not in (errno.EPROTONOSUPPORT, errno.EINVAL):  # a kernel without ipset
                raise
            return {}

    def endpoints(self, name: str) -> Iterator[tuple[str | None, int]]:
        """The address, if it has one, and the port of each member of a set."""
        with self._socket() as link:
            parts = [part.get_attr("IPSET_ATTR_ADT") for part in link.list(name)]
        for member in (m for part in parts if part for m in part.get_attrs("IPSET_ATTR_DATA")):
            address = member.get_attr("IPSET_ATTR_IP_FROM")
            yield address and address["attrs"][0][1], member.get_attr("IPSET_ATTR_PORT_FROM")

    def delete(self, names: Sequence[str]) -> None:
        # A set that a list of sets holds can only go after that list.
        for name in [*names, *names]:
            with self.deleting(name), self._socket() as link:
                link.destroy(name)

    @contextmanager
    def _socket(self) -> Iterator[Any]:
        import pyroute2

        try:
            with iproute.os_errors(), closing(pyroute2.IPSet()) as link:
                yield link
        except OSError as error:
            if error.errno != _SET_IN_USE:
                raise
            fix = "delete the rule or list that refers to it, then retry"
            raise HostundoError("something outside the claim uses it", fix=fix) from None
