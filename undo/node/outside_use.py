"""Finds who, outside the node, is using something that a wipe would take from under them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from shlex import quote

from hostundo.undo import disk
from hostundo.undo.kernel import swap_areas
from hostundo.undo.mounts import Mount, holder_of, read_mounts
from hostundo.undo.node import processes
from hostundo.undo.node.bounds import within
from hostundo.undo.node.tree import Tree
from hostundo.undo.programs import decode

_MOST = 5
Use = tuple[Tree, str, str]  # where, what is wrong, and how to fix it


def uses(trees: Sequence[Tree], cgroups: Sequence[str]) -> list[Use]:
    """`cgroups` hold the node's own processes."""
    if not trees:
        return []
    ours = os.getpid()
    pids = [
        pid
        for pid in processes.every()
        if pid != ours and not any(within(processes.cgroup_of(pid), top) for top in cgroups)
    ]
    found = [*_binds(trees, pids), *_open_files(trees, pids), *_kernel_uses(trees)]
    return [use for tree in trees for use in [u for u in found if u[0] is tree][:_MOST]]


def _tree_of(trees: Sequence[Tree], path: str) -> Tree | None:
    """The innermost claim of a path, if its wipe would take that path."""
    tree = next((tree for tree in trees if within(path, tree.root)), None)
    return tree if tree and tree.takes(path) else None


def _binds(trees: Sequence[Tree], pids: Sequence[int]) -> Iterator[Use]:
    """A service or container may have the bind in a mount namespace of its own."""
    table = read_mounts()
    places = {tree.root: _place(tree.root, holder_of(tree.root, table)) for tree in trees}
    namespaces: dict[str, list[int]] = {processes.link_of("self", "ns/mnt"): []}
    for pid in pids:
        namespaces.setdefault(processes.link_of(pid, "ns/mnt"), []).append(pid)
    told = set()
    for position, inside in enumerate(namespaces.values()):
        try:
            seen = read_mounts(inside[0]) if position else table
        except OSError:  # it has ended
            continue
        for mount, source in _showing(seen, places):
            tree = _tree_of(trees, source)
            # A path that was a mount at the claim is a view of that folder, not the reverse.
            if not tree or (tree.was_mount and source == tree.root):
                continue
            if (mount.point, source) not in told:
                told.add((mount.point, source))
                users = inside if position else processes.holders([mount.point])[mount.point]
                by = f", and used by {processes.describe(users)}" if users else ""
                fix = "stop that process" if position else f"umount {quote(mount.point)}"
                yield tree, f"{source} is mounted on {mount.point}{by}", f"{fix}, then retry"


def _place(path: str, holder: Mount) -> tuple[str, str]:
    """A path as its filesystem knows it, whichever mount it is reached through."""
    return holder.device, os.path.normpath(
        f"{holder.root.rstrip('/')}/{_below(path, holder.point)}"
    )


def _below(path: str, folder: str) -> str:
    return path[len(folder) :].lstrip("/")


def _showing(
    table: Sequence[Mount], places: dict[str, tuple[str, str]]
) -> Iterator[tuple[Mount, str]]:
    """The mounts outside the claims that show a claimed path, each with that path."""

    def claimed(device: str, inner: str) -> str | None:
        for root, (root_device, top) in places.items():
            if device == root_device and within(inner, top):
                return os.path.normpath(f"{root}/{_below(inner, top)}")
        return None

    by_id = {mount.id: mount for mount in table}

    def is_under_claim(mount: Mount) -> bool:
        """True also of the copies that propagate from there to other mounts and namespaces."""
        while (parent := by_id.get(mount.parent)) and parent is not mount:
            if claimed(*_place(mount.point, parent)):
                return True
            mount = parent
        return False

    for mount in table:
        layers = re.findall(r"(?:dir\+?=|:)(/[^:,]+)", mount.super_options)
        sources = [claimed(mount.device, mount.root)]
        sources += (layer for layer in layers if any(within(layer, root) for root in places))
        source = next(filter(None, sources), None)
        if source and not any(within(mount.point, r) for r in places) and not is_under_claim(mount):
            yield mount, source


def _open_files(trees: Sequence[Tree], pids: Sequence[int]) -> Iterator[Use]:
    roots, callers = tuple(f"{tree.root}/" for tree in trees), processes.ancestry()
    for pid in pids:
        for link, path in processes.held(pid):
            # The shell that runs us may sit in a claimed folder, and loses nothing by that.
            idle = link == "cwd" and (pid in callers or f"{path}/" in roots)
            tree = _tree_of(trees, path) if f"{path}/".startswith(roots) and not idle else None
            if tree and _is_same(f"/proc/{pid}/{link}", path):
                user = processes.describe([pid])
                unit = processes.cgroup_of(pid).rpartition("/")[2]
                user += f" of {unit}" if unit.endswith(".service") else ""
                yield tree, f"{path} is held open by {user}", "stop that process, then retry"
                break


def _is_same(link: str, path: str) -> bool:
    """In a container, the same name is another file."""
    with suppress(OSError):
        return os.path.samestat(os.stat(link), os.lstat(path))
    return False


def _kernel_uses(trees: Sequence[Tree]) -> Iterator[Use]:
    users = {area.path: ("in use as swap", f"swapoff {quote(area.path)}") for area in swap_areas()}
    for file in glob("/sys/block/loop*/loop/backing_file"):
        device = f"/dev/{file.split('/')[3]}"
        path = decode(disk.read(file) or b"").removesuffix("\n")
        users[path] = (f"the disk of {device}", f"losetup --detach {device}")
    for path, (use, command) in users.items():
        if tree := _tree_of(trees, path):
            yield tree, f"{path} is {use}", f"{command}, then retry"
