"""Others' work, recorded under one name. What it changed are its effects, and are undone too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hostundo.undo.model import Context, Description, Entry, Key, Kind, Stage, State, Step, StepView
from hostundo.undo.model.phrases import RELOADING, first_few
from hostundo.undo.model.protocols import Saves
from hostundo.undo.system import systemd


class Recording(Kind, Saves):
    """A recording's id is its name. A state lists `runs`.

    A run may have the `rows` that it changed in shared files, and the services that it `reloaded`.
    """

    stages = (Stage.RELOAD,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._written: dict[str, State] = {}

    def read(self, name: str) -> State:
        entry = self.context.entries.get(Key("recording", name)) or Entry()
        # Until an undo has ended, its rows may still have to be taken back.
        logged = entry.last_written if entry.is_finished else entry.before
        return self._written.get(name) or logged or {"runs": []}

    def write(self, step: Step) -> None:
        shown = systemd.show(_reloaded(step), "ActiveState", "CanReload")
        reloadable = (name for name, unit in shown.items() if unit["CanReload"] == "yes")
        if running := [name for name in reloadable if shown[name]["ActiveState"] == "active"]:
            systemd.systemctl("reload", units=running)
        self._written[step.id] = step.target

    def effects(self, step: Step) -> Iterable[Key]:
        """The recorded resources that a spec wants. They go back to that, not to the original."""
        entries = self.context.entries
        wanted = (key for key in step.entry.effects if key in entries and entries[key].wants)
        return wanted if self.context.action != "rollback" else ()

    def review(self, steps: Sequence[Step]) -> None:
        undone = [step for step in steps if step.undo and step.differs]
        for step in undone:
            if self.context.action == "apply":
                fix = f"give the spec another name, or first run: hostundo reset --name {step.id}"
                step.block("it has this spec's name, so would be undone", "name-taken", fix)
            elif services := _reloaded(step):
                step.notes.append(f"{RELOADING}: {', '.join(services)}")
        for step in undone if self.context.action != "rollback" else ():
            if shared := [key for key in step.entry.effects if key not in self.context.steps]:
                listed = first_few(shared, 5)
                step.notes.append(f"another name has changed these too, so they stay: {listed}")

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [run.get("rows") for run in state.get("runs", ())]

    def describe(self, step: Step) -> Description | None:
        return None


def undone_runs(step: StepView) -> list[State]:
    return [run for run in step.found["runs"] if run not in step.target["runs"]]


def _reloaded(step: Step) -> list[str]:
    redone = [run for run in step.target["runs"] if run not in step.found["runs"]]
    runs = [*undone_runs(step), *redone]
    return sorted({name for run in runs for name in run.get("reloaded", ())})
