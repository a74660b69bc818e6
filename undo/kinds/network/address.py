"""An IP address on a link."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_interface

from hostundo.undo.kinds.network import addresses
from hostundo.undo.kinds.network.attributes import IP
from hostundo.undo.kinds.network.base import NetworkKind
from hostundo.undo.model import Description, HostundoError, Key, Stage, State, Step
from hostundo.undo.model.protocols import Rescues
from hostundo.undo.store import rescue
from hostundo.undo.system import disk

_ABSENT = {"exists": False}


class Address(NetworkKind, Rescues):
    """The id is `LINK ADDRESS/LENGTH`. Wanted: `exists`."""

    def identify(self, name: str) -> str:
        link, address = name.split()
        parsed = ip_interface(address)
        return f"{link} {IP.unpack(parsed.ip.packed)}/{parsed.network.prefixlen}"

    def present(self) -> Iterable[str]:
        found = addresses.every()
        automatic = [n for n in found if " fe80:" in n and n.endswith("/64")]
        return [name for name in found if not found[name]["leased"] and name not in automatic]

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        found = addresses.every()
        return {name: found.get(name, _ABSENT) for name in names}

    def same(self, one: State, other: State) -> bool:
        return bool(one["exists"] == other["exists"])

    def resolve(self, step: Step, wanted: State) -> State:
        if step.found["exists"]:
            return step.found
        address = ip_interface(step.id.split()[1])
        if address.version == 6:  # else nothing could bind to it for the first second or two
            return {"exists": True, "scope": 0, "flags": addresses.NO_DAD}
        return {"exists": True, "scope": 254 if address.is_loopback else 0, "flags": 0}

    def restore(self, step: Step, recorded: State) -> State:
        return recorded if self.link_to_be(step.id.split()[0])["exists"] else _ABSENT

    def links_of(self, step: Step) -> Iterable[str]:
        return step.id.split()[:1]

    def check(self, step: Step) -> None:
        link, address = step.id.split()
        exists = self.require_link(link) and link in dict(socket.if_nameindex()).values()
        if ":" in address:
            name = f"net.ipv6.conf.{link.replace('.', '/') if exists else 'default'}.disable_ipv6"
            planned = self.context.steps.get(Key("sysctl", name))
            setting = planned.target if planned else self.context.reader("sysctl").read(name)
            if setting.get("value") != "0":
                fix = f"drop the address, or set `{name}: 0`"
                raise HostundoError(f"IPv6 is off on {link}", code="no-ipv6", fix=fix)

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        found = addresses.every()
        adding = stage is Stage.LIVE
        due = [s for s in steps if s.target["exists"] == adding and (s.id in found) != adding]
        # Secondary addresses come after their primary, and go before it.
        due.sort(key=lambda step: bool(found.get(step.id, step.target).get("secondary")) == adding)
        for step in due:
            with step.trying():
                if adding:
                    addresses.change("add", step.id, step.target)
                else:
                    self._delete(step.id)

    def _delete(self, name: str) -> None:
        link, address = name.split()
        found = addresses.every(link)
        network = ip_interface(address).network
        secondaries = [
            other.split()[1]
            for other in found
            if found[other]["secondary"] and ip_interface(other.split()[1]).network == network
        ]
        paths = (f"/proc/sys/net/ipv4/conf/{one}/promote_secondaries" for one in (link, "all"))
        is_their_primary = secondaries and address not in secondaries
        if is_their_primary and all(disk.read(path) == b"0\n" for path in paths):
            raise HostundoError(
                f"the kernel would delete {', '.join(secondaries)} with it",
                fix=f"run `sysctl net/ipv4/conf/{link}/promote_secondaries=1`, then try again",
            )
        if name in found:
            addresses.change("del", name, found[name])

    def rescue(self, step: Step) -> str | None:
        return rescue.keep_state(step)

    def describe(self, step: Step) -> Description | None:
        action = "create" if step.target["exists"] else "delete"
        return Description(action) if step.differs else None
