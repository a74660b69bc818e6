"""The node's tracked connections. Each holds its translation long after the rules have gone."""

import errno
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from ipaddress import ip_address
from typing import NamedTuple

from hostundo.undo.kinds.firewall import live, netlink
from hostundo.undo.kinds.network import addresses
from hostundo.undo.model import Context
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.filtering import Chains, NftTables
from hostundo.undo.node.networks import Address, node_networks
from hostundo.undo.system import programs
from hostundo.undo.system.container import in_container
from hostundo.undo.system.kernel import kernel_lines, loaded_modules

_COUNT = "/proc/sys/net/netfilter/nf_conntrack_count"
_CONNTRACK, _GET, _DELETE = 1, 1, 2
_ORIGINAL, _REPLY, _ID, _ZONE = 1, 2, 12, 18
_ADDRESSES = 1
_NESTED = 0x8000


class Flow(NamedTuple):
    source: Address
    destination: Address
    responder: Address  # the destination, as the rules translated it
    family: int
    key: netlink.Attributes


@contextmanager
def flushed(context: Context, claims: Sequence[Claim]) -> Iterator[None]:
    """Wrap the removal of the node's network, by which its flows are recognised.

    Flows are deleted before it, in case of a kill, and again after, since its rules add more.
    """
    tracking = kernel_lines(_COUNT) not in ([], ["0"])
    if not tracking or not any(claim.sort in ("link", "chains", "nftables") for claim in claims):
        yield
        return
    owner = _Owner(context, claims)
    _flush(owner)
    yield
    _flush(owner)


class _Owner:
    """A flow is the node's if it has an address of the node's, or its rules translated it."""

    def __init__(self, context: Context, claims: Sequence[Claim]) -> None:
        self._context, self._claims = context, claims
        self._networks = node_networks(context, claims)
        self._in_rules: dict[Address, bool] = {}

    def is_node(self, flow: Flow) -> bool:
        ends = (flow.source, flow.destination, flow.responder)
        if any(address in self._networks for address in ends):
            return True
        return flow.destination != flow.responder and any(map(self._is_in_rules, ends[1:]))

    def _is_in_rules(self, address: Address) -> bool:
        """The host's own addresses do not count, since others' rules have them too."""
        if address not in self._in_rules:
            written, compiled = self._rules
            named = str(address) in written or address.packed in compiled
            self._in_rules[address] = named and str(address) not in self._local
        return self._in_rules[address]

    @cached_property
    def _local(self) -> set[str]:
        return {name.split()[1].partition("/")[0] for name in addresses.every()}

    @cached_property
    def _rules(self) -> tuple[set[str], bytes]:
        """The addresses in the node's legacy rules, and its other rules as the kernel has them."""
        chains, tables = Chains(self._context, self._claims), NftTables(self._context, self._claims)
        items = list(chains.rules_of_node()) if chains.claims else []
        if names := tables.claims and tables.node_objects():
            found = live.read(names.__contains__).values()
            items += (i for table in found for part in table.parts.values() for i in part.items)
        text = " ".join(str(item.data) for item in items)
        written = re.findall(r"\d+\.\d+\.\d+\.\d+|\b[0-9a-f]+:[0-9a-f]*:[0-9a-f:]+", text)
        compiled = re.findall(r"\b(?:[0-9a-f]{2}){8,}\b", text)
        return set(written), bytes.fromhex("".join(compiled))


def _flush(owner: _Owner) -> None:
    with _modules_put_back(), closing(netlink.Netfilter()) as link:
        try:
            listing = link.each(_CONNTRACK << 8 | _GET, 0, {})
            doomed = [(f.family, f.key) for f in map(_flow, listing) if owner.is_node(f)]
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # the kernel was built without
                raise
            return
        for family, key in doomed:
            with suppress(FileNotFoundError):  # it has ended by itself
                link.change(_CONNTRACK << 8 | _DELETE, family, key)


def _flow(reply: tuple[int, netlink.Attributes]) -> Flow:
    family, attributes = reply
    original, answer = (
        netlink.parse(netlink.parse(attributes[way])[_ADDRESSES]) for way in (_ORIGINAL, _REPLY)
    )
    source, destination = (1, 2) if family == socket.AF_INET else (3, 4)
    ends = map(ip_address, (original[source], original[destination], answer[source]))
    key = {_ORIGINAL | _NESTED: attributes[_ORIGINAL], **netlink.only(attributes, _ID, _ZONE)}
    return Flow(next(ends), next(ends), next(ends), family, key)


@contextmanager
def _modules_put_back() -> Iterator[None]:
    """Asking for the flows makes the kernel load the module that answers."""
    before = set(loaded_modules())
    try:
        yield
    finally:
        for module in ("nf_conntrack_netlink", "nfnetlink"):
            if module not in before and module in loaded_modules() and not in_container():
                programs.run(["rmmod", module], check=False)
