"""The `network` section."""

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address, ip_interface
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import Model, matching, optional
from hostundo.undo.kinds.network.attributes import IP
from hostundo.undo.kinds.network.routes import MAIN, route_id
from hostundo.undo.kinds.network.rules import rule_id
from hostundo.undo.model import Change, State

_ALL_BITS = 0xFFFFFFFF
_TABLES = {"main": MAIN, "default": 253, "local": 255}
# The fields that each kind of link needs, and those that it also takes.
_KIND_FIELDS = {
    "macvlan": ({"parent"}, {"mode"}),
    "vlan": ({"parent", "id"}, set()),
    "vxlan": ({"id"}, {"parent", "local", "remote", "port", "learning"}),
}


def _ip(text: str) -> str:
    if "%" in text:
        raise ValueError(f"{text!r} names a link; give the address alone")
    return str(IP.unpack(ip_address(text).packed))  # spelled as the host will spell it


def _with_length(text: str) -> str:
    if "/" not in text:
        example = f"{text}/{ip_address(text).max_prefixlen}"
        raise ValueError(f"{text!r} has no prefix length; write it as in {example}")
    return f"{_ip(text.partition('/')[0])}/{ip_interface(text).network.prefixlen}"


def _prefix(text: str) -> str:
    address = ip_interface(text)
    if address.ip != address.network.network_address:
        raise ValueError(f"{text!r} has host bits set; the network is {address.network}")
    return _with_length(str(address))


def _table(value: object) -> object:
    if isinstance(value, str) and not value.isdigit() and value not in _TABLES:
        raise ValueError(f"{value!r} is not a table; give its number, or main, default or local")
    return _TABLES.get(value, value) if isinstance(value, str) else value


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return int(value, 16) if isinstance(value, str) and value.startswith("0x") else value


LinkName = Annotated[
    str, matching(r"(?a)\w[\w.-]{0,14}", "a link name: up to 15 letters, digits, dots, - and _")
]
Ip = Annotated[str, AfterValidator(_ip)]
Prefix = Annotated[str, AfterValidator(_prefix)]
Number = Annotated[int, Field(ge=0, le=_ALL_BITS), BeforeValidator(_not_a_switch)]
Table = Annotated[
    Number, Field(ge=1), BeforeValidator(_table), WithJsonSchema({"type": ["integer", "string"]})
]
Mtu = Annotated[int, Field(ge=68, le=65536)]
LinkKind = Literal["bridge", "dummy", "macvlan", "vlan", "vxlan"]


def _family(*addresses: str | None) -> str | None:
    families = {"ipv6" if ":" in one else "ipv4" for one in addresses if one and one != "default"}
    if len(families) > 1:
        raise ValueError("it mixes IPv4 and IPv6 addresses")
    return next(iter(families), None)


class Link(Model):
    kind: LinkKind | None = optional("Make a link of this kind. Without it, the host must have it.")
    up: bool | None = optional("A link that hostundo makes starts up.")
    mtu: Mtu | None = optional("In bytes.")
    master: LinkName | None = optional("The bridge that it joins.")
    addresses: list[Annotated[str, AfterValidator(_with_length)]] = optional(
        "Each with its prefix length. Other addresses stay.", default=[]
    )
    parent: LinkName | None = optional("vlan, macvlan, vxlan: the link that carries it.")
    id: Annotated[Number, Field(lt=1 << 24)] | None = optional(
        "vlan: the tag. vxlan: the network identifier."
    )
    local: Ip | None = optional("vxlan: the source address.")
    remote: Ip | None = optional("vxlan: the peer or multicast group.")
    port: int = optional("vxlan: the UDP port.", default=4789, ge=1, le=65535)
    learning: bool = optional("vxlan: learn peers from their packets.", default=True)
    mode: Literal["bridge", "private", "vepa", "passthru"] = optional(
        "macvlan: how it reaches its siblings.", default="bridge"
    )

    @model_validator(mode="after")
    def _suits_its_kind(self) -> "Link":
        needs, takes = _KIND_FIELDS.get(self.kind or "", (set(), set()))
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if missing := sorted(needs - given):
            raise ValueError(f"a {self.kind} link needs {' and '.join(missing)}")
        if extra := sorted(given - needs - takes - {"kind", "up", "mtu", "master", "addresses"}):
            what = f"a {self.kind} link" if self.kind else "a link with no kind"
            raise ValueError(f"{what} does not take {' or '.join(extra)}")
        if self.kind == "vlan" and (self.id or 0) > 4094:
            raise ValueError("a vlan id is at most 4094")
        _family(self.local, self.remote)
        return self

    def wanted(self) -> State:
        wanted = self.model_dump(include={"up", "mtu", "master"}, exclude_none=True)
        if not self.kind:
            return wanted
        needs, takes = _KIND_FIELDS.get(self.kind, (set(), set()))
        settings = self.model_dump(include=(needs | takes) - {"parent"}, exclude_none=True)
        if _family(self.local, self.remote) == "ipv6":
            settings.update({f"{e}6": settings.pop(e) for e in {"local", "remote"} & set(settings)})
        if self.kind == "vxlan":
            settings["external"] = False
        return {"kind": self.kind, "parent": self.parent, "settings": settings, "up": True} | wanted


