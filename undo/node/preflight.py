"""Preflight checks of whether the host is fit to be a node."""

import os
from collections.abc import Iterator

from hostundo.undo.model import Context, Key, in_units
from hostundo.undo.model.checks import WARNING, Check, Finding, make_room
from hostundo.undo.system import systemd
from hostundo.undo.system.kernel import swap_areas

NODE_SPACE = 8 << 30
_NODE_SERVICES = ("containerd.service", "crio.service", "kubelet.service")


def _space(context: Context) -> Iterator[Finding]:
    room = os.statvfs("/var/lib")
    if (free := room.f_bavail * room.f_frsize) < NODE_SPACE:
        message = f"{in_units(free)} is free, and a node's images soon take {in_units(NODE_SPACE)}"
        yield Finding(WARNING, Key("path", "/var/lib"), "low-space", message, make_room("/var/lib"))


def _services(context: Context) -> Iterator[Finding]:
    # Once a claim stands, a running kubelet or runtime is the node itself.
    claimed = any(step.entry.wants for step in context.steps_of("claim") if step.wanted)
    names = ["docker.service", *(() if claimed else _NODE_SERVICES)]
    unspecified = [name for name in names if not _specifies_running(context, Key("unit", name))]
    for name, properties in systemd.show(unspecified, "ActiveState").items():
        if systemd.is_running(properties):
            message = "it is running already, and may fight the node over containers and rules"
            fix = f"systemctl disable --now {name}, or under `units` say whether it is to run"
            yield Finding(WARNING, Key("unit", name), "service-active", message, fix)


def _specifies_running(context: Context, unit: Key) -> bool:
    return any("running" in wanted for wanted in context.wants.get(unit, {}).values())


def _swap(context: Context) -> Iterator[Finding]:
    if not any(key.kind == "swap" for key in context.wants):
        for area in swap_areas():
            message = "it is in use, and by default the kubelet refuses to start with swap"
            fix = "add `swap: false` to the spec, or set failSwapOn: false for the kubelet"
            yield Finding(WARNING, Key("swap", area.path), "swap-active", message, fix)


CHECKS = (
    Check("node space", _space, WARNING),
    Check("services", _services, WARNING),
    Check("swap", _swap, WARNING),
)
