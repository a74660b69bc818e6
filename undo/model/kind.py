"""What every kind of resource does. `protocols.py` has what only some do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import EXPECTED
from hostundo.undo.model.reports import ShownStep
from hostundo.undo.model.resource import Key, Stage, State, Step


class Description:
    """How a step reads in a plan. It never holds a secret."""

    def __init__(
        self,
        action: str = "update",  # create, update, delete or restart
        fields: Iterable[tuple[str, object, object]] = (),  # name, old, new
        diff: Iterable[str] = (),
        destructive: str = "",  # what is lost or interrupted, as a phrase
        title: str = "",  # shown in place of the id
    ) -> None:
        self.action, self.fields, self.diff = action, list(fields), list(diff)
        self.destructive, self.title = destructive, title

    def shown(self, key: Key, *, undo: bool = False, for_boot: bool = False) -> ShownStep:
        return {
            "kind": key.kind,
            "id": key.id,
            "action": self.action,
            "fields": self.fields,
            "diff": self.diff,
            "destructive": self.destructive,
            "title": self.title or key.id,
            "undo": undo,
            "for_boot": for_boot,
        }


class Kind:
    """A kind reads and writes one sort of resource. Undo is a write of what was once read.

    A subclass needs `read` or `read_all`, and `write` or `write_all`. States are plain JSON data.
    Each plan has its own instance, and nothing that a plan calls may change the host.
    """

    stages: tuple[Stage, ...] = (Stage.LIVE,)
    volatile = False  # a reboot loses it, so the boot unit writes it again
    libraries: tuple[str, ...] = ()  # pure-Python packages that it imports, to be kept on the host

    def __init__(self, context: Context) -> None:
        self.context = context

    def identify(self, name: str) -> str:
        """The one id for a resource that users can spell in several ways."""
        return name

    def read(self, name: str) -> State:
        raise NotImplementedError

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        states: dict[str, State | Exception] = {}
        for name in names:
            try:
                states[name] = self.read(name)
            except EXPECTED as error:
                states[name] = error
        return states

    def write(self, step: Step) -> None:
        raise NotImplementedError

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        """Bring each step to its target. This must be safe to do twice, and after a kill.

        A write may amend `step.target` with what it alone can know. Steps that do not differ
        come too, when they are triggered, affected, or were cut short in an earlier run.
        """
        for step in steps:
            with step.trying():
                self.write(step)

    def same(self, one: State, other: State) -> bool:
        return one == other

    def resolve(self, step: Step, wanted: State) -> State:
        """The target of an apply. A field that left the spec holds its original, or else None."""
        return {**step.found, **wanted}

    def restore(self, step: Step, recorded: State) -> State:
        """The target of an undo."""
        return recorded

    def effects(self, step: Step) -> Iterable[Key]:
        """Other resources that this write changes. They are recorded and undone with it."""
        return ()

    def review(self, steps: Sequence[Step]) -> None:
        """Add blockers and warnings, before anything changes. Steps that are not due come too."""

    def describe(self, step: Step) -> Description | None:
        """The step as a plan shows it, or None if there is nothing to tell."""
        names = dict.fromkeys([*step.target, *step.found])
        values = ((name, step.found.get(name), step.target.get(name)) for name in names)
        fields = [(name, old, new) for name, old, new in values if old != new]
        return Description(fields=fields) if step.differs else None
