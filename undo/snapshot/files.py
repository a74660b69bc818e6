"""The path section: a walk that changes no access time and enters no mount that could hang."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Collection, Iterable
from hashlib import sha256
from itertools import islice
from typing import Any

from hostundo.undo.model.errors import explain
from hostundo.undo.snapshot import ROOTS, Section
from hostundo.undo.snapshot.allowlist import Allowlist
from hostundo.undo.store import places
from hostundo.undo.system.mounts import Mount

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
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Walk:
    """Fills `entries`, and `unknown` with the reason for each path that it could not read."""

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
        self._points = {mount.point for mount in mounts}
        # We run from /, whatever it is. An overlay further down is some container's root.
        self._closed = {
            mount.point
            for mount in mounts
            if not mount.holds_local_files
            or (mount.type == "overlay" and mount.point.count("/") > 2)
        } - {"/"}
        self._shapes: dict[tuple[int, int, int], dict[str, Any]] = {}

    def add_roots(self) -> None:
        for root in ROOTS:
            self._add_top(root, bulk=False)
            # Image-based systems link /opt and /usr/local into /var.
            target = self._resolve(root)
            if target and target != root and not f"{target}/".startswith(_below(ROOTS)):
                self._add_top(target, bulk=False)

    def add_paths(self, paths: Iterable[str], others: Iterable[str] = ()) -> None:
        """Add paths outside the roots, short of the `others`. A folder counts as a bulk tree."""
        paths = [path for path in paths if not f"{path}/".startswith(_below(ROOTS))]
        self._tops.update(paths, others)
        for path in paths:
            self._add_top(path, bulk=True)

    def add_tree(self, top: str) -> None:
        pending = [top]
        while pending:
            for folder in self._list(pending.pop(), self.entries, self._closed):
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
                below = {path + p[len(prefix) - 1 :] for p in self._points if p.startswith(prefix)}
                self._points |= below
                self._closed |= below
            self._add_bulk(path) if bulk else self.add_tree(path)

    def _resolve(self, path: str) -> str | None:
        """Like realpath, but None where that would mean looking into a closed mount."""
        real, parts, hops = "/", path.split("/")[::-1], 0
        while parts and hops < 40:
            step = os.path.normpath(os.path.join(real, parts.pop()))
            if step in self._closed:
                return None
            if os.path.islink(step):
                target, hops = os.readlink(step), hops + 1
                parts += target.split("/")[::-1]
                step = "/" if target.startswith("/") else real
            real = step
        return real

    def _add_bulk(self, top: str) -> None:
        """List whole levels while they fit the limit, and sum up each folder of the last one."""
        folders, room, levels = [top], BULK_LIMIT, 0
        while folders:
            for folder in folders:
                room -= _count(folder, room + 1) if room >= 0 else 0
            if room < 0:
                self.entries[top]["levels"] = levels
                for folder in folders:
                    self._sum_up(folder)
                return
            folders = [f for up in folders for f in self._list(up, self.entries, self._points)]
            levels += 1

    def _sum_up(self, top: str) -> None:
        entry = self.entries[top]
        entry["folded"] = True
        try:
            entry["mtime"] = os.lstat(top).st_mtime_ns
        except OSError as error:
            self._failed(top, error)
        if not self._deep:
            return
        digest, count, pending = sha256(), 0, [top]
        while pending:
            found: Section = {}
            pending += sorted(self._list(pending.pop(), found, self._points))
            count += len(found)
            for path in sorted(found):
                found[path].pop("mtime", None)
                digest.update(ascii((path, found[path])).encode())
        entry.update(count=count, sha256=digest.hexdigest())

    def _list(self, folder: str, into: Section, closed: set[str]) -> list[str]:
        """Add what is in a folder, and return the folders among it."""
        folders = []
        try:
            descriptor = _open(folder, os.O_DIRECTORY)
            try:
                prefix = folder.rstrip("/") + "/"
                for name in os.listdir(descriptor):
                    path = prefix + name
                    if path in self._tops or self._allowed(path):
                        continue
                    if path in closed:
                        into[path] = {"type": "mount"}
                    elif self._add(path, name, descriptor, into) and path not in OURS:
                        folders.append(path)
            finally:
                os.close(descriptor)
        except OSError as error:
            self._failed(folder, error)
        return folders

    def _add(self, path: str, name: str, folder: int | None, into: Section) -> bool:
        """Add one entry, and say whether it is a folder."""
        try:
            status = os.lstat(name, dir_fd=folder)
            mode, user, group = key = status.st_mode, status.st_uid, status.st_gid
            if key not in self._shapes:
                self._shapes[key] = {
                    "type": TYPES[stat.S_IFMT(mode)],
                    "mode": f"{stat.S_IMODE(mode):04o}",
                    "owner": f"{user}:{group}",
                }
            entry = self._shapes[key].copy()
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


def _open(name: str, flags: int = 0, folder: int | None = None) -> int:
    try:
        return os.open(name, READ | os.O_NOATIME | flags, dir_fd=folder)
    except PermissionError:
        # In a user namespace even root may not ask that of an unmapped owner's file.
        return os.open(name, READ | flags, dir_fd=folder)


def _count(folder: str, limit: int) -> int:
    try:
        descriptor = _open(folder, os.O_DIRECTORY)
        try:
            with os.scandir(descriptor) as names:
                return sum(1 for _ in islice(names, limit))
        finally:
            os.close(descriptor)
    except OSError:
        return 0  # Listing it comes next, and reports the reason.


def _hash_file(name: str, folder: int | None, size: int) -> str:
    """Stops at the size that it had, so a file that keeps growing cannot hold the walk."""
    digest = sha256()
    if size:
        descriptor = _open(name, 0, folder)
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
