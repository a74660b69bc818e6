"""Brings a claimed path back to what was there when it was claimed."""

from __future__ import annotations

import os
import sys
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from hostundo.undo import disk, packages, systemd
from hostundo.undo.errors import HostundoError
from hostundo.undo.files.folders import ancestors, follow_links
from hostundo.undo.files.reading import read_path, same_path
from hostundo.undo.files.writing import Write, write_paths
from hostundo.undo.mounts import read_mounts
from hostundo.undo.node.bounds import within
from hostundo.undo.node.claims import PATHS, Claim, logged, of_sort
from hostundo.undo.node.mount_owners import node_mounts, source_of
from hostundo.undo.node.remover import ANY_TYPE, is_kept, remove, remove_if_empty
from hostundo.undo.node.rescuing import rescue_changed, rescue_configuration
from hostundo.undo.node.sparing import CNI_STATE, cni_files_of_others
from hostundo.undo.node.survey import CLOSED, our_files
from hostundo.undo.resource import Entry, Key, State, Step
from hostundo.undo.snapshot import lineage
from hostundo.undo.walk import Item, Size, measure, type_of, walk

if TYPE_CHECKING:
    from hostundo.undo.host import Host

_UNDELETABLE = "see why with `lsattr` and `findmnt -T` on it, put that right, and run this again"


class Trees:
    """The path claims of one cleanup."""

    def __init__(self, host: Host, claims: Sequence[Claim]) -> None:
        self.host = host
        # An outer path goes first, so that an inner one has the last word on its own files.
        # Configuration goes last: on a full disk, rescuing it needs the room that the rest frees.
        self.claims = sorted(
            of_sort(claims, *PATHS), key=lambda c: (_is_in_etc(c.record["root"]), c.record["root"])
        )
        self.ours = {file for file, keys in our_files(host).items() if any(map(self._holds, keys))}
        cleaned = {claim.step.key for claim in claims}
        others = (c for c in of_sort(logged(host), *PATHS) if c.step.key not in cleaned)
        self.other_roots = {claim.record["root"] for claim in others}

    def _holds(self, key: Key) -> bool:
        """Whether the file is this resource's business, and so not the cleanup's."""
        entry, step = self.host.ledger.entries[key], self.host.steps.get(key)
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

    def size(self, claim: Claim, most_paths: int) -> Size:
        """What a cleanup would delete, once the node's mounts are gone."""
        if _is_left(claim):
            return Size(0, 0)
        return measure(Tree(self, claim).node_items(), Size(most_paths, sys.maxsize))

    def would_delete(self, claim: Claim, path: str) -> bool:
        if _is_left(claim) or not within(path, claim.record["root"]):
            return False
        tree = Tree(self, claim)
        spared = tree.closed.union(tree.hosts_mounts, tree.kept)
        inside = (other for other in spared if within(other, tree.root))
        return not any(
            within(other, path) or (other in tree.closed and within(path, other))
            for other in inside
        )

    def clean(self, *sorts: str) -> None:
        for claim in of_sort(self.claims, *sorts):
            with claim.step.trying():
                if _is_left(claim):
                    note = "it held too much to save when it was claimed, so it is not cleaned"
                    claim.step.notes.append(note)
                else:
                    Tree(self, claim).clean()
        for claim in of_sort(self.claims, *sorts):
            missing = claim.record["missing"]
            remove_if_empty(up for up in missing if up not in self.packaged and up not in self.ours)
        # Or a power cut could bring back a node that the log no longer knows.
        roots = [claim.record["root"] for claim in of_sort(self.claims, *sorts)]
        places = {place for root in roots for place in lineage(root)}
        disk.sync(place for place in places if not os.path.islink(place))

    def clean_after_undo(self) -> None:
        """Take what our own files kept alive, and the node's files that they had replaced."""
        files = our_files(self.host)
        for claim in self.claims:
            for file in (file for file in files if within(file, claim.record["root"])):
                steps = [self.host.steps.get(key) for key in files[file]]
                later = [s for s in steps if s and _undone_since(s, claim)]
                if len(later) == len(steps) and not _is_left(claim):
                    self.ours.discard(file)
                    for step in later:
                        step.left_alone = True  # the claim reads it back instead
        self.clean(*PATHS)


def _is_in_etc(path: str) -> bool:
    return within(path, "/etc")


def holds_configuration(claim: Claim) -> bool:
    """Whether people may have added files by hand, which are then rescued."""
    named = _is_in_etc(claim.name) or _is_in_etc(claim.record["root"])
    return named and not claim.record["too_large"]


def _is_left(claim: Claim) -> bool:
    return bool(claim.record["too_large"]) and claim.setting("existing") != "wipe"


def _undone_since(step: Step, claim: Claim) -> bool:
    return step.undo and not step.leftovers and step.entry.first_run > claim.step.entry.first_run


