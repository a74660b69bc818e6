"""A policy routing rule."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from hostundo.undo.kinds.network import rules
from hostundo.undo.kinds.network.attributes import FAMILIES
from hostundo.undo.kinds.network.base import RoutingKind, undo_our_items
from hostundo.undo.model import Description, HostundoError, Stage, State, Step


class Rule(RoutingKind):
    """Wanted: `exists`. A state lists the `protocols` of its copies, so that only ours goes."""

    def _every(self) -> list[tuple[str, int]]:
        return [rule for family in FAMILIES for rule in rules.every(family)]

    def present(self) -> Iterable[str]:
        return dict.fromkeys(name for name, _ in self._every())

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        found: dict[str, list[int]] = {}
        for name, protocol in self._every():
            found.setdefault(name, []).append(protocol)
        return {name: {"protocols": sorted(found.get(name, ()))} for name in names}

    def resolve(self, step: Step, wanted: State) -> State:
        return {"protocols": step.found["protocols"] or [rules.OURS]}

    def restore(self, step: Step, recorded: State) -> State:
        protocols = undo_our_items(step, step.found["protocols"], recorded, "protocols")
        return {"protocols": sorted(protocols)}

    def check(self, step: Step) -> None:
        family = step.id.split()[0]
        if not rules.every(family):
            message = f"the kernel has no policy routing for {family}"
            raise HostundoError(message, code="no-policy-routing", fix="drop the rule")

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        listed = self._every()
        for step in steps:
            live = [protocol for name, protocol in listed if name == step.id]
            wanted = step.target["protocols"]
            with step.trying():
                if stage is Stage.TEAR_DOWN:
                    for protocol in _surplus(live, wanted):
                        rules.delete(step.id, protocol)
                else:
                    for protocol in _surplus(wanted, live):
                        rules.add(step.id, protocol)

    def describe(self, step: Step) -> Description | None:
        adding = _surplus(step.target["protocols"], step.found["protocols"])
        return Description("create" if adding else "delete") if step.differs else None


def _surplus(these: list[int], those: list[int]) -> list[int]:
    """The items that `these` has more copies of than `those`, once for each extra copy."""
    return [one for one in set(these) for _ in range(these.count(one) - those.count(one))]
