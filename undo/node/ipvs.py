"""The virtual services that kube-proxy makes in IPVS mode. One that stays swallows its port."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from ipaddress import ip_address
from typing import Any, NamedTuple

from hostundo.undo.node.claims import Claim
from hostundo.undo.node.filtering import IpSets
from hostundo.undo.node.named import Named
from hostundo.undo.node.networks import Address, Networks, node_networks
from hostundo.undo.system import iproute
from hostundo.undo.system.kernel import kernel_lines

_PROTOCOLS = {"TCP": 6, "UDP": 17, "SCTP": 132}
_SETS = ("NODE-PORT", "EXTERNAL-IP", "LOAD-BALANCER")


class Service(NamedTuple):
    protocol: str
    address: Address
    port: int
    servers: list[Address]


class VirtualServices(Named):
    """A service has no name, so it is the node's by what it serves.

    That is an address of the node's links, a port in kube-proxy's sets, or nothing but pods.
    """

    sorts = ("link",)
    noun = "ipvs"
    field = "ipvs"

    def listing(self) -> Mapping[str, Any]:
        """The file is there only while the module is loaded, so reading it loads nothing."""
        services: dict[str, Service] = {}
        servers: list[Address] = []
        for word, place, *_ in (line.split() for line in kernel_lines("/proc/net/ip_vs")[3:]):
            if word == "->":
                servers.append(_endpoint(place)[0])
                continue
            servers = []
            if word in _PROTOCOLS:  # kube-proxy makes none that goes by a firewall mark
                address, port = _endpoint(place)
                shown = f"[{address}]" if address.version == 6 else address
                services[f"{word.lower()} {shown}:{port}"] = Service(word, address, port, servers)
        return services

    @cached_property
    def _networks(self) -> Networks:
        return node_networks(self.context, self.going)

    @cached_property
    def _endpoints(self) -> set[tuple[str, Address | None, int]]:
        """What kube-proxy's sets say that it serves. A node port is on any address."""
        sets = IpSets(self.context, self.going)
        return {
            (protocol, ip_address(address) if address else None, port)
            for name in (sets.node_objects() if sets.claims else ())
            if any(word in name for word in _SETS)
            for address, port in sets.endpoints(name)
            for protocol in [word for word in _PROTOCOLS if word in name] or _PROTOCOLS
        }

    def records(self) -> dict[Claim, dict[str, Any]]:
        """Note the services that exist when the first claim is made, since those are spared."""
        earlier = [claim.record.get(self.field, []) for claim in self.logged]
        there = earlier[0] if earlier else list(self.listing())
        return {claim: {self.field: there} for claim in self.claims}

    def select(self) -> dict[str, Claim]:
        blamed = next((c for c in self.claims if c.name.endswith(" dummy")), self.claims[0])
        return dict.fromkeys(self._select([blamed]), blamed)

    def matches(self, claim: Claim, name: str) -> bool:
        protocol, address, port, servers = self.things[name]
        only_pods = servers and all(server in self._networks for server in servers)
        if address in self._networks or only_pods:
            return True
        return not self._endpoints.isdisjoint([(protocol, None, port), (protocol, address, port)])

    def delete(self, names: Sequence[str]) -> None:
        if not names:
            return
        import pyroute2

        with iproute.os_errors(), closing(pyroute2.IPVS()) as ipvs:
            for name in names:
                protocol, address, port, _ = self.things[name]
                key = {"addr": str(address), "port": port, "protocol": _PROTOCOLS[protocol]}
                with self.deleting(name), iproute.os_errors():
                    ipvs.service("del", service=pyroute2.IPVSService(**key))


def _endpoint(text: str) -> tuple[Address, int]:
    """Such as `0A600001:01BB`, or `[fd00:0000:...]:01BB`."""
    address, _, port = text.rpartition(":")
    return ip_address(address[1:-1] if "[" in address else bytes.fromhex(address)), int(port, 16)
