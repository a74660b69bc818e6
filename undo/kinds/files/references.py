"""The other ways to a file, which a rename would cut off: hard links and bind mounts."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from hostundo.undo.kinds.files import intents
from hostundo.undo.model import State
from hostundo.undo.system.folders import ancestors

if TYPE_CHECKING:
    from hostundo.undo.system.mounts import Mount

SEARCH_SECONDS = 60


class References:
    """The hard links and bind mounts of files. Mount tables are read once, when first needed."""

    @cached_property
    def _mounts(self) -> dict[str, Mount]:
        from hostundo.undo.system.mounts import read_mounts

        return {mount.point: mount for mount in read_mounts()}

    @cached_property
    def _sources(self) -> set[tuple[str, str]]:
        """What is mounted anywhere, in containers too, by device and path within it."""
        from hostundo.undo.system.mounts import read_mounts

        namespaces, sources = set(), set[tuple[str, str]]()
        for process in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                # A process with a root of its own sees only the mounts below that.
                view = tuple(os.readlink(f"/proc/{process}/{name}") for name in ("ns/mnt", "root"))
                if view not in namespaces:
                    sources.update((mount.device, mount.root) for mount in read_mounts(process))
                    namespaces.add(view)
        return sources

    @property
    def mount_points(self) -> Iterable[str]:
        return self._mounts

    def is_mount_point(self, path: str) -> bool:
        return path in self._mounts

    def is_bound(self, path: str) -> bool:
        """Whether the path is a mount point, or the source of one."""
        if self.is_mount_point(path):
            return True
        point = next(filter(self.is_mount_point, ancestors(path)), "/")
        if not (mount := self._mounts.get(point)):
            return False
        within_device = mount.root.rstrip("/") + path[len(point.rstrip("/")) :]
        return (mount.device, within_device) in self._sources

    def must_stay(self, path: str, found: State, target: State) -> bool:
        """Whether this file's inode has to be kept, and safely can be."""
        if intents.is_pending(path) or self.is_mount_point(path):
            return True
        return not self.why_split(path, found, target) if "inode" in found else self.is_bound(path)

    def why_split(self, path: str, found: State, target: State) -> str:
        """Why a file with hard links must not be written through this name, if it must not."""
        folders = {folder: os.lstat(folder) for folder in ancestors(path)}
        mode, owner = int(target["mode"], 8), found["owner"]
        for folder in folders.values():
            is_theirs = folder.st_uid == owner == target["owner"]
            if folder.st_mode & 0o022 or not (folder.st_uid == 0 or is_theirs):
                return "others than root could have linked it there"
        if mode & ~int(found["mode"], 8) & (stat.S_ISUID | stat.S_ISGID):
            return "it is to run with another's rights"
        closed = [name for name, folder in folders.items() if not folder.st_mode & stat.S_IXOTH]
        if closed and (mode & 0o044 or target["owner"] not in (0, folders[closed[0]].st_uid)):
            inside = self.names(closed[0], {found["inode"]}, time.monotonic() + SEARCH_SECONDS)
            if sum(1 for _ in inside) < found["links"]:
                return f"only {closed[0]} keeps it private, and it has a name elsewhere"
        return ""

    def names(
        self, top: str, inodes: Container[int], deadline: float, skip: str = ""
    ) -> Iterator[tuple[int, str]]:
        """The names of these inodes below a folder, on its own mount."""
        from hostundo.undo.system.walk import scan

        folders = [top]
        for path, entry, _ in scan(folders):
            if time.monotonic() >= deadline:
                return
            if path == skip or self.is_mount_point(path):
                continue
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                elif entry.inode() in inodes:
                    yield entry.inode(), path

    def names_near(self, path: str, inodes: Container[int]) -> Iterator[tuple[int, str]]:
        """The names of these inodes on the mount that holds `path`, the nearest first."""
        deadline, searched = time.monotonic() + SEARCH_SECONDS, ""
        for folder in (*ancestors(path), "/"):
            yield from self.names(folder, inodes, deadline, skip=searched)
            if self.is_mount_point(searched := folder):
                return
