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

    A path's claim also wants the fields of `node.products`, which say what the node makes there.
    A claim lives in the log alone. A reset or rollback cleans up after it; an apply forgets it.
    """

    stages = (Stage.CLEAN, Stage.COMMANDS)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.cleanup: Cleanup | None = None
        self._written: dict[str, State] = {}
        self._records: dict[Key, State] = {}
        self._had: dict[Key, str] = {}
        self._roots: dict[Key, str] = {}
        self._going: set[Key] = set()  # the claims that this run cleans up after

    def read(self, name: str) -> State:
        entry = self.host.ledger.entries.get(Key(KIND, name))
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
        if going := [Claim(step) for step in steps if step.undo and step.key in self._going]:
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

        review_processes(self.host, claims)
        for claim in of_sort(claims, *PATHS):
            with claim.step.checking():
                self._look_at_path(claim)
        for named in (family(self.host, claims) for family in FAMILIES):
            if named.claims:
                with named.claims[0].step.checking():
                    for claim, record in named.records().items():
                        self._records.setdefault(claim.step.key, {}).update(record)
                        if number := len(record.get("hosts", ())):
                            self._had[claim.step.key] = f"{number:,}, to stay the host's"

    def _look_at_path(self, claim: Claim) -> None:
        from hostundo.undo.node.survey import Survey

        survey, step, existing = Survey(self.host, claim), claim.step, claim.setting("existing")
        size, self._roots[step.key] = survey.size(), survey.root
        if not size.whole and existing != "leave":
            from hostundo.undo.node.image_store import review_unsaved

            review_unsaved(step, survey.root)
        if step.blockers:
            return
        survey.require_choice(size)
        fates = {"leave": "never to be cleaned", "wipe": "to be deleted with the node"}
        if size.paths:
            self._had[step.key] = f"{size}, {'saved' if size.whole else fates[existing]}"
        if not size.whole and existing == "wipe":
            message = f"it holds {size}; a cleanup deletes what a node would make of that, for good"
            step.warn(message, "not-saved")

    def checks(self) -> Iterable[Check]:
        from hostundo.undo.node.preflight import CHECKS

        return CHECKS

    def prepare_undo(self, wants: Wants) -> None:
        from hostundo.undo.node import settings

        going = [claim for claim in logged(self.host) if claim.step.key not in wants]
        if going and (self.host.action == "reset" or self._need_cleanup(going, wants)):
            self._going = {claim.step.key for claim in going}
            settings.hand_back(self.host, going, wants)

    def _need_cleanup(self, claims: Sequence[Claim], wants: Wants) -> bool:
        """Whether claims that are rolled back need a cleanup, or can just be forgotten.

        Pods that ran before them, or that run under a claim that stays, may need what is there.
        """
        from hostundo.undo.node.cleanup import Cleanup
        from hostundo.undo.node.processes import is_populated
        from hostundo.undo.node.stop import find_cgroups

        staying = [
            claim for claim in of_sort(logged(self.host), "slice") if claim.step.key in wants
        ]
        had_pods = any(claim.record.get("had_pods", True) for claim in of_sort(claims, "slice"))
        if had_pods or any(map(is_populated, find_cgroups(staying).values())):
            return False
        begun = any((claim.step.entry.left or {}).get("claimed") is False for claim in claims)
        return begun or Cleanup(self.host, claims).finds_anything()

    def is_credential(self, file: str) -> bool:
        from hostundo.undo.node.products import Products

        claims = of_sort(logged(self.host), *PATHS)
        return any(Products(claim.record["root"], [claim]).is_secret(file) for claim in claims)

    def remains(self) -> bool:
        return bool(self.cleanup and (self.cleanup.blocked or self.cleanup.unfinished))

    def save(self, step: Step) -> None:
        if not self._is_new(step):
            return
        from hostundo.undo.node import settings
        from hostundo.undo.node.survey import Survey

        claim, record = Claim(step), self._records.setdefault(step.key, {})
        if claim.sort in PATHS:
            record |= Survey(self.host, claim).record()
        elif claim.sort in (*PROCESSES, "sysctl", "module"):
            record |= settings.record(self.host, claim)
        step.before = {**step.found, **record, "boot": self.host.boot}

    def rescue(self, step: Step) -> None:
        return None

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        self._written.update({step.id: step.target for step in steps})
        if self.cleanup:
            (self.cleanup.run if stage is Stage.CLEAN else self.cleanup.after_files)()

    def describe(self, step: Step) -> Description | None:
        if self.cleanup and step.key in self.cleanup.preview:
            losses = "\n".join(self.cleanup.preview[step.key])
            link = _link(step, Claim(step).record.get("root"))
            return Description("delete", link, destructive=losses) if losses else None
        if not step.differs:
            return None
        if not step.target["claimed"]:
            return Description("delete", [("", None, "forgotten; nothing is deleted")])
        if step.found["claimed"]:
            return super().describe(step)
        had, link = self._had.get(step.key), _link(step, self._roots.get(step.key))
        return Description("create", link + ([("already there", None, had)] if had else []))

    def owns(self, step: Step, difference: Report) -> bool:
        """Whatever is new under a path that was claimed from the start, and wiped."""
        if not self.cleanup or difference["kind"] != "path" or difference["before"] is not None:
            return False
        return step.entry.first_run == 1 and self.cleanup.should_be_gone(step, difference["id"])


def _link(step: Step, root: str | None) -> list[tuple[str, object, object]]:
    return [("leads to", None, root)] if root and root != Claim(step).name else []


def _settings(wants: Iterable[State]) -> State:
    return {field: wanted[field] for wanted in wants for field in _FIELDS if field in wanted}


def claims_of(host: Host) -> Claims:
    kind = host.kind(KIND)
    assert isinstance(kind, Claims)
    return kind
