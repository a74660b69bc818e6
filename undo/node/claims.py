"""One claimed unit, path or name, with the record of what matched when it was claimed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hostundo.undo.model import Context, Key, State, Step

KIND = "claim"
PROCESSES = ("unit", "slice")
PATHS = ("state", "volatile")


class Claim:
    """A claim's id is a sort and a name, such as `state /var/lib/kubelet` or `chains KUBE-`."""

    def __init__(self, step: Step) -> None:
        self.step = step  # leftovers are reported on this step
        self.sort, _, self.name = step.id.partition(" ")
        self.record: State = step.entry.original or {}

    def setting(self, name: str, default: Any = None) -> Any:
        wants = (self.step.wants or self.step.entry.wants).values()
        return next((wanted[name] for wanted in wants if name in wanted), default)

    def fail(self, kind: str, name: str, reason: str, fix: str = "") -> None:
        self.step.fail(reason, fix, about=Key(kind, name))


def of_sort(claims: Iterable[Claim], *sorts: str) -> list[Claim]:
    return [claim for claim in claims if claim.sort in sorts]


def logged(context: Context) -> list[Claim]:
    """Every claim that the log has a record of."""
    entries = ((key, entry) for key, entry in context.entries.items() if key.kind == KIND)
    return [Claim(Step(key, entry, {})) for key, entry in entries if entry.original]


def leads_to(claim: Claim, root: str | None) -> list[tuple[str, object, object]]:
    """The field by which a plan shows that a claimed path is a link."""
    return [("leads to", None, root)] if root and root != claim.name else []
