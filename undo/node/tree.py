"""One claimed path, sorted into what stays, what the node made, and what others put there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property

from hostundo.undo.kinds.files.reading import read_path
from hostundo.undo.model import State
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.mount_owners import node_mounts, source_of
from hostundo.undo.node.products import Products
from hostundo.undo.node.sparing import CNI_STATE, cni_files_of_others
from hostundo.undo.node.survey import CLOSED
from hostundo.undo.node.trees import Trees
from hostundo.undo.system.folders import ancestors, lineage, within
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.walk import IsClosed, Item, Met, type_of, walk

_ANY_TYPE = "any"


class Tree:
    """A view of the path as it is now. It changes nothing.

    Kept: what was there at the claim, and the files of packages and specs.
    Closed: mounts, other claims, and what could not be saved. None of these is entered.
    Foreign: the rest, unless the claim's lists say that the node makes it.
    """

    def __init__(self, trees: Trees, claim: Claim) -> None:
        self.trees, self.claim = trees, claim
        self.root: str = claim.record["root"]
        self.saved: dict[str, State] = claim.record["files"]
        self.products = Products(self.root, trees.sharing(self.root))
        had_files = claim.sort == "state" and any(s["type"] == "file" for s in self.saved.values())
        if had_files and self.products.is_everything and trees.context.action == "rollback":
            # Nobody agrees to the rollback of a failed apply, and the files' owner may still write.
            self.products = Products(self.root, ())
        table = read_mounts()
        theirs = node_mounts(table, trees.claims)
        self.host_mounts = {mount.point for mount in table if mount not in theirs}
        # The kubelet binds its folder onto itself. That is the one mount that a plan looks into.
        self.node_mounts = {
            mount.point
            for mount in theirs
            if not (mount.point == self.root == source_of(mount, table) and mount.root != "/")
        }
        self.was_mount = self.root in claim.record["mounts"]
        self.closed = {path for path, state in self.saved.items() if state == CLOSED}
        self.closed |= (self.host_mounts | trees.roots) - set(lineage(self.root))
        self.kept = {path: state["type"] for path, state in self.saved.items()}
        self.kept.update(dict.fromkeys([*trees.packaged, *trees.ours], _ANY_TYPE))
        # Wiping what could not be saved still leaves the host its folder, and a link its target.
        if self.root in self.host_mounts or claim.record["too_large"]:
            self.kept[self.root] = "directory"
        if claim.name == CNI_STATE:
            self.kept.update(dict.fromkeys(cni_files_of_others(self.to_remove()), "file"))

    def is_kept(self, item: Item) -> bool:
        return item.path in self.kept and self.kept[item.path] in (_ANY_TYPE, type_of(item))

    def is_foreign(self, item: Item) -> bool:
        """Whether an item that is not kept is someone else's. Sockets and pipes hold no data."""
        if self.products.includes(item.path):
            return False
        if item.met is not Met.FILE:
            return not self.products.leads_to_any(item.path)
        return type_of(item) == "file" or (type_of(item) == "link" and item.path != self.root)

    def items(self, top: str, skip: IsClosed = lambda path: False) -> Iterator[Item]:
        """Everything at and below `top` that is neither closed nor in one of the node's mounts."""
        closed = self.closed | self.node_mounts
        return walk(top, lambda path: path in closed or skip(path), root_is_mount=top == self.root)

    def to_remove(self, skip: IsClosed = lambda path: False) -> Iterator[Item]:
        """The items that a wipe takes away, whether it deletes or rescues them."""
        staying = (path for path in (*self.kept, *self.closed) if within(path, self.root))
        holding = {folder for path in staying if self._exists(path) for folder in ancestors(path)}
        for item in self.items(self.root, skip):
            if not self.is_kept(item) and item.path not in holding:
                yield item

    def would_remove(self, path: str) -> bool:
        """Whether a wipe would take or replace anything at or below this path."""
        toward = set(lineage(path))
        items = self.to_remove(lambda other: other not in toward and not within(other, path))
        going = any(within(item.path, path) for item in items)
        return going or any(within(other, path) for other in self.changed)

    def _exists(self, path: str) -> bool:
        """Whether a path exists, without looking into a mount, which could hang."""
        below_root = {place for place in lineage(path) if within(place, self.root)}
        mounted = below_root & (self.node_mounts | (self.host_mounts - {self.root}))
        return bool(mounted) or os.path.lexists(path)

    @cached_property
    def foreign(self) -> list[str]:
        """The outermost files and folders that the node did not make, but for empty folders."""
        found: set[str] = set()

        def skip(path: str) -> bool:
            return bool(self.products.includes(path)) or path.rpartition("/")[0] in found

        for item in self.to_remove(skip):
            if item.met in (Met.FILE, Met.FOLDER) and self.is_foreign(item):
                found.add(item.path)
        return sorted(path for path in found if any(map(_holds_data, self.items(path))))

    @cached_property
    def changed(self) -> dict[str, State]:
        """The saved files and links whose content has changed, each with its present state."""
        changed = {}
        for item in self.items(self.root, lambda path: path not in self.saved):
            saved = self.saved[item.path]
            if item.met is Met.FILE and self.is_kept(item) and self.is_restored(item.path):
                found = read_path(item.path)
                if any(found.get(field) != saved.get(field) for field in ("content", "link")):
                    changed[item.path] = found
        return changed

    def missing(self) -> list[str]:
        """The saved paths that have gone, and that a wipe puts back."""
        return [path for path in self.saved if self.is_restored(path) and not self._exists(path)]

    def is_restored(self, path: str) -> bool:
        """Whether a wipe puts this saved path back as it was."""
        state = self.saved[path]
        if state["type"] in ("closed", "special") or path in self.trees.ours:
            return False
        if self.root.startswith("/run/") and self.claim.record["boot"] != self.trees.context.boot:
            return False
        if not self.closed.isdisjoint(lineage(path)):
            return False
        package, version = self.claim.record["packages"].get(path) or (None, None)
        if package:  # an upgrade or a removal since then stands
            return bool(self.trees.versions.get(package) == version)
        return state["type"] == "directory" or path not in self.trees.packaged

    def secrets(self) -> list[str]:
        """The node's credentials and databases that a wipe deletes."""
        products = self.products

        def skip(path: str) -> bool:
            return not (products.is_secret(path) or products.leads_to_secret(path))

        new = (item.path for item in self.to_remove(skip) if type_of(item) == "file")
        replaced = (path for path, state in self.changed.items() if state["type"] == "file")
        return [path for path in (*new, *replaced) if products.is_secret(path)]

    def learn_credentials(self) -> None:
        self.trees.credentials.learn(filter(self.products.is_credential, self.secrets()))

    def copies_of_credentials(self) -> list[str]:
        def foreign_items() -> Iterator[Item]:  # lazy, since most wipes have no credential to seek
            for path in self.foreign:
                yield from self.items(path)

        return self.trees.credentials.copies_among(foreign_items())


def _holds_data(item: Item) -> bool:
    return item.met is Met.FILE and type_of(item) in ("file", "link")
