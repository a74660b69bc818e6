"""The links under /etc/systemd/system that enable units."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hostundo.undo.system import disk
from hostundo.undo.system.folders import follow_links_above
from hostundo.undo.system.systemd import UNIT_FOLDER

_DEPENDENCY_FOLDERS = (".wants", ".requires", ".upholds")


class Enablement(NamedTuple):
    links: dict[str, dict[str, str]]  # by unit: where each link is, and what it points to
    empty_folders: list[str]


def scan() -> Enablement:
    found = Enablement({}, [])
    for entry in list(os.scandir(UNIT_FOLDER)):
        if entry.is_symlink():
            target = os.readlink(entry.path)
            unit = os.path.basename(target)
            if unit != entry.name:  # an alias
                found.links.setdefault(unit, {})[entry.name] = target
        elif entry.name.endswith(_DEPENDENCY_FOLDERS) and entry.is_dir():
            inside = list(os.scandir(entry.path))
            if not inside:
                found.empty_folders.append(entry.name)
            for link in (link for link in inside if link.is_symlink()):
                place = f"{entry.name}/{link.name}"
                found.links.setdefault(link.name, {})[place] = os.readlink(link.path)
    found.empty_folders.sort()
    return found


def set_links(present: Mapping[str, str], wanted: Mapping[str, str], kept: Collection[str]) -> None:
    """Replace one unit's links. Folders that this empties go too, unless they are `kept`."""
    for place in (place for place in present if present[place] != wanted.get(place)):
        disk.remove(f"{UNIT_FOLDER}/{place}")
        folder = os.path.dirname(place)
        if folder and folder not in kept:
            disk.remove_if_empty(follow_links_above(f"{UNIT_FOLDER}/{folder}"))
    for place in (place for place in wanted if present.get(place) != wanted[place]):
        os.makedirs(os.path.dirname(f"{UNIT_FOLDER}/{place}"), 0o755, exist_ok=True)
        os.symlink(wanted[place], f"{UNIT_FOLDER}/{place}")


def sync() -> None:
    folders = (entry.path for entry in os.scandir(UNIT_FOLDER) if not entry.is_symlink())
    disk.sync([UNIT_FOLDER, *(path for path in folders if path.endswith(_DEPENDENCY_FOLDERS))])
