"""Brings paths to given states, each wholly or not at all, with a few syncs for the whole group."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from hostundo.undo import disk
from hostundo.undo.contents import Contents, digest
from hostundo.undo.errors import EXPECTED, HostundoError
from hostundo.undo.files.folders import ancestors, make_parents, opened, parent_of
from hostundo.undo.files.reading import read_xattrs, same_path
from hostundo.undo.programs import encode, find_program, run
from hostundo.undo.resource import State, Step


class Write(NamedTuple):
    path: str
    found: State
    target: State  # gains the attributes that a new file inherits from its folder
    step: Step  # takes the blame


def write_paths(writes: Sequence[Write], contents: Contents) -> None:
    os.umask(0o022)
    in_order = sorted(writes, key=lambda write: write.path.split("/"))
    for write in reversed(in_order):
        with write.step.trying():
            _clear(write)
    staged = []
    for write in in_order:
        if _goes_on(write) and write.target["type"] != "absent":
            with write.step.trying():
                make_parents(write.path)
                if _prepare(write, contents):
                    staged.append(write)
    try:
        files = (write for write in staged if write.target["type"] == "file")
        disk.sync(_temporary(write.path) for write in files)
        for write in staged:
            with write.step.trying(), parent_of(write.path) as parent:
                source, name = map(os.path.basename, (_temporary(write.path), write.path))
                os.rename(source, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        for write in in_order:
            with suppress(*EXPECTED):
                _unlink(_temporary(write.path))
    _label([w for w in in_order if w.found["type"] == "absent" and not w.step.undo])
    in_place = {w.path for w in in_order if w.target["type"] in ("file", "directory")}
    in_place -= {write.path for write in staged}
    folders = {"/", *(folder for write in in_order for folder in ancestors(write.path))}
    disk.sync([*in_place, *(folder for folder in folders if not os.path.islink(folder))])


def _goes_on(write: Write) -> bool:
    return not (write.step.leftovers or same_path(write.found, write.target))


def _temporary(path: str) -> str:
    """Always the same name, so that a later run finds it. Readers of drop-in folders skip it."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".hostundo-{digest(encode(name))[:16]}~")


def is_temporary(path: str) -> bool:
    return bool(re.fullmatch(r"\.hostundo-[0-9a-f]{16}~", os.path.basename(path)))


def _unlink(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError), parent_of(path) as parent:
        name = os.path.basename(path)
        os.lstat(name, dir_fd=parent)  # on a read-only filesystem, unlink fails even if it is gone
        os.unlink(name, dir_fd=parent)


def _clear(write: Write) -> None:
    """Remove what a rename cannot replace, and what is to go."""
    with suppress(HostundoError):  # below a link, which is not where it would have been made
        _unlink(_temporary(write.path))
    old, new = write.found["type"], write.target["type"]
    if old == new or old == "absent" or not _goes_on(write):
        return
    if old != "directory":
        if new in ("absent", "directory"):
            _unlink(write.path)
        return
    try:
        with suppress(FileNotFoundError), parent_of(write.path) as parent:
            os.rmdir(os.path.basename(write.path), dir_fd=parent)
    except OSError as error:
        in_use = error.errno in (errno.ENOTEMPTY, errno.EBUSY)
        if not (in_use and write.step.undo and new == "absent"):
            raise
        write.step.leave("others have put things in it, so it stays")


def _prepare(write: Write, contents: Contents) -> bool:
    """Make it beside its place and return True, or finish it in place and return False."""
    path, found, target, _ = write
    name = os.path.basename(_temporary(path))
    same_content = found["type"] == "file" and found["content"] == target.get("content")
    with parent_of(path) as parent:
        if target["type"] == "link":
            os.symlink(target["link"], name, dir_fd=parent)
            os.chown(name, target["owner"], target["group"], dir_fd=parent, follow_symlinks=False)
            if "mtime" in target:
                os.utime(name, ns=(target["mtime"],) * 2, dir_fd=parent, follow_symlinks=False)
            return True
        if target["type"] == "directory" or same_content:
            if not same_content:
                with suppress(FileExistsError):
                    os.mkdir(os.path.basename(path), 0o700, dir_fd=parent)
            with opened(path) as descriptor:
                _set_attributes(descriptor, write)
            return False
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
            file.writelines(contents.chunks(target["content"]))
            file.flush()
            _set_attributes(file.fileno(), write)
    return True


def _set_attributes(descriptor: int, write: Write) -> None:
    target = write.target
    # Changing the owner drops capabilities and set-user-ID bits, so it goes first.
    os.fchown(descriptor, target["owner"], target["group"])
    if write.step.undo or write.found["type"] == target["type"] or "xattrs" in target:
        wanted, present = target.get("xattrs", {}), read_xattrs(descriptor)
        for name in present.keys() - wanted.keys() - {"security.selinux"}:
            os.removexattr(descriptor, name)
        for name, value in wanted.items():
            if present.get(name) != value:
                os.setxattr(descriptor, name, bytes.fromhex(value))
    os.fchmod(descriptor, int(target["mode"], 8))
    if "mtime" in target and stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.utime(descriptor, ns=(target["mtime"],) * 2)
    if not write.step.undo:
        _note_xattrs(descriptor, target)


def _note_xattrs(descriptor: int, target: State) -> None:
    if xattrs := read_xattrs(descriptor):
        target["xattrs"] = xattrs


def _label(created: Iterable[Write]) -> None:
    """Give new paths the SELinux label that the policy has for them."""
    made = [w for w in created if _goes_on(w)] if os.path.exists("/sys/fs/selinux/enforce") else []
    if made and find_program("restorecon"):
        run(["restorecon", "-0", "-f", "-"], stdin="".join(f"{write.path}\0" for write in made))
        for write in made:
            if write.target["type"] != "link":
                with opened(write.path) as descriptor:
                    _note_xattrs(descriptor, write.target)
