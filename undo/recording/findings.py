"""What has changed since a recording was opened: what undo can take back, and what it cannot."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.kinds.files.reading import ABSENT, same_path
from hostundo.undo.kinds.sysctl.keys import canonical
from hostundo.undo.model import EXPECTED, Difference, Key, Note, State, explain
from hostundo.undo.recording import live, paths
from hostundo.undo.recording.live import Altered
from hostundo.undo.recording.packaged import Packaged
from hostundo.undo.runtime import guard
from hostundo.undo.snapshot.capture import retake
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.system.folders import ancestors, lineage
from hostundo.undo.system.systemd import UNIT_FOLDER

# The snapshot spells these ids in its own way, and their kinds see every change to them.
_SEEN_BY_KINDS = ("nftables", "iptables", *live.NETWORK)
# A folder where a link was. Undo takes it for someone else's, so moves it aside with all in it.
TREE = {"type": "directory tree"}


class Findings:
    def __init__(self, context: PlanContext, manifest: State) -> None:
        self.altered: list[Altered] = []
        self.lost: list[Note] = []  # changed, but not undoable, for a reason of its own
        self.reloaded: list[str] = []
        self._told: set[tuple[str, str]] = set()
        old, then = manifest["snapshot"], manifest["live"]
        new = retake(old)
        differences = compare(old, new, paths.OURS)
        self.packaged = Packaged(differences, manifest["accounts"])
        rebooted = old["boot"] != new["boot"]
        # A failure here leaves the recording open, since closing it would discard the originals.
        self._take(_paths(manifest, rebooted))
        self._add("unit", live.units(context, then, old, new, differences))
        if not rebooted:  # or else the live state that the command left is gone
            with suppress(*EXPECTED):  # the units are then reported as unread
                self.reloaded = live.reloaded(then)
            self._add("sysctl", live.sysctls(old, new, differences))
            self._add("ruleset", live.tables(context, then))
            for kind in live.NETWORK:
                self._add(kind, live.network(context, then, kind))
        self._trees = {one.key.id for one in self.altered if one.after == TREE}
        ours = {key.id for key in context.entries if key.kind == "table"}
        self.others = [
            found
            for found in differences
            if (found["kind"] == "nftables" and found["id"] in ours) or not self._covers(found)
        ]

    def _add(self, kind: str, found: Iterator[Altered]) -> None:
        try:
            self._take(list(found))  # it is a generator, so the host is read here
        except EXPECTED as error:
            self._lose(Key(kind, "*"), f"what changed could not be read: {explain(error)}")

    def _take(self, found: Iterable[Altered]) -> None:
        for one in found:
            if self.packaged.keeps(*one.key) or guard.is_trace(*one.key):
                continue
            if one.lost:
                self._lose(one.key, one.lost)
                continue
            self.altered.append(one)
            self._told.add(one.key)
            if one.key.kind == "unit":
                links = [*one.before["links"], *one.after["links"]]
                self._told.update(("path", f"{UNIT_FOLDER}/{link}") for link in links)

    def _lose(self, key: Key, reason: str) -> None:
        self._told.add(key)
        self.lost.append({"kind": key.kind, "id": key.id, "message": reason})

    def _covers(self, found: Difference) -> bool:
        kind, name = found["kind"], found["id"]
        if "package" in found or kind in _SEEN_BY_KINDS or self.packaged.keeps(kind, name):
            return True
        if guard.is_trace(kind, name):
            return True
        if kind == "unit" and "unknown" not in found:  # a mask is a path
            return found["before"]["state"] == found["after"]["state"] or (kind, name) in self._told
        if kind == "path" and not self._trees.isdisjoint(lineage(name)):
            return True
        return (kind, canonical(name) if kind == "sysctl" else name) in self._told


def _paths(manifest: State, rebooted: bool) -> Iterator[Altered]:
    was = manifest["paths"]
    now = paths.read_all(manifest["tops"], manifest["allowlist"])
    now.update((p, paths.read(p)) for p in was.keys() - now.keys() if was[p] == ABSENT)
    for path in sorted({*was, *now}):
        before, after = was.get(path, ABSENT), now.get(path, ABSENT)
        if same_path(before, after) or (rebooted and "/run" in lineage(path)):
            continue
        above = [(was.get(up, ABSENT), now.get(up, ABSENT)) for up in ancestors(path)]
        if any("unsaved" in state for pair in above for state in pair):
            continue  # a mount has come or gone, and what it hides is unknown
        if any(old.get("type") == "link" for old, _ in above):
            continue  # its folder stands where a link did, and is moved aside whole
        if before.get("type") == "link" and after.get("type") == "directory":
            after = TREE
        lost = before.get("unsaved") or after.get("unsaved") or ""
        yield Altered(Key("path", path), before, after, lost=lost)
