"""The kinds of resource, as "module:class". Within a stage they are written in this order."""

KINDS = {
    "edit": "edit.kind:Edit",
    "path": "path.kind:Path",
    "package": "package.kind:Package",
    "module": "module.kind:Module",
    "link": "network.link:Link",
    "sysctl": "sysctl.kind:Sysctl",  # after links, which bring keys
    "address": "network.address:Address",
    "route": "network.route:Route",
    "rule": "network.rule:Rule",
    "flush": "firewall.flush:Flush",
    "ruleset": "firewall.ruleset:Ruleset",  # after the flush, which may bring its table back
    "table": "firewall.table:Table",
    "hook": "hook.kind:Hook",
    "unit": "unit.kind:Unit",
    "swap": "swap.kind:Swap",
    "command": "command:Command",  # late, so that its undo still has the network
    "cdi": "cdi.kind:Cdi",
    "nvidia-cdi": "cdi.nvidia:NvidiaCdi",
    "localdns": "localdns.kind:LocalDns",
    "recording": "recording:Recording",
}
