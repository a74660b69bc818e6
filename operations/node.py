"""The `node` section."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import AbsolutePath, Model, UnitName, matching
from hostundo.undo.kinds.firewall.body import FAMILY
from hostundo.undo.model import Change, State
from hostundo.undo.node import products
from hostundo.undo.node.bounds import path_objection, unit_objection
from hostundo.undo.node.claims import PATHS

_BUILT_IN_CHAINS = ("INPUT", "OUTPUT", "FORWARD", "PREROUTING", "POSTROUTING")
_HOST_ROUTE_TABLES = (0, 253, 254, 255)
_HOST_ROUTE_PROTOCOLS = (0, 1, 2, 3, 4, 9, 16)  # the kernel's, `ip`'s, static, RA and DHCP


def _validator(objection: Callable[[Any], str | None]) -> AfterValidator:
    def check(value: Any) -> Any:
        if reason := objection(value):
            raise ValueError(f"{value!r} cannot be claimed: {reason}")
        return value

    return AfterValidator(check)


def _path_objection(path: str) -> str | None:
    return "give a path, not a pattern" if re.search(r"[*?]", path) else path_objection(path)


def _unit_objection(name: str) -> str | None:
    if name.endswith(".slice"):
        return "list it under `slices`"
    if "@." in name or not name.endswith((".service", ".socket", ".timer", ".path")):
        return "only a service, socket, timer or path unit can be, and not a template"
    return unit_objection(name)


def _prefix_objection(prefix: str) -> str | None:
    built_in = any(chain.startswith(prefix) for chain in _BUILT_IN_CHAINS)
    return "it would match a built-in chain" if built_in else None


def _table_objection(table: str) -> str | None:
    shared = table.split()[1] in ("filter", "nat", "mangle", "raw", "security", "firewalld")
    return "the host's own rules live there; use `chain_prefixes`" if shared else None


def _table_range(value: object) -> str:
    match = re.fullmatch(r"(?a)(\d{1,10})(?:-(\d{1,10}))?", str(value))
    if not match or not int(match[1]) <= int(match[2] or match[1]) < 1 << 32:
        raise ValueError(f"{value!r} is not a table number, or a range such as 51820-51899")
    low, high = int(match[1]), int(match[2] or match[1])
    if any(low <= table <= high for table in _HOST_ROUTE_TABLES):
        raise ValueError(f"{value!r} cannot be claimed: tables 0 and 253 to 255 are the host's")
    return f"{low}-{high}" if high > low else str(low)


def _protocol_objection(number: int) -> str | None:
    return "the host's own routes carry it" if number in _HOST_ROUTE_PROTOCOLS else None


_WILD = r"[\w.:*?\[\]-]*"
ClaimedPath = Annotated[AbsolutePath, _validator(_path_objection)]
ClaimedUnit = Annotated[UnitName, _validator(_unit_objection)]
Slice = Annotated[
    str,
    matching(
        r"(?a)\w+(-\w+)*\.slice|/[A-Za-z][\w-]*",
        "a slice such as kubepods.slice, or a cgroup outside systemd such as /kubepods",
    ),
    _validator(unit_objection),
]
Pattern = Annotated[
    str, matching(rf"(?a)\w[\w.:-]{_WILD}", "a name, or a pattern that starts with two letters")
]
Prefix = Annotated[
    str,
    matching(r"(?a)\w[\w.:-]{2,}", "a prefix of three characters or more, with no wildcard"),
    _validator(_prefix_objection),
]
Table = Annotated[
    str,
    matching(rf"(?a){FAMILY} [A-Za-z][\w.-]*", "a family and a table's name"),
    _validator(_table_objection),
]
Pin = Annotated[
    str,
    matching(rf"(?a)/sys/fs/bpf(/\w[\w-]{_WILD})+", "a path or pattern below /sys/fs/bpf"),
]
TableRange = Annotated[
    str, BeforeValidator(_table_range), WithJsonSchema({"type": ["string", "integer"]})
]
Protocol = Annotated[int, Field(ge=0, le=255), _validator(_protocol_objection)]
Product = Annotated[
    str,
    matching(
        r"\.|(?!(.*/)?\.\.?(/|$))(?:[^\s/\[\]]|\[[\w-]+\])+(?:/(?:[^\s/\[\]]|\[[\w-]+\])+)*",
        "a path or pattern below the claimed one, such as pki/*.key, or . for that path itself",
    ),
    AfterValidator(products.require_valid),
]
SysctlPattern = Annotated[
    str,
    matching(r"(?a)\w+(\.[\w/*-]+)*\.\w+", "a sysctl's name; * may stand for an interface"),
]


class Link(Model):
    name: Pattern = Field(description="A name, or a pattern with `*`, `?` or `[0-9]`.")
    kind: Literal[
        "bridge", "dummy", "geneve", "gre", "ip6tnl", "ipip", "ipvlan", "macvlan", "netkit",
        "openvswitch", "tun", "veth", "vlan", "vrf", "vxlan", "wireguard",
    ] = Field(description="A link goes only if its kind matches too.")  # fmt: skip

    def __str__(self) -> str:
        return f"{self.name} {self.kind}"


class Makes(Model):
    state: list[Product] = Field(default=[], description="Deleted, with all inside.")
    databases: list[Product] = Field(
        default=[], description="Overwritten and deleted, since they may hold pods' secrets."
    )
    credentials: list[Product] = Field(
        default=[], description="Overwritten and deleted, and looked for afterwards."
    )


class Node(Model):
    units: list[ClaimedUnit] = Field(default=[], description="Units to stop, with all they left.")
    slices: list[Slice] = Field(default=[], description="Slices or cgroups that hold the pods.")
    state_paths: list[ClaimedPath] = Field(
        default=[], description="Emptied by `wipe`, which rescues what `makes` leaves out."
    )
    volatile_paths: list[ClaimedPath] = Field(default=[], description="The same, by `unmount`.")
    makes: dict[AbsolutePath, Makes] = Field(
        default={},
        description="What the node's programs make under a claimed path. A wipe rescues the rest. "
        "A path that is not listed here is all the node's.",
    )
    netns: list[Pattern] = Field(default=[], description="Named network namespaces.")
    links: list[Link] = Field(default=[], description="Network links, by name and kind.")
    chain_prefixes: list[Prefix] = Field(
        default=[], description="iptables chains, with the rules that jump to them."
    )
    comment_prefixes: list[Prefix] = Field(
        default=[], description="iptables rules in other chains, by how their comment starts."
    )
    nftables: list[Table] = Field(default=[], description="Whole tables, such as `ip kube-proxy`.")
    ipsets: list[Pattern] = Field(default=[], description="IP sets.")
    route_tables: list[TableRange] = Field(
        default=[], description="Numbers or ranges: their routes, rules and lines in rt_tables."
    )
    route_protocols: list[Protocol] = Field(
        default=[], description="Routes in any table that carry one of these protocol numbers."
    )
    bpf_pins: list[Pin] = Field(default=[], description="Pins, or folders of them.")
    bpf_programs: list[Pattern] = Field(
        default=[], description="Programs to detach, by name, besides those that use the pins."
    )
    sysctls: list[SysctlPattern] = Field(
        default=[], description="Keys that the node sets by itself, besides the usual ones."
    )
    without: list[str] = Field(
        default=[], description="Entries of the lists above, as from a profile, not to claim."
    )
    existing: Literal["leave", "wipe"] | None = Field(
        default=None,
        description="For a path that already holds too much to save: never clean it, or wipe it.",
    )
    grace: int | None = Field(
        default=None, ge=0, le=3600, description="Seconds that processes get to end; 30 if unset."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> "Node":
        if both := set(self.state_paths) & set(self.volatile_paths):
            raise ValueError(f"{min(both)} is both a state path and a volatile path; keep one")
        unclaimed = self.makes.keys() - {*self.state_paths, *self.volatile_paths}
        if unclaimed and self.state_paths:  # a slip here would leave the real path with no list
            raise ValueError(f"`makes` names {min(unclaimed)}; list it under `state_paths` too")
        listed = {_spelling(entry) for field in _SORTS for entry in getattr(self, field)}
        if unknown := set(self.without) - listed:
            raise ValueError(f"`without` names {min(unknown)!r}, which no list of the claim has")
        return self


# Each list, and the word for its entries in plans and in the log.
_SORTS = {
    "units": "unit", "slices": "slice", "state_paths": "state", "volatile_paths": "volatile",
    "netns": "netns", "links": "link", "chain_prefixes": "chains", "comment_prefixes": "comments",
    "nftables": "nftables", "ipsets": "ipset", "route_tables": "route-table",
    "route_protocols": "route-protocol", "bpf_pins": "bpf", "bpf_programs": "bpf-program",
    "sysctls": "sysctl",
}  # fmt: skip


def _spelling(entry: object) -> str:
    return entry.name if isinstance(entry, Link) else str(entry)


def _product_fields(claim: Node, path: str) -> State:
    return products.as_fields(claim.makes[path].model_dump() if path in claim.makes else None)


@section("node", Node)
def expand(claim: Node, expansion: Expansion) -> Iterator[Change]:
    """Claims for the node what appears under these names from now on, for cleanup and reset."""
    settings = {"unit": "grace", "slice": "grace", "state": "existing", "volatile": "existing"}
    for field, sort in _SORTS.items():
        wanted = claim.model_dump(include={settings.get(sort, "")}, exclude_none=True)
        for entry in getattr(claim, field):
            if _spelling(entry) not in claim.without:
                made = _product_fields(claim, entry) if sort in PATHS else {}
                yield Change("claim", f"{sort} {entry}", {"claimed": True, **wanted, **made})
    for sort in ("sysctl", "module"):
        yield Change("claim", f"{sort} usual", {"claimed": True})


@host_operation
def node(claim: dict[str, Any], owner: str = OWNER) -> Commands:
    """Claim what a node will make: `node(claim={"units": ["kubelet.service"]})`."""
    yield from add({"node": claim}, owner)
