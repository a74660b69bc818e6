"""The claimed paths of one cleanup, taken together."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from hostundo.undo import disk, packages
from hostundo.undo.node.bounds import within
from hostundo.undo.node.claims import PATHS, Claim, logged, of_sort
from hostundo.undo.node.credentials import Credentials
from hostundo.undo.node.remover import remove_if_empty
from hostundo.undo.node.survey import our_files
from hostundo.undo.node.tree import Tree
from hostundo.undo.node.wipe import Wipe
from hostundo.undo.resource import Key, Step
from hostundo.undo.snapshot import lineage

if TYPE_CHECKING:
    from hostundo.undo.host import Host


class Trees:
    def __init__(self, host: Host, claims: Sequence[Claim]) -> None:
        self.host = host
        # Each path is closed to the claims around it, so the inner ones go first.
        self.claims = sorted(of_sort(claims, *PATHS), key=lambda c: c.record["root"], reverse=True)
        self.ours = {file for file, keys in our_files(host).items() if any(map(self._holds, keys))}
        self._logged = of_sort(logged(host), *PATHS)
        self.roots = {claim.record["root"] for claim in self._logged}
        wiped = [claim.record["root"] for claim in self.claims if not self._is_left(claim)]
        self.credentials = Credentials(
            self.claims,
            wiped if of_sort(claims, "slice") else ["/"],
            keep_copies=bool(host.request.get("control_plane")),
        )
        self.stranded: set[str] = set()  # foreign paths that stay, for lack of room to rescue them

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

    def sharing(self, root: str) -> list[Claim]:
        """The claims that lead to this folder: with links, there can be several."""
        return [claim for claim in self._logged if claim.record["root"] == root]

    def _is_left(self, claim: Claim) -> bool:
        """What was too much to save may be older than the claim, so no rollback deletes it."""
        wiped = claim.setting("existing") == "wipe" and self.host.action != "rollback"
        return bool(claim.record["too_large"]) and not wiped

    def each(self, *sorts: str) -> Iterator[Tree]:
        """A fresh view of each path that is cleaned."""
        return (
            Tree(self, claim) for claim in of_sort(self.claims, *sorts) if not self._is_left(claim)
        )

    def would_delete(self, claim: Claim, path: str) -> bool:
        if self._is_left(claim) or not within(path, claim.record["root"]):
            return False
        tree = Tree(self, claim)
        whole = tree.closed | self.stranded
        inside = (p for p in whole.union(tree.hosts_mounts, tree.kept) if within(p, tree.root))
        return not any(within(p, path) or (p in whole and within(path, p)) for p in inside)

    def clean(self, *sorts: str) -> None:
        claims = of_sort(self.claims, *sorts)
        for claim in filter(self._is_left, claims):
            note = "it held too much to save when it was claimed, so it is not cleaned"
            claim.step.notes.append(note)
        wipes = []
        for claim in (claim for claim in claims if not self._is_left(claim)):
            with claim.step.trying():
                if (wipe := Wipe(Tree(self, claim))).is_possible():
                    self.credentials.learn(wipe.tree)
                    wipes.append(wipe)
        self.credentials.remember()
        # Copies are known by the originals, so they all go before any original does.
        for phase in (Wipe.destroy_copies, Wipe.delete, Wipe.finish):
            for wipe in wipes:
                with wipe.tree.claim.step.trying():
                    if not wipe.tree.claim.step.leftovers:
                        phase(wipe)
        for claim in claims:
            missing = claim.record["missing"]
            remove_if_empty(up for up in missing if up not in self.packaged and up not in self.ours)
        # Or a power cut could bring back a node that the log no longer knows.
        places = {place for claim in claims for place in lineage(claim.record["root"])}
        disk.sync(place for place in places if not os.path.islink(place))

    def clean_after_undo(self) -> None:
        """Take what our own files kept alive, and the node's files that they had replaced."""
        files = our_files(self.host)
        for claim in self.claims:
            for file in (file for file in files if within(file, claim.record["root"])):
                steps = [self.host.steps.get(key) for key in files[file]]
                later = [s for s in steps if s and _undone_since(s, claim)]
                if len(later) == len(steps) and not self._is_left(claim):
                    self.ours.discard(file)
                    for step in later:
                        step.left_alone = True  # the claim reads it back instead
        self.clean(*PATHS)


def _undone_since(step: Step, claim: Claim) -> bool:
    return step.undo and not step.leftovers and step.entry.first_run > claim.step.entry.first_run
