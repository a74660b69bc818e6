"""The `localdns` section."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from hostundo.operations import corefile
from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import LocalPath, Model, matching, optional
from hostundo.operations.network import Link, LinkName, link_changes
from hostundo.operations.sources.items import refusal
from hostundo.operations.sources.origin import Origin
from hostundo.operations.units import Unit, unit_changes
from hostundo.undo.kinds.localdns import resolver, supervisor
from hostundo.undo.kinds.localdns.kind import SERVICE
from hostundo.undo.model import Change
from hostundo.undo.runtime import boot_unit
from hostundo.undo.store import places

COREFILE = "/etc/localdns/Corefile"
RESOLVER_FILE = "/etc/localdns/resolv.conf"
PROGRAMS = "/usr/local/libexec/localdns"
SUPERVISOR = f"{PROGRAMS}/supervisor.py"
SLICE = "localdns.slice"
TABLE = "ip hostundo_localdns"

_SLICE = """\
[Unit]
Description=Limits of the node's DNS cache

[Slice]
CPUQuota={percent}%
MemoryMax={megabytes}M
"""

# Only ordering ties the node to it, so that restarting it does not restart the kubelet.
_SERVICE = f"""\
[Unit]
Description=DNS cache for the node and its pods
After=network.target {places.BOOT_UNIT}
Before={" ".join(boot_unit.NODE_UNITS)}
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={{python}} -I -S {SUPERVISOR} {{coredns}} {{listeners}}
StandardInput=file:{COREFILE}
StandardOutput=journal
Slice={SLICE}
DynamicUser=yes
RuntimeDirectory=localdns
RuntimeDirectoryMode=0700
AmbientCapabilities=CAP_NET_BIND_SERVICE
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
Restart=on-failure
RestartSec=2
WatchdogSec=60
TimeoutStartSec=90
TimeoutStopSec=30

