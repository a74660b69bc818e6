"""A hook. It exists only in the log, for as long as a name wants it."""

from __future__ import annotations

from collections.abc import Sequence

from hostundo.undo.kinds.hook import hooks
from hostundo.undo.kinds.hook.trust import require_trusted
from hostundo.undo.model import Description, HostundoError, Key, Kind, Stage, State, Step


class Hook(Kind):
    """A hook's id is `EVENT PROGRAM`. Wanted: `timeout`, `required` and `order`."""

    def read(self, name: str) -> State:
        entry = self.context.entries.get(Key(hooks.KIND, name))
        return dict(entry.last_written or {}) if entry else {}

    def write(self, step: Step) -> None:
        """Do nothing: the entry in the log is the hook."""

    def review(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.wanted is not None and self.context.action in ("apply", "check"):
                with step.checking():
                    self._check_program(step)

    def _check_program(self, step: Step) -> None:
        pattern, _, program = step.id.partition(" ")
        try:
            require_trusted(program, self.context.steps)
        except HostundoError as error:
            early = set(hooks.events_of(pattern)) & set(hooks.BEFORE_ANY_WRITE)
            may_come = error.code == "hook-missing" and not early
            step.block(str(error), error.code, error.fix, Stage.PACKAGES if may_come else None)

    def describe(self, step: Step) -> Description | None:
        if step.differs and not (step.found and step.target):
            return Description("create" if step.target else "delete")
        return super().describe(step)
