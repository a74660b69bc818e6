"""The claimed paths of one cleanup, taken together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from hostundo.undo.model import Context, Key
from hostundo.undo.model.reports import Deleted, Rescued
from hostundo.undo.node.claims import PATHS, Claim, logged, of_sort
from hostundo.undo.node.credentials import Credentials
from hostundo.undo.node.survey import our_files
from hostundo.undo.system import packages
from hostundo.undo.system.folders import within


class Options(NamedTuple):
    """What the user has asked of a cleanup."""

    level: str = "wipe"
    dry: bool = False
    forget: bool = False  # go on past hooks that fail
    no_rescue: bool = False
    control_plane: bool = False


class Trees:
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
