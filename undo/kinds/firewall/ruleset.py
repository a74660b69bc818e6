"""A firewall table that recorded work changed. Undo keeps the rules that others added since."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from hostundo.undo.kinds.firewall import body, legacy, live, nft, saved
from hostundo.undo.kinds.firewall.model import LEGACY, Tables
from hostundo.undo.model import Context, Description, Kind, Stage, State, Step, StepView
from hostundo.undo.model.protocols import Rescues, Saves
from hostundo.undo.store import rescue


def state_of(context: Context, name: str, tables: Tables) -> State:
    """Save the table to the store, and return the state that names it."""
    content = {"saved": saved.store(context, {name: tables[name]})} if name in tables else {}
    return {**_state(name, tables), **content}


def _state(name: str, tables: Tables) -> State:
    table = tables.get(name)
    return {"digest": table.digest, "rules": table.rules} if table else {"digest": None}


class Ruleset(Kind, Saves, Rescues):
    """A ruleset is never wanted, only undone. Its id is the table's name, on any back end."""

    stages = (Stage.TEAR_DOWN, Stage.LIVE)
    volatile = True

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        tables = live.read(names.__contains__)
        return {name: _state(name, tables) for name in names}

    def same(self, one: State, other: State) -> bool:
        return all(one.get(field) == other.get(field) for field in ("digest", "unsure"))

    def _undone_flush(self) -> StepView | None:
        return next((step for step in self.context.steps_of("flush") if step.undo), None)

    def review(self, steps: Sequence[Step]) -> None:
        for step in steps if self._undone_flush() else ():
            step.affected = True  # a flush that is undone may bring the table back

    def restore(self, step: Step, recorded: State) -> State:
        """The target keeps both tables, so that an undo that was cut short can be done again."""
        written = step.entry.last_written or {}
        resumed = "undoing" in written and written.get("redo") == recorded.get("redo")
        return {**recorded, "undoing": written.get("undoing" if resumed else "saved")}

    def save(self, step: Step) -> None:
        """Save the table as it is, so that the guard can take this undo back."""
        step.found.update(state_of(self.context, step.id, live.read(step.id.__eq__)), redo=True)

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("saved"), state.get("undoing")]

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        flush = self._undone_flush()
        for step in steps:
            after_flush = flush is not None and step.entry.first_run > flush.entry.first_run
            redo = flush is not None and flush.target.get("flushed", False)
            if (after_flush != redo) == (stage is Stage.TEAR_DOWN) and "undoing" in step.target:
                with step.trying():
                    self.write(step)
            if stage is Stage.LIVE and not step.leftovers:
                # The write has read itself back, and others' rules may have stayed.
                step.target = _state(step.id, live.read(step.id.__eq__))

    def write(self, step: Step) -> None:
        original = saved.load(self.context, step.target.get("saved"))
        written = saved.load(self.context, step.target.get("undoing"))
        saved.restore_tables(step, original, written)

    def rescue(self, step: Step) -> str | None:
        tables = live.read(step.id.__eq__) if (step.entry.last_written or {}).get("unsure") else {}
        if not tables:
            return None  # what others added stays in the table
        if step.id.startswith(LEGACY):
            text = legacy.render(step.id.split()[-1], tables[step.id])
        else:
            text = nft.execute(body.list_command(step.id))
        return rescue.keep_bytes(f"ruleset/{step.id}", text.encode())

    def describe(self, step: Step) -> Description | None:
        old, new = step.found, step.target
        if not step.differs:
            return None
        if not new["digest"]:
            return Description("delete")
        action = "update" if old["digest"] else "create"
        return Description(action, [("rules", old.get("rules"), new["rules"])])