class Tree:
    def __init__(self, trees: Trees, claim: Claim) -> None:
        self.trees, self.claim = trees, claim
        self.root: str = claim.record["root"]
        self.saved: dict[str, State] = claim.record["files"]
        table = read_mounts()
        theirs = node_mounts(table, trees.claims)
        self.hosts_mounts = {mount.point for mount in table if mount not in theirs}
        # The kubelet binds its folder onto itself. That is the one mount that a plan looks into.
        self.node_mounts = {
            mount.point
            for mount in theirs
            if not (mount.point == self.root == source_of(mount, table) and mount.root != "/")
        }
        self.was_mount = self.root in claim.record["mounts"]
        self.closed = {path for path, state in self.saved.items() if state == CLOSED}
        self.closed |= (self.hosts_mounts | trees.other_roots) - {self.root}
        self.kept = {path: state["type"] for path, state in self.saved.items()}
        self.kept.update(dict.fromkeys([*trees.packaged, *trees.ours], ANY_TYPE))
        # Wiping what could not be saved still leaves the host its folder, and a link its target.
        if self.root in self.hosts_mounts or claim.record["too_large"]:
            self.kept[self.root] = "directory"
        if claim.name == CNI_STATE:
            self.kept.update(dict.fromkeys(cni_files_of_others(self.node_items()), "file"))

    def node_items(self, among: Container[str] | None = None) -> Iterator[Item]:
        """What is there, and is not to be kept."""
        closed = self.closed | self.node_mounts
        staying = (path for path in (*self.kept, *self.closed) if within(path, self.root))
        holding = {folder for path in staying if self._exists(path) for folder in ancestors(path)}

        def is_closed(path: str) -> bool:
            return path in closed or (among is not None and path not in among)

        for item in walk(self.root, is_closed, root_is_mount=True):
            if not is_kept(item, self.kept) and item.path not in holding:
                yield item

    def _exists(self, path: str) -> bool:
        """Without looking into a mount, which could hang."""
        below_root = {place for place in lineage(path) if within(place, self.root)}
        mounted = below_root & (self.node_mounts | (self.hosts_mounts - {self.root}))
        return bool(mounted) or os.path.lexists(path)

    def clean(self) -> None:
        self._require_same_place()
        if self.root in self.hosts_mounts and not self.was_mount:
            self._refuse_new_disk()
            return
        if self.root not in self.saved and os.path.islink(self.root):
            target = os.readlink(self.root)
            self.claim.step.notes.append(f"it became a link to {target}, where nothing is deleted")
        self._rescue()
        failures = remove(self.root, self.kept, self.closed, root_is_mount=self.was_mount)
        if not failures and (item := next(self.node_items(), None)):
            failures[item.path] = "it is there again after being deleted, so something still writes"
        for path, reason in failures.items():
            self.claim.fail("path", path, reason, _UNDELETABLE)
        self._restore()
        if self.root.startswith(systemd.CONFIGURATION):
            self.trees.host.reload_needed = True

    def _rescue(self) -> None:
        """Keep what is about to be deleted and may not be the node's, or else delete nothing."""
        step = self.claim.step
        # Another type of thing in a saved one's place goes before that is put back.
        for item in self.node_items(among=self.saved):
            if type_of(item) in ("file", "link"):
                rescue_changed(step, item.path, read_path(item.path), self.saved[item.path])
        if holds_configuration(self.claim):
            rescue_configuration(step, (i for i in self.node_items() if i.path not in self.saved))

    def _require_same_place(self) -> None:
        """What lies behind a changed link or mount was never seen, so is not the node's."""
        if self.was_mount and self.root not in self.hosts_mounts:
            message = f"{self.root} was a mount point when it was claimed, and is not one now"
            raise HostundoError(message, code="moved", fix="mount it again")
        name = self.claim.name
        entries = self.trees.host.ledger.entries
        our_link = any(Key("path", path) in entries for path in lineage(name))
        if self.root == name or not os.path.lexists(name) or our_link:
            return
        if follow_links(name) != self.root:
            message = f"it led to {self.root} when it was claimed, and does not now"
            raise HostundoError(message, code="moved", fix="put the link back")

    def _refuse_new_disk(self) -> None:
        if any(item.name != "lost+found" for item in self.node_items()):
            raise HostundoError(
                "the host mounted a filesystem there after the claim, so what is on it may not be "
                "the node's, and is not deleted",
                code="mounted",
                fix=f"empty {self.root} yourself, or unmount it",
            )

    def _restore(self) -> None:
        if self.root.startswith("/run/") and self.claim.record["boot"] != self.trees.host.boot:
            return
        writes = []
        for path, state in self.saved.items():
            if self._is_restored(path, state):
                step = Step(Key("path", path), Entry(), {}, undo=True)
                with step.trying():
                    if not same_path(found := read_path(path), state):
                        rescue_changed(self.claim.step, path, found, state)
                        writes.append(Write(path, found, dict(state), step))
                self.claim.step.leftovers += step.leftovers
        if writes:
            write_paths(writes, self.trees.host.contents)
        for path, _, state, step in writes:
            if not step.leftovers and not same_path(read_path(path), state):
                step.fail("it still differs from what was there before the claim")
            self.claim.step.leftovers += step.leftovers

    def _is_restored(self, path: str, state: State) -> bool:
        if state["type"] in ("closed", "special") or path in self.trees.ours:
            return False
        if not self.closed.isdisjoint(p for p in lineage(path) if within(p, self.root)):
            return False
        package, version = self.claim.record["packages"].get(path) or (None, None)
        if package:  # an upgrade or a removal since then stands
            return bool(self.trees.versions.get(package) == version)
        return state["type"] == "directory" or path not in self.trees.packaged
