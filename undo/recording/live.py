"""The live state that a recording watches: units, sysctls, the network and the firewall."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.kinds.firewall import live, proof, saved
from hostundo.undo.kinds.firewall.model import equivalent, from_json
from hostundo.undo.kinds.firewall.ruleset import state_of
from hostundo.undo.kinds.network import addresses, routes
from hostundo.undo.kinds.network.attributes import FAMILIES
from hostundo.undo.kinds.network.base import NetworkKind
from hostundo.undo.kinds.sysctl.keys import also_changed, canonical
from hostundo.undo.kinds.sysctl.kind import IRREVERSIBLE
from hostundo.undo.model import Difference, HostundoError, Key, State
from hostundo.undo.snapshot import Snapshot
from hostundo.undo.system import enablement, systemd
from hostundo.undo.system.systemd import FIREWALL_LOADERS

NETWORK: dict[str, State] = {  # each kind's state for what is not there
    "link": {"exists": False},
    "address": {"exists": False},
    "route": {"paths": []},
    "rule": {"protocols": []},
}
_START, _CHANGE = "InvocationID", "StateChangeTimestampMonotonic"


class Altered(NamedTuple):
    """One resource as it was, and as it is."""

    key: Key
    before: State
    after: State
    restarted: bool = False
    lost: str = ""  # why it cannot be undone


def capture(context: PlanContext, snapshot: Snapshot) -> State:
    """What undo needs that the snapshot lacks."""
    links, empty_folders = enablement.scan()
    network = {name: _network(context, name) for name in NETWORK}
    # These come and go by themselves, but a command may take one over.
    automatic = {
        "address": addresses.every(),
        "route": {n: {"paths": p} for f in FAMILIES for n, p in routes.listing(f).items()},
    }
    return {
        "links": links,
        "empty_folders": empty_folders,
        "services": _services(_running(snapshot)),
        "network": network,
        "automatic": automatic,
        "tables": live.read(saved.others(context)),
    }


def _services(units: Iterable[str]) -> dict[str, systemd.Properties]:
    names = [name for name in sorted(units) if name.endswith(".service")]
    return systemd.show(names, "ActiveState", "CanReload", _START, _CHANGE)


def reloaded(then: State) -> list[str]:
    """The services whose state has left `active` and come back, with no new start.

    Undo puts a firewall's tables back itself, so its loader is left out.
    """
    was = then["services"]
    return [
        name
        for name, now in _services(was.keys() - {*FIREWALL_LOADERS}).items()
        if now["CanReload"] == "yes" and systemd.is_running(now)
        if now[_START] == was[name][_START] and now[_CHANGE] != was[name][_CHANGE]
    ]


def _running(snapshot: Snapshot) -> list[str]:
    units = snapshot["sections"].get("unit", {})
    return [name for name in units if units[name]["state"] == "running"]


def _read(context: PlanContext, kind: str, names: list[str]) -> dict[str, State]:
    states = {}
    for name, state in context.kind(kind).read_all(names).items():
        if isinstance(state, Exception):
            raise state
        states[name] = state
    return states


def _network(context: PlanContext, name: str, also: Iterable[str] = ()) -> dict[str, State]:
    kind = context.kind(name)
    assert isinstance(kind, NetworkKind)
    return _read(context, name, list(dict.fromkeys([*kind.present(), *also])))


def units(
    context: PlanContext, then: State, old: Snapshot, new: Snapshot, differences: list[Difference]
) -> Iterator[Altered]:
    links, rebooted = enablement.scan().links, old["boot"] != new["boot"]
    names = {n for n in {*links, *then["links"]} if links.get(n) != then["links"].get(n)}
    restarted = set()
    if not rebooted:
        names.update(d["id"] for d in differences if d["kind"] == "unit" and "unknown" not in d)
        was, now = then["services"], _services(_running(new))
        restarted = {n for n in was.keys() & now.keys() if was[n][_START] != now[n][_START]}
    running = set(_running(old))
    # A template is no unit to systemctl, a scope cannot be started, and a mask is only a path.
    names = (names | restarted) - {"null"}
    known = sorted(n for n in names if "@." not in n and not n.endswith(".scope"))
    for name, after in _read(context, "unit", known).items():
        listed = name.endswith((".service", ".socket", ".timer", ".path", ".slice", ".automount"))
        before = {
            "running": name in running if listed else after["running"],
            "enabled": name in then["links"],
            "links": then["links"].get(name, {}),
            "empty_folders": then["empty_folders"],
        }
        if name in restarted or not context.kind("unit").same(before, after):
            yield Altered(Key("unit", name), before, after, name in restarted)


def sysctls(old: Snapshot, new: Snapshot, differences: list[Difference]) -> Iterator[Altered]:
    was, now = (side["sections"].get("sysctl", {}) for side in (old, new))
    changed = [d["id"] for d in differences if d["kind"] == "sysctl"]
    changed = [canonical(name) for name in changed if name in was and name in now]
    # Writing one back rewrites these too, whether or not the command did.
    others = [other for name in changed for other in also_changed(name)]
    for name in dict.fromkeys([*changed, *others]):
        if name in was and name in now:
            lost = ""
            if was[name].startswith(("(secret", "(unreadable")):
                lost = "its earlier value could not be saved"
            elif IRREVERSIBLE.get(name) == now[name]:
                lost = "the kernel does not let it be undone"
            if not lost or name in changed:
                key = Key("sysctl", name)
                yield Altered(key, {"value": was[name]}, {"value": now[name]}, lost=lost)


def network(context: PlanContext, then: State, kind: str) -> Iterator[Altered]:
    was, automatic = then["network"][kind], then["automatic"].get(kind, {})
    for name, after in _network(context, kind, was).items():
        before = was.get(name) or automatic.get(name, NETWORK[kind])
        if not context.kind(kind).same(before, after):
            came_or_went = kind == "link" and before["exists"] != after["exists"]
            fixed = came_or_went and not {**before, **after}["kind"]
            lost = "it is not of a kind that can be made or deleted" if fixed else ""
            yield Altered(Key(kind, name), before, after, lost=lost)


def tables(context: PlanContext, then: State) -> Iterator[Altered]:
    was = {name: from_json(*table) for name, table in then["tables"].items()}
    now = live.read(saved.others(context))
    for name in sorted({*was, *now}):
        if not equivalent(was.get(name), now.get(name)):
            lost = ""
            try:
                proof.prove({name: was[name]} if name in was else {})
            except HostundoError as error:
                lost = str(error)
            before, after = (state_of(context, name, side) for side in (was, now))
            yield Altered(Key("ruleset", name), before, after, lost=lost)
