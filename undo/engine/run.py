"""Carries out a plan: record, write stage by stage, read back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from hostundo.undo.engine.plan import Plan
from hostundo.undo.engine.run_log import RunLog
from hostundo.undo.model import REVERSIBLE, Entry, Key, Kind, Stage, State, Step
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.protocols import KnowsCredentials, Rescues, Saves
from hostundo.undo.model.reports import Deleted, Leftover, Rescued
from hostundo.undo.model.resource import REREAD_AFTER
from hostundo.undo.store import rescue
from hostundo.undo.store.ledger import Ledger, entry_record
from hostundo.undo.store.log import Record


def changed_by_others(kind: Kind, step: Step) -> bool:
    """Whether this step is about to replace a state that we neither wrote nor recorded."""
    entry = step.entry
    if entry.original is None or not (step.differs or step.effect):
        return False
    ours = (entry.last_written, entry.before, entry.original)
    return not any(state is not None and kind.same(step.found, state) for state in ours)


def _verify(kind: Kind, step: Step, state: State | Exception) -> None:
    if isinstance(state, Exception):
        step.fail(f"it could not be read back: {explain(state)}")
    elif step.effect:
        step.target = state
    elif not kind.same(state, step.target):
        wrong = [n for n in {**step.target, **state} if step.target.get(n) != state.get(n)]
        wrong = [name for name in wrong if name in step.target] or wrong
        step.fail(f"after the write it still differs in: {', '.join(wrong)}")


class Run:
    """This run does every step that it can, whatever happens to the others. Undo uses it."""

    def __init__(self, plan: Plan, **about: Any) -> None:
        self.plan, self.context, self.host = plan, plan.context, plan.context.host
        self.log = RunLog(self.host, self.context.action, about)
        self.number = self.log.number
        self.deleted: list[Deleted] = []
        self.context.record = self._amend
        self.context.reversible = "guard" in about or self.log.begin["action"] in REVERSIBLE

    @property
    def leftovers(self) -> list[Leftover]:
        return [leftover for step in self.plan.steps.values() for leftover in step.leftovers]

    @property
    def rescued(self) -> list[Rescued]:
        steps = self.plan.steps.values()
        return [{"kind": s.key.kind, "id": s.id, "place": p} for s in steps for p in s.rescued]

    def write(self) -> None:
        self._record(self.plan.due)
        for stage in Stage:
            if phase := self.plan.phase:
                self._attempt(partial(phase.write, stage), phase.steps)
            groups = [
                pair for pair in self.context.by_kind(self._writable()) if stage in pair[0].stages
            ]
            adding = any(step.differs and not step.undo for _, steps in groups for step in steps)
            earlier = self.plan.read_again() if adding and stage in REREAD_AFTER else None
            for kind, steps in reversed(groups) if stage is Stage.TEAR_DOWN else groups:
                self._attempt(partial(kind.write_all, stage, steps), steps)
            if earlier:
                self._record(self.plan.refresh(stage, earlier))
        self._read_back()
        if self.host.request.get("no_rescue"):
            self._discard_rescued()

    def finish(self, kept: Mapping[Key, Entry] | None = None) -> None:
        """Log how each resource was left. `kept` gives entries to go back to, for a rollback."""
        entries, failed = self.context.entries, bool(self.leftovers)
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
                logged = (entries.get(key) or Entry())._replace(before=None)
                left = step.target if step.due else logged.last_written
                entry = logged._replace(wants=step.wants, watches=step.watches, last_written=left)
                if entry != logged or (failed and step.due):
                    records.append(entry_record("keep", key, entry))
        self._log([*records, {"type": "end", "outcome": "failed" if failed else "done"}])

    def forget(self) -> None:
        """Give up on what could not be undone."""
        entries = self.context.entries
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
                    self._protect(self.context.kind(step.key.kind), step)
        self._check()
        self.host.contents.sync()
        changing = [step for step in steps if not step.leftovers]
        self._log(entry_record("change", step.key, self._entry(step)) for step in changing)
        self._commit_length()

    def _protect(self, kind: Kind, step: Step) -> None:
        """Rescue others' version of a resource, and save what writing it back would need."""
        theirs = changed_by_others(kind, step)
        # A node that is being cleaned up must leave no copy, even of a credential from the spec.
        node_goes = self.plan.phase and not self.plan.phase.remains
        credential = bool(theirs or node_goes) and self._is_credential(step)
        if theirs and credential:
            step.notes.append("it is a credential of the node's, so no copy of it is kept")
        elif theirs and isinstance(kind, Rescues):
            step.rescued += filter(None, [kind.rescue(step)])
        if not isinstance(kind, Saves):
            return
        if self._saves(step):
            kind.save(step)
        elif not credential and self._copies(step):
            with suppress(*EXPECTED if step.undo else ()):  # its original is safe already
                kind.save(step)

    def _is_credential(self, step: Step) -> bool:
        file = self.context.file(step.key)
        return bool(file and any(kind.is_credential(file) for kind in self._know_credentials))

    @cached_property
    def _know_credentials(self) -> list[KnowsCredentials]:
        return self.context.offering(KnowsCredentials, self.context.entries)

    def _discard_rescued(self) -> None:
        """Carry out `no_rescue`. Kinds still rescue, since a move may be what clears the way."""
        for step in (step for step in self.plan.steps.values() if step.rescued):
            with step.trying():
                while step.rescued:
                    rescue.discard(step.rescued[-1])
                    step.rescued.pop()
                kind, what = step.key.kind, "someone else's version"
                self.deleted.append({"kind": kind, "id": step.id, "what": what, "foreign": True})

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
            last_written=entry.last_written if step.effect else dict(step.target),
            effects=step.effects,
            watches=step.watches,
            boot=self.host.boot,
            first_run=self.number if first else entry.first_run,
            last_run=self.number,
            before=step.before,
        )

    def _attempt(self, write: Callable[[], None], steps: Sequence[Step]) -> None:
        try:
            write()
        except Exception as error:  # even a fault of ours must end in a rollback and a report
            for step in steps:
                if not step.leftovers:
                    step.fail(explain(error), getattr(error, "fix", ""))
        self._check()

    def _read_back(self) -> None:
        steps = [step for step in self.plan.due if not (step.leftovers or step.left_alone)]
        for kind, group in self.context.by_kind(steps):
            try:
                states = kind.read_all([step.id for step in group])
            except Exception as error:
                states = {step.id: error for step in group}
            for step in group:
                with step.trying():
                    _verify(kind, step, states[step.id])
        self._check()

    def _amend(self, entries: Mapping[Key, Entry]) -> None:
        self.log.write(entry_record("change", key, entry) for key, entry in entries.items())
        self.log.commit_length()
        self.context.entries.update(entries)

    def _log(self, records: Iterable[Record]) -> None:
        self.log.write(batch := list(records), is_needed=self._needs_log)
        for key in (Key(record["kind"], record["id"]) for record in batch if "kind" in record):
            if entry := self.log.ledger.entries.get(key):
                self.context.entries[key] = entry
            else:
                self.context.entries.pop(key, None)

    def _needs_log(self) -> bool:
        """Undo relies on nothing new in the log, so a full or failing disk must not stop it."""
        if any(step.entry.original is None and not step.undo for step in self.plan.due):
            return True
        return not self.log.has_begun and self.context.action == "rollback" and self._revives()

    def _revives(self) -> bool:
        """Whether a rollback puts back what the log calls undone, and a reset would so miss."""
        logged = Ledger.open().entries
        return any(s.key not in logged and s.target != s.entry.original for s in self.plan.due)

    def _commit_length(self) -> None:
        """An undo makes no new original, so losing its records is no damage."""


class StrictRun(Run):
    """This run stops at the first failure, and keeps all that a rollback needs. Apply uses it."""

    def _check(self) -> None:
        if self.leftovers:
            first = self.leftovers[0]
            message = f"{first['kind']} {first['id']}: {first['reason']}"
            raise HostundoError(message, code="write-failed", fix=first["fix"])

    def _saves(self, step: Step) -> bool:
        return True

    def _needs_log(self) -> bool:
        return True

    def _commit_length(self) -> None:
        self.log.commit_length()
