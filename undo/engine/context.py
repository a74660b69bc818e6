"""One plan's kinds, steps and entries. Kinds see it only as `model.context.Context`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from hostundo.undo.engine.host import Host
from hostundo.undo.model import EXPECTED, Entry, Key, Kind, State, Step
from hostundo.undo.model.protocols import ChangesAtBoot, Files
from hostundo.undo.model.requests import Action

T = TypeVar("T")
Wants = dict[Key, dict[str, State]]


class Extra(NamedTuple):
    """A resource that others have changed on our behalf, and that an undo is to restore too."""

    key: Key
    original: State
    found: State
    boot: str | None = None  # in which the original held, if not the entry's own
    always: bool = False  # it may change again before the run writes it


class PlanContext:
    """It is made before the plan, for whoever must ask the kinds what to plan."""

    def __init__(self, host: Host, action: Action) -> None:
        self.host, self.action = host, action
        self.boot, self.contents = host.boot, host.contents
        self.wants: Wants = {}
        self.entries = dict(host.ledger.entries)  # a copy, since a plan may assume more
        self.steps: dict[Key, Step] = {}
        self.reversible = False
        self.record: Callable[[Mapping[Key, Entry]], None] = _refuse_to_record
        self._kinds: dict[str, Kind] = {}
        self._unusable: dict[str, Exception] = {}
        self._shared: dict[object, Any] = {}

    def kind(self, name: str) -> Kind:
        if name in self._unusable:
            raise self._unusable[name].with_traceback(None)
        if name not in self._kinds:
            self._kinds[name] = self.host.registry.create(name, self)
        return self._kinds[name]

    reader = kind

    def knows(self, name: str) -> bool:
        try:
            self.kind(name)
        except EXPECTED as error:
            self.disable(name, error)
        return name not in self._unusable

    def disable(self, name: str, error: Exception) -> None:
        """Block this kind's steps with the error, and plan the rest without it."""
        self._unusable[name] = error

    def offering(self, protocol: type[T], keys: Iterable[Key]) -> list[T]:
        """Those kinds of these resources that follow an optional protocol."""
        names = {key.kind for key in keys}
        known = (n for n in self.host.registry.references if n in names and self.knows(n))
        return [kind for kind in map(self.kind, known) if isinstance(kind, protocol)]

    def by_kind(self, steps: Iterable[Step]) -> Iterator[tuple[Kind, list[Step]]]:
        groups: dict[str, list[Step]] = {name: [] for name in self.host.registry.references}
        for step in steps:
            groups[step.key.kind].append(step)
        return ((self.kind(name), group) for name, group in groups.items() if group)

    def steps_of(self, kind: str) -> list[Step]:
        return [step for step in self.steps.values() if step.key.kind == kind]

    def shared(self, make: Callable[[], T]) -> T:
        if make not in self._shared:
            self._shared[make] = make()
        made: T = self._shared[make]
        return made

    def file(self, key: Key) -> str | None:
        kind = self.knows(key.kind) and self.kind(key.kind)
        return kind.file(key.id) if isinstance(kind, Files) else None

    def files(self, keys: Iterable[Key]) -> list[str]:
        return list(filter(None, map(self.file, keys)))

    def size(self, key: Key, state: State | None) -> int | None:
        kind = self.knows(key.kind) and self.kind(key.kind)
        return kind.size(state) if state and isinstance(kind, Files) else None

    def is_volatile(self, key: Key) -> bool:
        return self.kind(key.kind).volatile or (self.file(key) or "").startswith("/run/")

    def original(self, key: Key, entry: Entry) -> State | None:
        """The entry's original, as it stands in this boot."""
        kind = self.kind(key.kind)
        if entry.original is None or entry.boot == self.boot:
            return entry.original
        if isinstance(kind, ChangesAtBoot):
            return kind.original_after_reboot(key.id, entry.original)
        return None if self.is_volatile(key) else entry.original

    def release(self) -> None:
        """Free the plan's memory now. Kinds refer back to the context, so it would stay a while."""
        for held in (self.wants, self.entries, self.steps, self._kinds, self._shared):
            held.clear()

    def restore_also(self, extra: Extra) -> None:
        """Register an extra resource for this plan to restore, as if we had changed it."""
        entry = self.entries.get(extra.key) or Entry(boot=self.boot)
        self.entries[extra.key] = entry._replace(
            original=extra.original,
            last_written=extra.found,
            boot=extra.boot or entry.boot,
            before=extra.found if extra.always else entry.before,
        )


def _refuse_to_record(entries: Mapping[Key, Entry]) -> None:
    raise RuntimeError("only a write may record, since a plan leaves no trace")
