"""Keeps other people's versions of what we are about to overwrite."""

from __future__ import annotations

import errno
import json
import os
import stat
import time
from collections.abc import Iterable
from functools import cache

from hostundo.undo.model.resource import Step
from hostundo.undo.store import places
from hostundo.undo.system import disk, programs

COPY_TIMEOUT = 600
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


def move_folder(path: str) -> str:
    """From another filesystem, it goes only once its copy is on the disk."""
    place = place_for(path)
    try:
        os.rename(path, place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        from shutil import rmtree

        programs.run(["cp", "-aT", "--", path, place], timeout=COPY_TIMEOUT)
        programs.run(["sync", "-f", place], timeout=COPY_TIMEOUT)
        rmtree(path)
    return secure(place)


def discard(place: str) -> None:
    """Delete what this request has rescued, and the folders that held nothing else."""
    from shutil import rmtree

    (rmtree if _is_folder(place) else os.unlink)(place)
    while place != places.RESCUED:
        disk.remove_if_empty(place := os.path.dirname(place))
    start_afresh()


def keep_bytes(name: str, data: bytes) -> str:
    return keep_chunks(name, [data])


def keep_state(step: Step) -> str | None:
    """Rescue, as JSON, the state that a step has found."""
    if not step.entry.is_finished:
        return None  # half of a write of ours, for all that we can tell
    text = json.dumps({"id": step.id, "state": step.found}, indent=2) + "\n"
    return keep_bytes(f"{step.key.kind}/{step.id}.json", text.encode())
