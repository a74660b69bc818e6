"""Works out the steps of a run, by reading the host and comparing. It changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from hostundo.undo.errors import EXPECTED
from hostundo.undo.host import Host
from hostundo.undo.kinds import KINDS
from hostundo.undo.ledger import Ledger
from hostundo.undo.resource import REVEALING, Entry, Key, Stage, State, Step

Wants = dict[Key, dict[str, State]]
DERIVED = "(boot)"  # owns what kinds derive; no spec can have this name


class Plan:
    """The steps that bring the resources in `scope` to what is wanted, and undo what is not.

    `wants` is everything that will be wanted afterwards, under every name. `recorded` gives
    resources to put back to a state other than their original, as a rollback does.
    """

    def __init__(
        self,
        host: Host,
        action: str,
        wants: Wants,
        scope: Iterable[Key],
        recorded: Mapping[Key, State | None] | None = None,
    ) -> None:
        self.host = host
        self.wants = wants
        self.steps: dict[Key, Step] = {}
        self._recorded = recorded or {}
        self._unread: set[Step] = set()
        host.action, host.steps = action, self.steps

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
        return any(s.due or s.undo or s.wants != s.entry.wants for s in self.steps.values())

    @property
    def vetoed(self) -> bool:
        return any(step.vetoed for step in self.steps.values())

    def read_again(self) -> dict[Step, State]:
        """How everything that is not being undone stands just now."""
        states = {}
        for kind, group in self.host.by_kind(s for s in self.steps.values() if not s.undo):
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
            kind, target = self.host.kind(step.key.kind), step.target
            step.blockers.clear()
            step.warnings.clear()
            if stage not in kind.stages and not kind.same(found, earlier[step]):
                if kind.same(earlier[step], step.found):  # no write of ours is in it yet
                    step.before = kind.rebase(step.before, found)
                step.found = found
                moved.add(step)
            if step in moved or earlier[step] == step.found:
                self._aim(step)
            if step.target != target:
                moved.add(step)
        self._spread()
        self._trigger()
        self._review([step for step in self.steps.values() if not step.undo], after=stage)
        fresh = [step for step in self.due if step not in recorded]
        moved &= recorded
        return [*fresh, *(step for step in self.steps.values() if step in moved)]

    def _step(self, key: Key, *, undo: bool = False) -> Step:
        entry = self.host.ledger.entries.get(key) or Entry()
        step = Step(key, entry, self.wants.get(key, {}), undo=undo, watches=entry.watches)
        step.effects = list(entry.effects)
        with step.checking():
            kind = self.host.kind(key.kind)
            if entry.original is not None and entry.boot != self.host.boot:
                step.entry = replace(entry, original=kind.recall(key.id, entry.original))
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
        by_kind: dict[str, dict[str, State]] = {}
        for key, wants in self.wants.items():
            by_kind.setdefault(key.kind, {})[key.id] = _merged(wants)
        keys = []
        for name in by_kind.keys() & KINDS:
            for change in self.host.kind(name).derive(by_kind[name]):
                key = Key(change.kind, self.host.kind(change.kind).identify(change.id))
                self.wants.setdefault(key, {})[DERIVED] = change.wanted
                keys.append(key)
        return sorted(keys)

    def _add(self, candidates: Iterable[Step]) -> None:
        steps = [step for step in candidates if self.steps.setdefault(step.key, step) is step]
        self._unread.update(step for step in steps if step.key.kind not in KINDS)
        # An undo of what we never wrote only forgets it, so needs no reading.
        for step in steps:
            if step.undo and self._state_to_restore(step) is None:
                step.leave("")
                self._unread.add(step)
        for kind, group in self.host.by_kind(s for s in steps if s not in self._unread):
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
                    self._aim(step)

    def _state_to_restore(self, step: Step) -> State | None:
        recorded = self._recorded.get(step.key)
        return step.entry.original if recorded is None else recorded

    def _aim(self, step: Step) -> None:
        kind, entry = self.host.kind(step.key.kind), step.entry
        step.target = step.found
        if step.wanted is not None:
            if step.wants.keys() < entry.wants.keys() and step.wanted == _merged(entry.wants):
                return  # one name lets go of it, and its drift is for the others to mend
            original = step.found if entry.original is None else entry.original
            dropped = {name: original.get(name) for name in self._fields_once_wanted(step)}
            step.target = kind.resolve(step, {**dropped, **step.wanted})
            step.watches = kind.watches(step.wanted)
        elif step.undo:
            recorded = self._state_to_restore(step)
            assert recorded is not None
            # Where we left it as it was, any change since is not ours to take back. An effect is
            # different: drift in its cause changes it too.
            if not entry.settled or entry.left != recorded or not entry.wants:
                step.target = kind.restore(step, recorded)
        step.differs = not step.left_alone and not kind.same(step.found, step.target)

    def _fields_once_wanted(self, step: Step) -> State:
        """A run that was cut short has logged its wants, but not undone the fields it dropped."""
        trail = self.host.ledger.trail
        prior = trail.prior.get(step.key) if trail and not step.entry.settled else None
        return {**_merged(prior.wants if prior else {}), **_merged(step.entry.wants)}

    def _spread(self) -> None:
        """Give a step to each resource that another step's write also changes."""
        affected: dict[Key, Step] = {}
        for step in [step for step in self.steps.values() if step.differs]:
            with step.checking():
                effects = list(self.host.kind(step.key.kind).effects(step))
                if not step.undo:
                    step.effects = list(dict.fromkeys([*step.effects, *effects]))
                for key in effects:
                    if key in self.steps:
                        affected[key] = self.steps[key]
                    elif key in self.wants:
                        affected[key] = self._goal(key)
                    elif not step.undo and key not in affected:
                        affected[key] = self._step(key)
        entries = self.host.ledger.entries
        for step in (step for step in self.steps.values() if not step.undo):
            for key in (key for key in step.effects if key not in self.wants):
                if key in entries and not entries[key].settled and key not in self.steps:
                    affected.setdefault(key, self._step(key))  # from a run that was cut short
        self._add([step for key, step in affected.items() if key not in self.steps])
        for step in affected.values():
            step.affected = True

    def _unwanted(self) -> list[Key]:
        entries = self.host.ledger.entries
        needed = set(self.wants)
        for key in self.wants:
            holder = self.steps.get(key) or entries.get(key)
            needed.update(holder.effects if holder else ())
        return [key for key in entries if key not in needed]

    def _let_go(self) -> None:
        """What left the spec, but another write also changes, is from now on only its effect."""
        dropped = (key for key, entry in self.host.ledger.entries.items() if entry.wants)
        held = [self._step(k) for k in dropped if k not in self.wants and k not in self.steps]
        for step in held:
            step.notes.append("it stays as it is until the change that also affects it is undone")
        self._add(held)

    def _trigger(self) -> None:
        """Set off whatever watches a file that this run changes, or that changed since its own."""
        entries = self.host.ledger.entries
        changing = [step for step in self.steps.values() if step.differs or not step.entry.settled]
        watchers = [key for key, entry in entries.items() if entry.watches and key in self.wants]
        if watchers:
            undone = self.files(step.key for step in changing if step.undo)
            self._add(self._goal(key) for key in watchers if _hit(entries[key].watches, undone))
        watching = [step for step in self.steps.values() if step.watches and not step.effect]
        files = self.files(step.key for step in changing) if watching else []
        for step in watching:
            since = (key for key, entry in entries.items() if entry.last_run > step.entry.last_run)
            step.triggered = _hit(step.watches, files if step.undo else files + self.files(since))

    def wanted(self, kind: str) -> list[Step]:
        return [step for step in self.steps.values() if step.key.kind == kind and step.wanted]

    def tied_to(self, keys: Sequence[Key]) -> list[Key]:
        """The steps that watch the files of these, and those whose files these watch."""
        files = self.files(keys)
        watches = [watch for key in keys for watch in self.steps[key].watches]
        return [
            key
            for key, step in (self.steps.items() if keys else ())
            if _hit(step.watches, files) or (watches and _hit(watches, self.files([key])))
        ]

    def files(self, keys: Iterable[tuple[str, str]]) -> list[str]:
        """The files that these resources are, or are part of."""
        files = (self.host.kind(kind).file(name) for kind, name in keys if kind in KINDS)
        return [file for file in files if file]

    def _review(self, steps: Sequence[Step], after: Stage | None) -> None:
        for kind, group in self.host.by_kind(s for s in steps if s not in self._unread):
            kind.review(group)
        writing = self.host.by_kind(step for step in self.due if step.differs and not step.undo)
        coming = {s for kind, _ in writing for s in kind.stages if s in REVEALING}
        coming = {stage for stage in coming if after is None or stage > after}
        for step in steps:
            step.blockers = [found for found in step.blockers if found["until"] not in coming]


def plan_undo(host: Host, action: str, wants: Wants, make: Callable[[Wants], Plan]) -> Plan:
    """The plan that `make` gives for leaving only `wants`, with what else the kinds take back."""
    host.action, kinds = action, host.logged_kinds()
    for kind in kinds:
        kind.prepare_undo(wants)
    plan = make(without(wants, ()))
    if any(kind.remains() for kind in kinds):  # so what they entered in the ledger stays too
        host.ledger = Ledger.open()
        plan = make(without(wants, ()))
    return plan


def without(wants: Wants, names: Iterable[str]) -> Wants:
    """What is still wanted once these names are gone. What was derived is derived afresh."""
    gone = {*names, DERIVED}
    kept = {
        key: {name: wanted for name, wanted in by_name.items() if name not in gone}
        for key, by_name in wants.items()
    }
    return {key: by_name for key, by_name in kept.items() if by_name}


def _merged(wants: Mapping[str, State]) -> State:
    return {field: value for wanted in wants.values() for field, value in wanted.items()}


def _hit(watches: Sequence[str], files: Sequence[str]) -> bool:
    folders = tuple(f"{watch}/" for watch in watches)
    return any(f"{file}/".startswith(folders) for file in files)
