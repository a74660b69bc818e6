"""A network link: one that we make, or the settings of one that the host has."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from hostundo.undo.kinds.module.kind import would_load
from hostundo.undo.kinds.network import addresses, links
from hostundo.undo.kinds.network.base import NetworkKind
from hostundo.undo.model import Description, HostundoError, Key, Stage, State, Step, first_few
from hostundo.undo.model.protocols import Rescues
from hostundo.undo.store import rescue

MARK = "made by hostundo"  # its alias, which tells it from a later link of the same name
_FIXED_AT_CREATION = ("kind", "parent", "settings")
_ADJUSTABLE = ("alias", "mtu", "master", "up")
_NEW: State = {"parent": None, "settings": {}, "up": True, "master": None, "alias": MARK}


class Link(NetworkKind, Rescues):
    """Wanted: `up`, `mtu`, `master`; to make it, also `kind`, `parent` and `settings`."""

    def present(self) -> Iterable[str]:
        return links.every()

    def read(self, name: str) -> State:
        return links.read(name)

    def same(self, one: State, other: State) -> bool:
        return all(one[field] == other[field] for field in one.keys() & other.keys())

    def resolve(self, step: Step, wanted: State) -> State:
        found = step.found
        given = {field: value for field, value in wanted.items() if value is not None}
        if "master" in wanted:
            given["master"] = wanted["master"]
        if "kind" not in given:
            return {**found, **given, "exists": True}
        target = {"exists": True, **_NEW, **given}
        if found["exists"] and not _needs_recreating(found, target):
            first = (step.entry.last_written or {}).get("first_mtu", found["mtu"])
            dropped = {"mtu": first} if "mtu" in wanted else {}
            return {**found, **dropped, **given, "alias": MARK, "first_mtu": first}
        return target

    def restore(self, step: Step, recorded: State) -> State:
        found, left = step.found, step.entry.last_written or {}
        if found["exists"] and left.get("exists") and not self._is_ours(step):
            if not recorded["exists"]:
                step.leave("another link has taken its name, so it stays")
                return found
        elif not found["exists"] and left.get("exists") and recorded.get("alias") != MARK:
            return found  # it was not we who removed it
        if found["exists"] and recorded["exists"] and not _needs_recreating(found, recorded):
            cut_short = not step.entry.is_finished
            ours = (f for f in _ADJUSTABLE if left.get(f) != recorded[f] or cut_short)
            return {**found, **{field: recorded[field] for field in ours}}
        return recorded

    def _is_ours(self, step: Step) -> bool:
        found, entry = step.found, step.entry
        if found["alias"] == MARK:
            return True
        left = entry.last_written or {}
        unmarked = not entry.is_finished or left.get("alias") == found["alias"]
        return entry.original is not None and left.get("kind") == found["kind"] and unmarked

    def links_of(self, step: Step) -> Iterable[str]:
        return filter(None, (step.target.get("parent"), step.target.get("master")))

    def check(self, step: Step) -> None:
        kind = (step.wanted or {}).get("kind")
        if not kind and not step.found["exists"]:
            self.require_link(step.id)
        had_it = (step.entry.original or {}).get("exists")
        if kind and step.found["exists"] and (had_it or not self._is_ours(step)):
            raise HostundoError(
                f"the host already has a {step.found['kind'] or 'physical'} link of that name",
                code="link-taken",
                fix="choose another name, or drop `kind` to use the link as it is",
            )
        if kind and not links.is_registered(kind) and not self.effects(step):
            raise HostundoError(
                f"the kernel has no {kind} links, and no module for them",
                code="unknown-link-kind",
                fix="choose another kind; in a container, load the module on the container's host",
            )
        for name in self.links_of(step):
            self.require_link(name)
        if step.found.get("up") and step.target.get("up") is False and not kind:
            self._require_no_foreign_addresses(step, "taking it down")
        elif not kind and step.found.get("master") != step.target.get("master"):
            self._require_no_foreign_addresses(step, "giving it another master")

    def _require_no_foreign_addresses(self, step: Step, doing: str) -> None:
        if theirs := self._addresses_of_others(step.id):
            raise HostundoError(
                f"it carries {theirs[0].split()[1]}, and {doing} would drop routes for good",
                code="irreversible",
                fix="do that in the host's own network configuration",
            )

    def _addresses_of_others(self, name: str) -> list[str]:
        found = addresses.every(name)
        ours = self.context.entries
        return [one for one in found if " fe80:" not in one and Key("address", one) not in ours]

    def effects(self, step: Step) -> Iterable[Key]:
        """The kernel loads the module for a kind of link when the first one is made."""
        kind = (step.wanted or {}).get("kind")
        if not kind or links.is_registered(kind):
            return ()
        return would_load(f"rtnl-link-{kind}")

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.TEAR_DOWN:
            for step in reversed(_in_dependency_order(steps, "found")):
                with step.trying():
                    self._tear_down(step)
            return
        staying = _in_dependency_order([step for step in steps if step.target["exists"]], "target")
        super().write_all(stage, staying)

    def _tear_down(self, step: Step) -> None:
        now, target = self.read(step.id), step.target
        if not now["exists"]:
            return
        if target["exists"] and not _needs_recreating(now, target):
            if now["master"] and now["master"] != target["master"]:
                links.update(step.id, "master", None)
            return
        users = [
            name
            for name, link in links.every().items()
            if (link["master"] == step.id or (link["parent"] == step.id and link["kind"] != "veth"))
            and Key("link", name) not in self.context.steps
        ]
        if users:
            message = f"other links are attached to it: {first_few(users, 10)}"
            raise HostundoError(message, fix="detach or delete them, then try again")
        if theirs := self._addresses_of_others(step.id):
            text = json.dumps({"addresses": theirs}, indent=2) + "\n"
            step.rescued.append(rescue.keep_bytes(f"link/{step.id}.json", text.encode()))
        links.delete(step.id)

    def write(self, step: Step) -> None:
        now = self.read(step.id)
        if not now["exists"]:
            if not step.target.get("kind"):
                raise HostundoError("it is gone, and is not of a kind that can be made")
            links.create(step.id, step.target)
            now = self.read(step.id)
            step.target = {**step.target, "first_mtu": now["mtu"]}  # for when `mtu` is dropped
        for field in _ADJUSTABLE:
            if step.target.get(field, now[field]) != now[field]:
                links.update(step.id, field, step.target[field])
        if not _needs_recreating(now, step.target):
            step.target = {**step.target, "settings": now["settings"]}

    def rescue(self, step: Step) -> str | None:
        return rescue.keep_state(step) if step.found["exists"] else None

    def describe(self, step: Step) -> Description | None:
        if not step.differs:
            return None
        old, new = (_shown(state) for state in (step.found, step.target))
        fields = [(f, old.get(f), new[f]) for f in new if old.get(f) != new[f]]
        if not step.target["exists"]:
            return Description("delete")
        if not step.found["exists"]:
            return Description("create", fields)
        remade = _needs_recreating(step.found, step.target)
        return Description(fields=fields, destructive="makes the link again" if remade else "")


def _shown(state: State) -> State:
    fields = ("kind", "parent", "mtu", "master", "up")
    return {**{f: state[f] for f in fields if f in state}, **state.get("settings", {})}


def _needs_recreating(found: State, target: State) -> bool:
    return any(found[field] != target.get(field, found[field]) for field in _FIXED_AT_CREATION)


def _in_dependency_order(steps: Sequence[Step], side: str) -> list[Step]:
    """The steps, with each link after its parent and its master."""
    states = {step.id: getattr(step, side) for step in steps}

    def depth(name: str, seen: tuple[str, ...]) -> int:
        below = (states[name].get("parent"), states[name].get("master"))
        lower = [depth(one, (*seen, name)) for one in below if one in states and one not in seen]
        return 1 + max(lower, default=0)

    return sorted(steps, key=lambda step: depth(step.id, ()))
