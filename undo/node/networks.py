"""The addresses that belong to the node: its pods' networks, and its services."""

import socket
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Union

from hostundo.undo.kinds.network import addresses, attributes, routes
from hostundo.undo.model import Context
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.routing import Links, Routing

Address = Union[IPv4Address, IPv6Address]
_WIDEST = 8  # a wider route is a way out, and not a network of the node's


class Networks:
    """Answers `address in networks`, quickly even for thousands of them."""

    def __init__(self, networks: Iterable[str]) -> None:
        self._prefixes: dict[tuple[int, int], set[int]] = {}
        for network in map(ip_network, networks):
            if network.prefixlen >= _WIDEST and not (network.is_link_local or network.is_multicast):
                shift = network.max_prefixlen - network.prefixlen
                prefixes = self._prefixes.setdefault((network.version, shift), set())
                prefixes.add(int(network.network_address) >> shift)

    def __contains__(self, address: Address) -> bool:
        return any(
            version == address.version and int(address) >> shift in prefixes
            for (version, shift), prefixes in self._prefixes.items()
        )


def node_networks(context: Context, claims: Sequence[Claim]) -> Networks:
    """Where the node's routes lead, and those of its links. A link's own addresses have routes."""
    links, routing = Links(context, claims), Routing(context, claims)
    names = links.node_objects() if links.claims else {}
    indexes = {index for index, name in socket.if_nameindex() if name in names}
    found: list[str] = []
    for family in attributes.FAMILIES if indexes else ():
        found += routes.listing(family, keep=lambda reply: routes.link_of(reply) in indexes)
    for name in routing.node_objects() if routing.claims else ():
        found += [routing.things[name][2][0]] if name.startswith("route ") else []
    # kube-proxy puts a load balancer's address on its link, and that may be the host's own.
    hosts = (name.split() for name in (addresses.every() if found else ()))
    own = {address.partition("/")[0] for link, address in hosts if link not in names}
    networks = (routes.parse(name)["to"] for name in found)
    return Networks(to for to in networks if to.partition("/")[0] not in own)
