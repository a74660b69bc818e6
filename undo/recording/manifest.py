"""An open recording on the disk: how the host was, and the bytes of every watched file.

It stays out of the log until it is closed, so that work which changes nothing adds nothing.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.kinds.files.reading import file_chunks
from hostundo.undo.model import HostundoError, State
from hostundo.undo.recording import live, packaged, paths
from hostundo.undo.snapshot import Snapshot
from hostundo.undo.snapshot.capture import take
from hostundo.undo.store import places
from hostundo.undo.store.contents import CHUNK, digest_chunks
from hostundo.undo.system import disk

_MANIFEST = f"{places.HOME}/recording.manifest"
_CONTENTS = f"{places.HOME}/recording.contents"
FILES = (places.RECORDING, _MANIFEST, _CONTENTS)
# Beyond a snapshot's usual folders, where installers most often write.
_ALSO_COMPARED = ("/home", "/root", "/srv", "/usr/bin", "/usr/lib/systemd/system", "/usr/sbin")
_ATTEMPTS = 3


def read_header() -> State | None:
    """The open recording's `name`, `token` and `boot`, and the `process` that it started."""
    data = disk.read(places.RECORDING)
    return None if data is None else _parsed(data)


def write_header(header: State) -> None:
    disk.replace(places.RECORDING, json.dumps(header).encode())
    disk.sync([places.HOME])


def save(context: PlanContext, header: State, tops: list[str]) -> None:
    """The header goes last: a recording is open only once all of it is on the disk."""
    allowlist = paths.moving()
    states = paths.read_all(tops, allowlist)
    offsets: dict[str, int] = {}
    with open(_CONTENTS, "wb", opener=disk.open_private) as file:

        def copied(path: str) -> Iterator[bytes]:
            for chunk in file_chunks(path):
                file.write(chunk)
                yield chunk

        for path in states:
            for _ in range(_ATTEMPTS):
                content, at = states[path].get("content"), file.tell()
                if content is None or content in offsets:
                    break
                with suppress(FileNotFoundError):
                    if digest_chunks(copied(path)) == content:
                        offsets[content] = at
                        break
                states[path] = paths.read(path)
            else:
                states[path] = {"unsaved": "it kept changing while it was being saved"}
    snapshot = take(extra_paths=[*tops, *_ALSO_COMPARED])
    _require_listed(snapshot)
    manifest = {
        "tops": tops,
        "allowlist": allowlist,
        "paths": states,
        "offsets": offsets,
        "snapshot": snapshot,
        "accounts": packaged.accounts(),
        "live": live.capture(context, snapshot),
    }
    disk.replace(_MANIFEST, json.dumps(manifest).encode())
    disk.sync([_CONTENTS, places.HOME])
    write_header(header)


def _require_listed(snapshot: Snapshot) -> None:
    for section in ("unit", "sysctl", "package"):
        if reason := snapshot["unknown"].get(section):
            message = f"the host's {section}s could not be listed, so could not be saved: {reason}"
            raise HostundoError(message, code="unreadable")


def load() -> State:
    return _parsed(disk.read(_MANIFEST) or b"")


def _parsed(data: bytes) -> State:
    try:
        parsed: State = json.loads(data)
    except ValueError:
        raise HostundoError(
            "what the open recording saved is damaged",
            code="damaged-recording",
            fix="give up on it, and undo the rest, with: hostundo reset --forget",
        ) from None
    return parsed


def chunks(manifest: State, state: State) -> Iterator[bytes]:
    """The saved bytes of a file."""
    with open(_CONTENTS, "rb") as file:
        file.seek(manifest["offsets"][state["content"]])
        for at in range(0, state["size"], CHUNK):
            yield file.read(min(CHUNK, state["size"] - at))


def remove() -> None:
    disk.remove(places.RECORDING)
    disk.sync([places.HOME])
    for path in FILES:
        disk.remove(path)
        disk.remove(f"{path}~")  # from a kill while it was being written
