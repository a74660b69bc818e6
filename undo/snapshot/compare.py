"""The differences between two snapshots, of any depth, boot or host."""

from collections.abc import Callable, Iterable
from typing import Any

from hostundo.undo.model import Difference
from hostundo.undo.snapshot import ELSEWHERE, IDLE_UNIT, ROOTS, Snapshot, iptables_twin
from hostundo.undo.snapshot.allowlist import OPTIONAL_SECTIONS, SECTIONS, Allowlist, built_in, check
from hostundo.undo.system.folders import lineage

TREES = ("path", "bpf")


def compare(before: Snapshot, after: Snapshot, allow: Iterable[str] = ()) -> list[Difference]:
    entries = {*built_in(), *before["allowlist"], *after["allowlist"], *map(check, allow)}
    across_boots = before["boot"] != after["boot"]
    allowlist = Allowlist(entries, across_boots=across_boots)
    unknown = {**before["unknown"], **after["unknown"]}
    unknown.update(_listed_apart(before, after), **_listed_apart(after, before))
    differences: list[Difference] = []
    others = {*before["sections"], *after["sections"]}.difference(SECTIONS)
    for kind in (*SECTIONS, *sorted(others)):
        if kind in OPTIONAL_SECTIONS and not (_looked_at(before, kind) and _looked_at(after, kind)):
            continue
        old, new = before["sections"].get(kind), after["sections"].get(kind)
        if kind in unknown or old is None or new is None:
            if not allowlist[kind].match("*"):
                reason = unknown.get(kind, "a snapshot does not have this section")
                differences.append({**_difference(kind, "*", None, None), "unknown": reason})
            continue
        prefix = kind + " "
        unread = {key[len(prefix) :]: unknown[key] for key in unknown if key.startswith(prefix)}
        changed = {key for key, value in old.items() if new.get(key) != value}
        in_view = _view(before, after) if kind == "path" else lambda _: True
        absent = IDLE_UNIT if kind == "unit" else None
        for key in sorted(changed.union(new.keys() - old.keys(), unread)):
            names = list(lineage(key)) if kind in TREES else [key]
            if any(map(allowlist[kind].match, names)) or not in_view(names):
                continue
            found = _difference(kind, key, old.get(key, absent), new.get(key, absent))
            # Keys come and go with the modules that a boot happens to have loaded so far.
            if kind == "sysctl" and across_boots and (key in old) != (key in new):
                continue
            if key in unread:
                differences.append({**found, "unknown": unread[key]})
            elif unread.keys().isdisjoint(names) and _counts(found, allowlist):
                differences.append(found)
    return _without_echoes(differences, allowlist)


def changed_fields(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The fields that differ. A hash on both sides outranks the time; on one, it says nothing."""
    fields = {**old, **new}
    if "mode" in fields:
        if "sha256" in old and "sha256" in new:
            fields.pop("mtime", None)
        for field in ("sha256", "mtime", "count", "folded"):
            if field not in old or field not in new:
                fields.pop(field, None)
    return [field for field in fields if old.get(field) != new.get(field)]


def _looked_at(snapshot: Snapshot, kind: str) -> bool:
    return kind in snapshot["sections"] or kind in snapshot["unknown"]


def _listed_apart(one: Snapshot, other: Snapshot) -> dict[str, str]:
    """The tables that only iptables listed on one side, and only nft on the other."""
    return {
        f"nftables {table}": "one snapshot has it from iptables and the other from nft"
        for table, value in one["sections"].get("nftables", {}).items()
        if value == ELSEWHERE == other["sections"].get("iptables", {}).get(iptables_twin(table))
        and table in other["sections"].get("nftables", {})
    }


def _difference(kind: str, key: str, old: Any, new: Any) -> Difference:
    return {"kind": kind, "id": key, "before": old, "after": new}


def _counts(found: Difference, allowlist: Allowlist) -> bool:
    kind, key, old, new = found["kind"], found["id"], found["before"], found["after"]
    if ELSEWHERE in (old, new):
        return False
    if not isinstance(old, dict) or not isinstance(new, dict):
        return True
    return any(not allowlist[f"{kind}.{field}"].match(key) for field in changed_fields(old, new))


def _view(before: Snapshot, after: Snapshot) -> Callable[[list[str]], bool]:
    """Tells from a path's lineage whether both snapshots looked there."""
    first, second = ({*ROOTS, *side["extra_paths"]} for side in (before, after))
    tops = first & second
    sides = before["sections"]["path"], after["sections"]["path"]

    def in_view(names: list[str]) -> bool:
        if first.isdisjoint(names) != second.isdisjoint(names):
            return False
        for above in names[1:] if names[0] not in tops else ():
            for entry in (side.get(above, {}) for side in sides):
                if entry.get("folded") or entry.get("type") == "mount":
                    return False
        return True

    return in_view


def _without_echoes(differences: list[Difference], allowlist: Allowlist) -> list[Difference]:
    """Drop what only repeats another difference: an iptables-nft table, a new link's sysctls."""
    iptables = {found["id"] for found in differences if found["kind"] == "iptables"}
    links = {
        found["id"].replace(".", "/")
        for found in differences
        if found["kind"] == "link" and None in (found["before"], found["after"])
    }
    with_xdp = {found["id"].split()[0] for found in differences if found["kind"] == "xdp"}

    def is_echo(found: Difference) -> bool:
        if found["kind"] == "link" and found["id"] in with_xdp:
            return changed_fields(found["before"] or {}, found["after"] or {}) == ["xdp"]
        if found["kind"] == "sysctl":
            parts = found["id"].split(".")
            return len(parts) > 4 and parts[2] in ("conf", "neigh") and parts[3] in links
        twin = iptables_twin(found["id"]) if found["kind"] == "nftables" else None
        return twin is not None and (twin in iptables or allowlist["iptables"].match(twin))

    return [found for found in differences if not is_echo(found)]
