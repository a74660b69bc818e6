"""Wipes all the claimed paths of one cleanup together."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from hostundo.undo.model import Key, Step
from hostundo.undo.node.claims import PATHS, Claim, of_sort
from hostundo.undo.node.survey import our_files
from hostundo.undo.node.tree import Tree
from hostundo.undo.node.trees import Trees
from hostundo.undo.node.wipe import Wipe
from hostundo.undo.system import disk
from hostundo.undo.system.folders import lineage, within


def each(trees: Trees, *sorts: str) -> Iterator[Tree]:
    """A fresh view of each path that is cleaned."""
    return (
        Tree(trees, claim) for claim in of_sort(trees.claims, *sorts) if not trees.is_left(claim)
    )


def would_delete(trees: Trees, claim: Claim, path: str) -> bool:
    if trees.is_left(claim) or not within(path, claim.record["root"]):
        return False
    tree = Tree(trees, claim)
    whole = tree.closed | trees.stranded
    inside = (p for p in whole.union(tree.host_mounts, tree.kept) if within(p, tree.root))
    return not any(within(p, path) or (p in whole and within(path, p)) for p in inside)


def clean(trees: Trees, *sorts: str) -> None:
    claims = of_sort(trees.claims, *sorts)
    for claim in filter(trees.is_left, claims):
        note = "it held too much to save when it was claimed, so it is not cleaned"
        claim.step.notes.append(note)
    wipes = []
    for claim in (claim for claim in claims if not trees.is_left(claim)):
        with claim.step.trying():
            if (wipe := Wipe(Tree(trees, claim))).is_possible():
                wipe.tree.learn_credentials()
                wipes.append(wipe)
    trees.credentials.remember()
    # Copies are known by the originals, so they all go before any original does.
    for phase in (Wipe.destroy_copies, Wipe.delete, Wipe.finish):
        for wipe in wipes:
            with wipe.tree.claim.step.trying():
                if not wipe.tree.claim.step.leftovers:
                    phase(wipe)
    for claim in claims:
        for folder in sorted(claim.record["missing"], reverse=True):
            if folder not in trees.packaged and folder not in trees.ours:
                with claim.step.trying():
                    disk.remove_if_empty(folder)
    # Or a power cut could bring back a node that the log no longer knows.
    places = {place for claim in claims for place in lineage(claim.record["root"])}
    disk.sync(place for place in places if not os.path.islink(place))


def clean_after_undo(trees: Trees, steps: Mapping[Key, Step]) -> None:
    """Take what our own files kept alive, and the node's files that they had replaced."""
    files = our_files(trees.context)
    for claim in trees.claims:
        for file in (file for file in files if within(file, claim.record["root"])):
            later = [s for s in map(steps.get, files[file]) if s and _undone_since(s, claim)]
            if len(later) == len(files[file]) and not trees.is_left(claim):
                trees.ours.discard(file)
                for step in later:
                    step.left_alone = True  # the claim reads it back instead
    clean(trees, *PATHS)


def _undone_since(step: Step, claim: Claim) -> bool:
    return step.undo and not step.leftovers and step.entry.first_run > claim.step.entry.first_run
