"""Finds who, outside the node, is using something that a wipe would take from under them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from itertools import islice
from shlex import quote

from hostundo.undo.node.tree import Tree
from hostundo.undo.system import disk, processes
from hostundo.undo.system.folders import lineage, within
from hostundo.undo.system.kernel import swap_areas
from hostundo.undo.system.mounts import Mount, holder_of, read_mounts

_MOST = 5  # of each sort of use
Use = tuple[Tree, str, str]  # where, what is wrong, and how to fix it


def uses(trees: Sequence[Tree], cgroups: Sequence[str], *, stopped: bool) -> list[Use]:
    """`cgroups` hold the node's own processes. Until they have `stopped`, some uses are theirs."""
    if not trees:
        return []
    search = _Search(trees, cgroups, stopped=stopped)
    sorts = (search.binds(), search.open_files(), search.kernel_uses())
    return [use for sort in sorts for use in islice(sort, _MOST)]


class _Search:
    """A search by device and path within it, since mounts give one file many names."""

    def __init__(self, trees: Sequence[Tree], cgroups: Sequence[str], *, stopped: bool) -> None:
        self._trees, self._stopped = trees, stopped
        self._ours = processes.link_of("self", "ns/mnt")
        self._tables = {self._ours: read_mounts()}
        self._pids: dict[str, list[int]] = {self._ours: []}  # by mount namespace
        for pid in processes.every():
            cgroup = processes.cgroup_of(pid)
            if pid != os.getpid() and not any(within(cgroup, top) for top in cgroups):
                self._add(pid)
        table = self._tables[self._ours]
        self._places = {t.root: _place(t.root, holder_of(t.root, table)) for t in trees}

    def _add(self, pid: int) -> None:
        namespace = processes.link_of(pid, "ns/mnt")
        with suppress(OSError):  # it has ended
            if namespace not in self._tables:
                self._tables[namespace] = read_mounts(pid)
            self._pids.setdefault(namespace, []).append(pid)

    def _claimed(self, device: str, inner: str) -> str | None:
        """The path under a claim that leads to this place on a filesystem."""
        for root, (root_device, top) in self._places.items():
            if device == root_device and within(inner, top):
                return os.path.normpath(f"{root}/{_below(inner, top)}")
        return None

    def _tree_of(self, path: str) -> Tree | None:
        """The innermost claim of a path, if its wipe would take that path."""
        tree = next((tree for tree in self._trees if within(path, tree.root)), None)
        return tree if tree and tree.would_remove(path) else None

    def binds(self) -> Iterator[Use]:
        found: dict[tuple[str, str], tuple[Tree, str]] = {}
        for namespace, table in self._tables.items():
            for mount, source in self._showing(table):
                tree = self._tree_of(source)
                # A path that was a mount at the claim is a view of that folder, not the reverse.
                if tree and not (tree.was_mount and source == tree.root):
                    found.setdefault((mount.point, source), (tree, namespace))
        holders = processes.holders(point for point, _ in found) if found else {}
        for (point, source), (tree, namespace) in found.items():
            users, fix = self._pids[namespace], "stop that process"
            if namespace == self._ours:
                users, fix = sorted({*users} & {*holders[point]}), f"umount -R {quote(point)}"
                # Kata and NVIDIA's driver container mount their files there, until they stop.
                if within(point, "/run") and not users and self._may_be_nodes(tree, source):
                    continue
            by = f", and used by {processes.describe(users)}" if users else ""
            yield tree, f"{source} is mounted on {point}{by}", f"{fix}, then retry"

    def _may_be_nodes(self, tree: Tree, path: str) -> bool:
        return not self._stopped and bool(tree.products.includes(path))

    def _showing(self, table: Sequence[Mount]) -> Iterator[tuple[Mount, str]]:
        """The mounts outside the claims that show a claimed path, each with that path."""
        by_id = {mount.id: mount for mount in table}

        def is_under_claim(mount: Mount) -> bool:
            """Whether a mount is under a claim, or is a copy that propagated from there."""
            while (parent := by_id.get(mount.parent)) and parent is not mount:
                if self._claimed(*_place(mount.point, parent)):
                    return True
                mount = parent
            return False

        for mount in (mount for mount in table if not self._is_claimed(mount.point)):
            layers = re.findall(r"(?:dir\+?=|:)(/[^:,]+)", mount.super_options)
            source = self._claimed(mount.device, mount.root)
            source = source or next(filter(self._is_claimed, layers), None)
            if source and not is_under_claim(mount):
                yield mount, source

    def _is_claimed(self, path: str) -> bool:
        return any(within(path, root) for root in self._places)

    def open_files(self) -> Iterator[Use]:
        callers = processes.ancestry()
        for namespace, pids in self._pids.items():
            mounts = {mount.point.rstrip("/"): mount for mount in self._tables[namespace]}
            for pid in pids:
                for tree, path in islice(self._held(pid, mounts, is_caller=pid in callers), 1):
                    user, unit = processes.describe([pid]), processes.cgroup_of(pid).split("/")[-1]
                    user += f" of {unit}" if unit.endswith(".service") else ""
                    yield tree, f"{path} is held open by {user}", "stop that, then retry"

    def _held(
        self, pid: int, mounts: dict[str, Mount], *, is_caller: bool
    ) -> Iterator[tuple[Tree, str]]:
        for name, link in {name: link for link, name in processes.held(pid)}.items():
            above = (*lineage(name), "") if name.startswith("/") else ()
            mount = next((mounts[folder] for folder in above if folder in mounts), None)
            path = mount and self._claimed(*_place(name, mount))
            # The shell that runs us may sit in a claimed folder, and loses nothing by that.
            if not path or (link == "cwd" and (is_caller or path in self._places)):
                continue
            if (tree := self._tree_of(path)) and _is_same(f"/proc/{pid}/{link}", path):
                yield tree, path

    def kernel_uses(self) -> Iterator[Use]:
        users = {a.path: ("in use as swap", f"swapoff {quote(a.path)}") for a in swap_areas()}
        for file in glob("/sys/block/loop*/loop/backing_file"):
            device = f"/dev/{file.split('/')[3]}"
            path = disk.read_text(file).removesuffix("\n")
            users[path] = (f"the disk of {device}", f"losetup --detach {device}")
        for path, (use, command) in users.items():
            if (tree := self._tree_of(path)) and not self._may_be_nodes(tree, path):
                yield tree, f"{path} is {use}", f"{command}, then retry"


def _place(path: str, holder: Mount) -> tuple[str, str]:
    """The device, and the path from the top of that filesystem."""
    inner = f"{holder.root.rstrip('/')}/{_below(path, holder.point)}"
    return holder.device, os.path.normpath(inner)


def _below(path: str, folder: str) -> str:
    return path[len(folder) :].lstrip("/")


def _is_same(link: str, path: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(link), os.lstat(path))
    return False
