"""The sections for units, packages and the kernel: sysctls, modules, swap, mounts, BPF pins."""

import os
import re
import stat
from collections.abc import Callable

from hostundo.undo.snapshot import IDLE_UNIT, Section, digest
from hostundo.undo.snapshot.allowlist import Allowlist
from hostundo.undo.snapshot.files import Walk
from hostundo.undo.system import packages
from hostundo.undo.system.kernel import loaded_modules, swap_areas
from hostundo.undo.system.mounts import Mount
from hostundo.undo.system.programs import decode, run

UNIT_TYPES = "service,socket,timer,path,slice,scope,automount"
UNIT_FOLDERS = {"/run/systemd/system": "-runtime", "/etc/systemd/system": ""}


def unit_states() -> Section:
    """Units that run or have failed. A run in progress, as from a timer, does not count."""
    command = ["systemctl", "list-units", "--plain", "--no-legend", "--full", "--type", UNIT_TYPES]
    units = {}
    for line in run(command, timeout=30).output.split("\n")[:-1]:
        name, _, active, detail = line.lstrip("●* ").split()[:4]
        if active in ("active", "reloading", "refreshing") or detail.startswith("auto-restart"):
            units[name] = {**IDLE_UNIT, "state": "running"}
        elif active == "failed":
            units[name] = {**IDLE_UNIT, "state": "failed"}
    return units


def add_enablement(units: Section, paths: Section) -> None:
    """Read enablement from the links that make it up: asking systemd takes ten times as long."""
    prefixes = tuple(f"{folder}/" for folder in UNIT_FOLDERS)
    links = [path for path in paths if path.startswith(prefixes) and "target" in paths[path]]
    found = {}
    for top, suffix in UNIT_FOLDERS.items():
        for folder, name in map(os.path.split, links):
            if folder.startswith(top) and folder.endswith((".wants", ".requires", ".upholds")):
                found[name] = "enabled" + suffix
    for path in links:
        folder, name = os.path.split(path)
        if folder in UNIT_FOLDERS and paths[path]["target"] == "/dev/null":
            found[name] = "masked" + UNIT_FOLDERS[folder]
    for name, enablement in found.items():
        units[name] = {**units.get(name, IDLE_UNIT), "enablement": enablement}


def installed_packages() -> Section:
    return {name: {"version": version} for name, version in packages.installed().items()}


def sysctls(allowlist: Allowlist) -> Section:
    """The keys that can be both read and written. The rest are statistics or triggers."""
    values: Section = {}
    _add_sysctls(os.open("/proc/sys", os.O_RDONLY), "", allowlist["sysctl"].match, values)
    return values


def _add_sysctls(folder: int, prefix: str, allowed: Callable[[str], bool], values: Section) -> None:
    """Add the keys in `folder`, and close it. In /proc, descriptors are faster than paths."""
    try:
        for name in os.listdir(folder):
            if not allowed(key := prefix + name.replace(".", "/")):
                try:
                    mode = os.lstat(name, dir_fd=folder).st_mode
                    if stat.S_ISDIR(mode):
                        below = os.open(name, os.O_RDONLY, dir_fd=folder)
                        _add_sysctls(below, f"{key}.", allowed, values)
                    elif mode & 0o600 == 0o600:
                        values[key] = _read_sysctl(name, folder)
                except FileNotFoundError:
                    continue  # a link's keys vanish with it
    finally:
        os.close(folder)


def _read_sysctl(name: str, folder: int) -> str:
    try:
        descriptor = os.open(name, os.O_RDONLY, dir_fd=folder)
        try:
            value = " ".join(decode(os.read(descriptor, 16384)).split())
        finally:
            os.close(descriptor)
    except OSError:
        return "(unreadable)"  # As stable_secret is until it is set.
    return f"(secret {digest([value])['sha256'][:16]})" if name.endswith("_secret") else value


def modules() -> Section:
    return {name: {} for name in loaded_modules()}


def swaps() -> Section:
    found = {}
    for area in swap_areas():
        # The kernel hands out negative priorities in the order of activation.
        priority = "automatic" if area.priority < 0 else str(area.priority)
        found[area.path] = {"type": area.type, "kilobytes": area.kilobytes, "priority": priority}
    return found


def mount_points(mounts: list[Mount]) -> Section:
    found: Section = {}
    for mount in mounts:
        if _is_netns(mount):
            continue
        # An automount's options name the daemon's pipe.
        settings = re.sub(r",(fd|pgrp|pipe_ino)=-?\d+", "", mount.super_options)
        entry = {
            "type": mount.type,
            "source": mount.source,
            "root": "deleted" if mount.root.endswith("//deleted") else mount.root.split(":[")[0],
            "options": mount.options,
            "settings": settings,
            "propagation": " ".join(tag.partition(":")[0] for tag in mount.propagation),
            "stacked": found.get(mount.point, {}).get("stacked", 0) + 1,
        }
        # What an automount mounts comes and goes with use.
        if found.get(mount.point, {}).get("type") != "autofs":
            found[mount.point] = entry
    return found


def network_namespaces(mounts: list[Mount]) -> Section:
    return {mount.point.removeprefix("/run/netns/"): {} for mount in mounts if _is_netns(mount)}


def _is_netns(mount: Mount) -> bool:
    return mount.type == "nsfs" and mount.root.startswith("net:")


def bpf_pins(mounts: list[Mount], unknown: dict[str, str]) -> Section:
    walk = Walk(mounts, Allowlist(()), deep=False)
    for mount in mounts:
        if mount.type == "bpf":
            walk.add_tree(mount.point)
    unknown.update({"bpf" + key.removeprefix("path"): why for key, why in walk.unknown.items()})
    return {
        path: {"type": entry["type"].replace("file", "pin")} for path, entry in walk.entries.items()
    }
