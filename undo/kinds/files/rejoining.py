"""Makes a restored file one with its other hard links again."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hostundo.undo.kinds.files.reading import read_open, same_path
from hostundo.undo.kinds.files.references import References
from hostundo.undo.kinds.files.staging import Write, remove_temporary, temporary
from hostundo.undo.model import EXPECTED
from hostundo.undo.system.folders import opened, parent_of

_APART = "its other hard links have changed or gone, so it comes back as a file of its own"


def rejoin(writes: Sequence[Write], references: References) -> None:
    """Link restored files to their other names. Each target has the inode that they shared."""
    files: dict[tuple[int, int, str], list[Write]] = {}
    for write in writes:
        with write.step.trying():
            device = os.lstat(os.path.dirname(write.path)).st_dev
            key = (device, write.target["inode"], write.target["content"])
            files.setdefault(key, []).append(write)
    lost: dict[int, dict[int, list[Write]]] = {}
    for (device, inode, _), names in files.items():
        kept = [write for write in names if os.lstat(write.path).st_ino == inode]
        if kept or len(names) >= names[0].target["links"]:
            _join(names, (kept or names)[0].path)
        else:
            lost.setdefault(device, {})[inode] = names
    for wanted in lost.values():
        for inode, name in references.names_near(next(iter(wanted.values()))[0].path, wanted):
            if _join(wanted[inode], name):
                del wanted[inode]
            if not wanted:
                break
        for names in wanted.values():
            _join(names, names[0].path)
            names[0].step.notes.append(_APART)


def _join(names: Sequence[Write], source: str) -> bool:
    """Inode numbers are used again, so only a file that is just as recorded will do."""
    with suppress(*EXPECTED), opened(source) as descriptor:
        if os.path.isfile(descriptor) and same_path(read_open(descriptor), names[0].target):
            for write in names:
                with write.step.trying():
                    _link(descriptor, write.path)
            return True
    return False


def _link(descriptor: int, path: str) -> None:
    if os.path.samestat(os.fstat(descriptor), os.lstat(path)):
        return
    source, name = map(os.path.basename, (temporary(path), path))
    try:
        with parent_of(path) as parent:
            os.link(f"/proc/self/fd/{descriptor}", source, dst_dir_fd=parent)
            os.rename(source, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        remove_temporary(path)
