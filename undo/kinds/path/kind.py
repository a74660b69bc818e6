"""A file, folder or symbolic link, as a whole."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from hostundo.undo.kinds.files import reading
from hostundo.undo.kinds.files.base import CHANGE_OVER, PACKAGE_SETTINGS, FileKind, made_folders
from hostundo.undo.kinds.files.staging import Write, is_temporary
from hostundo.undo.kinds.files.writing import write_paths
from hostundo.undo.model import Context, Description, Key, Stage, State, Step
from hostundo.undo.model.errors import EXPECTED, HostundoError
from hostundo.undo.model.protocols import Rescues, Saves
from hostundo.undo.store import rescue
from hostundo.undo.store.contents import SAVE_LIMIT
from hostundo.undo.system.folders import ancestors, follow_links_above, within

TREE_LIMIT = 10_000
_CHANGING_LIMIT = 64 << 20  # bytes of a file that is copied through memory


class Path(FileKind, Saves, Rescues):
    """Wanted: `type`, then `content` and `size`, or `link`; `mode`, `owner`, `group`, `secret`.

    With `only_link`, it is made absent only if it is a link to that.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._superseded: dict[Step, str] = {}  # the content that is rescued instead of restored
        self._steps: dict[str, Step] = {}  # all of this kind's, also those that are only effects

    def identify(self, name: str) -> str:
        """A name that ends in a slash means the folder that it leads to."""
        return os.path.normpath(follow_links_above(name, but=self._our_links))

    @cached_property
    def _our_links(self) -> set[str]:
        """The links that we made. This run may remove them, so no path is resolved through one."""
        return {
            key.id
            for key, entry in self.context.entries.items()
            if key.kind == "path"
            and entry.original is not None
            and "link" in ((entry.last_written or {}).get("type"), (entry.before or {}).get("type"))
            and (entry.wants or entry.original["type"] == "directory")
        }

    def _our_link_above(self, path: str) -> str | None:
        for folder in ancestors(path):
            step = self.context.steps.get(Key("path", folder))
            made_now = step and step.differs and step.target["type"] == "link"
            if (made_now or folder in self._our_links) and os.path.islink(folder):
                return folder
        return None

    def read(self, name: str) -> State:
        try:
            return reading.read_path(name, limit=SAVE_LIMIT)
        except HostundoError:
            if self._our_link_above(name):
                return dict(reading.ABSENT)
            raise

    def same(self, one: State, other: State) -> bool:
        return reading.same_path(one, other)

    def resolve(self, step: Step, wanted: State) -> State:
        found, type_ = step.found, wanted["type"]
        if type_ == "absent":
            spared = wanted.get("only_link") not in (None, found.get("link"))
            return found if spared else dict(reading.ABSENT)
        if (step.entry.original or found)["type"] != type_:
            # A dropped field holds its original, but a file's mode is no mode for a folder.
            wanted = {name: (step.wanted or {}).get(name) for name in wanted}
        kept = _latest_of_type(step, type_)
        target: State = {"type": type_}
        if type_ == "file":
            target.update(content=wanted["content"], size=wanted["size"])
        if type_ == "link":
            target["link"] = wanted["link"]
        elif wanted.get("secret"):
            target.update(mode=wanted.get("mode") or "0600", secret=True)
        else:
            usual = "0644" if type_ == "file" else "0755"
            target["mode"] = {**kept, **wanted}.get("mode") or usual
        for field in ("owner", "group"):
            target[field] = _numeric_id(step, field, {**kept, **wanted}.get(field) or 0)
        handed_over = any(kept.get(field) != target[field] for field in ("owner", "group"))
        if type_ == "file" and handed_over and not (step.wanted or {}).get("mode"):
            target["mode"] = f"{int(target['mode'], 8) & 0o1777:04o}"  # as chown does
        if xattrs := (found if found["type"] == type_ else kept).get("xattrs"):
            target["xattrs"] = xattrs
        return target

    def restore(self, step: Step, recorded: State) -> State:
        entry, found = step.entry, step.found
        is_empty = found == reading.ABSENT or found.get("size") == 0
        wiped = is_empty and (entry.last_written or {}).get("size")
        if wiped and entry.is_finished and not entry.wants and self._is_shared(step.id):
            step.leave("others have deleted or emptied it, and it stays so")
        return recorded

    def _is_shared(self, path: str) -> bool:
        """Whether a recording changed a file of which only some lines or keys are ours."""
        from hostundo.undo.kinds.path.rows import SHARED

        return Key("edit", path) in self.context.entries or path in SHARED

    def effects(self, step: Step) -> Iterable[Key]:
        if step.undo:
            return ()
        made = made_folders(self.context, step.id) if step.target["type"] != "absent" else []
        inside = (path for path in self._removed_inside(step) if not is_temporary(path))
        return [*made, *(Key("path", path) for path in inside)]

    def _removed_inside(self, step: Step) -> list[str]:
        """What is inside a folder that is to go. All of it is saved, and comes back."""
        if step.undo or step.found["type"] != "directory" or step.target["type"] == "directory":
            return []
        self._refuse_mounts(step.id)
        inside: list[str] = []
        for folder, folders, files in os.walk(step.id):
            inside += (os.path.join(folder, name) for name in folders + files)
            if len(inside) > TREE_LIMIT:
                message = f"it holds more than {TREE_LIMIT:,} files, too many to save"
                raise HostundoError(message, code="too-large", fix="move it away yourself first")
        return inside

    def review(self, steps: Sequence[Step]) -> None:
        self._steps.update((step.id, step) for step in steps)
        self._leave_packaged([step for step in steps if step.undo and step.differs])
        self.refuse_second_names(steps)
        edited = {self.context.file(key) for key in self.context.entries if key.kind == "edit"}
        for step in steps:
            edits = self.context.steps.get(Key("edit", step.id)) if edited else None
            if edits and edits.renewed and step.effect and not step.renewed:
                step.renew()  # a recording holds this file whole, and others have replaced it
            if step.wanted is not None:
                for _, path in (key for key in (step.key, *step.effects) if key.id in edited):
                    step.block(f"{path} is managed by edits too", "conflict", CHANGE_OVER)
                if step.target["type"] != "absent":
                    self._check_nesting(step)
            if not step.differs:
                continue
            self.check_writable(step, step.id)
            self.check_hard_links(step, step.id, step.found, step.target)
            if step.target.get("content") not in (None, step.found.get("content")):
                self.need(step, step.target["content"])
        if self.context.steps_of("recording"):
            from hostundo.undo.kinds.path.rows import keep_others_rows

            keep_others_rows(self.context, steps)

    def _check_nesting(self, step: Step) -> None:
        if link := self._our_link_above(step.id):
            above = self.context.steps.get(Key("path", link))
            if not above or above.target.get("type") != "directory":
                fix = f"use the real path, or give {link} `directory: true`"
                step.block(f"{link} is a link of ours", "conflict", fix)
        else:
            self.check_folders(step, step.id)

    def _leave_packaged(self, steps: Sequence[Step]) -> None:
        """A package may since have taken a path that we made, or replaced a file of its own."""
        made = {step for step in steps if step.target == reading.ABSENT == step.entry.original}
        candidates = [step for step in steps if step in made or _has_other_content(step)]
        if not candidates:
            return
        from hostundo.undo.store import baseline
        from hostundo.undo.system import packages

        owners = packages.owners(step.id for step in candidates)
        newer = baseline.packages_changed() if owners else set()
        for step in (step for step in candidates if owners.get(step.id) in newer):
            package = owners[step.id]
            if step in made:
                step.leave(f"it now belongs to the package {package}, so it stays")
                step.differs = False
            elif packages.is_as_shipped(step.id, package, reading.file_chunks(step.id)):
                step.notes.append(f"an upgrade of {package} has replaced it, so that version stays")
                self._superseded[step] = step.target["content"]
                step.target, step.differs, step.affected = step.found, False, True

    def save(self, step: Step) -> None:
        try:
            self._save_as_found(step)
        except EXPECTED:  # a service or a hook may have changed it since it was read
            if self.context.action == "apply" or step.entry.original is None:
                raise
            with suppress(*EXPECTED):
                data = bytearray()  # read only once, so that it may go on changing
                now = reading.read_path(step.id, limit=_CHANGING_LIMIT, into=data)
                if now["type"] == "file":
                    self.context.contents.save(now["content"], [bytes(data)])
                step.before = now

    def _save_as_found(self, step: Step) -> None:
        if step.found["type"] == "file":
            self.context.contents.save(step.found["content"], reading.file_chunks(step.id))
        content = step.target.get("content")
        if content and content != step.found.get("content") and step.id.startswith("/run/"):
            self.context.contents.save(content)  # for the next boot

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("content")]

    def rescue(self, step: Step) -> str | None:
        found, left = step.found, step.entry.last_written or {}
        if found["type"] == "file":
            touched = reading.same_path(
                {**found, "mtime": left.get("mtime")}, {"mtime": None, **left}
            )
            # A kill can leave our content with attributes that are not yet the intended ones.
            half_written = not step.entry.is_finished and found["content"] == left.get("content")
            if not touched and not half_written:
                return rescue.keep_chunks(step.id, reading.file_chunks(step.id))
        elif found["type"] == "link":
            os.symlink(found["link"], place := rescue.place_for(step.id))
            return rescue.secure(place)
        elif found["type"] == "directory" and step.undo and step.target["type"] in ("file", "link"):
            return self._rescue_folder(step.id) if left.get("type") != "directory" else None
        return None

    def _rescue_folder(self, path: str) -> str | None:
        from shutil import rmtree

        self._refuse_mounts(path)
        place = rescue.move(path, lambda place: rmtree(path))
        return place and rescue.secure(place)

    def _refuse_mounts(self, folder: str) -> None:
        for point in self.references.mount_points:
            if within(point, folder):
                message = f"{point} is a mount point, and nothing is deleted through one"
                raise HostundoError(message, code="mounted", fix=f"umount {point}")

    def write_files(self, steps: Sequence[Step]) -> None:
        write_paths(list(self._writes(steps)), self.context.contents, self.run_references)

    def _writes(self, steps: Sequence[Step]) -> Iterator[Write]:
        for step in steps:
            with step.trying():
                if content := self._superseded.get(step):
                    original = self.context.contents.chunks(content)
                    step.rescued.append(rescue.keep_chunks(step.id, original))
                for path in self._removed_inside(step):
                    inside = self._steps.get(path)
                    if is_temporary(path):  # from an undo that was killed as it refilled the folder
                        yield Write(path, self.read(path), dict(reading.ABSENT), step)
                    elif inside is None:
                        raise HostundoError(f"{path} appeared after the folder was saved")
                    elif inside.effect:
                        yield Write(path, self._latest(inside), dict(reading.ABSENT), step)
                yield Write(step.id, self._latest(step), step.target, step)

    def _latest(self, step: Step) -> State:
        """A service may write to its files as it stops, which is after they were read."""
        if reading.still_as_read(step.id, step.found):
            return step.found
        found = self.read(step.id)
        known = (step.found.get("content"), step.target.get("content"))
        if found["type"] == "file" and found["content"] not in known:
            step.rescued.append(rescue.keep_chunks(step.id, reading.file_chunks(step.id)))
        return found

    def describe(self, step: Step) -> Description | None:
        from hostundo.undo.kinds.path.describing import describe_path

        if not step.differs:
            return None
        marked = [*step.wants.values(), *step.entry.wants.values(), step.entry.last_written or {}]
        secrecy = ({"secret": state.get("secret")} for state in marked)
        public = self.is_public(step.id, step.found, step.target, *secrecy)
        description = describe_path(step, self.context.contents, public=public)
        with step.checking():
            if inside := [] if step.blockers else self._removed_inside(step):
                description.destructive = f"removes {len(inside)} paths inside, saved for undo"
        return description


def _has_other_content(step: Step) -> bool:
    """Whether the path is a file that holds neither what we wrote nor what we are to restore."""
    known = (step.entry.last_written or {}, step.entry.before or {}, step.target)
    return step.found["type"] == step.target["type"] == "file" and all(
        state.get("content") != step.found["content"] for state in known
    )


def _latest_of_type(step: Step, type_: str) -> State:
    """The path's latest state of this type, which fills in what the spec leaves out."""
    entry, found, written = step.entry, step.found, step.entry.last_written
    latest = (found, written) if entry.is_finished else (written, found)
    return next((s for s in (*latest, entry.original) if s and s["type"] == type_), {})


def _numeric_id(step: Step, field: str, name: str | int) -> int:
    if isinstance(name, int):
        return name
    import grp
    import pwd

    try:
        return pwd.getpwnam(name).pw_uid if field == "owner" else grp.getgrnam(name).gr_gid
    except KeyError:
        fix = "create it, or list the package that does under `packages`"
        until = None if step.id.startswith(PACKAGE_SETTINGS) else Stage.PACKAGES
        step.block(f"its {field} {name!r} does not exist", "unknown-user", fix, until)
        return -1
