"""Files of rows that many programs share. Undo takes our rows out, and keeps those added since."""

import json
from collections.abc import Sequence
from typing import Optional

from hostundo.undo.kinds.edit.parts import lines_of
from hostundo.undo.kinds.files.reading import file_chunks, same_path
from hostundo.undo.kinds.recording import undone_runs
from hostundo.undo.model import Context, HostundoError, Key, Step
from hostundo.undo.system.programs import decode, encode

ACCOUNTS = [
    f"/etc/{name}{backup}"
    for name in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")
    for backup in ("", "-")
]
SHARED = (*ACCOUNTS, "/etc/fstab", "/etc/hosts")
Delta = dict[str, list[Optional[str]]]  # by a row's key: as it was and as it became, or None


def _key(path: str, line: str) -> str:
    return line.partition(":")[0] if path in ACCOUNTS else line.rstrip("\r\n")


def _rows(path: str, text: str) -> dict[str, str]:
    rows: dict[str, str] = {}
    for line in lines_of(text):
        rows.setdefault(_key(path, line), line.rstrip("\n"))
    return rows


def delta(path: str, before: str, after: str) -> Delta:
    old, new = _rows(path, before), _rows(path, after)
    return {k: [old.get(k), new.get(k)] for k in {**old, **new} if old.get(k) != new.get(k)}


def taken_back(path: str, text: str, changes: Delta) -> str:
    """A row that was added goes. One that was changed goes back, unless it has changed again."""
    lines = []
    for line in lines_of(text):
        row = line.rstrip("\n")
        old, new = changes.get(_key(path, line), (row, row))
        if old is not None:
            lines.append(old if row == new else row)
    present = _rows(path, text)
    lines += [old for k, (old, new) in changes.items() if old and new is None and k not in present]
    return "".join(f"{line}\n" for line in lines)


def keep_others_rows(context: Context, steps: Sequence[Step]) -> None:
    """Make the undo of each shared file take out only the rows that recordings changed."""
    undone = (step for step in context.steps_of("recording") if step.undo and step.differs)
    runs = [run for step in undone for run in undone_runs(step) if "rows" in run]
    runs.sort(key=lambda run: -run["run"])
    try:
        deltas = [json.loads(context.contents.read(run["rows"])) for run in runs]
    except HostundoError:
        return  # the files are then restored whole, and rescued
    for step in steps:
        if changes := [delta[step.id] for delta in deltas if step.id in delta]:
            with step.checking():
                _take_rows_out(context, step, changes)


def _take_rows_out(context: Context, file: Step, deltas: list[Delta]) -> None:
    found, entry = file.found, file.entry
    as_left = entry.is_finished and same_path(found, entry.last_written or {})
    edited = Key("edit", file.id) in context.entries
    if as_left or edited or not (file.undo and file.differs and found["type"] == "file"):
        return
    text = decode(b"".join(file_chunks(file.id)))
    for delta in deltas:
        text = taken_back(file.id, text, delta)
    data = encode(text)
    content = context.contents.hold(data)
    if content != file.target.get("content"):
        kept = {name: value for name, value in found.items() if name != "mtime"}
        file.target = {**kept, "content": content, "size": len(data)}
        file.differs = content != found["content"]
        file.notes.append("others have edited it too, and their rows stay")
