"""The `node` section."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import AbsolutePath, Model, UnitName, matching, optional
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
    state: list[Product] = optional("Deleted, with all inside.", default=[])
    databases: list[Product] = optional(
        "Overwritten and deleted, since they may hold pods' secrets.", default=[]
    )
    credentials: list[Product] = optional(
        "Overwritten and deleted, and looked for afterwards.", default=[]
    )


class Node(Model):
    units: list[ClaimedUnit] = optional("Units to stop, with all they left.", default=[])
    slices: list[Slice] = optional("Slices or cgroups that hold the pods.", default=[])
    state_paths: list[ClaimedPath] = optional(
        "Emptied by `wipe`, which rescues what `makes` leaves out.", default=[]
    )
    volatile_paths: list[ClaimedPath] = optional("The same, by `unmount`.", default=[])
    makes: dict[AbsolutePath, Makes] = optional(
        "What the node's programs make under a claimed path. A wipe rescues the rest. "
        "A path that is not listed here is all the node's.",
        default={},
    )
    netns: list[Pattern] = optional("Named network namespaces.", default=[])
    links: list[Link] = optional("Network links, by name and kind.", default=[])
    chain_prefixes: list[Prefix] = optional(
        "iptables chains, with the rules that jump to them.", default=[]
    )
    comment_prefixes: list[Prefix] = optional(
        "iptables rules in other chains, by how their comment starts.", default=[]
    )
    nftables: list[Table] = optional("Whole tables, such as `ip kube-proxy`.", default=[])
    ipsets: list[Pattern] = optional("IP sets.", default=[])
    route_tables: list[TableRange] = optional(
        "Numbers or ranges: their routes, rules and lines in rt_tables.", default=[]
    )
    route_protocols: list[Protocol] = optional(
        "Routes in any table that carry one of these protocol numbers.", default=[]
    )
    bpf_pins: list[Pin] = optional("Pins, or folders of them.", default=[])
    bpf_programs: list[Pattern] = optional(
        "Programs to detach, by name, besides those that use the pins.", default=[]
    )
    sysctls: list[SysctlPattern] = optional(
        "Keys that the node sets by itself, besides the usual ones.", default=[]
    )
    without: list[str] = optional(
        "Entries of the lists above, as from a profile, not to claim.", default=[]
    )
    existing: Literal["leave", "wipe"] | None = optional(
        "For a path that already holds too much to save: never clean it, or wipe it."
    )
    grace: int | None = optional("Seconds that processes get to end; 30 if unset.", ge=0, le=3600)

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
