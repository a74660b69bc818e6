"""The claimed paths, sorted into what stays, what the node made, and what others put there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hostundo.undo.kinds.files.reading import read_path
from hostundo.undo.model import Context, Key, State
from hostundo.undo.model.reports import Deleted, Rescued
from hostundo.undo.node.claims import PATHS, Claim, logged, of_sort
from hostundo.undo.node.credentials import Credentials
from hostundo.undo.node.mount_owners import node_mounts, source_of
from hostundo.undo.node.products import Products
from hostundo.undo.node.sparing import CNI_STATE, cni_files_of_others
from hostundo.undo.node.survey import CLOSED, our_files
from hostundo.undo.system import packages
from hostundo.undo.system.folders import ancestors, lineage, within
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.walk import IsClosed, Item, Met, type_of, walk

_ANY_TYPE = "any"


class Options(NamedTuple):
    """What the user has asked of a cleanup."""

    level: str = "wipe"
    dry: bool = False
    forget: bool = False  # go on past hooks that fail
    no_rescue: bool = False
    control_plane: bool = False


class Trees:
    """The claimed paths of one cleanup, taken together."""

    def __init__(self, context: Context, claims: Sequence[Claim], options: Options) -> None:
        self.context, self.options = context, options
        # Each path is closed to the claims around it, so the inner ones go first.
        self.claims = sorted(of_sort(claims, *PATHS), key=lambda c: c.record["root"], reverse=True)
        self.ours = {
            file for file, keys in our_files(context).items() if any(map(self._holds, keys))
        }
        self._logged = of_sort(logged(context), *PATHS)
        self.roots = {claim.record["root"] for claim in self._logged}
        wiped = [claim.record["root"] for claim in self.claims if not self.is_left(claim)]
        self.credentials = Credentials(
            self.claims,
            wiped if of_sort(claims, "slice") else ["/"],
            keep_copies=options.control_plane,
        )
        self.stranded: set[str] = set()  # foreign paths that stay, for lack of room to rescue them
        self.deleted: list[Deleted] = []
        self.rescued: list[Rescued] = []

    def _holds(self, key: Key) -> bool:
        """Whether the file is this resource's business, and so not the cleanup's."""
        entry, step = self.context.entries[key], self.context.steps.get(key)
        present = any(wanted.get("type") != "absent" for wanted in entry.wants.values())
        return entry.original is not None or (present and not (step and step.undo))

    @cached_property
    def packaged(self) -> dict[str, str]:
        roots = {c.name: c.record["root"] for c in self.claims}
        above = {folder for claim in self.claims for folder in claim.record["missing"]}
        shipped = packages.shipped_under({*roots, *roots.values(), *above})
        for name, root in roots.items():
            linked = [path for path in shipped if within(path, name)]
            shipped.update({root + path[len(name) :]: shipped[path] for path in linked})
        return shipped

    @cached_property
    def versions(self) -> dict[str, str]:
        return packages.installed()

    def sharing(self, root: str) -> list[Claim]:
        """The claims that lead to this folder: with links, there can be several."""
        return [claim for claim in self._logged if claim.record["root"] == root]

    def is_left(self, claim: Claim) -> bool:
        """What was too much to save may be older than the claim, so no rollback deletes it."""
        wiped = claim.setting("existing") == "wipe" and self.context.action != "rollback"
        return bool(claim.record["too_large"]) and not wiped

    def each(self, *sorts: str) -> list[Tree]:
        """A fresh view of each path that is cleaned."""
        claims = of_sort(self.claims, *sorts)
        return [Tree(self, claim) for claim in claims if not self.is_left(claim)]

    def would_delete(self, claim: Claim, path: str) -> bool:
        if self.is_left(claim) or not within(path, claim.record["root"]):
            return False
        tree = Tree(self, claim)
        whole = tree.closed | self.stranded
        inside = (p for p in whole.union(tree.host_mounts, tree.kept) if within(p, tree.root))
        return not any(within(p, path) or (p in whole and within(path, p)) for p in inside)


class Tree:
    """A view of one path as it is now. It changes nothing.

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
