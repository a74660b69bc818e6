"""The path section: a walk that changes no access time and enters no mount that could hang."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from hostundo.undo.model import explain
from hostundo.undo.snapshot import ROOTS, Section
from hostundo.undo.snapshot.allowlist import Allowlist
from hostundo.undo.store import places
from hostundo.undo.system.folders import resolve
from hostundo.undo.system.mounts import Mount
from hostundo.undo.system.walk import open_noatime, scan

HASHED_TREES = ("/etc/", "/run/")
HASH_LIMIT = 16 << 20
BULK_LIMIT = 5000
OURS = (places.HOME, places.RESCUED)
TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "character device",
    stat.S_IFBLK: "block device",
}
VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Walk:
    """A walk fills `entries`, and `unknown` with the reason for each unreadable path."""

    def __init__(
        self, mounts: list[Mount], allowlist: Allowlist, deep: bool, named: Collection[str] = ()
    ) -> None:
        self.entries: Section = {}
        self.unknown: dict[str, str] = {}
        self._deep = deep
        self._named = set(named)
        self._allowed = allowlist["path"].match
        self._is_bulk = allowlist["bulk"].match
        self._tops = set(ROOTS)
        self._mount_points = {mount.point for mount in mounts}
        # We run from /, whatever it is. An overlay further down is some container's root.
        self._closed = {
            mount.point
            for mount in mounts
            if not mount.holds_local_files
            or (mount.type == "overlay" and mount.point.count("/") > 2)
        } - {"/"}
        self._templates: dict[tuple[int, int, int], dict[str, Any]] = {}

    def add_roots(self) -> None:
        for root in ROOTS:
            self._add_top(root, bulk=False)
            # Image-based systems link /opt and /usr/local into /var.
            target = self._resolve(root)
            if target and target != root and not f"{target}/".startswith(_below(ROOTS)):
                self._add_top(target, bulk=False)

    def add_paths(self, paths: Iterable[str], others: Iterable[str] = ()) -> None:
        """Add paths outside the roots, but skip the `others`. A folder counts as a bulk tree."""
        paths = [path for path in paths if not f"{path}/".startswith(_below(ROOTS))]
        self._tops.update(paths, others)
        for path in paths:
            self._add_top(path, bulk=True)

    def add_tree(self, top: str) -> None:
        pending = [top]
        for folder in self._list(pending, self.entries, self._closed):
            if self._is_bulk(folder):
                self._add_bulk(folder)
            else:
                pending.append(folder)

    def _add_top(self, path: str, bulk: bool) -> None:
        folder, name = os.path.split(path)
        real = self._resolve(folder)
        if self._allowed(path):
            return
        if real is None or os.path.join(real, name) in self._closed:
            self.entries[path] = {"type": "mount"}
        elif self._add(path, path, None, self.entries):
            if real != folder:
                # The mount table knows what is below by its real name.
                prefix = os.path.join(real, name) + "/"
                points = (point for point in self._mount_points if point.startswith(prefix))
                below = {f"{path}/{point.removeprefix(prefix)}" for point in points}
                self._mount_points |= below
                self._closed |= below
            self._add_bulk(path) if bulk else self.add_tree(path)

    def _resolve(self, path: str) -> str | None:
        """Like realpath, but None where that would mean looking into a closed mount."""
        blocked = False

        def target_of(step: str) -> str | None:
            nonlocal blocked
            blocked = blocked or step in self._closed
            return os.readlink(step) if not blocked and os.path.islink(step) else None

        real = resolve(path, target_of)
        return None if blocked else real

    def _add_bulk(self, top: str) -> None:
        """List whole levels while they fit the limit, and summarize each folder of the last one."""
        folders, room, levels = [top], BULK_LIMIT, 0
        while folders:
            room -= sum(1 for _ in islice(scan(folders.copy()), room + 1))
            if room < 0:
                self.entries[top]["levels"] = levels
                for folder in folders:
                    self._summarize(folder)
                return
            folders = list(self._list(folders, self.entries, self._mount_points))
            levels += 1

    def _summarize(self, top: str) -> None:
        entry = self.entries[top]
        entry["folded"] = True
        try:
            entry["mtime"] = os.lstat(top).st_mtime_ns
        except OSError as error:
            self._failed(top, error)
        if not self._deep:
            return
        # Saved snapshots hold this hash, so the order of the walk must not change.
        digest, count, pending = sha256(), 0, [top]
        while pending:
            found: Section = {}
            pending += sorted(self._list([pending.pop()], found, self._mount_points))
            count += len(found)
            for path in sorted(found):
                found[path].pop("mtime", None)
                digest.update(ascii((path, found[path])).encode())
        entry.update(count=count, sha256=digest.hexdigest())

    def _list(self, folders: list[str], into: Section, closed: set[str]) -> Iterator[str]:
        """Add the entries that `scan` finds in these folders, and yield the subfolders."""
        for path, entry, descriptor in scan(folders, self._failed):
            if path in self._tops or self._allowed(path):
                continue
            if path in closed:
                into[path] = {"type": "mount"}
            elif self._add(path, entry.name, descriptor, into) and path not in OURS:
                yield path

    def _add(self, path: str, name: str, folder: int | None, into: Section) -> bool:
        """Add one entry, and say whether it is a folder."""
        try:
            status = os.lstat(name, dir_fd=folder)
            mode, user, group = key = status.st_mode, status.st_uid, status.st_gid
            if not (template := self._templates.get(key)):
                template = self._templates[key] = {
                    "type": TYPES[stat.S_IFMT(mode)],
                    "mode": f"{stat.S_IMODE(mode):04o}",
                    "owner": f"{user}:{group}",
                }
            entry = template.copy()
            type_ = entry["type"]
            if type_ == "file":
                size = entry["size"] = status.st_size
                always = size <= HASH_LIMIT and path.startswith(HASHED_TREES)
                if not always:
                    entry["mtime"] = status.st_mtime_ns
                if always or self._deep or (path in self._named and size <= HASH_LIMIT):
                    entry["sha256"] = _hash_file(name, folder, size)
            elif type_ == "link":
                entry["target"] = os.readlink(name, dir_fd=folder)
            elif type_.endswith("device"):
                entry["device"] = f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
            _add_xattrs(path, entry)
        except OSError as error:
            self._failed(path, error)
            return False
        into[path] = entry
        return bool(type_ == "directory")

    def _failed(self, path: str, error: OSError) -> None:
        if error.errno not in VANISHED:
            self.unknown[f"path {path}"] = error.strerror or explain(error)


def _below(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(folder + "/" for folder in folders)


def _hash_file(name: str, folder: int | None, size: int) -> str:
    """The hash of the first `size` bytes, so that a growing file cannot hold up the walk."""
    digest = sha256()
    if size:
        descriptor = open_noatime(name, folder)
        try:
            while size > 0 and (chunk := os.read(descriptor, min(size, 1 << 17))):
                digest.update(chunk)
                size -= len(chunk)
        finally:
            os.close(descriptor)
    return digest.hexdigest()


def _add_xattrs(path: str, entry: dict[str, Any]) -> None:
    try:
        names = os.listxattr(path, follow_symlinks=False)
        for name in sorted(names) if names else ():
            value = os.getxattr(path, name, follow_symlinks=False)
            label = name == "security.selinux"
            shown = os.fsdecode(value).rstrip("\0") if label else sha256(value).hexdigest()[:16]
            entry[f"xattr {name}"] = shown
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENODATA):
            raise
