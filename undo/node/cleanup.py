"""Runs the levels in order, each only once the one before is verified, and previews them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import EXPECTED, Description, Key, Report, Stage, Step, explain
from hostundo.undo.model.phrases import count, first_few, printable
from hostundo.undo.model.reports import Difference, Problem, Remaining
from hostundo.undo.node import conntrack, control_plane, families, image_store, outside_use, sharing
from hostundo.undo.node.claims import PATHS, Claim, leads_to, of_sort
from hostundo.undo.node.mount_owners import host_paths, node_mounts
from hostundo.undo.node.named import Named
from hostundo.undo.node.stop import find_cgroups, stop, unit_names
from hostundo.undo.node.tree import Options, Tree, Trees
from hostundo.undo.node.unmount import unmount
from hostundo.undo.node.wipe import Wipe, wipe_after_undo, wipe_paths
from hostundo.undo.store import baseline
from hostundo.undo.system import processes, programs
from hostundo.undo.system.container import in_container
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.processes import CGROUPS

LEVELS = ("stop", "unmount", "wipe")
_MOST_NAMES = 3
# Nobody decides by the sizes of a run that is going ahead, so it stops measuring sooner.
_MEASURED_IN_PLAN, _MEASURED_IN_RUN = 1_000_000, 10_000


class Cleanup:
    """A cleanup is the phase of a reset, a rollback or a `cleanup` that takes the node down."""

    def __init__(self, context: PlanContext, claims: Sequence[Claim], options: Options) -> None:
        self.context, self.claims, self.options = context, claims, options
        self.steps = [claim.step for claim in claims]
        self.levels = LEVELS[: LEVELS.index(options.level) + 1]
        self.trees = Trees(context, claims, options)
        self.paths = {"stop": (), "unmount": ("volatile",), "wipe": PATHS}[options.level]
        self._credentials: list[Remaining] | None = None  # those that remain, once searched for
        self.unfinished: str | None = None  # the level that could not be verified

    def review(self) -> None:
        if not self.claims:
            return
        sharing.review_processes(self.context, self.claims)
        with self.claims[0].step.checking():
            self._review_paths()
            if not self.blocked and (paths := host_paths(self.claims)):
                holder = (of_sort(self.claims, "slice") or self.claims)[0]
                note = f"pods used these paths of the host's, which stay: {', '.join(paths)}"
                holder.step.notes.append(note)

    def _review_paths(self) -> None:
        trees = self.trees.each(*self.paths)
        for tree in trees:
            with tree.claim.step.checking():
                if not self.options.control_plane:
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

    @property
    def remains(self) -> bool:
        return self.blocked or bool(self.unfinished)

    def describe(self, step: Step) -> Description | None:
        claim, losses = Claim(step), "\n".join(self._preview[step.key])
        link = leads_to(claim, claim.record.get("root"))
        return Description("delete", link, destructive=losses) if losses else None

    @cached_property
    def _preview(self) -> dict[Key, list[str]]:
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
                yield claim, f"stops {count(number, 'process')}"
        if "unmount" not in self.levels:
            return
        yield from self._losses_of_data()
        wiped = families.IN_WIPE if "wipe" in self.levels else ()
        for family in (*families.BEFORE_UNMOUNT, *families.AFTER_UNMOUNT, *wiped):
            named = family(self.context, self.claims)
            found = named.node_objects() if named.claims else {}
            for claim in named.claims:
                if names := [name for name in found if found[name] is claim]:
                    yield claim, f"deletes {first_few(names, _MOST_NAMES)}"

    def _losses_of_data(self) -> Iterator[tuple[Claim, str]]:
        mounts = list(node_mounts(read_mounts(), self.trees.claims).values())
        for claim in self.trees.claims:
            if claim in mounts:
                yield claim, f"unmounts {count(mounts.count(claim), 'mount')}"
        trees = self.trees.each(*self.paths)
        for tree in trees:
            tree.learn_credentials()
        most_paths = _MEASURED_IN_PLAN if self.options.dry else _MEASURED_IN_RUN
        for tree in trees:
            for phrase in Wipe(tree).preview(most_paths):
                yield tree.claim, phrase

    def finds_anything(self) -> bool:
        """Whether anything has changed under the claims, but for the units' own processes."""
        try:
            return any(claim.sort != "unit" for claim, _ in self._losses())
        except EXPECTED:
            return True

    def write(self, stage: Stage) -> None:
        if stage is Stage.CLEAN:
            self._take_down()
        elif stage is Stage.COMMANDS and self.context.action != "cleanup":
            self._after_files()

    def report(self) -> Report:
        searched: Report = {} if self._credentials is None else {"credentials": self._credentials}
        return {"deleted": self.trees.deleted, "rescued": self.trees.rescued, **searched}

    def _take_down(self) -> None:
        for level in self.levels:
            if not self._failed():
                with self.claims[0].step.trying():
                    {"stop": self._stop, "unmount": self._unmount, "wipe": self._wipe}[level]()
            if self._failed():
                self.unfinished = level
                break
        # Stopping a runtime that others use is what the blocker is there to prevent.
        for name in unit_names(self.claims) if self.blocked else ():
            if step := self.context.steps.get(Key("unit", name)):
                self._hold(step)
        if self.context.action == "cleanup" and "wipe" in self.levels:
            self._search_for_credentials()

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
            with conntrack.flushed(self.context, self.claims):
                self._clean_named(families.IN_WIPE)
            if of_sort(self.claims, "slice"):
                _restore_cgroup_mount()

    def _clean_paths(self, sort: str) -> None:
        """Somebody may have begun to use one since the plan, while the node stopped."""
        uses = self._outside_uses(self.trees.each(sort), stopped=True)
        for tree, message, fix in uses:
            tree.claim.step.fail(message, fix)
        if not uses:
            wipe_paths(self.trees, sort)

    def _clean_named(self, group: Sequence[type[Named]]) -> None:
        for family in group:
            family(self.context, self.claims).clean()

    @contextmanager
    def _hooks(self, operation: str) -> Iterator[None]:
        """The `.after` hooks run only after a level that was verified."""
        warnings: list[Problem] = []
        try:
            with hooks.around(self.context, operation, give_up=self.options.forget) as warnings:
                yield
                if self._failed():
                    raise _Unfinished
        except _Unfinished:
            pass
        finally:
            self.context.host.warnings += warnings

    def _after_files(self) -> None:
        """The part of a reset that waits until hostundo's own files and units are as they were."""
        if not self.unfinished:
            wipe_after_undo(self.trees, self.context.steps)
            if self._failed():
                self.unfinished = "wipe"
        if self.unfinished:
            # Every claim stays in the log, since a retry starts again from the first level.
            for claim in self.claims:
                self._hold(claim.step)
            # A runtime that started now would bring pods back, or stand in the way of a retry.
            for key in sharing.units_that_would_start(self.context, unit_names(self.claims)):
                self._hold(self.context.steps[key])
        self._search_for_credentials()

    def _search_for_credentials(self) -> None:
        if not self.trees.claims:
            return
        try:
            found = self.trees.credentials.remaining()
        except EXPECTED as error:
            found = {"/": f"the search for one failed: {explain(error)}"}
        self._credentials = [{"kind": "path", "id": path, "reason": found[path]} for path in found]
        if self.unfinished and not found:
            reason = "the wipe did not finish, so its files may hold one"
            self._credentials.append({"kind": "node", "id": "cleanup", "reason": reason})

    def responsible_for(self, difference: Difference) -> Step | None:
        """The claim, made in the first run, whose wipe should have taken this new path."""
        if self.unfinished or difference["kind"] != "path" or difference["before"] is not None:
            return None
        units = of_sort(self.claims, "unit")
        if any(state["running"] for claim in units for state in claim.record["states"].values()):
            return None  # a runtime that the reset has started again may make new files
        first = (claim for claim in self.trees.claims if claim.step.entry.first_run == 1)
        wiping_it = (c.step for c in first if self.trees.would_delete(c, difference["id"]))
        return next(wiping_it, None)

    def _failed(self) -> bool:
        return any(claim.step.leftovers for claim in self.claims)

    def _hold(self, step: Step) -> None:
        reason = f"`{self.unfinished}` did not finish, so the node is still claimed"
        if self.unfinished != "wipe":
            reason += " and none of its state was deleted"
        step.fail(reason, "see to the other leftovers, then run this again", Key("node", "cleanup"))


class _Unfinished(Exception):
    pass


def _restore_cgroup_mount() -> None:
    """Put back the options of the cgroup mount.

    They belong to the hierarchy, so a privileged container that mounts it anew clears them for all.
    """
    if in_container():  # the options belong to the container's host
        return
    recorded = baseline.section("mount").get(CGROUPS, {})
    had = recorded["settings"].split(",") if recorded.get("type") == "cgroup2" else []
    has = holder_of(CGROUPS, read_mounts()).super_options.split(",")
    if lost := [option for option in had if option not in has]:
        programs.run(["mount", "--options", ",".join(["remount", *lost]), CGROUPS])
