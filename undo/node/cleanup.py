"""Runs the levels in order, each only once the one before is verified, and previews them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from hostundo.undo import hooks
from hostundo.undo.errors import EXPECTED, explain
from hostundo.undo.mounts import read_mounts
from hostundo.undo.node import (
    cgroup_mount,
    conntrack,
    control_plane,
    families,
    image_store,
    outside_use,
    processes,
    sharing,
)
from hostundo.undo.node.claims import PATHS, Claim, of_sort
from hostundo.undo.node.host_paths import host_paths
from hostundo.undo.node.mount_owners import node_mounts
from hostundo.undo.node.named import Named
from hostundo.undo.node.stop import find_cgroups, stop, unit_names
from hostundo.undo.node.tree import Tree
from hostundo.undo.node.trees import Trees
from hostundo.undo.node.unmount import unmount
from hostundo.undo.node.wipe import Wipe
from hostundo.undo.output.terminal import count, printable
from hostundo.undo.phrases import first_few
from hostundo.undo.resource import Key, Report, Step

if TYPE_CHECKING:
    from hostundo.undo.host import Host

LEVELS = ("stop", "unmount", "wipe")
_MOST_NAMES = 3
# Nobody decides by the sizes of a run that is going ahead, so it stops measuring sooner.
_MEASURED_IN_PLAN, _MEASURED_IN_RUN = 1_000_000, 10_000


class Cleanup:
    def __init__(self, host: Host, claims: Sequence[Claim], level: str = "wipe") -> None:
        self.host, self.claims = host, claims
        self.levels = LEVELS[: LEVELS.index(level) + 1]
        self.trees = Trees(host, claims)
        self.paths = {"stop": (), "unmount": ("volatile",), "wipe": PATHS}[level]
        self.dry = bool(host.request.get("dry"))
        self.give_up = bool(host.request.get("forget"))  # on hooks that fail
        self.unfinished: str | None = None  # the level that could not be verified

    def review(self) -> None:
        sharing.review_processes(self.host, self.claims)
        with self.claims[0].step.checking() if self.claims else nullcontext():
            self._review_paths()
            if self.claims and not self.blocked and (paths := host_paths(self.claims)):
                holder = (of_sort(self.claims, "slice") or self.claims)[0]
                note = f"pods used these paths of the host's, which stay: {', '.join(paths)}"
                holder.step.notes.append(note)

    def _review_paths(self) -> None:
        trees = list(self.trees.each(*self.paths))
        for tree in trees:
            with tree.claim.step.checking():
                if not self.host.request.get("control_plane"):
                    control_plane.review(tree)
                if tree.claim.sort == "state":
                    image_store.review(tree)
        if not any(claim.step.blockers for claim in of_sort(self.claims, "unit")):
            for tree, message, fix in self._outside_uses(trees, stopped=False):
                tree.claim.step.veto(message, "in-use", fix)

    def _outside_uses(self, trees: Sequence[Tree], *, stopped: bool) -> list[outside_use.Use]:
        return outside_use.uses(trees, list(find_cgroups(self.claims).values()), stopped=stopped)

    @property
    def blocked(self) -> bool:
        return any(claim.step.blockers for claim in self.claims)

    @cached_property
    def preview(self) -> dict[Key, list[str]]:
        """What each claim would lose, as phrases."""
        losses: dict[Key, list[str]] = {claim.step.key: [] for claim in self.claims}
        try:
            for claim, phrase in () if self.blocked else self._losses():
                losses[claim.step.key].append(printable(phrase))
        except EXPECTED as error:  # the run meets it again, and reports it
            losses[self.claims[0].step.key].append(f"the rest is unknown: {explain(error)}")
        return losses

    def _losses(self) -> Iterator[tuple[Claim, str]]:
        for claim, cgroup in find_cgroups(self.claims).items():
            if number := len(processes.members(cgroup)):
                yield claim, f"stops {number:,} process{'' if number == 1 else 'es'}"
        if "unmount" not in self.levels:
            return
        yield from self._losses_of_data()
        wiped = families.IN_WIPE if "wipe" in self.levels else ()
        for family in (*families.BEFORE_UNMOUNT, *families.AFTER_UNMOUNT, *wiped):
            named = family(self.host, self.claims)
            found = named.of_node() if named.claims else {}
            for claim in named.claims:
                if names := [name for name in found if found[name] is claim]:
                    yield claim, f"deletes {first_few(names, _MOST_NAMES)}"

    def _losses_of_data(self) -> Iterator[tuple[Claim, str]]:
        mounts = list(node_mounts(read_mounts(), self.trees.claims).values())
        for claim in self.trees.claims:
            if claim in mounts:
                yield claim, f"unmounts {count(mounts.count(claim), 'mount')}"
        trees = list(self.trees.each(*self.paths))
        for tree in trees:
            self.trees.credentials.learn(tree)
        for tree in trees:
            for phrase in Wipe(tree).preview(_MEASURED_IN_PLAN if self.dry else _MEASURED_IN_RUN):
                yield tree.claim, phrase

    def finds_anything(self) -> bool:
        """Whether anything has changed under the claims, but for the units' own processes."""
        try:
            return any(claim.sort != "unit" for claim, _ in self._losses())
        except EXPECTED:
            return True

    def run(self) -> None:
        for level in self.levels:
            if not self._failed():
                with self.claims[0].step.trying():
                    {"stop": self._stop, "unmount": self._unmount, "wipe": self._wipe}[level]()
            if self._failed():
                self.unfinished = level
                break
        # Stopping a runtime that others use is what the blocker is there to prevent.
        for name in unit_names(self.claims) if self.blocked else ():
            if step := self.host.steps.get(Key("unit", name)):
                self._hold(step)
        if self.host.action == "cleanup" and "wipe" in self.levels:
            self._tell_credentials()

    def _stop(self) -> None:
        with self._hooks("node.stop"):
            stop(self.claims)

    def _unmount(self) -> None:
        self.trees.credentials.locate()
        self._clean_named(families.BEFORE_UNMOUNT)
        if not self._failed():
            unmount(self.trees.claims)
        if not self._failed():
            self._clean_named(families.AFTER_UNMOUNT)
        if not self._failed():
            self._clean_paths("volatile")

    def _wipe(self) -> None:
        with self._hooks("node.wipe"):
            self._clean_paths("state")
            with conntrack.flushed(self.host, self.claims):
                self._clean_named(families.IN_WIPE)
            if of_sort(self.claims, "slice"):
                cgroup_mount.restore()

    def _clean_paths(self, sort: str) -> None:
        """Somebody may have begun to use one since the plan, while the node stopped."""
        uses = self._outside_uses(list(self.trees.each(sort)), stopped=True)
        for tree, message, fix in uses:
            tree.claim.step.fail(message, fix)
        if not uses:
            self.trees.clean(sort)

    def _clean_named(self, group: Sequence[type[Named]]) -> None:
        for family in group:
            family(self.host, self.claims).clean()

    @contextmanager
    def _hooks(self, operation: str) -> Iterator[None]:
        """The `.after` hooks run only after a level that was verified."""
        warnings: list[Report] = []
        try:
            with hooks.around(self.host, operation, give_up=self.give_up) as warnings:
                yield
                if self._failed():
                    raise _Unfinished
        except _Unfinished:
            pass
        finally:
            self.host.warnings += warnings

    def after_files(self) -> None:
        """The part of a reset that waits until hostundo's own files and units are as they were."""
        if not self.unfinished:
            self.trees.clean_after_undo()
            if self._failed():
                self.unfinished = "wipe"
        if self.unfinished:
            # Every claim stays in the log, since a retry starts again from the first level.
            for claim in self.claims:
                self._hold(claim.step)
            # A runtime that started now would bring pods back, or stand in the way of a retry.
            for key in sharing.units_that_would_start(self.host, unit_names(self.claims)):
                self._hold(self.host.steps[key])
        self._tell_credentials()

    def _tell_credentials(self) -> None:
        if not self.trees.claims:
            return
        self.host.told["credentials"] = []
        try:
            found = self.trees.credentials.remaining()
        except EXPECTED as error:
            found = {"/": f"the search for one failed: {explain(error)}"}
        for path, reason in found.items():
            self.host.tell("credentials", Key("path", path), reason=reason)
        if self.unfinished and not found:
            reason = "the wipe did not finish, so its files may hold one"
            self.host.tell("credentials", Key("node", "cleanup"), reason=reason)

    def should_be_gone(self, step: Step, path: str) -> bool:
        """A runtime that the reset has started again may make new files of its own."""
        claims = [claim for claim in self.trees.claims if claim.step is step]
        if self.unfinished or not claims or not self.trees.would_delete(claims[0], path):
            return False
        units = of_sort(self.claims, "unit")
        return not any(s["running"] for claim in units for s in claim.record["states"].values())

    def _failed(self) -> bool:
        return any(claim.step.leftovers for claim in self.claims)

    def _hold(self, step: Step) -> None:
        reason = f"`{self.unfinished}` did not finish, so the node is still claimed"
        if self.unfinished != "wipe":
            reason += " and none of its state was deleted"
        step.fail(reason, "see to the other leftovers, then run this again", Key("node", "cleanup"))


class _Unfinished(Exception):
    pass
