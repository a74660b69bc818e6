"""Puts the engine on the host before the first change, and takes it off after the last undo.

The launcher comes first and goes last, so that at every moment `hostundo reset` can finish the job.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hostundo.undo import VERSION, disk, guard, library, places
from hostundo.undo.errors import HostundoError, explain
from hostundo.undo.host import Host
from hostundo.undo.ledger import Ledger
from hostundo.undo.resource import Report

RESERVE_BYTES = 4 << 20
BLOCK = 4096
_MARK = b"# Written by hostundo."
_MADE_FOLDER = b"# hostundo made the folder too.\n"
_LAUNCHER = """\
#!/bin/sh
{mark} It goes with the last undo.
[ -r {engine} ] && for python in {python} python3; do
    command -v "$python" >/dev/null && exec "$python" -I -S -B {engine} "$@"
done
if [ "$(id -u)" != 0 ]; then
    IFS=:
    for folder in $PATH; do
        other=$folder/hostundo
        [ -x "$other" ] && ! [ "$other" -ef "$0" ] && exec "$other" "$@"
    done
    echo "hostundo needs root: run it with sudo" >&2
elif [ "$1" = reset ] && [ ! -e {log} ] && [ ! -e {log_length} ]; then
    rm -rf --one-file-system {home} && rm -f {launcher} && echo "Nothing is applied." && exit 0
else
    echo "{engine} cannot be run: use hostundo from another machine, with -i" >&2
fi
exit 1
"""


def check_launcher() -> None:
    if os.path.lexists(places.LAUNCHER) and not _launcher_is_ours():
        raise HostundoError(
            f"{places.LAUNCHER} exists, and hostundo did not write it",
            code="launcher-taken",
            fix=f"move it: mv {places.LAUNCHER} /usr/local/bin/",
        )


def _launcher_is_ours() -> bool:
    return os.path.isfile(places.LAUNCHER) and _MARK in (disk.read(places.LAUNCHER) or b"")[:100]


def install_launcher() -> None:
    if os.path.lexists(places.LAUNCHER):
        return
    folder, name = os.path.split(places.LAUNCHER)
    text = _LAUNCHER.format(
        mark=_MARK.decode(),
        python=_quote(sys.executable),
        home=places.HOME,
        engine=places.ENGINE,
        log=places.LOG,
        log_length=places.LOG_LENGTH,
        launcher=places.LAUNCHER,
    ).encode()
    if not os.path.isdir(folder):
        os.makedirs(folder, 0o755)
        text += _MADE_FOLDER
    parent = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # A file with no name until it is whole: a kill leaves no temporary file behind.
        with open(os.open(folder, os.O_TMPFILE | os.O_WRONLY), "wb") as file:
            file.write(text)
            file.flush()
            os.fchmod(file.fileno(), 0o755)
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(f"/proc/self/fd/{file.fileno()}", name, dst_dir_fd=parent)
        os.fsync(parent)
    finally:
        os.close(parent)


def _quote(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def is_current(host: Host) -> bool:
    """Whether the installed engine is this one, or a newer one that must stay."""
    installed = disk.read(places.ENGINE) or b""
    return host.engine in (None, installed) or _version(installed[:40].decode()) > _version(VERSION)


def _version(text: str) -> tuple[int, ...]:
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def ask_for_library(host: Host) -> None:
    current = is_current(host) and os.path.exists(places.LIBRARY)
    if not current and not host.contents.has(library.NAME):
        host.contents.missing.add(library.NAME)


def install(host: Host) -> None:
    install_launcher()
    if host.engine and not (is_current(host) and os.path.exists(places.LIBRARY)):
        disk.replace(places.LIBRARY, library.packed(host) or b"")
        if not is_current(host):
            disk.remove(places.CHECKPOINT)
            disk.replace(places.ENGINE, host.engine)
        disk.sync([places.HOME])


def reserve_space(host: Host) -> None:
    """Set disk space aside, which undo frees, so that it can write on a disk that has filled."""
    originals = (entry.original or {} for entry in host.ledger.entries.values())
    states = [*originals, *(step.found for step in host.steps.values() if step.due)]
    size = RESERVE_BYTES + sum(state["size"] + BLOCK for state in states if "size" in state)
    with open(places.RESERVE, "ab", opener=disk.open_private) as file:
        os.posix_fallocate(file.fileno(), 0, size)


def free_space() -> None:
    with suppress(OSError):
        os.unlink(places.RESERVE)


def keep_caches(host: Host) -> None:
    """Spare later runs the compiling, and the reading of the log, that this one did."""
    from hostundo.undo.loader import packs

    with suppress(OSError):
        host.ledger.keep_checkpoint()
        if host.engine in (None, disk.read(places.ENGINE)):
            for pack in (pack for pack in packs() if pack.grown or not os.path.exists(pack.cache)):
                with open(pack.cache, "wb", opener=disk.open_private) as file:
                    file.write(pack.bytecode())
                pack.grown = False


def tidy_after_undo(host: Host) -> list[Report]:
    """Leave the host if nothing of ours remains on it, and otherwise be ready for the next undo.

    Returns a leftover if the log on the disk still tells of what has been undone.
    """
    ledger = host.ledger
    if not (ledger.entries or ledger.log.damage):
        with leaving() as leftovers:
            uninstall()
        return leftovers
    with suppress(OSError):
        reserve_space(host)
    logged = Ledger.open().last_run
    if all(logged.get(field) == ledger.last_run.get(field) for field in ("run", "outcome")):
        return []
    return [_log_leftover("it cannot be written, so it still lists what has been undone")]


@contextmanager
def leaving() -> Iterator[list[Report]]:
    """If hostundo cannot remove itself, that is a leftover: the undo has still to be reported."""
    leftovers: list[Report] = []
    try:
        yield leftovers
    except OSError as error:
        leftovers.append(_log_leftover(f"hostundo cannot remove itself: {explain(error)}"))


def _log_leftover(reason: str) -> Report:
    fix = "make that filesystem writable, or free some space on it, and run this again"
    return {"kind": "log", "id": places.LOG, "reason": reason, "fix": fix}


def uninstall() -> None:
    """Call it holding the lock, when all that was restored is on the disk."""
    guard.disarm()
    disk.remove(places.LOG_LENGTH)
    disk.sync([places.HOME])  # or after a power cut, the log could seem to have been lost
    disk.remove(places.LOG)
    disk.sync([places.HOME])
    for folder, folders, files in os.walk(places.HOME, topdown=False):
        for name in sorted(files, key=lambda name: f"{folder}/{name}" == places.ENGINE):
            os.unlink(f"{folder}/{name}")
        for name in folders:
            os.rmdir(f"{folder}/{name}")
    launcher = disk.read(places.LAUNCHER) if _launcher_is_ours() else None
    with suppress(FileNotFoundError):
        os.rmdir(places.HOME)
    disk.sync([os.path.dirname(places.HOME)])
    if launcher is not None and not os.path.exists(places.HOME):  # another run may have begun
        os.unlink(places.LAUNCHER)
        disk.sync([os.path.dirname(places.LAUNCHER)])
        if launcher.endswith(_MADE_FOLDER):
            disk.remove_if_empty(os.path.dirname(places.LAUNCHER))


def is_present() -> bool:
    return os.path.exists(places.HOME) or _launcher_is_ours()
