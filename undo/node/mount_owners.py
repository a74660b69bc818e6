"""Tells the node's mounts from the host's, by mount tables alone."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from glob import glob

from hostundo.undo.node.claims import PATHS, Claim, of_sort
from hostundo.undo.node.stop import find_cgroups
from hostundo.undo.system import disk, processes, systemd
from hostundo.undo.system.folders import KERNEL_TREES, follow_links_above, within
from hostundo.undo.system.mounts import Mount, read_mounts, unescape
from hostundo.undo.system.programs import decode, encode


def node_mounts(table: Sequence[Mount], claims: Sequence[Claim]) -> dict[Mount, Claim]:
    """The mounts that have appeared under these path claims, each with its claim.

    Ids and devices change with a remount or a reboot, so the host's are known by their place:
    where it had N mounts, the lowest N are its own. So is one that its own settings declare.
    """
    hosts = Counter(_declared() if claims else ())
    for record in (claim.record for claim in claims):
        hosts |= Counter(record["mounts"])
    by_id = {mount.id: mount for mount in table}
    found = {}
    for mount in sorted(table, key=lambda mount: _height(mount, by_id)):
        claim = next((c for c in claims if within(mount.point, c.record["root"])), None)
        if claim and hosts[mount.point] > 0:
            # An automount and what it mounts are declared as one.
            hosts[mount.point] -= mount.type != "autofs"
        elif claim:
            found[mount] = claim
    return found


def _height(mount: Mount, by_id: dict[int, Mount]) -> int:
    """How many mounts this one is stacked on."""
    height, below = 0, by_id.get(mount.parent)
    while below and below is not mount and below.point == mount.point:
        height, mount, below = height + 1, below, by_id.get(below.parent)
    return height


def _declared() -> set[str]:
    rows = (line.split() for line in disk.read_text("/etc/fstab").splitlines())
    points = [unescape(row[1]) for row in rows if len(row) > 1 and not row[0].startswith("#")]
    units = (path for folder in systemd.CONFIGURATION for path in glob(f"{folder}/*.mount"))
    points += (_point_of(unit) for unit in units if os.path.isfile(unit))  # a mask is no file
    # Only the folders above are resolved: looking at the mount itself could hang.
    return {follow_links_above(os.path.normpath(p)) for p in points if p.startswith("/")}


def _point_of(unit: str) -> str:
    """A unit's mount point. systemd takes it from the name, and refuses any other `Where=`."""
    escaped = encode(os.path.basename(unit).removesuffix(".mount").replace("-", "/"))
    return "/" + decode(re.sub(rb"\\x([0-9a-f]{2})", lambda m: bytes([int(m[1], 16)]), escaped))


def source_of(mount: Mount, others: Sequence[Mount]) -> str | None:
    """Where among the other mounts the folder that this one shows can be reached."""
    showing = [m for m in others if m.device == mount.device and within(mount.root, m.root)]
    if not showing:
        return None
    widest = min(showing, key=lambda other: len(other.root))
    return os.path.normpath(os.path.join(widest.point, os.path.relpath(mount.root, widest.root)))


def host_paths(claims: Sequence[Claim]) -> list[str]:
    """The pods' hostPath folders, which are reported and never deleted.

    Call this before the stop: only pods' mount tables show them.
    """
    paths = of_sort(claims, *PATHS)
    table = read_mounts()
    theirs = node_mounts(table, paths)
    hosts = [mount for mount in table if mount not in theirs]
    on_host = {_identity(mount) for mount in table}
    used = {(mount.device, mount.root): mount for mount in theirs}
    namespaces = {
        processes.link_of(pid, "ns/mnt"): pid
        for cgroup in find_cgroups(of_sort(claims, "slice")).values()
        for pid in processes.members(cgroup)
    }
    for pid in namespaces.values():
        with suppress(OSError):
            seen = read_mounts(pid)
            # A process on the host's own root has copies of all the host's mounts.
            on_host_root = any(m.point == "/" and _identity(m) in on_host for m in seen)
            copied = on_host if on_host_root else ()
            used.update({(m.device, m.root): m for m in seen if _identity(m) not in copied})
    sources = {source_of(mount, hosts) for mount in used.values() if mount.type != "nsfs"}
    inside = (*KERNEL_TREES, *(claim.record["root"] for claim in paths))
    return sorted(s for s in sources if s and not any(within(s, folder) for folder in inside))


def _identity(mount: Mount) -> tuple[str, str, str]:
    return mount.device, mount.root, mount.point
