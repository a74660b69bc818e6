"""Carries out a plan: record, write stage by stage, read back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from hostundo.undo import rescue
from hostundo.undo.errors import HostundoError, explain
from hostundo.undo.kind import Kind
from hostundo.undo.ledger import Ledger, begin_record, entry_record
from hostundo.undo.log import Record
from hostundo.undo.plan import Plan
from hostundo.undo.resource import REVEALING, Entry, Key, Report, Stage, Step


class Run:
    """Does every step that it can, whatever happens to the others. Undo runs this way."""

    def __init__(self, plan: Plan, **about: Any) -> None:
        self.plan = plan
        self.host = plan.host
        self.number = self.host.ledger.next_run
        self._unlogged = [{**begin_record(self.host.action, self.host.boot), **about}]

    @property
    def leftovers(self) -> list[Report]:
        return [leftover for step in self.plan.steps.values() for leftover in step.leftovers]

    @property
    def rescued(self) -> list[Report]:
        steps = self.plan.steps.values()
        return [{**step.key._asdict(), "place": place} for step in steps for place in step.rescued]

    def write(self) -> None:
        self._record(self.plan.due)
        for stage in Stage:
            groups = [
                pair for pair in self.host.by_kind(self._writable()) if stage in pair[0].stages
            ]
            adding = any(step.differs and not step.undo for _, steps in groups for step in steps)
            earlier = self.plan.read_again() if adding and stage in REVEALING else None
            for kind, steps in reversed(groups) if stage is Stage.TEAR_DOWN else groups:
                self._write(kind, stage, steps)
            if earlier:
                self._record(self.plan.refresh(stage, earlier))
        self._read_back()
        if self.host.request.get("no_rescue"):
            self._discard_rescued()

    def finish(self, kept: dict[Key, Entry] | None = None) -> None:
        """Log how each resource was left. `kept` gives entries to go back to, for a rollback."""
        entries, failed = self.host.ledger.entries, bool(self.leftovers)
        steps, kept = self.plan.steps, kept or {}
        # What a step's write also changed, or a restart ties to it, is needed when it is retried.
        waiting = {key for step in steps.values() if step.leftovers for key in step.effects}
        waiting.update(self.plan.tied_to([key for key in steps if steps[key].leftovers]))
        held = {key for key, s in steps.items() if s.leftovers or (s.undo and key in waiting)}
        records = [entry_record("keep", key, kept[key]) for key in kept if key not in held]
        for key, step in steps.items():
            if key in held or key in kept:
                continue
            if step.undo:
                records.append({"type": "release", **key._asdict()})
            else:
                logged = replace(entries.get(key) or Entry(), before=None)
                entry = replace(logged, wants=step.wants, watches=step.watches)
                if step.due:
                    entry.left = step.target
                if entry != logged or (failed and step.due):
                    records.append(entry_record("keep", key, entry))
        self._log([*records, {"type": "end", "outcome": "failed" if failed else "done"}])

    def forget(self) -> None:
        """Give up on what could not be undone."""
        entries = self.host.ledger.entries
        abandoned = [key for key, step in self.plan.steps.items() if step.undo and key in entries]
        self._log({"type": "release", **key._asdict()} for key in abandoned)

    def _check(self) -> None:
        """Called after each piece of work, for runs that stop at the first failure."""

    def _writable(self) -> list[Step]:
        return [s for s in self.plan.due if not (s.effect or s.leftovers or s.left_alone)]

    def _record(self, steps: Sequence[Step]) -> None:
        for step in self.plan.steps.values():
            for blocker in step.blockers if not step.leftovers else ():
                step.fail(blocker["message"], blocker["fix"])
        self._check()
        for step in steps:
            if not step.leftovers:
                with step.trying():
                    self._protect(self.host.kind(step.key.kind), step)
        self._check()
        self.host.contents.sync()
        changing = [step for step in steps if not step.leftovers]
        self._log(entry_record("change", step.key, self._entry(step)) for step in changing)
        self._promise()

    def _protect(self, kind: Kind, step: Step) -> None:
        credential = False
        if kind.changed_by_others(step):
            if file := kind.file(step.id):
                credential = any(other.is_credential(file) for other in self.host.logged_kinds())
            if credential:
                step.notes.append("it is a credential of the node's, so no copy of it is kept")
            else:
                step.rescued += filter(None, [kind.rescue(step)])
        if self._saves(step):
            kind.save(step)
        elif not credential and self._copies(step):
            kind.copy(step)

    def _discard_rescued(self) -> None:
        """For `no_rescue`. Kinds rescue all the same, since that may be what clears the way."""
        for step in (step for step in self.plan.steps.values() if step.rescued):
            with step.trying():
                while step.rescued:
                    rescue.discard(step.rescued[-1])
                    step.rescued.pop()
                self.host.tell("deleted", step.key, what="someone else's version", foreign=True)

    def _saves(self, step: Step) -> bool:
        return step.entry.original is None  # a new boot has a new original

    def _copies(self, step: Step) -> bool:
        return not step.undo

    def _entry(self, step: Step) -> Entry:
        entry = step.entry
        first = entry.original is None
        return Entry(
            # Until its undo is verified a resource stays its name's, so that a retry finds it.
            wants={**entry.wants, **step.wants},
            original=step.before if first else entry.original,
            left=entry.left if step.effect else dict(step.target),
            effects=step.effects,
            watches=step.watches,
            boot=self.host.boot,
            first_run=self.number if first else entry.first_run,
            last_run=self.number,
            before=step.before,
        )

    def _write(self, kind: Kind, stage: Stage, steps: Sequence[Step]) -> None:
        try:
            kind.write_all(stage, steps)
        except Exception as error:  # even a fault of ours must end in a rollback and a report
            for step in steps:
                if not step.leftovers:
                    step.fail(explain(error), getattr(error, "fix", ""))
        self._check()

    def _read_back(self) -> None:
        steps = [step for step in self.plan.due if not (step.leftovers or step.left_alone)]
        for kind, group in self.host.by_kind(steps):
            try:
                states = kind.read_all([step.id for step in group])
            except Exception as error:
                states = {step.id: error for step in group}
            for step in group:
                state = states[step.id]
                if isinstance(state, Exception):
                    step.fail(f"it could not be read back: {explain(state)}")
                elif step.effect:
                    step.target = state
                elif not kind.same(state, step.target):
                    wrong = [name for name in step.target if step.target[name] != state.get(name)]
                    step.fail(f"after the write it still differs in: {', '.join(wrong)}")
        self._check()

    def _log(self, records: Iterable[Record]) -> None:
        batch = [{"run": self.number, **record} for record in [*self._unlogged, *records]]
        self._append(batch)
        self._unlogged = []
        for record in batch:
            self.host.ledger.fold(record)

    def _append(self, batch: list[Record]) -> None:
        try:
            self.host.ledger.log.append(batch)
        except OSError:
            # Undo relies on nothing new in the log, so a full or failing disk must not stop it.
            if any(step.entry.original is None and not step.undo for step in self.plan.due):
                raise
            if self._unlogged and self.host.action == "rollback" and self._revives():
                raise

    def _revives(self) -> bool:
        """Whether a rollback puts back what the log calls undone, and a reset would so miss."""
        logged = Ledger.open().entries
        return any(s.key not in logged and s.target != s.entry.original for s in self.plan.due)

    def _promise(self) -> None:
        """An undo makes no new original, so losing its records is no damage."""


class StrictRun(Run):
    """Stops at the first failure, and keeps all that a rollback needs. Apply runs this way."""

    def _check(self) -> None:
        if self.leftovers:
            kind, name, reason, fix = self.leftovers[0].values()
            raise HostundoError(f"{kind} {name}: {reason}", code="write-failed", fix=fix)

    def _saves(self, step: Step) -> bool:
        return True

    def _append(self, batch: list[Record]) -> None:
        self.host.ledger.log.append(batch)

    def _promise(self) -> None:
        self.host.ledger.log.promise()
