"""The routes to one destination, in one table, at one metric."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network

from hostundo.undo.kinds.network import addresses, routes
from hostundo.undo.kinds.network.attributes import FAMILIES
from hostundo.undo.kinds.network.base import RoutingKind, undo_our_items
from hostundo.undo.model import Description, HostundoError, Stage, State, Step, StepView
from hostundo.undo.model.protocols import Rescues
from hostundo.undo.store import rescue

_AUTOMATIC = ("kernel", "ra", "redirect")
_COMPARED = ("type", "via", "source", "onlink", "metrics", "hops", "nexthop")


class Route(RoutingKind, Rescues):
    """Wanted: `path`, with its `type` and any of `via`, `dev`, `source`, `onlink` and `metrics`."""

    def present(self) -> Iterable[str]:
        found = (pair for family in FAMILIES for pair in routes.listing(family).items())
        return [n for n, paths in found if any(p["protocol"] not in _AUTOMATIC for p in paths)]

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        return {name: {"paths": paths} for name, paths in routes.read(names).items()}

    def same(self, one: State, other: State) -> bool:
        ones, others = one["paths"], other["paths"]
        return len(ones) == len(others) and all(_among(path, others) for path in ones)

    def resolve(self, step: Step, wanted: State) -> State:
        path, found = wanted["path"], step.found["paths"]
        compared = [*_COMPARED, "dev"] if "dev" in path else _COMPARED
        if len(found) == 1 and all(found[0].get(field) == path.get(field) for field in compared):
            return step.found
        scope = "global"
        if step.id.startswith("ipv4") and "via" not in path:
            scope = {"unicast": "link", "local": "host"}.get(path["type"], scope)
        return {"paths": [{**path, "protocol": "static", "scope": scope}]}

    def restore(self, step: Step, recorded: State) -> State:
        left = (step.entry.last_written or {}).get("paths", [])
        theirs = step.found["paths"]
        if left and theirs and step.entry.is_finished and not any(_among(p, theirs) for p in left):
            step.leave("someone has replaced our route since, so theirs stays")
            return step.found
        known = [*recorded["paths"], *left]
        found = [next((one for one in known if _among(one, [p])), p) for p in step.found["paths"]]
        paths = undo_our_items(step, found, recorded, "paths")
        kept = [p for p in paths if "dev" not in p or self.link_to_be(p["dev"])["exists"]]
        return {"paths": kept}

    def links_of(self, step: Step) -> Iterable[str]:
        return [path["dev"] for path in step.target["paths"] if "dev" in path]

    def check(self, step: Step) -> None:
        path = step.target["paths"][0]
        if "dev" in path and not self.require_link(path["dev"])["up"]:
            fix = f"set `up: true` for {path['dev']} under `network.links`"
            raise HostundoError(f"{path['dev']} is down", code="unknown-link", fix=fix)
        if any(old["protocol"] in _AUTOMATIC for old in step.found["paths"]):
            message = "it would replace a route that the kernel keeps, which undo could not restore"
            raise HostundoError(message, code="irreversible", fix="give it another `metric`")
        if "source" in path and ip_address(path["source"]) not in (a.ip for a in self._addresses()):
            message = f"its source, {path['source']}, is not an address of this host"
            raise HostundoError(message, code="unknown-address", fix="add it to a link")
        if "via" in path and not path.get("onlink") and not self._reaches(step, path["via"]):
            raise HostundoError(
                f"its gateway, {path['via']}, is on none of the host's networks",
                code="unreachable-gateway",
                fix="check the address, or give `dev` and `onlink: true`",
            )

    def _addresses(self) -> list[IPv4Interface | IPv6Interface]:
        exists = dict.fromkeys(addresses.every(), True)
        exists.update((step.id, step.target["exists"]) for step in self.planned("address"))
        return [ip_interface(name.split()[1]) for name in exists if exists[name]]

    def _reaches(self, step: Step, via: str) -> bool:
        gateway, key = ip_address(via), routes.parse(step.id)
        if any(gateway in address.network for address in self._addresses()):
            return True
        direct = [s.id for s in self.planned("route") if not _has_gateway(s) and s.target["paths"]]
        networks = [routes.parse(name)["to"] for name in direct]
        for table in {routes.MAIN, int(key["table"])}:
            networks += routes.on_link(key["family"], table)
        link_local = gateway.version == 6 and gateway.is_link_local
        return link_local or any(gateway in ip_network(network) for network in networks)

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        # What is replaced stays until its successor is in, so that no packet lacks a route.
        due = [step for step in steps if bool(step.target["paths"]) == (stage is Stage.LIVE)]
        due.sort(key=_has_gateway)
        live = routes.read([step.id for step in due])
        for step in due:
            with step.trying():
                self._add(step, live[step.id])
        live = routes.read([step.id for step in due])
        for step in (step for step in reversed(due) if not step.leftovers):
            staying = [path for path in live[step.id] if _among(path, step.target["paths"])]
            with step.trying():
                for path in live[step.id]:
                    if path not in staying:
                        routes.change("del", step.id, path)
                if self.same({"paths": staying}, step.target):
                    step.target = {"paths": staying}

    def _add(self, step: Step, live: list[State]) -> None:
        paths = step.target["paths"]
        replacing = bool(live) and not any(_among(path, paths) for path in live)
        for path in paths:
            if not _among(path, live):
                command = "replace" if replacing and path is paths[0] else "append"
                routes.change(command, step.id, path)

    def rescue(self, step: Step) -> str | None:
        lost = any(not _among(path, step.target["paths"]) for path in step.found["paths"])
        return rescue.keep_state(step) if lost and not step.undo else None

    def describe(self, step: Step) -> Description | None:
        if not step.differs:
            return None
        old, new = ("; ".join(map(_shown, s["paths"])) or None for s in (step.found, step.target))
        action = "update" if old and new else "create" if new else "delete"
        replaces = "replaces the route that is there" if old and new and not step.undo else ""
        return Description(action, [("", old, new)], destructive=replaces)


def _has_gateway(step: StepView) -> bool:
    return any("via" in path or "hops" in path for path in step.target["paths"])


def _among(path: State, paths: Sequence[State]) -> bool:
    """Whether a path is one of these. If it names no link, any that the kernel chose will do.

    Protocols are not compared, since IPv6 shows the first one for all paths of a route.
    """
    return any(
        {"dev": path.get("dev"), **one, "protocol": None}
        == {"dev": one.get("dev"), **path, "protocol": None}
        for one in paths
    )


def _shown(path: State) -> str:
    words = [f"{field} {path[field]}" for field in ("via", "dev", "source") if field in path]
    words += [f"mtu {path['metrics']['mtu']}"] if "mtu" in path.get("metrics", ()) else []
    words += map(_shown, path.get("hops", ()))
    kind = path.get("type", "unicast")
    return " ".join(words if kind == "unicast" else [kind, *words])
