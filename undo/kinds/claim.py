"""Says that what appears from now on under a unit, path or name is the node's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hostundo.undo.host import Host
from hostundo.undo.kind import Description, Kind
from hostundo.undo.node.claims import KIND, PATHS, PROCESSES, Claim, logged, of_sort
from hostundo.undo.resource import Key, Report, Stage, State, Step

if TYPE_CHECKING:
    from hostundo.undo.node.cleanup import Cleanup
    from hostundo.undo.plan import Wants
    from hostundo.undo.preflight import Check

_FIELDS = ("claimed", "existing", "grace")


class Claims(Kind):
    """Wanted: `claimed`, and `existing` or `grace`. The original gains what matched at the time.

    A claim lives in the log alone. Undoing one deletes nothing, unless the run is a reset.
    """

    stages = (Stage.CLEAN, Stage.COMMANDS)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.cleanup: Cleanup | None = None
        self._written: dict[str, State] = {}
        self._records: dict[Key, State] = {}
        self._had: dict[Key, str] = {}

    def read(self, name: str) -> State:
        entry = self.host.ledger.entries.get(Key(KIND, name))
        wants = entry.wants.values() if entry and entry.original else ()
        merged = {field: value for wanted in wants for field, value in wanted.items()}
        return self._written.get(name) or merged or {"claimed": False}

    def same(self, one: State, other: State) -> bool:
        fields = _FIELDS if one["claimed"] else _FIELDS[:1]
        return all(one.get(field) == other.get(field) for field in fields)

    def resolve(self, step: Step, wanted: State) -> State:
        return {field: value for name in step.wants for field, value in step.wants[name].items()}

    def restore(self, step: Step, recorded: State) -> State:
        return recorded if recorded["claimed"] else {"claimed": False}

    def review(self, steps: Sequence[Step]) -> None:
        if self.host.action == "reset":
            if going := [Claim(step) for step in steps if step.undo]:
                from hostundo.undo.node.cleanup import Cleanup

                self.cleanup = Cleanup(self.host, going)
                self.cleanup.review()
        elif new := [Claim(step) for step in steps if self._is_new(step)]:
            self._look(new)

    def _is_new(self, step: Step) -> bool:
        entry = self.host.ledger.entries.get(step.key)
        return step.wanted is not None and not (entry and entry.original)

    def _look(self, claims: Sequence[Claim]) -> None:
        from hostundo.undo.node.families import FAMILIES
        from hostundo.undo.node.sharing import review_processes
        from hostundo.undo.node.survey import Survey

        review_processes(self.host, claims)
        for claim in of_sort(claims, *PATHS):
            with claim.step.checking():
                size = Survey(self.host, claim).size()
                fates = {"leave": "never to be cleaned", "wipe": "to be deleted with the node"}
                fate = "saved" if size.whole else fates[claim.setting("existing")]
                self._had[claim.step.key] = f"{size}, {fate}" if size.paths else ""
                if not size.whole and claim.setting("existing") == "wipe":
                    message = f"it holds {size}, which a cleanup deletes and no undo brings back"
                    claim.step.warn(message, "not-saved")
        for named in (family(self.host, claims) for _, family in FAMILIES):
            if named.claims:
                with named.claims[0].step.checking():
                    for claim, record in named.records().items():
                        self._records[claim.step.key] = record
                        if number := len(record["hosts"]):
                            self._had[claim.step.key] = f"{number:,}, to stay the host's"

    def checks(self) -> Iterable[Check]:
        from hostundo.undo.node.preflight import CHECKS

        return CHECKS

    def prepare_reset(self, wants: Wants) -> None:
        from hostundo.undo.node import settings

        going = [claim for claim in logged(self.host) if claim.step.key not in wants]
        settings.hand_back(self.host, going, wants)

    def remains(self) -> bool:
        return bool(self.cleanup and (self.cleanup.blocked or self.cleanup.unfinished))

    def save(self, step: Step) -> None:
        if not self._is_new(step):
            return
        from hostundo.undo.node import settings
        from hostundo.undo.node.survey import Survey

        claim = Claim(step)
        if claim.sort in PATHS:
            self._records[step.key] = Survey(self.host, claim).record()
        elif claim.sort in (*PROCESSES, "sysctl", "module"):
            self._records[step.key] = settings.record(self.host, claim)
        step.before = {**step.found, **self._records[step.key], "boot": self.host.boot}

    def rescue(self, step: Step) -> None:
        return None

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        self._written.update({step.id: step.target for step in steps})
        if self.cleanup:
            (self.cleanup.run if stage is Stage.CLEAN else self.cleanup.after_files)()

    def describe(self, step: Step) -> Description | None:
        if self.cleanup and step.key in self.cleanup.preview:
            losses = "\n".join(self.cleanup.preview[step.key])
            return Description("delete", destructive=losses) if losses else None
        if not step.differs:
            return None
        if not step.target["claimed"]:
            return Description("delete", [("", None, "forgotten; nothing is deleted")])
        if step.found["claimed"]:
            return super().describe(step)
        had = self._had.get(step.key)
        return Description("create", [("already there", None, had)] if had else [])

    def owns(self, step: Step, difference: Report) -> bool:
        """Whatever is new under a path that was claimed from the start, and wiped."""
        if not self.cleanup or difference["kind"] != "path" or difference["before"] is not None:
            return False
        return step.entry.first_run == 1 and self.cleanup.should_be_gone(step, difference["id"])


def claims_of(host: Host) -> Claims:
    kind = host.kind(KIND)
    assert isinstance(kind, Claims)
    return kind
