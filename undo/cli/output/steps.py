"""The steps of a plan: a symbol each, old -> new, diffs, and totals."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from hostundo.undo.cli.output.folding import Room, by_folder, grouped, kinds_counted
from hostundo.undo.cli.output.terminal import WIDTH, Line, wrapped
from hostundo.undo.model.reports import ShownStep

_ACTIONS = {
    "create": ("+", "created"),
    "update": ("~", "updated"),
    "restart": ("~", "restarted"),
    "delete": ("-", "deleted"),
}
_INDENT = " " * 6
_UNIT_FILE = re.compile(r"/etc/systemd/system/([^/]+\.[a-z]+)")
_MASKING = (["link", None, "/dev/null"], ["link", "/dev/null", None])
_PER_INTERFACE = re.compile(r"(net\.ipv[46]\.(?:conf|neigh))\.([^.]+)\.([^.]+)")
_MOST_INTERFACES = 3
_MOST_OF_A_KIND = 100
_MOST_WHEN_FOLDED = 8
_MOST_STRAYS = 20


def step_lines(steps: Sequence[ShownStep], room: Room, *, done: bool = False) -> Iterator[Line]:
    """Until it is `done`, a destructive step is never folded."""
    shown = _fold_crowds([_as_mask(step) for step in _fold_interfaces(steps, room)], room, done)
    for is_ours, group in groupby(sorted(shown, key=_is_our_boot_file), key=_is_our_boot_file):
        if is_ours:
            yield "dim", "  # hostundo's own files, for boot"
        # The parts of one file go under one heading.
        for _, parts in groupby(group, key=lambda step: (step["kind"], step["title"])):
            yield from _resource_lines(list(parts))


def brief_step_lines(steps: Sequence[ShownStep], room: Room, most: int) -> list[Line]:
    """A line for each kind and action if `most` allows that, and else only their numbers."""
    shown, lines = [_as_mask(step) for step in _fold_interfaces(steps, room)], []
    for (kind, action), group in grouped(shown, _kind_and_action).items():
        symbol = _ACTIONS[action][0]
        head, titles = f"  {symbol} {kind} ", list(dict.fromkeys(step["title"] for step in group))
        lines += wrapped(symbol, head + room.names(titles, WIDTH - len(head)), _INDENT)
    return lines if len(lines) <= most else wrapped("", f"Steps: {kinds_counted(steps)}.", "  ")


def _kind_and_action(step: ShownStep) -> tuple[str, str]:
    return step["kind"], step["action"]


def _fold_crowds(steps: Sequence[ShownStep], room: Room, done: bool) -> list[ShownStep]:
    """Where one kind has a great many steps, one step stands for each folder of them."""
    foldable = [s for s in steps if not s["for_boot"] and (done or not s["destructive"])]
    instead: dict[int, ShownStep | None] = {}
    for crowd in grouped(foldable, _kind_and_action).values():
        for title, group in () if room.fits(len(crowd), _MOST_OF_A_KIND) else _folds(crowd, room):
            instead.update(dict.fromkeys(map(id, group)))
            bare: ShownStep = {**group[0], "fields": [], "diff": [], "destructive": ""}
            instead[id(group[0])] = {**bare, "title": title}
    return [shown for step in steps if (shown := instead.get(id(step), step))]


def _folds(crowd: list[ShownStep], room: Room) -> Iterator[tuple[str, list[ShownStep]]]:
    most = _MOST_WHEN_FOLDED * room.screens
    if not all(step["title"].startswith("/") for step in crowd):
        yield room.names([step["title"] for step in crowd[most:]], WIDTH // 2), crowd[most:]
        return
    # The few files beside a large tree are often the ones to read.
    folders, strays = by_folder(crowd, lambda step: step["title"], most), 0
    for top, group in sorted(folders.items(), key=lambda folder: len(folder[1])):
        if (strays := strays + len(group)) > _MOST_STRAYS:
            yield room.folder(top, [step["title"] for step in group]), group


def _is_our_boot_file(step: ShownStep) -> bool:
    """Not fstab or a unit of the host's, though those too are changed for the sake of boot."""
    return step["for_boot"] and step["kind"] in ("path", "mask")


def _resource_lines(parts: list[ShownStep]) -> Iterator[Line]:
    first = parts[0]
    symbol = _ACTIONS[first["action"]][0]
    head = f"  {symbol} {first['kind']} {first['title']}"
    if len(parts) == 1 and len(first["fields"]) == 1:
        field = first["fields"][0]
        inline = f"{head}{' ' if field[0] else ':'} {_field(*field)}"
        if len(inline) <= WIDTH:
            head, parts = inline, [{**first, "fields": []}]
    yield symbol, head
    for part in parts:
        for field in part["fields"]:
            yield from wrapped("", f"{_INDENT}{_field(*field)}", f"{_INDENT}  ")
        for line in part["diff"]:
            yield line[0] if line[0] in "+-" else "dim", f"{_INDENT}{line}"
        for line in part["destructive"].splitlines():
            yield from wrapped("bad", f"{_INDENT}! {line}", f"{_INDENT}  ")


def _as_mask(step: ShownStep) -> ShownStep:
    """A unit's link to /dev/null, by the name that people know it by."""
    unit = _UNIT_FILE.fullmatch(step["id"])
    if unit and len(step["fields"]) == 1 and list(step["fields"][0]) in _MASKING:
        return {**step, "kind": "mask", "title": unit[1], "fields": []}
    return step


def _fold_interfaces(steps: Sequence[ShownStep], room: Room) -> Iterator[ShownStep]:
    """A key that is put back in the same way on several interfaces is one line."""
    alike: dict[object, list[tuple[ShownStep, re.Match[str] | None]]] = {}
    for position, step in enumerate(steps):
        key = _PER_INTERFACE.fullmatch(step["id"]) if step["undo"] else None
        likeness = (key[1], key[3], str(step["fields"])) if key else position
        alike.setdefault(likeness, []).append((step, key))
    for group in alike.values():
        step, key = group[0]
        if key and len(group) > 1:
            names = [other[2] for _, other in group if other]
            few = len(names) <= _MOST_INTERFACES * room.screens
            listed = ",".join(names) if few else f"{names[0]} and {len(names) - 1} more"
            step = {**step, "title": f"{key[1]}.{{{listed}}}.{key[3]}"}
        yield step


def _field(name: str, old: object, new: object) -> str:
    label = f"{name}: " if name else ""
    return f"{label}{_value(new)}" if old is None else f"{label}{_value(old)} -> {_value(new)}"


def _value(value: object) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def totals(steps: Sequence[ShownStep], *, done: bool) -> str:
    parts = []
    for action, (_, past) in _ACTIONS.items():
        number = sum(step["action"] == action for step in steps)
        if number or action != "restart":
            parts.append(f"{number:,} {past}" if done else f"{number:,} to {action}")
    destructive = 0 if done else sum(bool(step["destructive"]) for step in steps)
    return ", ".join(parts) + (f"; {destructive} destructive (!)." if destructive else ".")
