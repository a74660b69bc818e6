"""The `hostundo` command on a host, whose last line is the witness of the log.

A folder that is put back from a backup agrees with itself, so only something outside it can tell
that it is not the latest. The witness is written after the log is synced, so it may lag behind the
log, but is never ahead of it. It names nothing of the machine, so a clone of the whole disk passes.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import NamedTuple

from hostundo.undo.model import HostundoError
from hostundo.undo.store import places
from hostundo.undo.system import disk
from hostundo.undo.system.folders import follow_links_above

_MARK = b"# Written by hostundo."
_MADE_FOLDER = b"# hostundo made the folder too.\n"
_FOLDER, _NAME = os.path.split(places.LAUNCHER)
_TEMPORARY = f"{_FOLDER}/.{_NAME}~"
_WITNESS = re.compile(rb"^# witness (\w+) (\d+) (\w+) .*\n\Z", re.MULTILINE)
_READS_WITNESS = b'"# witness "*'
# An engine that came with a replaced folder may be too old to know of the witness, so is not run.
_SCRIPT = """\
#!/bin/sh
{mark} It goes with the last undo.
crc= heading= written_with=
while read -r line; do case $line in "# witness "*) read -r _ _ _ _ crc written_with <<END
$line
END
esac; done <{launcher}
[ -r {engine} ] && read -r heading <{engine}
replaced=
if [ -n "$crc" ] && [ "$heading" != "$written_with" ]; then
    grep -qsF "\\"crc\\":\\"$crc\\"" {log} || replaced=1
fi
[ -z "$replaced" ] && [ -r {engine} ] && for python in {python} python3; do
    command -v "$python" >/dev/null && exec "$python" -I -S -B {engine} "$@"
done
if [ "$(id -u)" != 0 ]; then
    IFS=:
    for folder in $PATH; do
        other=$folder/hostundo
        [ -x "$other" ] && ! [ "$other" -ef "$0" ] && exec "$other" "$@"
    done
    echo "hostundo needs root: run it with sudo" >&2
elif [ -n "$replaced" ]; then
    case " $* " in *" --dry-run "* | *" --name"*) ;; " reset"*" --forget "*)
        if [ -e {home} ]; then
            mkdir -p -m 700 {rescued} && kept=$(mktemp -d {rescued}/forgotten-XXXXXX) &&
                mv {home} "$kept" && echo "{home} is kept in $kept." || exit 3
        fi
        rm -f {temporary} {launcher} && echo "Forgotten. Nothing was undone." && exit 0
    esac
    echo "{home} was deleted or replaced, so its log does not explain this host." >&2
    echo "Put the latest copy back, or give up on undoing with: hostundo reset --forget" >&2
    [ "$1" = reset ] && exit 3
elif [ "$1" = reset ] && [ ! -e {log} ] && [ ! -e {log_length} ] &&
    [ -z "$(ls -A {contents} 2>/dev/null)" ]; then
    rm -rf --one-file-system {home} && rm -f {temporary} {launcher} &&
        echo "Nothing is applied." && exit 0
else
    echo "{engine} cannot be run: use hostundo from another machine, with -i" >&2
fi
exit 1
"""


class Witness(NamedTuple):
    """The log's identity and extent when this host last changed."""

    identity: str  # of the log as a whole
    length: int
    crc: str  # of the record that ends there


def check() -> None:
    if os.path.lexists(places.LAUNCHER) and not is_installed():
        raise HostundoError(
            f"{places.LAUNCHER} exists, and hostundo did not write it",
            code="launcher-taken",
            fix=f"move it: mv {places.LAUNCHER} /usr/local/bin/",
        )


def is_installed() -> bool:
    return bool(_read())


def _read() -> bytes:
    text = os.path.isfile(places.LAUNCHER) and disk.read(places.LAUNCHER)
    return text if text and _MARK in text[:100] else b""


def _script() -> bytes:
    return _SCRIPT.format(
        mark=_MARK.decode(),
        python="'" + sys.executable.replace("'", "'\\''") + "'",
        home=places.HOME,
        engine=places.ENGINE,
        log=places.LOG,
        log_length=places.LOG_LENGTH,
        contents=places.CONTENTS,
        rescued=places.RESCUED,
        launcher=places.LAUNCHER,
        temporary=_TEMPORARY,
    ).encode()


def install() -> None:
    if os.path.lexists(places.LAUNCHER):
        return
    text = _script()
    if not os.path.isdir(_FOLDER):
        os.makedirs(_FOLDER, 0o755)
        text += _MADE_FOLDER
    with suppress(FileExistsError):
        _create(_NAME, text)
    disk.sync([os.path.realpath(_FOLDER)])


def _create(name: str, text: bytes) -> None:
    """Create a file that has no name until it is complete, so that a kill leaves no part of it."""
    parent = os.open(_FOLDER, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with open(os.open(_FOLDER, os.O_TMPFILE | os.O_WRONLY), "wb") as file:
            file.write(text)
            file.flush()
            os.fchmod(file.fileno(), 0o755)
            os.fsync(file.fileno())
            os.link(f"/proc/self/fd/{file.fileno()}", name, dst_dir_fd=parent)
    finally:
        os.close(parent)


def read_witness() -> Witness | None:
    found = _WITNESS.search(_read())
    return Witness(found[1].decode(), int(found[2]), found[3].decode()) if found else None


def write_witness(witness: Witness) -> None:
    """Write the witness, renewing a launcher too old to read one. The caller holds the lock."""
    if not (old := _read()):
        return
    text = _WITNESS.sub(b"", old)
    if _READS_WITNESS not in text:
        text = _script() + (_MADE_FOLDER if _MADE_FOLDER in old else b"")
    heading = b""
    with suppress(FileNotFoundError), open(places.ENGINE, "rb") as engine:
        heading = engine.readline().strip()
    text += b"# witness %s %s\n" % (" ".join(map(str, witness)).encode(), heading)
    if text != old:
        remove_temporary()
        _create(os.path.basename(_TEMPORARY), text)
        os.rename(_TEMPORARY, places.LAUNCHER)
        disk.sync([os.path.realpath(_FOLDER)])


def drop_witness() -> None:
    """Remove the witness by truncating, which works on a full disk."""
    if found := _WITNESS.search(_read()):
        os.truncate(places.LAUNCHER, found.start())
        disk.sync([places.LAUNCHER])


def remove_temporary() -> None:
    if os.path.lexists(_TEMPORARY):
        os.unlink(_TEMPORARY)


def remove() -> None:
    if text := _read():
        remove_temporary()
        os.unlink(places.LAUNCHER)
        disk.sync([os.path.realpath(_FOLDER)])
        if _MADE_FOLDER in text:
            disk.remove_if_empty(follow_links_above(_FOLDER))