[Install]
WantedBy=multi-user.target
"""


def _address(text: str) -> str:
    if not resolver.is_unicast(text):
        raise ValueError(f"{text!r} is not an IPv4 address for one machine, outside 127.0.0.0/8")
    return text


def _endpoint(text: str) -> str:
    address, _, port = text.partition(":")
    if not 0 < int(port) < 65536 or int(port) in (53, supervisor.READY_PORT):
        raise ValueError(f"{port} is not a port that metrics can have")
    return f"{IPv4Address(address)}:{int(port)}"


Address = Annotated[str, AfterValidator(_address)]
Upstreams = Annotated[list[Address], Field(min_length=1, max_length=resolver.MAX_UPSTREAMS)]
Endpoint = Annotated[
    str,
    matching(r"(?a)[\d.]+:\d{1,5}", "an IPv4 address and a port, such as 192.0.2.5:9253"),
    AfterValidator(_endpoint),
]
ProgramPath = Annotated[
    str, matching(r"(?a)(/\w[\w.+-]*)+", "an absolute path of letters, digits and . + - _")
]


class Coredns(Origin):
    path: ProgramPath | None = optional("Where the host has it, or where to put a url or source.")

    @property
    def program(self) -> str:
        return self.path or (f"{PROGRAMS}/coredns" if self.url or self.source else "coredns")


class LocalDns(Model):
    cluster_dns: Address = Field(description="The address of the cluster's DNS service.")
    node_listener: Address = optional(
        "Answers the node, from the upstreams.", default="169.254.10.10"
    )
    cluster_listener: Address = optional("Answers pods, from cluster_dns.", default="169.254.10.11")
    upstreams: Upstreams | None = optional("Tried in order. Left out: the host's own servers.")
    link: LinkName = optional("The link that holds the listeners.", default="localdns")
    link_kind: Literal["dummy", "bridge"] = optional(
        "bridge, for a kernel without dummy links.", default="dummy"
    )
    coredns: Coredns = Field(
        default_factory=Coredns, description="Left out: the coredns on the host's PATH."
    )
    corefile: str | None = optional("A Go template, in place of the built-in Corefile.")
    corefile_source: LocalPath | None = optional("The same, as a file on this machine.")
    metrics: Endpoint | None = optional(
        "Where Prometheus can scrape. Left out: node_listener:9253."
    )
    cpu_millicores: int = optional("The CPU limit.", default=2000, ge=10, le=10**6)
    memory_mb: int = optional("The memory limit, in MiB.", default=128, ge=32, le=10**6)

    @model_validator(mode="after")
    def _is_consistent(self) -> "LocalDns":
        if len(set(self.own)) < len(self.own):
            raise ValueError("node_listener, cluster_listener and cluster_dns must all differ")
        if looping := set(self.upstreams or ()) & set(self.own):
            raise ValueError(f"{min(looping)} cannot be an upstream: queries would go in a loop")
        if self.corefile is not None and self.corefile_source:
            raise ValueError("give corefile or corefile_source, not both")
        self.rendered(self.upstreams or [self.cluster_dns])  # check the template, with any address
        return self

    @property
    def own(self) -> list[str]:
        return [self.node_listener, self.cluster_listener, self.cluster_dns]

    @cached_property
    def template(self) -> str:
        if not self.corefile_source:
            return corefile.BUILT_IN if self.corefile is None else self.corefile
        try:
            with self.corefile_source.open(encoding="utf-8-sig") as file:
                return file.read(corefile.INPUT_LIMIT + 1)
        except (OSError, UnicodeDecodeError):
            raise ValueError(f"{self.corefile_source} cannot be read as UTF-8 text") from None

    def rendered(self, upstreams: Sequence[str]) -> str:
        metrics, joined = self.metrics or f"{self.node_listener}:9253", " ".join(upstreams)
        values = (self.node_listener, self.cluster_listener, joined, self.cluster_dns, metrics)
        named = dict(zip(corefile.NAMES, (*values, joined), strict=True))
        return corefile.render(self.template, named)


def _notrack_chains(listeners: Sequence[str]) -> str:
    """Chains that exempt DNS from conntrack, which drops racing UDP queries and fills up."""
    rules = "".join(
        f'    ip daddr {listener} {protocol} dport 53 notrack comment "localdns"\n'
        for listener in listeners
        for protocol in ("tcp", "udp")
    )
    return "".join(
        f"chain {hook} {{\n    type filter hook {hook} priority raw; policy accept;\n{rules}}}\n"
        for hook in ("output", "prerouting")
    )


def _file_changes(dns: LocalDns, upstreams: list[str], expansion: Expansion) -> Iterator[Change]:
    if dns.coredns.url or dns.coredns.source:
        if not (program := dns.coredns.items[0].file):
            raise refusal("localdns > coredns: it is a folder", "name the program itself")
        yield expansion.file(dns.coredns.program, program, mode="0755")
    yield expansion.file(SUPERVISOR, Path(supervisor.__file__), mode="0644")
    private = dns.corefile_source and not dns.corefile_source.stat().st_mode & 0o004
    yield expansion.file(COREFILE, dns.rendered(upstreams), **({"secret": True} if private else {}))
    lines = [f"nameserver {dns.node_listener}", *expansion.facts["resolver_settings"]]
    yield expansion.file(RESOLVER_FILE, "".join(f"{line}\n" for line in lines), mode="0644")


@section("localdns", LocalDns)
def expand(dns: LocalDns, expansion: Expansion) -> Iterator[Change]:
    """A CoreDNS cache for the node and its pods. The host's own resolver is never edited."""
    listeners, program = [dns.node_listener, dns.cluster_listener], dns.coredns.program
    upstreams = dns.upstreams or resolver.upstreams(expansion.facts["nameservers"], dns.own)
    link = Link(kind=dns.link_kind, addresses=[f"{one}/32" for one in listeners])
    yield from link_changes(dns.link, link)
    yield Change("table", TABLE, {"body": _notrack_chains(listeners)})
    yield from _file_changes(dns, upstreams, expansion)

    limits = _SLICE.format(percent=dns.cpu_millicores // 10, megabytes=dns.memory_mb)
    yield from unit_changes(SLICE, Unit(content=limits, running=True), expansion)
    python, name = expansion.facts["python"], " ".join(listeners)
    service = Unit(
        content=_SERVICE.format(python=python, coredns=program, listeners=name),
        enabled=True,
        running=True,
        restart_on=[COREFILE, SUPERVISOR, *([program] if program.startswith("/") else [])],
    )
    yield from unit_changes(SERVICE, service, expansion)

    plugins = corefile.PLUGINS if dns.template == corefile.BUILT_IN else ["ready"]
    discovered = None if dns.upstreams else upstreams
    wanted = {"coredns": program, "plugins": plugins, "discovered": discovered, "own": dns.own}
    yield Change("localdns", name, wanted)


@host_operation
def localdns(
    cluster_dns: str, settings: Mapping[str, Any] | None = None, owner: str = OWNER
) -> Commands:
    """Run a DNS cache: `localdns(cluster_dns="10.96.0.10", settings={"memory_mb": 256})`."""
    yield from add({"localdns": {"cluster_dns": cluster_dns, **(settings or {})}}, owner)
