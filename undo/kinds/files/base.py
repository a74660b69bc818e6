"""What the kinds that write files share."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Sequence

from hostundo.undo.kinds.files.reading import others_can_read, same_path
from hostundo.undo.kinds.files.references import References
from hostundo.undo.model import Context, Entry, Key, Kind, Stage, State, Step
from hostundo.undo.model.checks import Check
from hostundo.undo.model.protocols import Checks, Files, Rebases
from hostundo.undo.store import places
from hostundo.undo.system import systemd
from hostundo.undo.system.folders import ancestors

# Written before packages are installed, since the installs depend on them.
PACKAGE_SETTINGS = (
    "/etc/apt/",
    "/etc/dnf/",
    "/etc/pki/rpm-gpg/",
    "/etc/tdnf/",
    "/etc/yum.repos.d/",
    "/usr/share/keyrings/",
)
CHANGE_OVER = "use one of the two, and apply once with neither when changing over"
_BOUND = "give it other content instead, or end the mount first"
_NOT_FILES = ("/proc/", "/sys/", f"{places.HOME}/", f"{places.RESCUED}/", f"{places.LAUNCHER}/")


class FileKind(Kind, Files, Rebases, Checks):
    stages = (Stage.SOURCES, Stage.FILES, Stage.RELOAD)

    def file(self, name: str) -> str:
        return name

    def size(self, state: State) -> int | None:
        return None if state.get("type", "absent") == "absent" else int(state.get("size", 0))

    def rebase(self, recorded: State, found: State) -> State:
        return found

    def checks(self) -> Iterable[Check]:
        from hostundo.undo.kinds.files.reboots import CHECKS

        return CHECKS

    def write_files(self, steps: Sequence[Step]) -> None:
        raise NotImplementedError

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.RELOAD:
            self.context.shared(systemd.Reload).run_if_needed()
            return
        steps = [step for step in steps if self._stage(step) is stage]
        if steps:
            self.write_files(steps)
        if any(map(self._needs_reload, steps)):
            self.context.shared(systemd.Reload).needed = True

    def _needs_reload(self, step: Step) -> bool:
        """A new boot unit has nothing to do before the next boot, and a reload is slow."""
        file = self.file(step.id)
        is_new = not step.undo and step.found.get("type") == "absent"
        for_next_boot = is_new and os.path.basename(file) == places.BOOT_UNIT
        return file.startswith(systemd.CONFIGURATION) and not for_next_boot

    def _stage(self, step: Step) -> Stage:
        early = not step.undo and self.file(step.id).startswith(PACKAGE_SETTINGS)
        return Stage.SOURCES if early else Stage.FILES

    def is_public(self, path: str, *states: State) -> bool:
        """Whether others can read the file, both before this run and after."""
        for folder in ancestors(path):
            step = self.context.steps.get(Key("path", folder))
            for state in (step.target, step.found) if step else ():
                if state.get("type") == "directory" and not int(state["mode"], 8) & stat.S_IXOTH:
                    return False
        return others_can_read(path, *states)

    def check_folders(self, step: Step, path: str) -> None:
        for folder in ancestors(path):
            above = self.context.steps.get(Key("path", folder))
            wanted = _entry(self.context, folder).wants.values()
            planned = [above.target] if above and above.wanted is not None else []
            if any(state.get("type") != "directory" for state in (planned if above else wanted)):
                step.block(f"{folder} is wanted, but not as a folder", "conflict", "drop one")

    def need(self, step: Step, content: str) -> None:
        if self.context.contents.has(content):
            return
        if step.undo:
            step.block("its saved content is missing", "content-lost", "restore it from a backup")
        else:
            self.context.contents.missing.add(content)

    @property
    def references(self) -> References:
        """The references, shared within a plan, since reading them goes through every process."""
        return self.context.shared(References)

    @property
    def run_references(self) -> References:
        """The references, read anew for the writes, since a run first stops units and unmounts."""
        return self.context.shared(_references_for_writing)

    def check_writable(self, step: Step, path: str) -> None:
        holder = next((up for up in ancestors(path) if os.path.lexists(up)), "/")
        replaced = self.context.steps.get(Key("path", holder))
        mounted = self.references.is_mount_point(path) and not os.path.isdir(path)
        removed = step.key.kind == "path" and step.target["type"] != "file"
        if f"{path}/".startswith(_NOT_FILES) or f"{places.HOME}/".startswith(f"{path}/"):
            step.block("it belongs to the kernel or to hostundo", "reserved-path")
        elif mounted and removed:
            step.block("it is a mount point, so it can only stay a file", "unwritable", _BOUND)
        elif removed and not step.undo and os.path.isfile(path) and self.references.is_bound(path):
            message = "it is the source of a bind mount, which undo could not join again"
            step.block(message, "unwritable", _BOUND)
        elif not os.path.isdir(holder):
            if step.target.get("type") != "absent" and not (replaced and replaced.differs):
                step.block(f"{holder} is not a folder", "unwritable", "move it away")
        elif not step.undo and not all(map(_writable, (path if mounted else holder, path))):
            step.block(
                "it is on a read-only filesystem, or it or its folder is immutable",
                "unwritable",
                f"see which with: findmnt -T {holder}; lsattr -d {holder} {path}",
            )

    def refuse_second_names(self, steps: Sequence[Step]) -> None:
        """Our write through one name of a file would pass for the original of another."""
        shared = [s for s in steps if s.due and not s.undo and self._has_other_names(s)]
        if not shared:
            return
        names: dict[tuple[int, int] | None, list[Key]] = {}
        for key in {*self.context.steps, *self.context.entries}:
            if key.kind in ("path", "edit"):
                names.setdefault(_file_id(key.id), []).append(key)
        for step in shared:
            for key in names.get(_file_id(step.id), ()):
                if key.id != step.id and not self._agree(step, key):
                    message = f"it is the same file as {key.id}, which is managed too"
                    step.block(message, "conflict", "manage it by one name")
                    break

    def _has_other_names(self, step: Step) -> bool:
        is_file = step.found.get("type") == "file" and step.entry.original is None
        return is_file and ("inode" in step.found or self.references.is_bound(step.id))

    def _agree(self, step: Step, key: Key) -> bool:
        """Whether two names of a file are both new to us, and one goes or both end up the same."""
        entry, other = self.context.entries.get(key), self.context.steps.get(key)
        if entry and entry.original is not None:
            return False
        if other is None:
            return not (entry and entry.wants)
        if "edit" in (step.key.kind, key.kind):
            return False
        if step.effect or other.effect or step.target["type"] != other.target.get("type"):
            return True
        return same_path(step.target, other.target)

    def check_hard_links(self, step: Step, path: str, found: State, target: State) -> None:
        if step.undo or "inode" not in found or target["type"] != "file":
            return
        with step.checking():
            mounted = self.references.is_mount_point(path)
            if not mounted and (why := self.references.why_split(path, found, target)):
                step.warn(f"its other hard links keep the old content, since {why}", "hard-link")


def made_folders(context: Context, path: str) -> list[Key]:
    """The folders above a path that exist only because of us, or soon will."""
    made, removed = [], False
    for folder in reversed(list(ancestors(path))):
        entry = _entry(context, folder)
        was = (entry.original or {}).get("type")
        removed |= any(wanted["type"] == "absent" for wanted in entry.wants.values())
        comes_back = removed and was == "directory"  # by its own undo, with its own mode
        if was == "absent" or not (comes_back or os.path.lexists(folder)):
            made.append(Key("path", folder))
    return made[::-1]


def _entry(context: Context, path: str) -> Entry:
    return context.entries.get(Key("path", path)) or Entry()


def _references_for_writing() -> References:
    return References()


def _file_id(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _writable(path: str) -> bool:
    return not os.path.lexists(path) or os.path.islink(path) or os.access(path, os.W_OK)
