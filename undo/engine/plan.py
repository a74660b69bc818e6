"""Works out the steps of a run, by reading the host and comparing. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from hostundo.undo.engine.context import PlanContext, Wants
from hostundo.undo.engine.wants import DERIVED, derive, merged
from hostundo.undo.model import EXPECTED, Description, Entry, Key, Kind, Report, Stage, State, Step
from hostundo.undo.model.protocols import Rebases, Watches
from hostundo.undo.model.reports import Difference
from hostundo.undo.model.resource import REREAD_AFTER


class Phase(Protocol):
    """Work that a run does beside writing resources, such as cleaning up a node."""

    @property
    def steps(self) -> Sequence[Step]:
        """The steps that stand for this work in the plan, and take the blame for it."""

    @property
    def remains(self) -> bool:
        """Whether the work is blocked or unfinished."""

    def describe(self, step: Step) -> Description | None: ...

    def write(self, stage: Stage) -> None:
        """Called at the start of each stage."""

    def responsible_for(self, difference: Difference) -> Step | None:
        """The step whose work should have removed this difference from the baseline."""

    def report(self) -> Report:
        """What the work has deleted, rescued and left."""


class Plan:
    """The steps that bring the resources in `scope` to what is wanted, and undo what is not.

    `wants` is everything that will be wanted afterwards, under every name. `recorded` gives
    resources to put back to a state other than their original, as a rollback does.
    """

    def __init__(
        self,
        context: PlanContext,
        wants: Wants,
        scope: Iterable[Key],
        recorded: Mapping[Key, State | None] | None = None,
    ) -> None:
        self.context, self.steps = context, context.steps
        self.wants = context.wants = wants
        self.phase: Phase | None = None
        self._recorded = recorded or {}
        self._unread: set[Step] = set()

        self._add(self._step(key, undo=True) for key in self._recorded)
        derived = self._derive()
        self._add(self._goal(key) for key in [*scope, *derived] if key in wants)
        self._spread()
        self._add(self._step(key, undo=True) for key in self._unwanted())
        self._spread()
        self._let_go()
        self._trigger()
        self._review(list(self.steps.values()), after=None)

    @property
    def due(self) -> list[Step]:
        return [step for step in self.steps.values() if step.due and step not in self._unread]

    @property
    def pending(self) -> bool:
        """Whether there is anything to write, to the host or only to the log."""
        changing = (s.due or s.undo or s.wants != s.entry.wants for s in self.steps.values())
        return bool(self.phase) or any(changing)

    @property
    def vetoed(self) -> bool:
        return any(step.vetoed for step in self.steps.values())

    def read_again(self) -> dict[Step, State]:
        """How everything that is not being undone stands just now."""
        states = {}
        for kind, group in self.context.by_kind(
            s for s in self.steps.values() if not (s.undo or s in self._unread)
        ):
            found = kind.read_all([step.id for step in group])
            for step in group:
                state = found[step.id]
                if isinstance(state, Exception):
                    raise state
                states[step] = state
        return states

    def refresh(self, stage: Stage, earlier: Mapping[Step, State]) -> list[Step]:
        """Take in what a revealing stage brought. Returns the steps that need a new record."""
        recorded, moved = set(self.due), set()
        for step, found in self.read_again().items():
            kind, target = self.context.kind(step.key.kind), step.target
            step.blockers.clear()
            step.warnings.clear()
            if stage not in kind.stages and not kind.same(found, earlier[step]):
                if kind.same(earlier[step], step.found):  # no write of ours is in it yet
                    step.before = _rebased(kind, step.before, found)
                step.found = found
                moved.add(step)
            if step in moved or earlier[step] == step.found:
                self._compute_target(step)
            if step.target != target:
                moved.add(step)
        self._spread()
        self._trigger()
        self._review([step for step in self.steps.values() if not step.undo], after=stage)
        fresh = [step for step in self.due if step not in recorded]
        moved &= recorded
        return [*fresh, *(step for step in self.steps.values() if step in moved)]

    def _step(self, key: Key, *, undo: bool = False) -> Step:
        entry = self.context.entries.get(key) or Entry()
        step = Step(key, entry, self.wants.get(key, {}), undo)
        with step.checking():
            if (original := self.context.original(key, entry)) is not entry.original:
                step.entry = entry._replace(original=original)
        return step

    def _goal(self, key: Key) -> Step:
        step = self._step(key)
        step.wanted = {}
        setter: dict[str, str] = {}
        for name, wanted in step.wants.items():
            for field, value in wanted.items():
                if step.wanted.setdefault(field, value) != value:
                    step.block(
                        f"{setter[field]!r} and {name!r} want different values for its {field}",
                        "conflict",
                        "make them agree, or take it out of one",
                    )
                setter.setdefault(field, name)
        return step

    def _derive(self) -> list[Key]:
        """Add what makes the wanted resources hold after a reboot, and return its keys."""
        derived = derive(self.context, self.wants)
        for key, wanted in derived.items():
            self.wants.setdefault(key, {})[DERIVED] = wanted
        # A kind that has only now failed may have steps already.
        for step in (s for s in self.steps.values() if not self.context.knows(s.key.kind)):
            if step not in self._unread:
                self._unread.add(step)
                with step.checking():
                    self.context.kind(step.key.kind)
        return sorted(derived)

    def _add(self, candidates: Iterable[Step]) -> None:
        steps = [step for step in candidates if self.steps.setdefault(step.key, step) is step]
        self._unread.update(step for step in steps if not self.context.knows(step.key.kind))
        # An undo of what we never wrote only forgets it, unless a file that it watches goes too.
        for step in steps:
            if step.undo and self._state_to_restore(step) is None and not step.watches:
                step.leave("")
                self._unread.add(step)
        for kind, group in self.context.by_kind(s for s in steps if s not in self._unread):
            names = [step.id for step in group]
            try:
                states = kind.read_all(names)
            except EXPECTED as error:
                states = dict.fromkeys(names, error)
            for step in group:
                self._unread.add(step)
                with step.checking():
                    found = states[step.id]
                    if isinstance(found, Exception):
                        raise found
                    step.found = step.before = found
                    self._unread.remove(step)
                    self._compute_target(step)

    def _state_to_restore(self, step: Step) -> State | None:
        recorded = self._recorded.get(step.key)
        return step.entry.original if recorded is None else recorded

    def _compute_target(self, step: Step) -> None:
        kind, entry = self.context.kind(step.key.kind), step.entry
        step.target = step.found
        if step.wanted is not None:
            if step.wants.keys() < entry.wants.keys() and step.wanted == merged(entry.wants):
                return  # one name lets go of it, and its drift is for the others to mend
            original = step.found if entry.original is None else entry.original
            dropped = {name: original.get(name) for name in self._fields_once_wanted(step)}
            step.target = kind.resolve(step, {**dropped, **step.wanted})
            step.watches = kind.watches(step.wanted) if isinstance(kind, Watches) else []
        elif step.undo and (recorded := self._state_to_restore(step)) is not None:
            # Where we left it as it was, any change since is not ours to take back. An effect is
            # different: drift in its cause changes it too.
            is_ours = not entry.is_finished or entry.last_written != recorded or not entry.wants
            step.target = kind.restore(step, recorded) if is_ours else step.found
        step.differs = not step.left_alone and not kind.same(step.found, step.target)

    def _fields_once_wanted(self, step: Step) -> State:
        """A run that was cut short has logged its wants, but not undone the fields it dropped."""
        point = self.context.host.ledger.rollback_point
        prior = point.prior.get(step.key) if point and not step.entry.is_finished else None
        return {**merged(prior.wants if prior else {}), **merged(step.entry.wants)}

    def _spread(self) -> None:
        """Give a step to each resource that another step's write also changes."""
        affected: dict[Key, Step] = {}
        for step in [step for step in self.steps.values() if step.differs]:
            with step.checking():
                effects = list(self.context.kind(step.key.kind).effects(step))
                if not step.undo:
                    step.effects = list(dict.fromkeys([*step.effects, *effects]))
                for key in effects:
                    if key in self.steps:
                        affected[key] = self.steps[key]
                    elif key in self.wants:
                        affected[key] = self._goal(key)
                    elif not step.undo and key not in affected:
                        affected[key] = self._step(key)
        entries = self.context.entries
        for step in self.steps.values():  # a run that was cut short may have written the cause
            for key in step.effects:
                if key in self.steps or key not in entries or entries[key].is_finished:
                    continue
                if key in self.wants:
                    affected.setdefault(key, self._goal(key))
                elif not step.undo:
                    affected.setdefault(key, self._step(key))
        self._add([step for key, step in affected.items() if key not in self.steps])
        for step in affected.values():
            step.affected = True

    def _unwanted(self) -> list[Key]:
        entries = self.context.entries
        needed = set(self.wants)
        for key in self.wants:
            holder = self.steps.get(key) or entries.get(key)
            needed.update(holder.effects if holder else ())
        return [key for key in entries if key not in needed]

    def _let_go(self) -> None:
        """What left the spec, but another write also changes, is from now on only its effect."""
        dropped = (key for key, entry in self.context.entries.items() if entry.wants)
        held = [self._step(k) for k in dropped if k not in self.wants and k not in self.steps]
        for step in held:
            step.notes.append("it stays as it is until the change that also affects it is undone")
        self._add(held)

    def _trigger(self) -> None:
        """Set off whatever watches a file that this run changes, or that changed since its own."""
        entries = self.context.entries
        changing = [
            step for step in self.steps.values() if step.differs or not step.entry.is_finished
        ]
        watchers = [key for key, entry in entries.items() if entry.watches and key in self.wants]
        if watchers:
            undone = self.context.files(step.key for step in changing if step.undo)
            self._add(self._goal(key) for key in watchers if _hit(entries[key].watches, undone))
        watching = [step for step in self.steps.values() if step.watches and not step.effect]
        files = self.context.files(step.key for step in changing) if watching else []
        for step in watching:
            since = (key for key, entry in entries.items() if entry.last_run > step.entry.last_run)
            step.triggered = _hit(
                step.watches, files if step.undo else files + self.context.files(since)
            )

    def tied_to(self, keys: Sequence[Key]) -> list[Key]:
        """The steps that watch the files of these, and those whose files these watch."""
        files = self.context.files(keys)
        watches = [watch for key in keys for watch in self.steps[key].watches]
        return [
            key
            for key, step in (self.steps.items() if keys else ())
            if _hit(step.watches, files) or (watches and _hit(watches, self.context.files([key])))
        ]

    def _review(self, steps: Sequence[Step], after: Stage | None) -> None:
        for kind, group in self.context.by_kind(s for s in steps if s not in self._unread):
            kind.review(group)
        writing = self.context.by_kind(step for step in self.due if step.differs and not step.undo)
        coming = {s for kind, _ in writing for s in kind.stages if s in REREAD_AFTER}
        coming = {stage for stage in coming if after is None or stage > after}
        for step in steps:
            step.blockers = [found for found in step.blockers if found["until"] not in coming]


def _rebased(kind: Kind, recorded: State, found: State) -> State:
    return kind.rebase(recorded, found) if isinstance(kind, Rebases) else recorded


def _hit(watches: Sequence[str], files: Sequence[str]) -> bool:
    folders = tuple(f"{watch}/" for watch in watches)
    return any(f"{file}/".startswith(folders) for file in files)
