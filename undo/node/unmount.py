"""Takes mounts down one at a time, each within a deadline, and none lazily."""

from __future__ import annotations

import errno
import os
import shlex
import sys
import time
from collections.abc import Container, Sequence

from hostundo.undo.node.claims import Claim
from hostundo.undo.node.mount_owners import node_mounts
from hostundo.undo.node.unmounter import DEADLINE, Unmounter
from hostundo.undo.system import processes
from hostundo.undo.system.folders import lineage, within
from hostundo.undo.system.mounts import Mount, read_mounts

FUTILE_PASSES = 5
_PAUSE = 0.2


def unmount(claims: Sequence[Claim]) -> None:
    """Take down the node's mounts under these path claims."""
    errors: dict[Mount, int] = {}
    fewest, futile = sys.maxsize, 0
    while True:
        table = read_mounts()
        theirs = node_mounts(table, claims)
        hung = [mount for mount in theirs if errors.get(mount) == errno.ETIMEDOUT]
        tied = _tied(table, theirs)
        todo = [m for m in theirs if m not in tied and not any(_waits_on(m, h) for h in hung)]
        futile += len(theirs) >= fewest
        fewest = min(fewest, len(theirs))
        if not todo or futile == FUTILE_PASSES:
            break
        if futile:
            time.sleep(_PAUSE)
        errors.update(_one_pass(table, set(todo), set(theirs)))
    for copy, origin in tied.items():
        reason = f"it is a copy of the host's {origin.point}, which would be unmounted with it"
        fix = f"umount {shlex.quote(origin.point)}, retry, and mount that again"
        theirs[copy].fail("mount", copy.point, reason, fix)
    _report(theirs, errors, explained=bool(tied))


def _waits_on(mount: Mount, stuck: Mount) -> bool:
    """Whether unmounting `mount` would hang as `stuck` did, or reach the wrong mount."""
    same_server = mount.device == stuck.device and not mount.holds_local_files
    return same_server or within(mount.point, stuck.point) or within(stuck.point, mount.point)


def _in_order(table: Sequence[Mount]) -> list[Mount]:
    """An order in which each path leads to its own mount: children and what covers it go first."""
    ids = {mount.id for mount in table}
    children: dict[int | None, list[Mount]] = {}
    for mount in sorted(table, key=lambda mount: len(mount.point)):
        is_top = mount.parent not in ids or mount.parent == mount.id
        children.setdefault(None if is_top else mount.parent, []).append(mount)
    ordered, pending = [], list(children.get(None, ()))
    while pending:
        ordered.append(pending.pop())
        pending += children.get(ordered[-1].id, ())
    return ordered[::-1]


def _one_pass(table: Sequence[Mount], todo: set[Mount], theirs: set[Mount]) -> dict[Mount, int]:
    errors: dict[Mount, int] = {}
    staying: set[str] = set()  # a path through one of these no longer leads where the table says
    holding: set[int] = set()
    shared = {mount.id: mount.point for mount in theirs if _peer_group(mount)}
    hosts_points = {mount.point for mount in table if mount not in theirs}
    with Unmounter() as unmounter:
        for mount in _in_order(table):
            # An unmount spreads to the parent's peers, and a pod's bind of a host folder is one.
            # Left so, taking down the pod's copy of a disk would take the host's own with it.
            parent = shared.get(mount.parent)
            covered = not staying.isdisjoint(lineage(mount.point))
            if mount in todo and not covered and mount.id not in holding:
                # If it went with another, its path now leads to the host's mount beneath.
                gone = {mount.point, parent} & hosts_points and mount not in read_mounts()
                errors[mount] = 0 if gone else unmounter.unmount(mount.point, parent)
                if errors[mount] == errno.ETIMEDOUT:
                    break  # the next pass leaves out all that would wait on it
            if errors.get(mount) != 0:
                staying.add(mount.point)
                holding.add(mount.parent)
    return {mount: error for mount, error in errors.items() if error}


def _peer_group(mount: Mount) -> str | None:
    return next((tag for tag in mount.propagation if tag.startswith("shared:")), None)


def _tied(table: Sequence[Mount], theirs: Container[Mount]) -> dict[Mount, Mount]:
    """The copies of host mounts that lie right on top of a pod's bind, each with its origin.

    The bind has no path left by which to part it from its peers, so the copy cannot go alone.
    """
    by_id, tied = {mount.id: mount for mount in table}, {}
    origins: dict[object, Mount] = {}
    for mount in table:  # an origin is listed before its copies
        parent = by_id.get(mount.parent)
        if parent and _peer_group(parent) and within(mount.point, parent.point):
            spot = os.path.normpath(f"{parent.root}/{mount.point[len(parent.point) :]}".lstrip("/"))
            origin = origins.setdefault((_peer_group(parent), spot, mount.device), mount)
            stacked = parent in theirs and parent.point == mount.point
            if stacked and mount in theirs and origin not in theirs:
                tied[mount] = origin
    return tied


def _report(left: dict[Mount, Claim], errors: dict[Mount, int], *, explained: bool) -> None:
    failed = [mount for mount in left if mount in errors]
    holders = processes.holders(mount.point for mount in failed if errors[mount] == errno.EBUSY)
    for mount in failed if failed or explained else left:
        point, error = shlex.quote(mount.point), errors.get(mount)
        if error == errno.ETIMEDOUT:
            reason = f"unmounting it ({mount.type}) did not finish in {DEADLINE} s"
            fix = f"bring its server back, or cut it off with `umount -f {point}`, then retry"
        elif holders.get(mount.point):
            reason = f"it is held busy by {processes.describe(holders[mount.point])}"
            fix = "end that process or make it let go, then retry"
        elif error == errno.EBUSY:
            reason = "it is busy, though no process has a file open in it"
            fix = "look for a loop device, swap file or export on it, then retry"
        elif error:
            reason, fix = f"unmounting it failed: {os.strerror(error)}", f"umount {point}"
        else:
            reason = "it keeps coming back, or one of the host's mounts lies over it"
            fix = f"see which with: findmnt --submounts {point}"
        left[mount].fail("mount", mount.point, reason, fix)
