"""Makes long lists short: paths by their folders, and names by the first few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from os.path import commonpath
from typing import TypeVar

from hostundo.undo.cli.output.terminal import WIDTH
from hostundo.undo.model import count, first_few
from hostundo.undo.model.reports import Note, Resource

Item = TypeVar("Item")
Label = TypeVar("Label")

SCREEN, JOURNAL, WHOLE = 1, 25, 1 << 40  # how much room a report has, in screens
_NAMES_WIDTH = 30


class Room:
    """The room that one report has. It notes whether anything was left out for want of it."""

    def __init__(self, screens: int = SCREEN) -> None:
        self.screens = screens
        self.folded = False

    def fits(self, size: int, most: int) -> bool:
        """Whether a list may be shown whole, if one screen would take `most` of it."""
        fitting = size <= most * self.screens
        self.folded |= not fitting
        return fitting

    def names(self, names: Sequence[str], width: int) -> str:
        """As many names as fit in `width` columns, and at least one: `a, b and 3 more`."""
        if self.fits(sum(len(name) + 2 for name in names) - 2, width):
            return ", ".join(names)
        spare, most = width * self.screens - len(f" and {len(names):,} more") + 2, 0
        while (spare := spare - len(names[most]) - 2) >= 0:
            most += 1
        return first_few(names, max(most, 1))

    def resources(self, entries: Sequence[Resource | Note], most: int) -> str:
        """Paths are named, if only by a folder above them. Other kinds may end in a count."""
        kinds = grouped(entries, lambda entry: entry["kind"])
        paths = kinds.pop("path", [])
        if self.fits(len(paths), most):
            phrases = list(map(_named, paths))
        else:
            folders = by_folder(paths, lambda entry: entry["id"], most * self.screens)
            phrases = [
                _named(inside[0]) if len(inside) == 1 else self.folder(top, _ids(inside))
                for top, inside in folders.items()
            ]
        for kind, group in kinds.items():
            phrases.append(f"{kind} {self.names(list(map(_named, group)), WIDTH)}")
        return ", ".join(phrases)

    def folder(self, top: str, paths: Sequence[str]) -> str:
        """Such as `/opt/app (300 paths: bin, lib and 3 more)`."""
        self.folded = True
        inside = list(dict.fromkeys(filter(None, (_child(top, path) for path in paths))))
        names = f": {self.names(inside, _NAMES_WIDTH)}" if inside else ""
        return f"{top} ({count(len(paths), 'path' if inside else 'part')}{names})"


def _ids(entries: Iterable[Resource | Note]) -> list[str]:
    return [entry["id"] for entry in entries]


def _named(entry: Resource | Note) -> str:
    return f"{entry['id']} ({what})" if (what := entry.get("what")) else entry["id"]


def kinds_counted(entries: Iterable[Resource | Note]) -> str:
    """Such as `12 paths, 1 unit`."""
    return ", ".join(count(n, kind) for kind, n in Counter(e["kind"] for e in entries).items())


def grouped(items: Iterable[Item], key: Callable[[Item], Label]) -> dict[Label, list[Item]]:
    groups: dict[Label, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_folder(
    items: Sequence[Item], path_of: Callable[[Item], str], most: int
) -> dict[str, list[Item]]:
    """The items under at most `most` folders, or one for each of the root's, as deep as may be.

    A folder that is itself one of the items stands for all below it.
    """

    def split(top: str, inside: Sequence[Item]) -> dict[str, list[Item]]:
        children = grouped(inside, lambda item: _child(top, path_of(item)))
        if "" in children:
            return {top: list(inside)}
        return {commonpath(list(map(path_of, below))): below for below in children.values()}

    groups, final = split("/", items), set[str]()
    # The smallest go first, so that a few stray paths are named before a large tree is opened.
    while candidates := groups.keys() - final:
        top = min(candidates, key=lambda name: (len(groups[name]), name))
        parts = split(top, groups[top])
        if len(parts) > 1 and len(groups) + len(parts) - 1 <= most:
            del groups[top]
            groups.update(parts)
        else:
            final.add(top)
    return dict(sorted(groups.items()))


def _child(top: str, path: str) -> str:
    return path[len(top) :].lstrip("/").partition("/")[0]
