"""Finds others' images and containers in containerd's store, where they lie among the node's."""

from __future__ import annotations

import os
from contextlib import suppress
from glob import escape, glob
from shlex import quote

from hostundo.undo.model import Contents, HostundoError, State, Step, first_few
from hostundo.undo.node import bolt
from hostundo.undo.node.tree import Tree
from hostundo.undo.store.contents import ContentStore
from hostundo.undo.system import disk

NODE_NAMESPACE = "k8s.io"
TASK_FOLDER = "io.containerd.runtime.v2.task"  # it has a folder for each namespace that ran one
_DATABASE = "io.containerd.metadata.v1.bolt/meta.db"
_RETRIES = 3
_OWNERS = {"moby": "Docker", "plugins.moby": "Docker", "buildkit": "BuildKit"}

StoredObject = tuple[str, str, str, bytes]  # namespace, images or containers, name, digest


def review(tree: Tree) -> None:
    """Veto a wipe, unless all that others have in the store was saved and so comes back."""
    for store in _stores(tree.root):
        if tree.would_remove(f"{store}/{_DATABASE}") or tree.would_remove(f"{store}/{TASK_FOLDER}"):
            _review(tree.claim.step, store, tree.saved, tree.trees.context.contents)


def review_unsaved(step: Step, root: str) -> None:
    """Review a path that holds too much to save, at the time that it is claimed."""
    for store in _stores(root):
        _review(step, store, {}, ContentStore())


def _stores(root: str) -> list[str]:
    inside = ("", "/containerd", "/*/containerd")
    return [store for below in inside for store in glob(escape(root) + below)]


def _review(step: Step, store: str, saved: dict[str, State], contents: Contents) -> None:
    database, tasks = f"{store}/{_DATABASE}", f"{store}/{TASK_FOLDER}"
    try:
        now = _read_live(database) if os.path.isfile(database) else None
    except HostundoError as error:
        step.veto(str(error), "other-namespace", error.fix)
        return
    if now is None:  # with no database, its folders are all that there is to go by
        for namespace in disk.list_folder(tasks):
            folder = f"{tasks}/{namespace}"
            in_use = namespace in _OWNERS or os.listdir(folder)
            if namespace != NODE_NAMESPACE and in_use and folder not in saved:
                _veto(step, namespace, "containers", f"rm -r {quote(folder)}")
        return
    if content := saved.get(database, {}).get("content"):
        now -= _foreign_objects(contents.read(content)) or set()
    for namespace in sorted({stored[0] for stored in now}):
        theirs = sorted(stored[1:3] for stored in now if stored[0] == namespace)
        what = " and ".join(dict.fromkeys(sort for sort, _ in theirs))
        names = first_few([name for _, name in theirs], 3)
        listing = f"ctr --namespace {quote(namespace)} {theirs[0][0]} list"
        _veto(step, namespace, what, f"see them with `{listing}`, and remove them", f" ({names})")


def _veto(step: Step, namespace: str, what: str, how: str, names: str = "") -> None:
    whose = f", which are {_OWNERS[namespace]}'s" if namespace in _OWNERS else ""
    step.veto(
        f"it holds {what} of namespace {namespace}{names}{whose}, and a wipe would delete them",
        "other-namespace",
        f"to keep them, list the path under `node` > `without`; if they may go: {how}",
    )


def _read_live(database: str) -> set[StoredObject] | None:
    """Read the database with retries, since a running containerd may be writing to it."""
    for _ in range(_RETRIES):
        with suppress(HostundoError):
            return _foreign_objects(disk.read(database) or b"")
    return _foreign_objects(disk.read(database) or b"")


def _foreign_objects(data: bytes) -> set[StoredObject] | None:
    root = bolt.root_bucket(data)
    if root is None:
        return None
    found = set()
    for namespace, bucket in root.buckets("v1").items():
        for sort in ("images", "containers") if namespace != NODE_NAMESPACE else ():
            for name, thing in bucket.buckets(sort).items():
                target = thing.buckets().get("target")
                digest = target.values().get("digest", b"") if target else b""
                found.add((namespace, sort, name, digest))
    return found
