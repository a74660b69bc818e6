"""The work that others did under one name. What it changed are its effects, so goes with it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from hostundo.undo import systemd
from hostundo.undo.errors import HostundoError
from hostundo.undo.files.reading import file_chunks, same_path
from hostundo.undo.host import Host
from hostundo.undo.kind import Description, Kind
from hostundo.undo.phrases import RELOADING, first_few
from hostundo.undo.programs import decode, encode
from hostundo.undo.resource import Entry, Key, Report, Stage, State, Step


class Recording(Kind):
    """Its id is the name. A state lists `runs`.

    A run may have the `rows` that it changed in shared files, and the services that it `reloaded`.
    """

    stages = (Stage.RELOAD,)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._written: dict[str, State] = {}

    def read(self, name: str) -> State:
        entry = self.host.ledger.entries.get(Key("recording", name)) or Entry()
        # Until an undo has ended, its rows may still have to be taken back.
        logged = entry.left if entry.settled else entry.before
        return self._written.get(name) or logged or {"runs": []}

    def write(self, step: Step) -> None:
        shown = systemd.show(_reloaded(step), "ActiveState", "CanReload")
        able = (name for name, unit in shown.items() if unit["CanReload"] == "yes")
        if running := [name for name in able if shown[name]["ActiveState"] == "active"]:
            systemd.systemctl("reload", units=running)
        self._written[step.id] = step.target

    def effects(self, step: Step) -> Iterable[Key]:
        """What a spec wants goes back to that, and not to its original."""
        entries = self.host.ledger.entries
        wanted = (key for key in step.entry.effects if key in entries and entries[key].wants)
        return wanted if self.host.action != "rollback" else ()

    def review(self, steps: Sequence[Step]) -> None:
        undone = [step for step in steps if step.undo and step.differs]
        for step in undone:
            if self.host.action == "apply":
                fix = f"give the spec another name, or first run: hostundo reset --name {step.id}"
                step.block("it has this spec's name, so would be undone", "name-taken", fix)
            elif services := _reloaded(step):
                step.notes.append(f"{RELOADING}: {', '.join(services)}")
        for step in undone if self.host.action != "rollback" else ():
            if shared := [key for key in step.entry.effects if key not in self.host.steps]:
                listed = first_few(shared, 5)
                step.notes.append(f"another name has changed these too, so they stay: {listed}")
        runs = [run for step in undone for run in _undone_runs(step)]
        try:
            newest_first = sorted((r for r in runs if "rows" in r), key=lambda run: -run["run"])
            deltas = [json.loads(self.host.contents.read(run["rows"])) for run in newest_first]
        except HostundoError:
            return  # the files are then restored whole, and rescued
        for path in {path for delta in deltas for path in delta}:
            if file := self.host.steps.get(Key("path", path)):
                with file.checking():
                    self._keep_other_rows(file, [d[path] for d in deltas if path in d])

    def _keep_other_rows(self, file: Step, deltas: list[State]) -> None:
        from hostundo.undo.recording.rows import taken_back

        found, entry = file.found, file.entry
        as_left = entry.settled and same_path(found, entry.left or {})
        edited = Key("edit", file.id) in self.host.ledger.entries
        if as_left or edited or not (file.undo and file.differs and found["type"] == "file"):
            return
        text = decode(b"".join(file_chunks(file.id)))
        for delta in deltas:
            text = taken_back(file.id, text, delta)
        data = encode(text)
        content = self.host.contents.hold(data)
        if content != file.target.get("content"):
            kept = {name: value for name, value in found.items() if name != "mtime"}
            file.target = {**kept, "content": content, "size": len(data)}
            file.differs = content != found["content"]
            file.notes.append("others have edited it too, and their rows stay")

    def rescue(self, step: Step) -> None:
        return None

    def describe(self, step: Step) -> Description | None:
        return None

    def owns(self, step: Step, difference: Report) -> bool:
        return False


def _undone_runs(step: Step) -> list[State]:
    return [run for run in step.found["runs"] if run not in step.target["runs"]]


def _reloaded(step: Step) -> list[str]:
    redone = [run for run in step.target["runs"] if run not in step.found["runs"]]
    return sorted(
        {name for run in [*_undone_runs(step), *redone] for name in run.get("reloaded", ())}
    )
