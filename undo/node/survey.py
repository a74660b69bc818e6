"""Records what is under a path when it is claimed, so that it stays or comes back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from hostundo.undo.kinds.files.reading import file_chunks, read_path
from hostundo.undo.model import Context, HostundoError, Key, State
from hostundo.undo.node.bounds import path_objection
from hostundo.undo.node.claims import PATHS, Claim, logged, of_sort
from hostundo.undo.node.mount_owners import node_mounts
from hostundo.undo.node.products import Products
from hostundo.undo.system import packages
from hostundo.undo.system.folders import ancestors, follow_links, lineage, within
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.walk import LONGEST_PATH, Item, Met, Size, measure, type_of, walk

LIMIT = Size(paths=2_000, bytes=100 << 20)
CLOSED: State = {"type": "closed"}  # not saved, so never entered or deleted


class Survey:
    """Surveys a claimed path. The record: `root`, `files`, `mounts`, `missing`, `too_large`."""

    def __init__(self, context: Context, claim: Claim) -> None:
        self.context, self.claim = context, claim
        self.root = _planned_real_path(context, claim.name)
        if objection := path_objection(self.root):
            message = f"it leads to {self.root}, and {objection}"
            raise HostundoError(message, code="reserved-path", fix="claim another path")
        self.earlier = of_sort(logged(context), *PATHS)
        table = read_mounts()
        theirs = node_mounts(table, self.earlier)
        self.mounts = [m.point for m in table if within(m.point, self.root) and m not in theirs]
        # Where an earlier claim reaches, what it recorded holds, and the rest is the node's.
        self.inherited: dict[str, State] = {}
        self.closed = {mount.point for mount in table if mount.point != self.root}
        for claimed in self.earlier:
            self._inherit(claimed)

    def _inherit(self, earlier: Claim) -> None:
        root, files = earlier.record["root"], earlier.record["files"]
        if within(self.root, root):
            if earlier.record["too_large"] or CLOSED in map(files.get, lineage(self.root)):
                return
            self.closed.add(self.root)
        elif within(root, self.root):
            self.closed.add(root)
            if earlier.record["too_large"]:
                self.inherited[root] = CLOSED
        self.inherited.update({path: files[path] for path in files if within(path, self.root)})

    def _items(self) -> Iterator[Item]:
        return walk(self.root, self.closed.__contains__, root_is_mount=True)

    def size(self) -> Size:
        return measure(self._items(), LIMIT)

    def require_choice(self, size: Size) -> None:
        """Refuse a path that is too large to save, unless the spec sets `existing`."""
        if not size.whole and not self.claim.setting("existing"):
            raise HostundoError(
                f"it already holds {size}, and the most that can be saved is {LIMIT}",
                code="existing-content",
                fix="under `node`, say `existing: leave` (never cleaned) or `existing: wipe`",
            )

    def record(self) -> State:
        """Save what is there. The size is measured again, as it may have grown since the plan."""
        self.require_choice(size := self.size())
        too_large = not size.whole
        files = self._foreign() if too_large else {**self._files(), **self.inherited}
        files.update({point: CLOSED for point in self.mounts if point != self.root})
        absent = {folder for claim in self.earlier for folder in claim.record["missing"]}
        absent.update(key.id for key in self.context.entries if self._made_by_us(key.id))
        above = ancestors(self.root)
        return {
            "root": self.root,
            "files": files,
            "too_large": too_large,
            "mounts": self.mounts,
            "missing": [up for up in above if up in absent or not os.path.lexists(up)],
            "packages": _packages(list(files)),
        }

    def _foreign(self) -> dict[str, State]:
        """The paths that no node makes, marked to stay. For a root that is too large to save."""
        products = Products(self.root, [self.claim])
        found: dict[str, State] = {}

        def skip(path: str) -> bool:
            inside_found = path.rpartition("/")[0] in found
            return inside_found or path in self.closed or bool(products.includes(path))

        for item in walk(self.root, skip, root_is_mount=True):
            if not products.leads_to_any(item.path):
                found[item.path] = CLOSED
        return found

    def _original(self, path: str) -> State | None:
        entry = self.context.entries.get(Key("path", path))
        return entry.original if entry else None

    def _made_by_us(self, path: str) -> bool:
        return (self._original(path) or {}).get("type") == "absent"

    def _files(self) -> dict[str, State]:
        files = {}
        edited = our_files(self.context)
        for item in self._items():
            path = item.path
            if len(path) > LONGEST_PATH:
                message = (
                    f"it holds a path of over {LONGEST_PATH} characters, which cannot be saved"
                )
                raise HostundoError(message, code="too-large", fix="move it away yourself first")
            if item.met is Met.FOLDER_END or self._original(path):
                continue
            if item.met is Met.MOUNT or (path in edited and item.met is Met.FILE):
                files[path] = CLOSED
            elif type_of(item) == "special":
                files[path] = {"type": "special"}
            else:
                files[path] = state = read_path(path)
                if state["type"] == "file":
                    self.context.contents.save(state["content"], file_chunks(path))
        # What we replaced or removed before the claim counts as it first was.
        for key, entry in self.context.entries.items():
            if key.kind == "path" and entry.original and self._reaches(key.id):
                files[key.id] = entry.original
        return {path: state for path, state in files.items() if state["type"] != "absent"}

    def _reaches(self, path: str) -> bool:
        return within(path, self.root) and self.closed.isdisjoint(lineage(path))


def _planned_real_path(context: Context, path: str) -> str:
    """Where a path will lead once this run has made its links."""
    for above in lineage(path):
        step = context.steps.get(Key("path", above))
        if step and step.target.get("type") == "link":
            target = os.path.join(os.path.dirname(above), step.target["link"])
            return follow_links(target + path[len(above) :])
    return follow_links(path)


def our_files(context: Context) -> dict[str, list[Key]]:
    """Each file that the log has resources in, with their keys."""
    files: dict[str, list[Key]] = {}
    for key in context.entries:
        if file := context.file(key):
            files.setdefault(file, []).append(key)
    return files


def _packages(paths: Sequence[str]) -> dict[str, list[str]]:
    """The package and version that ship each path, to tell an upgrade from the node's work."""
    owners = packages.owners(paths)
    versions = packages.installed() if owners else {}
    return {path: [name, versions[name]] for path, name in owners.items()}
