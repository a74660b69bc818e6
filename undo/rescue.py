"""Keeps other people's versions of what we are about to overwrite."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterable
from functools import cache

from hostundo.undo import disk, places, programs

COPY_TIMEOUT = 600


@cache
def _folder(root: str) -> str:
    """A new folder for this request, so that nothing rescued before is ever replaced."""
    from tempfile import mkdtemp

    os.makedirs(root, 0o700, exist_ok=True)
    os.chmod(root, 0o700)
    return mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()), dir=root)


def start_afresh() -> None:
    _folder.cache_clear()


def place_for(name: str, root: str = places.RESCUED) -> str:
    parts = [part[:60] for part in name.split("/") if part not in ("", ".", "..")]
    path = _folder(root)
    for part in parts:
        os.makedirs(path, 0o700, exist_ok=True)
        path = f"{path}/{part}"
    while os.path.lexists(path):
        path += "+"
    return path


def secure(path: str) -> str:
    """Flush a rescued file and every folder above it."""
    chain = [os.path.dirname(path) if os.path.islink(path) else path]
    while chain[-1] != os.path.dirname(places.RESCUED):
        chain.append(os.path.dirname(chain[-1]))
    disk.sync(chain)
    return path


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


def keep_bytes(name: str, data: bytes) -> str:
    return keep_chunks(name, [data])
