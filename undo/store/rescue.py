"""Keeps other people's versions of what we are about to overwrite."""

from __future__ import annotations

import errno
import json
import os
import stat
import time
from collections.abc import Callable, Iterable
from functools import cache

from hostundo.undo.model import HostundoError, Step
from hostundo.undo.store import places
from hostundo.undo.system import disk, programs
from hostundo.undo.system.folders import follow_links_above, parent_of

_COPY_TIMEOUT = 600
_SLOWEST_COPY = 1 << 20  # bytes a second
_LONGEST_NAME = 240  # bytes, which leaves room to tell names apart


@cache
def _folder() -> str:
    """A new folder for this request, so that nothing rescued before is ever replaced."""
    from tempfile import mkdtemp

    os.makedirs(places.RESCUED, 0o700, exist_ok=True)
    os.chmod(places.RESCUED, 0o700)
    return mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()), dir=places.RESCUED)


def start_afresh() -> None:
    _folder.cache_clear()


def earlier(path: str) -> list[str]:
    """Where other requests have put what they rescued from this path, or from below it."""
    from glob import escape, glob

    ours = f"{_folder()}/" if _folder.cache_info().currsize else ()
    return sorted(p for p in glob(f"{places.RESCUED}/*{escape(path)}") if not p.startswith(ours))


def place_for(name: str) -> str:
    """A path that is free. No folder above it is a link that was rescued earlier."""
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    path = _folder()
    for position, part in enumerate(parts, 1):
        os.makedirs(path, 0o700, exist_ok=True)
        path = f"{path}/{programs.decode(programs.encode(part)[:_LONGEST_NAME])}"
        while os.path.lexists(path) and (position == len(parts) or not _is_folder(path)):
            path += "+"
    return path


def _is_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def secure(path: str) -> str:
    secure_all([path])
    return path


def secure_all(paths: Iterable[str]) -> None:
    """Flush rescued files and every folder above them."""
    chain = set()
    for path in paths:
        chain.add(above := os.path.dirname(path) if os.path.islink(path) else path)
        while above != os.path.dirname(places.RESCUED):
            chain.add(above := os.path.dirname(above))
    disk.sync(chain)


def keep_chunks(name: str, chunks: Iterable[bytes]) -> str:
    path = place_for(name)
    try:
        with open(path, "xb", opener=disk.open_private) as file:
            file.writelines(chunks)
    except BaseException:
        disk.remove(path)
        raise
    return secure(path)


def move(
    path: str, delete: Callable[[str], None], size: Callable[[], int | None] = lambda: 0
) -> str | None:
    """Move a file or folder into the rescue folder, and return its new place.

    Where no rename reaches, it is copied, and `delete` is called with the place to remove the
    original. `size` is asked before that for the bytes to copy: if it says None, nothing moves.
    """
    place, name = place_for(path), os.path.basename(path)
    with parent_of(path) as folder:
        try:
            os.rename(name, place, src_dir_fd=folder)
            return place
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        if (to_copy := size()) is None:
            return None
        # Through our descriptor, so that no link that is swapped in above can redirect the copy.
        _copy(f"/proc/{os.getpid()}/fd/{folder}/{name}", place, to_copy)
    delete(place)
    return place


def _copy(source: str, place: str, size: int) -> None:
    """A copy has its name only once it is whole, and on the disk."""
    partial, timeout = f"{place}.partial", _COPY_TIMEOUT + size / _SLOWEST_COPY
    while os.path.lexists(partial):  # a file of that name has been rescued
        partial += "+"
    try:
        programs.run(["cp", "-aT", "--", source, partial], timeout=timeout)
        programs.run(["sync", "-f", os.path.dirname(place)], timeout=timeout)
    except HostundoError:
        if os.path.lexists(partial):
            discard(partial)
        raise
    os.rename(partial, place)
    secure(place)


def discard(place: str) -> None:
    """Delete what this request has rescued, and the folders that held nothing else."""
    from shutil import rmtree

    (rmtree if _is_folder(place) else os.unlink)(place)
    while place != places.RESCUED:
        place = os.path.dirname(place)
        disk.remove_if_empty(follow_links_above(place))
    start_afresh()


def keep_bytes(name: str, data: bytes) -> str:
    return keep_chunks(name, [data])


def keep_state(step: Step) -> str | None:
    """Rescue, as JSON, the state that a step has found."""
    if not step.entry.is_finished:
        return None  # it may be our own interrupted write
    text = json.dumps({"id": step.id, "state": step.found}, indent=2) + "\n"
    return keep_bytes(f"{step.key.kind}/{step.id}.json", text.encode())
