"""What a kind of resource must do, and what it may do."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from hostundo.undo import rescue
from hostundo.undo.errors import EXPECTED
from hostundo.undo.resource import Change, Key, Report, Stage, State, Step

if TYPE_CHECKING:
    from hostundo.undo.host import Host
    from hostundo.undo.plan import Wants
    from hostundo.undo.preflight import Check


@dataclass
class Description:
    """How a step reads in a plan. It never holds a secret."""

    action: str = "update"  # create, update, delete or restart
    fields: list[tuple[str, object, object]] = field(default_factory=list)  # name, old, new
    diff: list[str] = field(default_factory=list)
    destructive: str = ""  # what is lost or interrupted, as a phrase
    title: str = ""  # shown in place of the id


class Kind:
    """Reads and writes one kind of resource. Undo is a write of what was once read.

    A kind needs `stages`, `read` (or `read_all`) and `write` (or `write_all`). The rest have
    defaults. States are plain JSON data. Only `save`, `rescue` and the writes may change the host.
    """

    stages: ClassVar[tuple[Stage, ...]] = (Stage.LIVE,)
    volatile: ClassVar[bool] = False  # a reboot loses it, so the boot unit writes it again

    def __init__(self, host: Host) -> None:
        self.host = host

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
        """The whole target. A field that left the spec holds its original, or else None."""
        return {**step.found, **wanted}

    def restore(self, step: Step, recorded: State) -> State:
        """The target of an undo."""
        return recorded

    def is_volatile(self, name: str) -> bool:
        return self.volatile

    def recall(self, name: str, original: State) -> State | None:
        """The original as it stands in a later boot, or None if this boot starts afresh."""
        return None if self.is_volatile(name) else original

    def rebase(self, recorded: State, found: State) -> State:
        """What to go back to, when a package or module of ours changed it before we did."""
        return recorded

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        """What makes all that is wanted of this kind, under every name, hold after a reboot."""
        if not any(map(self.is_volatile, wanted)):
            return ()
        from hostundo.undo.kinds.boot_unit import boot_unit

        return boot_unit(self.host)

    def effects(self, step: Step) -> Iterable[Key]:
        """Other resources that this write changes. They are recorded and undone with it."""
        return ()

    def watches(self, wanted: State) -> list[str]:
        """Files and folders whose change triggers a write of this resource."""
        return []

    def file(self, name: str) -> str | None:
        """The file that this resource is, or is part of."""
        return None

    def review(self, steps: Sequence[Step]) -> None:
        """Add blockers and warnings, before anything changes. Steps that are not due come too."""

    def checks(self) -> Iterable[Check]:
        """What an apply that wants this kind must know of the host as a whole."""
        return ()

    def prepare_undo(self, wants: Wants) -> None:
        """Register extra resources for a reset or rollback to restore. Only `wants` will stay."""

    def is_credential(self, file: str) -> bool:
        """Whether this file of another kind's must never be copied to the rescue folder."""
        return False

    def remains(self) -> bool:
        """Whether a reset cannot take this down, so that all that came with it stays too."""
        return False

    def save(self, step: Step) -> None:
        """Put in the store whatever writing `step.found` back would need. It may amend that."""

    def copy(self, step: Step) -> None:
        """As `save`, where the original is safe already. An undo goes on without its copy."""
        with suppress(*EXPECTED if step.undo else ()):
            self.save(step)

    def changed_by_others(self, step: Step) -> bool:
        """Whether this step is about to replace a state that we neither wrote nor recorded."""
        entry = step.entry
        if entry.original is None or not (step.differs or step.effect):
            return False
        ours = (entry.left, entry.before, entry.original)
        return not any(state is not None and self.same(step.found, state) for state in ours)

    def rescue(self, step: Step) -> str | None:
        """Keep what someone else made of our resource, and return where it is."""
        if not step.entry.settled:
            return None  # half of a write of ours, for all that we can tell
        text = json.dumps({"id": step.id, "state": step.found}, indent=2) + "\n"
        return rescue.keep_bytes(f"{step.key.kind}/{step.id}.json", text.encode())

    def describe(self, step: Step) -> Description | None:
        """The step as a plan shows it, or None if there is nothing to tell."""
        names = dict.fromkeys([*step.target, *step.found])
        values = ((name, step.found.get(name), step.target.get(name)) for name in names)
        fields = [(name, old, new) for name, old, new in values if old != new]
        return Description(fields=fields) if step.differs else None

    def owns(self, step: Step, difference: Report) -> bool:
        """Whether a difference from the snapshot shows that undoing this step fell short."""
        entry = step.entry
        return (
            (difference["kind"], difference["id"]) == step.key
            and (difference["before"] is not None or self.file(step.id) is not None)
            and (entry.first_run, entry.boot) == (1, self.host.boot)
            and entry.left != entry.original == step.target
        )
