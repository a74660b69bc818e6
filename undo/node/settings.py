"""The sysctls, modules and unit states that a node changes, and how a reset gets them back.

A claim records them. A reset then adds them to its plan as extra resources, so that their own kinds
order and verify the way back.
"""

import glob
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from hostundo.undo.engine.context import Extra
from hostundo.undo.kinds.module.catalogue import removable
from hostundo.undo.kinds.sysctl import keys
from hostundo.undo.model import Context, Key, State
from hostundo.undo.node.claims import PROCESSES, Claim
from hostundo.undo.node.stop import find_cgroups
from hostundo.undo.system.processes import is_populated

# Set by the kubelet, kube-proxy and the common CNI plugins.
SYSCTLS = (
    "kernel.keys.root_maxbytes", "kernel.keys.root_maxkeys", "kernel.panic", "kernel.panic_on_oops",
    "vm.overcommit_memory", "vm.panic_on_oom", "net.bridge.bridge-nf-call-*",
    "net.netfilter.nf_conntrack_max", "net.netfilter.nf_conntrack_tcp_be_liberal",
    "net.netfilter.nf_conntrack_tcp_timeout_close_wait",
    "net.netfilter.nf_conntrack_tcp_timeout_established", "net.netfilter.nf_conntrack_buckets",
    "net.netfilter.nf_conntrack_udp_timeout", "net.netfilter.nf_conntrack_udp_timeout_stream",
    "net.ipv4.vs.conn_reuse_mode", "net.ipv4.vs.conntrack", "net.ipv4.vs.expire_nodest_conn",
    "net.ipv4.vs.expire_quiescent_template",
    "net.ipv4.conf.all.accept_redirects", "net.ipv4.conf.*.accept_local",
    "net.ipv4.conf.*.arp_announce", "net.ipv4.conf.*.arp_ignore", "net.ipv4.conf.*.forwarding",
    "net.ipv4.conf.*.proxy_arp", "net.ipv4.conf.*.route_localnet", "net.ipv4.conf.*.rp_filter",
    "net.ipv4.conf.*.src_valid_mark", "net.ipv6.conf.*.accept_ra", "net.ipv6.conf.*.forwarding",
)  # fmt: skip
# Loaded by the kernel on demand. One that is still in use after the cleanup stays.
MODULES = (
    "br_netfilter", "bridge", "crc32c_generic", "dummy", "geneve", "ip6_udp_tunnel", "ip6t_*",
    "ip_set*", "ip_tunnel", "ip_vs*", "ipip", "ipt_*", "libcrc32c", "llc", "nf_*", "nfnetlink*",
    "nft_*", "overlay", "stp", "tunnel4", "udp_tunnel", "veth", "vxlan", "xt_*",
)  # fmt: skip


def record(context: Context, claim: Claim) -> State:
    if claim.sort == "module":
        return {"loaded": _usual_modules()}
    if claim.sort != "sysctl":
        states = _originals(context, "unit", [] if "/" in claim.name else [claim.name])
        if claim.sort == "unit":
            return {"states": states}
        return {"states": states, "had_pods": is_populated(find_cgroups([claim])[claim])}
    patterns = SYSCTLS if claim.name == "usual" else [claim.name]
    paths = (path for pattern in patterns for path in glob.glob(keys.path_of(pattern)))
    names = {keys.canonical(path.removeprefix("/proc/sys/")) for path in paths}
    names.update(other for name in list(names) for other in keys.also_changed(name))
    return {"states": _originals(context, "sysctl", sorted(names)), "at_boot": _at_boot(context)}


def _originals(context: Context, kind: str, names: Sequence[str]) -> dict[str, State]:
    """The original states: the log's where it has one, since the live value may be ours."""
    states = _read(context, kind, names)
    for name in states:
        entry = context.entries.get(Key(kind, name))
        if entry and entry.original and entry.original.get("value", "") is not None:
            states[name] = entry.original
    return states


def _read(context: Context, kind: str, names: Sequence[str]) -> dict[str, State]:
    states = context.reader(kind).read_all(names) if names else {}
    return {name: state for name, state in states.items() if not isinstance(state, Exception)}


def _usual_modules() -> list[str]:
    return [name for name in removable() if any(fnmatchcase(name, usual) for usual in MODULES)]


def _at_boot(context: Context) -> dict[str, str]:
    ours = {key.id for key in context.entries}
    files = (path for path in keys.boot_files() if path not in ours)
    return {name: value for path in files for name, value in keys.settings(path)}


def to_restore(context: Context, claim: Claim, wanted: Mapping[Key, object]) -> Iterator[Extra]:
    """The resources that this claim recorded, the node has changed, and no spec still wants."""
    if claim.sort == "module":
        for name in set(_usual_modules()).difference(claim.record["loaded"]):
            if (key := Key("module", name)) not in wanted:
                yield Extra(key, {"loaded": False}, {"loaded": True})
    elif claim.sort in (*PROCESSES, "sysctl"):
        kind = "sysctl" if claim.sort == "sysctl" else "unit"
        recorded, boot = claim.record["states"], claim.record["boot"]
        now = _read(context, kind, [name for name in recorded if Key(kind, name) not in wanted])
        for name in (_changed_sysctls if kind == "sysctl" else _changed_units)(context, claim, now):
            # The cleanup stops a unit after the plan has read it, so it is always written.
            yield Extra(Key(kind, name), recorded[name], now[name], boot, always=kind == "unit")


def _changed_units(context: Context, claim: Claim, now: Mapping[str, State]) -> list[str]:
    recorded, same = claim.record["states"], context.reader("unit").same
    return [
        name
        for name, state in now.items()
        if recorded[name]["running"]
        or Key("unit", name) in context.entries
        or not same({**state, "running": False}, recorded[name])
    ]


def _changed_sysctls(context: Context, claim: Claim, now: Mapping[str, State]) -> list[str]:
    recorded = claim.record["states"]
    # A value that the host's own files have come to set since is the admin's choice.
    chosen = _at_boot(context).items() - claim.record["at_boot"].items()
    changed = [
        name
        for name, state in now.items()
        if (state["value"] != recorded[name]["value"] or Key("sysctl", name) in context.entries)
        and (name, state["value"]) not in chosen
    ]
    effects = (other for name in changed for other in keys.also_changed(name))
    return list(dict.fromkeys([*changed, *(name for name in effects if name in now)]))
