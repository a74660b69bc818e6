"""Finds the host's own folders that pods have mounted. They are reported and never deleted."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from hostundo.undo.node.claims import PATHS, Claim, of_sort
from hostundo.undo.node.mount_owners import node_mounts, source_of
from hostundo.undo.node.stop import find_cgroups
from hostundo.undo.system import processes
from hostundo.undo.system.folders import KERNEL_TREES, within
from hostundo.undo.system.mounts import Mount, read_mounts


def host_paths(claims: Sequence[Claim]) -> list[str]:
    """The pods' hostPath folders. Call this before the stop: only pods' mount tables show them."""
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
