"""Brings claimed paths back to what was there when they were claimed."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping

from hostundo.undo.kinds.files.reading import file_chunks, read_path, same_path
from hostundo.undo.kinds.files.staging import Write
from hostundo.undo.kinds.files.writing import write_paths
from hostundo.undo.model import Entry, HostundoError, Key, State, Step, count, first_few
from hostundo.undo.model.reports import Deleted, Rescued
from hostundo.undo.node import moving
from hostundo.undo.node.claims import PATHS, Claim, of_sort
from hostundo.undo.node.remover import remove
from hostundo.undo.node.survey import our_files
from hostundo.undo.node.tree import Tree, Trees
from hostundo.undo.store import rescue
from hostundo.undo.system import disk, systemd
from hostundo.undo.system.folders import follow_links, lineage, within
from hostundo.undo.system.walk import IsClosed, Item, Met, Size, measure

_UNDELETABLE = "see why with `lsattr` and `findmnt -T` on it, put that right, and run this again"
_FEW, _MOST_NAMED = 6, 50
_MEASURED = Size(100_000, sys.maxsize)


class Wipe:
    """One path's wipe: `destroy_copies`, `delete`, `finish`. Each can be repeated after a kill."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.step, self.context = tree, tree.claim.step, tree.trees.context
        self.credentials = tree.trees.credentials
        self.rescues = not tree.trees.options.no_rescue

    def preview(self, most_paths: int) -> Iterator[str]:
        """What would be lost or moved, as phrases."""
        tree, foreign = self.tree, set(self.tree.foreign)
        size = measure(tree.to_remove(foreign.__contains__), Size(most_paths, sys.maxsize))
        if size.paths:
            yield f"deletes unsaved what the node made: {size}"
        if secrets := tree.secrets():
            yield f"overwrites first: {first_few(list(map(os.path.basename, secrets)), _FEW)}"
        copies = tree.copies_of_credentials()
        for path in copies:
            yield f"overwrites and deletes {path}, a copy of a credential of the node's"
        edited = [path for path in tree.changed if not tree.products.includes(path)]
        for path in sorted(tree.changed.keys() - {*edited, *secrets}):
            yield f"deletes unsaved the changes to {path}, and puts back the earlier version"
        if missing := tree.missing():
            yield f"puts back what has gone since the claim: {first_few(missing, _FEW)}"
        others = [path for path in (*tree.foreign, *edited) if path not in copies]
        named = _MOST_NAMED if self.rescues else len(others)
        for path in others[:named]:
            yield self._fate(path, is_edited=path in tree.changed)
        if rest := others[named:]:
            folders = ", ".join(sorted({os.path.dirname(path) for path in rest}))
            yield f"rescues {len(rest):,} more that the node did not make, in {folders}"

    def _fate(self, path: str, *, is_edited: bool) -> str:
        if is_edited:
            fate = "rescues the changed" if self.rescues else "deletes unsaved the changes to"
            return f"{fate} {path}, and puts back the earlier version"
        if not self.rescues:
            return f"deletes unsaved {path} ({self._size(path)}), which the node did not make"
        if moving.has_room(path, self.tree):
            return f"rescues {path} ({self._size(path)}), which the node did not make"
        return f"leaves {path} ({self._size(path)}), since there is no room to rescue it"

    def _size(self, path: str) -> Size:
        return measure(self.tree.items(path), _MEASURED)

    def is_possible(self) -> bool:
        """What lies behind a changed link or mount was never seen, so is not the node's."""
        tree, name = self.tree, self.tree.claim.name
        if tree.was_mount and tree.root not in tree.host_mounts:
            message = f"{tree.root} was a mount point when it was claimed, and is not one now"
            raise HostundoError(message, code="moved", fix="mount it again")
        our_link = any(Key("path", path) in self.context.entries for path in lineage(name))
        linked = tree.root != name and os.path.lexists(name) and not our_link
        if linked and follow_links(name) != tree.root:
            message = f"it led to {tree.root} when it was claimed, and does not now"
            raise HostundoError(message, code="moved", fix="put the link back")
        if tree.root in tree.host_mounts and not tree.was_mount:
            if any(item.name != "lost+found" for item in tree.to_remove()):
                raise HostundoError(
                    "the host mounted a filesystem there after the claim, so what is on it may "
                    "not be the node's, and is not deleted",
                    code="mounted",
                    fix=f"empty {tree.root} yourself, or unmount it",
                )
            return False
        return True

    def destroy_copies(self) -> None:
        for path in self.tree.copies_of_credentials():
            self.credentials.destroy(path)
            self._tell_deleted(path, "a copy of a credential of the node's")

    def delete(self) -> None:
        """This goes before the rescue, which on a full disk needs the room that it frees."""
        tree = self.tree
        if places := rescue.earlier(tree.root):  # a run that was killed has reported none
            self.step.notes.append(f"earlier runs rescued files to {first_few(places, _FEW)}")
        if tree.saved.get(tree.root, {}).get("type") != "link" and os.path.islink(tree.root):
            target = os.readlink(tree.root)
            self.step.notes.append(f"it became a link to {target}, where nothing is deleted")
        for path in (secrets := tree.secrets()):
            self.credentials.destroy(path)
        if deleted := len(secrets) + self._remove():
            self._tell_deleted(tree.root, count(deleted, "path"))

    def finish(self) -> None:
        tree = self.tree = Tree(self.tree.trees, self.tree.claim)
        if self.rescues:
            self._rescue_foreign()
        else:
            self._delete_foreign()
        self._remove()  # the folders that held only what is now gone
        stranded = tree.trees.stranded
        left = (i.path for i in tree.to_remove(stranded.__contains__) if i.met is not Met.FOLDER)
        holding = {folder for path in stranded for folder in lineage(path)}
        if not self.step.leftovers and (path := next((p for p in left if p not in holding), None)):
            reason = "it is there again after being deleted, so something still writes"
            tree.claim.fail("path", path, reason, _UNDELETABLE)
        if not self.step.leftovers:
            self._restore()
        if tree.root.startswith(systemd.CONFIGURATION):
            self.context.shared(systemd.Reload).needed = True

    def _remove(self) -> int:
        """Delete what the node made. Each file is judged as it is met, however new it is."""
        tree, closed = self.tree, self.tree.closed.union(self.tree.foreign)

        def stays(item: Item) -> bool:
            return tree.is_kept(item) or (item.met is Met.FILE and tree.is_foreign(item))

        return self._remove_tree(tree.root, stays, closed.__contains__)

    def _remove_tree(self, top: str, stays: Callable[[Item], bool], is_closed: IsClosed) -> int:
        is_mount = self.tree.was_mount and top == self.tree.root
        removal = remove(top, stays, is_closed, root_is_mount=is_mount)
        for path, reason in removal.failures.items():
            self.tree.claim.fail("path", path, reason, _UNDELETABLE)
        return removal.deleted

    def _rescue_foreign(self) -> None:
        tree, places = self.tree, []
        try:
            for path in tree.foreign:
                if place := moving.move(path, tree):
                    places.append(place)
                    moved = Rescued(kind="path", id=path, place=place, moved=True)
                    tree.trees.rescued.append(moved)
                else:
                    tree.trees.stranded.add(path)
                    self.step.notes.append(f"{path} stays, since there is no room to rescue it")
        finally:
            rescue.secure_all(places)

    def _delete_foreign(self) -> None:
        for path in self.tree.foreign:
            size = self._size(path)
            self._remove_tree(path, lambda item: False, self.tree.closed.__contains__)
            self._tell_deleted(path, str(size), foreign=True)

    def _tell_deleted(self, path: str, what: str, *, foreign: bool = False) -> None:
        deleted = Deleted(kind="path", id=path, what=what)
        self.tree.trees.deleted.append({**deleted, "foreign": True} if foreign else deleted)

    def _restore(self) -> None:
        tree, writes = self.tree, []
        for path in filter(tree.is_restored, tree.saved):
            if not tree.trees.stranded.isdisjoint(lineage(path)):
                continue
            step = Step(Key("path", path), Entry(), {}, undo=True)
            with step.trying():
                if not same_path(found := read_path(path), tree.saved[path]):
                    self._rescue_edited(path, found)
                    writes.append(Write(path, found, dict(tree.saved[path]), step))
            self.step.leftovers += step.leftovers
        if writes:
            write_paths(writes, self.context.contents)
        for write in writes:
            if not write.step.leftovers and not same_path(read_path(write.path), write.target):
                write.step.fail("it still differs from what was there before the claim")
            self.step.leftovers += write.step.leftovers

    def _rescue_edited(self, path: str, found: State) -> None:
        """Keep somebody's version of a file that was there before the claim."""
        if path not in self.tree.changed:
            return
        if self.tree.products.includes(path):
            self._tell_deleted(path, "its changes since the claim")
        elif not self.rescues:
            self._tell_deleted(path, "its changes since the claim", foreign=True)
        elif found["type"] == "file":
            self.step.rescued.append(rescue.keep_chunks(path, file_chunks(path)))
        else:
            os.symlink(found["link"], place := rescue.place_for(path))
            self.step.rescued.append(rescue.secure(place))


def wipe_paths(trees: Trees, *sorts: str) -> None:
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


def wipe_after_undo(trees: Trees, steps: Mapping[Key, Step]) -> None:
    """Take what our own files kept alive, and the node's files that they had replaced."""
    files = our_files(trees.context)
    for claim in trees.claims:
        for file in (file for file in files if within(file, claim.record["root"])):
            later = [s for s in map(steps.get, files[file]) if s and _undone_since(s, claim)]
            if len(later) == len(files[file]) and not trees.is_left(claim):
                trees.ours.discard(file)
                for step in later:
                    step.left_alone = True  # the claim reads it back instead
    wipe_paths(trees, *PATHS)


def _undone_since(step: Step, claim: Claim) -> bool:
    return step.undo and not step.leftovers and step.entry.first_run > claim.step.entry.first_run
