"""What systemd says of units, and which others it starts or stops along with one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hostundo.undo.system import systemd
from hostundo.undo.system.systemd import STOPS_WITH, Properties, is_running

_STARTS_WITH = ("Requires", "BindsTo", "Wants", "Upholds")
_RIVALS = ("Conflicts", "ConflictedBy")
_RELATIONS = ("Triggers", *STOPS_WITH, *_STARTS_WITH, *_RIVALS)
_PROPERTIES = ("LoadState", "ActiveState", "FragmentPath", *_RELATIONS)
# Stopping or starting a target again could take others along that have come to rely on it.
_WORKERS = (".service", ".socket")


class UnitGraph:
    def __init__(self) -> None:
        self.seen: dict[str, Properties] = {}

    def show(self, names: Sequence[str]) -> dict[str, Properties]:
        """Ask systemd afresh."""
        shown = systemd.show(names, *_PROPERTIES)
        self.seen.update(shown)
        return shown

    def started_with(self, name: str) -> list[str]:
        return self._carried_along(name, _STARTS_WITH, running=False)

    def stopped_with(self, name: str) -> list[str]:
        return self._carried_along(name, STOPS_WITH, running=True)

    def ousted_by(self, starting: Sequence[str], also_conflicts: Iterable[str]) -> list[str]:
        """The running units that conflict with these, and those that stop with them."""
        named = [*self._related(starting, _RIVALS), *also_conflicts]
        rivals = self._those([n for n in named if n.endswith(_WORKERS) and is_plain(n)], True)
        return [*rivals, *(other for name in rivals for other in self.stopped_with(name))]

    def holding_socket(self, name: str) -> list[str]:
        """systemd starts no socket whose service is running, so that has to pause."""
        if not name.endswith(".socket"):
            return []
        service = self.seen[name].get("Triggers") or f"{name.removesuffix('.socket')}.service"
        return self._those([service] if is_plain(service) else [], True)

    def _carried_along(self, name: str, relations: Sequence[str], *, running: bool) -> list[str]:
        carried, frontier = [name], [name]
        while frontier:
            names = [unit for unit in self._related(frontier, relations) if unit not in carried]
            frontier = self._those([n for n in names if running or n.endswith(_WORKERS)], running)
            carried += frontier
        return carried[1:]

    def _related(self, names: Sequence[str], relations: Sequence[str]) -> list[str]:
        return " ".join(self.seen[name].get(r, "") for name in names for r in relations).split()

    def _those(self, names: Iterable[str], running: bool) -> list[str]:
        names = dict.fromkeys(names)
        self.show([name for name in names if name not in self.seen])
        return [name for name in names if is_running(self.seen[name]) == running]


def is_plain(name: str) -> bool:
    """Neither a template, nor a name with specifiers in it."""
    return "%" not in name and "@." not in name
