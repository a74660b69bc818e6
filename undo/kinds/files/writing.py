"""Brings paths to given states, each wholly or not at all, with a few syncs for the whole group."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hostundo.undo.kinds.files import in_place, intents
from hostundo.undo.kinds.files.attributes import read_xattrs, set_attributes
from hostundo.undo.kinds.files.reading import same_path
from hostundo.undo.kinds.files.references import References
from hostundo.undo.kinds.files.staging import Write, remove_temporary, temporary, unlink
from hostundo.undo.model import EXPECTED, Contents, HostundoError, State
from hostundo.undo.system import disk
from hostundo.undo.system.folders import ancestors, make_parents, opened, parent_of
from hostundo.undo.system.programs import find_program, run


def write_paths(
    writes: Sequence[Write], contents: Contents, references: References | None = None
) -> None:
    """A file is replaced by a rename, unless that would cut off other references to it."""
    os.umask(0o022)
    in_place.finish_writes()
    references = references or References()
    in_order = sorted(writes, key=lambda write: write.path.split("/"))
    for write in reversed(in_order):
        with write.step.trying():
            _clear(write)
    staged = []
    for write in in_order:
        if _goes_on(write) and write.target["type"] != "absent":
            with write.step.trying():
                make_parents(write.path)
                if _prepare(write, contents, references):
                    staged.append(write)
    try:
        files = (write for write in staged if write.target["type"] == "file")
        disk.sync(temporary(write.path) for write in files)
        for write in staged:
            with write.step.trying(), parent_of(write.path) as parent:
                source, name = map(os.path.basename, (temporary(write.path), write.path))
                os.rename(source, name, src_dir_fd=parent, dst_dir_fd=parent)
                intents.drop(write.path)
    finally:
        for write in in_order:
            with suppress(*EXPECTED):
                remove_temporary(write.path)
    label(in_order)
    if linked := [w for w in in_order if "inode" in w.target and _is_restored(w)]:
        from hostundo.undo.kinds.files.rejoining import rejoin

        rejoin(linked, references)
    unmoved = {w.path for w in in_order if w.target["type"] in ("file", "directory")}
    unmoved -= {write.path for write in staged}
    folders = {"/", *(folder for write in in_order for folder in ancestors(write.path))}
    disk.sync([*unmoved, *(folder for folder in folders if not os.path.islink(folder))])


def _is_restored(write: Write) -> bool:
    return write.step.undo and not write.step.leftovers


def _goes_on(write: Write) -> bool:
    """A write that was cut short reads as done, so its intent has to be asked as well."""
    is_done = same_path(write.found, write.target) and not intents.is_pending(write.path)
    return not (write.step.leftovers or is_done)


def _clear(write: Write) -> None:
    """Remove what a rename cannot replace, and what is to go."""
    with suppress(HostundoError):  # below a link, which is not where it would have been made
        remove_temporary(write.path)
    old, new = write.found["type"], write.target["type"]
    if old == new or old == "absent" or not _goes_on(write):
        return
    if old != "directory":
        if new in ("absent", "directory"):
            unlink(write.path)
            intents.drop(write.path)
        return
    try:
        with suppress(FileNotFoundError), parent_of(write.path) as parent:
            os.rmdir(os.path.basename(write.path), dir_fd=parent)
    except OSError as error:
        in_use = error.errno in (errno.ENOTEMPTY, errno.EBUSY)
        if not (in_use and write.step.undo and new == "absent"):
            raise
        write.step.leave("others have put things in it, so it stays")


def _prepare(write: Write, contents: Contents, references: References) -> bool:
    """Stage the target beside its path and return True, or write in place and return False."""
    path, found, target, _ = write
    name = os.path.basename(temporary(path))
    if found["type"] == target["type"] == "file" and _in_own_inode(write, contents, references):
        return False
    if target["type"] == "file":
        stage_file(write, contents)
        return True
    with parent_of(path) as parent:
        if target["type"] == "link":
            os.symlink(target["link"], name, dir_fd=parent)
            os.chown(name, target["owner"], target["group"], dir_fd=parent, follow_symlinks=False)
            if "mtime" in target:
                os.utime(name, ns=(target["mtime"],) * 2, dir_fd=parent, follow_symlinks=False)
            return True
        with suppress(FileExistsError):
            os.mkdir(os.path.basename(path), 0o700, dir_fd=parent)
    with opened(path) as descriptor:
        _set_attributes(descriptor, write)
    return False


def _in_own_inode(write: Write, contents: Contents, references: References) -> bool:
    """Write a file in place if that is how it should be written, and return whether it was."""
    path, found, target, step = write
    same_content = found["content"] == target["content"] and not intents.is_pending(path)
    if same_content and "inode" not in found:
        stays = True
    elif step.undo and _is_another_file(write):
        stays = references.is_mount_point(path)
    else:
        stays = references.must_stay(path, found, target)
    if not stays:
        return False
    try:
        with (opened if same_content else in_place.held)(path) as descriptor:
            now = os.fstat(descriptor)
            if now.st_nlink > 1 and now.st_ino != found.get("inode"):
                raise HostundoError("it was replaced after it was read", fix="try again")
            if same_content:
                _set_attributes(descriptor, write)
            else:
                in_place.rewrite(path, descriptor, contents.chunks(target["content"]), target)
    except in_place.InUseError as error:
        # Undo can join a hard link again, but nothing can bring a bind mount to a new file.
        # Nor may the other names be left with half of a write.
        if (
            intents.is_pending(path)
            or references.is_bound(path)
            or (step.undo and "inode" in target)
        ):
            raise
        step.notes.append(f"{error}, so its other hard links keep the old content")
        return False
    return True


def _is_another_file(write: Write) -> bool:
    """Whether others have put a link to a file of theirs in its place."""
    _, found, target, step = write
    known = (step.entry.last_written or {}, step.entry.before or {})
    holds_ours = any(state.get("content") == found["content"] for state in known)
    return found.get("inode") not in (None, target.get("inode")) and not holds_ours


def stage_file(write: Write, contents: Contents) -> None:
    """Make the target under the path's temporary name."""
    name, flags = os.path.basename(temporary(write.path)), os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with parent_of(write.path) as parent:
        descriptor = os.open(name, flags, 0o600, dir_fd=parent)
    with open(descriptor, "wb") as file:
        file.writelines(contents.chunks(write.target["content"]))
        file.flush()
        _set_attributes(descriptor, write)


def _set_attributes(descriptor: int, write: Write) -> None:
    _, found, target, step = write
    is_new = not (step.undo or found["type"] == target["type"] or "xattrs" in target)
    set_attributes(descriptor, target, inherit=is_new)
    if not step.undo:
        _note_xattrs(descriptor, target)


def _note_xattrs(descriptor: int, target: State) -> None:
    if xattrs := read_xattrs(descriptor):
        target["xattrs"] = xattrs


def label(writes: Iterable[Write]) -> None:
    """Give new paths the SELinux label that the policy has for them."""
    created = (w for w in writes if w.found["type"] == "absent" and not w.step.undo)
    made = [w for w in created if _goes_on(w)] if os.path.exists("/sys/fs/selinux/enforce") else []
    if made and find_program("restorecon"):
        run(["restorecon", "-0", "-f", "-"], stdin="".join(f"{write.path}\0" for write in made))
        for write in made:
            if write.target["type"] != "link":
                with opened(write.path) as descriptor:
                    _note_xattrs(descriptor, write.target)