class Route(Model):
    to: Annotated[str, AfterValidator(lambda to: to if to == "default" else _prefix(to))] = Field(
        description="A network, or `default`, which is IPv4 unless `via` or `source` is IPv6."
    )
    via: Ip | None = optional("The gateway.")
    dev: LinkName | None = optional("The link to send on.")
    type: Literal["unicast", "local", "blackhole", "unreachable", "prohibit", "throw"] = optional(
        "As in ip-route(8).", default="unicast"
    )
    table: Table = optional("A number, or main, default or local.", default=MAIN)
    metric: Number = optional("Lower wins. For IPv6, 0 means 1024.", default=0)
    source: Ip | None = optional("The source address to prefer.")
    onlink: bool = optional("Take the gateway to be on `dev`.", default=False)
    mtu: Annotated[Mtu, Field(le=65520)] | None = optional("In bytes.")

    @model_validator(mode="after")
    def _leads_somewhere(self) -> "Route":
        _family(self.to, self.via, self.source)
        if self.type == "unicast" and not (self.via or self.dev):
            raise ValueError("a route needs via or dev")
        if self.type != "unicast" and (self.via or (self.dev and self.type != "local")):
            raise ValueError(f"a {self.type} route has no {'via' if self.via else 'dev'}")
        if self.onlink and not self.via:
            raise ValueError("onlink is about a gateway, so it needs via")
        link_local = (self.via or "").startswith("fe80:")
        if not self.dev and (self.onlink or link_local or self.type == "local"):
            raise ValueError("an onlink, link-local or local route needs dev")
        return self

    def change(self) -> Change:
        six = _family(self.to, self.via, self.source) == "ipv6"
        to = ("::/0" if six else "0.0.0.0/0") if self.to == "default" else self.to
        path = self.model_dump(include={"via", "dev", "source", "onlink"}, exclude_defaults=True)
        path |= {"type": self.type} | ({"metrics": {"mtu": self.mtu}} if self.mtu else {})
        metric = self.metric or (1024 if six else 0)
        return Change("route", route_id(to, self.table, metric), {"path": path})


class Rule(Model):
    priority: Number = Field(description="Lower goes first. The main table is at 32766.")
    family: Literal["ipv4", "ipv6"] | None = optional(
        "By default that of `from` and `to`, or else ipv4."
    )
    source: Prefix | None = optional("Source network.", alias="from")
    to: Prefix | None = optional("Destination network.")
    iif: LinkName | None = optional("The link that it came in on.")
    oif: LinkName | None = optional("The link that its socket is bound to.")
    fwmark: Number | None = optional("The firewall mark.")
    fwmask: Annotated[Number, Field(ge=1)] = optional(
        "The bits of the mark to compare.", default=_ALL_BITS
    )
    invert: bool = optional("Match what the selectors do not.", default=False)
    table: Table | None = optional("The table to look in.")
    action: Literal["blackhole", "unreachable", "prohibit"] | None = optional(
        "What to do, in place of `table`."
    )
    suppress_prefixlength: Annotated[int, Field(ge=0, le=128)] | None = optional(
        "Ignore routes with a prefix this short or shorter."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> "Rule":
        if (self.table is None) == (self.action is None):
            raise ValueError("a rule needs either table or action")
        if self.family and _family(self.source, self.to) not in (None, self.family):
            raise ValueError(f"its addresses are not {self.family}")
        if self.fwmark is None and self.fwmask != _ALL_BITS:
            raise ValueError("fwmask needs fwmark")
        _family(self.source, self.to)
        return self

    def change(self) -> Change:
        rule = self.model_dump(by_alias=True, exclude={"family", "invert"})
        rule |= {end: None for end in ("from", "to") if (rule[end] or "").endswith("/0")}
        rule |= {"not": int(self.invert), "fwmark": self.fwmark or None}
        rule["fwmask"] = None if self.fwmark is None else self.fwmask
        family = self.family or _family(self.source, self.to) or "ipv4"
        return Change("rule", rule_id(family, rule), {"exists": True})


class Network(Model):
    links: dict[LinkName, Link] = optional("By name.", default={})
    routes: list[Route] = optional(
        "One replaces a route of the same `to`, `table` and `metric`.", default=[]
    )
    rules: list[Rule] = optional("Policy routing rules.", default=[])


def link_changes(name: str, link: Link) -> Iterator[Change]:
    if wanted := link.wanted():
        yield Change("link", name, wanted)
    for address in link.addresses:
        yield Change("address", f"{name} {address}", {"exists": True})


@section("network", Network)
def expand(wanted: Network, expansion: Expansion) -> Iterator[Change]:
    """Links, addresses, routes and policy rules, set now and at every boot."""
    for name, link in wanted.links.items():
        yield from link_changes(name, link)
    yield from (route.change() for route in wanted.routes)
    yield from (rule.change() for rule in wanted.rules)


@host_operation
def network(
    links: Mapping[str, Mapping[str, Any]] | None = None,
    routes: Sequence[Mapping[str, Any]] = (),
    rules: Sequence[Mapping[str, Any]] = (),
    owner: str = OWNER,
) -> Commands:
    """Set up networking: `network(routes=[{"to": "10.8.0.0/16", "via": "192.0.2.1"}])`."""
    wanted = {"links": links or {}, "routes": list(routes), "rules": list(rules)}
    yield from add({"network": wanted}, owner)
