"""Keeps what a cleanup would take that may be a person's work, which looks like the node's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from hostundo.undo import disk, rescue
from hostundo.undo.files.reading import file_chunks, read_path
from hostundo.undo.phrases import first_few, in_units
from hostundo.undo.resource import State, Step
from hostundo.undo.walk import Item, Met, type_of

LARGEST_CONFIGURATION = 1 << 20
UNTIL_BOOT = "/run/hostundo-rescued"
_CREDENTIAL = re.compile(rb"(?i)PRIVATE KEY|(key-data|token|password|secret)[\"']?\s*[:=]")


def rescue_changed(step: Step, path: str, found: State, saved: State) -> None:
    """Keep what stands in the place of something that was there before the claim."""
    if found["type"] == "file" and found["content"] != saved.get("content"):
        step.rescued.append(rescue.keep_chunks(path, file_chunks(path)))
    elif found["type"] == "link" and found["link"] != saved.get("link"):
        os.symlink(found["link"], place := rescue.place_for(path))
        step.rescued.append(rescue.secure(place))


def rescue_configuration(step: Step, items: Iterable[Item]) -> None:
    """Keep these new files, but the node's secrets only in memory, so that a boot ends them."""
    large = []
    for item in items:
        if item.met is not Met.FILE or type_of(item) not in ("file", "link"):
            continue
        if os.lstat(item.name, dir_fd=item.folder).st_size > LARGEST_CONFIGURATION:
            large.append(item.path)
            continue
        found = read_path(item.path)
        data = b"".join(file_chunks(item.path)) if found["type"] == "file" else b""
        if not data or (int(found["mode"], 8) & 0o004 and not _CREDENTIAL.search(data)):
            rescue_changed(step, item.path, found, {})
            continue
        step.rescued.append(_keep_until_boot(item.path, data))
        note = f"private files and credentials are rescued to {UNTIL_BOOT}, which a boot empties"
        step.notes.append(note)
    if large:
        limit = in_units(LARGEST_CONFIGURATION)
        step.notes.append(f"deleted unsaved, since they are over {limit}: {first_few(large, 10)}")


def _keep_until_boot(path: str, data: bytes) -> str:
    place = rescue.place_for(path, UNTIL_BOOT)
    with open(place, "xb", opener=disk.open_private) as file:
        file.write(data)
    return place
