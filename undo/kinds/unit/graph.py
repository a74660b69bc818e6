"""What systemd says of units, and which others it starts or stops along with one."""

from collections.abc import Iterable, Sequence

from hostundo.undo.system import systemd
from hostundo.undo.system.systemd import STOPS_WITH, Properties, is_running

_STARTS_WITH = ("Requires", "BindsTo", "Wants", "Upholds")
_CONFLICTS = ("Conflicts", "ConflictedBy")
_RELATIONS = ("Triggers", *STOPS_WITH, *_STARTS_WITH, *_CONFLICTS)
_PROPERTIES = ("LoadState", "ActiveState", "FragmentPath", *_RELATIONS)
# Stopping or starting a target again could take others along that have come to rely on it.
_DAEMONS = (".service", ".socket")


class UnitGraph:
    def __init__(self) -> None:
        self.seen: dict[str, Properties] = {}

    def show(self, names: Sequence[str]) -> dict[str, Properties]:
        """Read these units' properties from systemd, and cache them in `seen`."""
        shown = systemd.show(names, *_PROPERTIES)
        self.seen.update(shown)
        return shown

    def started_with(self, name: str) -> list[str]:
        return self._reachable(name, _STARTS_WITH, running=False)

    def stopped_with(self, name: str) -> list[str]:
        return self._reachable(name, STOPS_WITH, running=True)

    def conflicting_with(self, starting: Sequence[str], also_conflicts: Iterable[str]) -> list[str]:
        """The running units that conflict with these, and those that stop with them."""
        named = [*self._related(starting, _CONFLICTS), *also_conflicts]
        found = self._in_state([n for n in named if n.endswith(_DAEMONS) and is_concrete(n)], True)
        return [*found, *(other for name in found for other in self.stopped_with(name))]

    def must_pause_for(self, name: str) -> list[str]:
        """A socket's service, if it is running: systemd starts no socket until that stops."""
        if not name.endswith(".socket"):
            return []
        service = self.seen[name].get("Triggers") or f"{name.removesuffix('.socket')}.service"
        return self._in_state([service] if is_concrete(service) else [], True)

    def _reachable(self, name: str, relations: Sequence[str], *, running: bool) -> list[str]:
        reached, frontier = [name], [name]
        while frontier:
            names = [unit for unit in self._related(frontier, relations) if unit not in reached]
            names = [unit for unit in names if running or unit.endswith(_DAEMONS)]
            frontier = self._in_state(names, running)
            reached += frontier
        return reached[1:]

    def _related(self, names: Sequence[str], relations: Sequence[str]) -> list[str]:
        return " ".join(self.seen[name].get(r, "") for name in names for r in relations).split()

    def _in_state(self, names: Iterable[str], running: bool) -> list[str]:
        names = dict.fromkeys(names)
        self.show([name for name in names if name not in self.seen])
        return [name for name in names if is_running(self.seen[name]) == running]


def is_concrete(name: str) -> bool:
    """Whether a unit's name is neither a template nor has specifiers in it."""
    return "%" not in name and "@." not in name
