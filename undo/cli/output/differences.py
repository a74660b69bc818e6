"""Differences from a snapshot, grouped by their cause: a package, an account or a folder."""

from collections.abc import Iterator, Sequence
from itertools import chain

from hostundo.undo.cli.output.folding import WHOLE, Room, by_folder, grouped, kinds_counted
from hostundo.undo.cli.output.terminal import WIDTH, Line, wrapped
from hostundo.undo.model import Difference, count
from hostundo.undo.snapshot import show

_PACKAGE_FATES = {"+": "installed", "~": "changed", "-": "removed"}
_FEWEST_FOLDERS = 3


def difference_lines(differences: list[Difference], room: Room, most: int) -> list[Line]:
    """The differences, folded to about `most` lines for each screen."""
    if room.screens == WHOLE:
        return each_difference(differences, whole=True)
    causes = grouped(differences, _sort_of_cause)
    rest = causes.pop("", [])
    lines = [line for sort, group in causes.items() for line in _cause_lines(sort, group, room)]
    if traces := [d for sort, group in causes.items() for d in group if d["kind"] != sort]:
        room.folded = True
        lines.append(("dim", f"      with {kinds_counted(traces)}"))
    listed = each_difference(rest)
    if room.fits(len(lines) + len(listed), most):
        return lines + listed
    return lines + _folded(rest, room, most * room.screens - len(lines))


def each_difference(differences: list[Difference], *, whole: bool = False) -> list[Line]:
    lines = show.lines(differences, whole=whole)
    return [(symbol, f"  {symbol} {text}") if symbol else ("bold", text) for symbol, text in lines]


def _sort_of_cause(found: Difference) -> str:
    if found["kind"] == "package" and "unknown" not in found:
        return "package"
    return found["cause"]["kind"] if "cause" in found else ""


def _cause_lines(sort: str, group: Sequence[Difference], room: Room) -> Iterator[Line]:
    if sort == "package":
        for symbol, alike in grouped((d for d in group if d["kind"] == sort), show.symbol).items():
            what = f"{count(len(alike), sort)} {_PACKAGE_FATES[symbol]}"
            yield from _names_lines(symbol, what, [found["id"] for found in alike], room)
    else:
        names = list(dict.fromkeys(name for found in group for name in found["cause"]["names"]))
        yield from _names_lines("+", f"{count(len(names), sort)} added", names, room)


def _names_lines(symbol: str, what: str, names: Sequence[str], room: Room) -> list[Line]:
    head = f"  {symbol} {what}: "
    return wrapped(symbol, head + room.names(names, WIDTH - len(head)), " " * 6)


def _folded(differences: Sequence[Difference], room: Room, most: int) -> list[Line]:
    """A line for each kind, and the lines that are left for the folders."""
    kinds = grouped(differences, lambda found: (found["kind"], "unknown" in found))
    paths = kinds.pop(("path", False), [])
    lines = [line for group in kinds.values() for line in _group_lines(group, room)]
    if len(lines) > max(most - _FEWEST_FOLDERS * bool(paths), 1):
        lines = wrapped("~", f"  ~ {kinds_counted(chain(*kinds.values()))}", " " * 6)
    folders = by_folder(paths, lambda found: found["id"], most - len(lines))
    if len(folders) > max(most - len(lines), 1):
        head = f"{count(len(paths), 'path')} in"
        return wrapped("~", f"  ~ {head} {', '.join(folders)}", " " * 6) + lines
    in_folders = [line for top, group in folders.items() for line in _group_lines(group, room, top)]
    return in_folders + lines


def _group_lines(group: list[Difference], room: Room, folder: str = "") -> list[Line]:
    kind, names = group[0]["kind"], [found["id"] for found in group]
    _, (symbol, first), *more = show.lines(group)
    if len(group) == 1 or not more:
        return [(symbol, f"  {symbol} {kind} {first}")]
    symbol = symbol if len(set(map(show.symbol, group))) == 1 else "~"
    if folder:
        return [(symbol, f"  {symbol} {kind} {room.folder(folder, names)}")]
    unlisted = " could not be listed" if symbol == "?" else ""
    return _names_lines(symbol, count(len(group), kind) + unlisted, names, room)
