"""The claim kind: whatever appears from now on under a unit, path or name is the node's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from hostundo.undo.model import Context, Description, Key, Kind, Stage, State, Step
from hostundo.undo.model.checks import Check
from hostundo.undo.model.protocols import Checks, KnowsCredentials, Saves
from hostundo.undo.node.claims import KIND, PATHS, PROCESSES, Claim, leads_to, logged, of_sort
from hostundo.undo.node.products import Products

_FIELDS = ("claimed", "existing", "grace")


class Claims(Kind, Saves, Checks, KnowsCredentials):
    """Wanted: `claimed`, and `existing` or `grace`. The original gains what matched at the time.

    A path's claim also wants the fields of `node.products`, which say what the node makes there.
    A claim lives in the log alone. A reset or rollback cleans up after it; an apply forgets it.
    """

    stages = (Stage.CLEAN,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._written: dict[str, State] = {}
        self._records: dict[Key, State] = {}
        self._existing: dict[Key, str] = {}
        self._roots: dict[Key, str] = {}

    def read(self, name: str) -> State:
        entry = self.context.entries.get(Key(KIND, name))
        wants = entry.wants.values() if entry and entry.original else ()
        return self._written.get(name) or _settings(wants) or {"claimed": False}

    def same(self, one: State, other: State) -> bool:
        fields = _FIELDS if one["claimed"] else _FIELDS[:1]
        return all(one.get(field) == other.get(field) for field in fields)

    def resolve(self, step: Step, wanted: State) -> State:
        return _settings(step.wants.values())

    def restore(self, step: Step, recorded: State) -> State:
        return recorded if recorded["claimed"] else {"claimed": False}

    def review(self, steps: Sequence[Step]) -> None:
        if new := [Claim(step) for step in steps if self._is_new(step)]:
            self._survey(new)

    def _is_new(self, step: Step) -> bool:
        entry = self.context.entries.get(step.key)
        return step.wanted is not None and not (entry and entry.original)

    def _survey(self, claims: Sequence[Claim]) -> None:
        from hostundo.undo.node.families import FAMILIES
        from hostundo.undo.node.sharing import review_processes

        review_processes(self.context, claims)
        for claim in of_sort(claims, *PATHS):
            with claim.step.checking():
                self._survey_path(claim)
        for named in (family(self.context, claims) for family in FAMILIES):
            if named.claims:
                with named.claims[0].step.checking():
                    for claim, record in named.records().items():
                        self._records.setdefault(claim.step.key, {}).update(record)
                        if number := len(record.get("hosts", ())):
                            self._existing[claim.step.key] = f"{number:,}, to stay the host's"

    def _survey_path(self, claim: Claim) -> None:
        from hostundo.undo.node.image_store import review_unsaved
        from hostundo.undo.node.survey import Survey

        survey, step, existing = Survey(self.context, claim), claim.step, claim.setting("existing")
        size, self._roots[step.key] = survey.size(), survey.root
        if not size.whole and existing != "leave":
            review_unsaved(step, survey.root)
        if step.blockers:
            return
        survey.require_choice(size)
        fates = {"leave": "never to be cleaned", "wipe": "to be deleted with the node"}
        if size.paths:
            self._existing[step.key] = f"{size}, {'saved' if size.whole else fates[existing]}"
        if not size.whole and existing == "wipe":
            message = f"it holds {size}; a cleanup deletes what a node would make of that, for good"
            step.warn(message, "not-saved")

    def checks(self) -> Iterable[Check]:
        from hostundo.undo.node.preflight import CHECKS

        return CHECKS if any(step.wanted for step in self.context.steps_of(KIND)) else ()

    def is_credential(self, file: str) -> bool:
        return any(products.is_secret(file) for products in self._products)

    @cached_property
    def _products(self) -> list[Products]:
        claims = of_sort(logged(self.context), *PATHS)
        return [Products(claim.record["root"], [claim]) for claim in claims]

    def save(self, step: Step) -> None:
        if not self._is_new(step):
            return
        from hostundo.undo.node import settings
        from hostundo.undo.node.survey import Survey

        claim, record = Claim(step), self._records.setdefault(step.key, {})
        if claim.sort in PATHS:
            record |= Survey(self.context, claim).record()
        elif claim.sort in (*PROCESSES, "sysctl", "module"):
            record |= settings.record(self.context, claim)
        step.before = {**step.found, **record, "boot": self.context.boot}

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [saved.get("content") for saved in state.get("files", {}).values()]

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        self._written.update({step.id: step.target for step in steps})

    def describe(self, step: Step) -> Description | None:
        if not step.differs:
            return None
        if not step.target["claimed"]:
            return Description("delete", [("", None, "forgotten; nothing is deleted")])
        if step.found["claimed"]:
            return super().describe(step)
        had, link = self._existing.get(step.key), leads_to(Claim(step), self._roots.get(step.key))
        return Description("create", link + ([("already there", None, had)] if had else []))


def _settings(wants: Iterable[State]) -> State:
    return {field: wanted[field] for wanted in wants for field in _FIELDS if field in wanted}
