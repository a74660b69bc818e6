"""Our part of a file that others own: a line, or a JSON key.

Each part is a resource. So is the file as a whole, as an effect of its parts: that is what gives
back its exact bytes and time, or removes it, when the last part goes and nobody else has edited it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby

from hostundo.undo.kinds.edit.json_text import MAKE_OBJECT, NotAnObjectError
from hostundo.undo.kinds.edit.parts import JsonObject, JsonValue, Line, Part, clashing, split_id
from hostundo.undo.kinds.edit.shared_file import SharedFile
from hostundo.undo.kinds.edit.updating import Update
from hostundo.undo.kinds.files.base import CHANGE_OVER, FileKind, made_folders
from hostundo.undo.kinds.files.in_place import finish_writes
from hostundo.undo.kinds.files.reading import file_chunks, same_path
from hostundo.undo.kinds.files.rejoining import rejoin
from hostundo.undo.kinds.files.staging import Write
from hostundo.undo.model.context import Context
from hostundo.undo.model.errors import EXPECTED, HostundoError
from hostundo.undo.model.kind import Description
from hostundo.undo.model.protocols import Rescues, Saves
from hostundo.undo.model.resource import Entry, Key, State, Step
from hostundo.undo.store import rescue
from hostundo.undo.store.contents import digest
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.programs import decode, encode

_AN_OBJECT = digest(b"{}")
_EDITED_TOO = "others have edited it too, and their edits stay"
_OF_THE_OLD = ("mtime", "inode", "links")
_EXACT = ("content", "size", *_OF_THE_OLD)
_NEW_FILE: State = {"type": "file", "mode": "0644", "owner": 0, "group": 0}


class Edit(FileKind, Saves, Rescues):
    """Wanted: `content`, the hash of the part's text. A state adds `written`, its own spelling."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._files: dict[str, SharedFile] = {}  # as last read, by the path in their ids
        self._reviewed: set[str] = set()
        self._restored: dict[str, State] = {}  # whole files, until they are read back
        self._rescued: set[tuple[str, str]] = set()

    def identify(self, name: str) -> str:
        path = self.file(name)
        return follow_links(path, but=self._edited_files) + name[len(path) :]

    @cached_property
    def _edited_files(self) -> set[str]:
        """Each keeps its id, and so its original, if a link takes its place."""
        return {key.id for key in self.context.entries if key.kind == "edit"}

    def file(self, name: str) -> str:
        return split_id(name)[0]

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        files: dict[str, SharedFile] = {}
        states: dict[str, State | Exception] = {}
        for name in names:
            path, part = split_id(name)
            try:
                shared = files.get(path) or SharedFile.on_host(path, self.context.contents)
                files[path] = self._files[path] = shared
                states[name] = self._part_state(part, shared.text) if part else shared.state
                # Others may have written to it again at once, and that is no failure of ours.
                states[name] = self._restored.pop(name, states[name])
            except EXPECTED as error:
                states[name] = error
        return states

    def _part_state(self, part: Part, text: str) -> State:
        part.check(text)
        try:
            value, hold = part.get(text), self.context.contents.hold
        except NotAnObjectError as error:
            return {"content": None, "obstacle": str(error)}
        if value is None:
            return {"content": None}
        return {"content": hold(encode(part.meaning(value))), "written": hold(encode(value))}

    def same(self, one: State, other: State) -> bool:
        return same_path(one, other) if "type" in one else one["content"] == other["content"]

    def resolve(self, step: Step, wanted: State) -> State:
        return step.found if self.same(step.found, wanted) else {"content": wanted["content"]}

    def restore(self, step: Step, recorded: State) -> State:
        found, left = step.found, step.entry.last_written or {}
        path, part = split_id(step.id)
        shared = self._files[path]
        if shared.is_replaced or shared.path != path:
            # Through a link, only what is still exactly ours is taken back.
            written = (left.get("content"), (step.entry.before or left).get("content"))
            if part is None:
                what = shared.state["type"] if shared.path == path else "link"
                step.leave(f"others have put a {what} in its place, and that stays")
            elif shared.is_replaced or found["content"] not in written:
                step.leave("")
            return recorded
        if shared.state["type"] == "absent" and not self._is_removed_by_us(path):
            was_there = part is None and recorded["type"] == "file"
            step.leave("others have deleted it, and it stays deleted" if was_there else "")
            return recorded
        ours = (None, _AN_OBJECT, recorded.get("content"), left.get("content"))
        replaced = isinstance(part, JsonObject) and found["content"] not in ours
        if replaced or ("obstacle" in found and recorded["content"]):
            step.leave("others have put a value in the place of an object, and it stays")
        elif isinstance(part, JsonValue) and _is_lost(step) and not self.same(found, recorded):
            if found["content"] is None:
                step.leave("")
            elif not isinstance(part, JsonObject) and not self._differs_only_in_our_parts(path):
                step.leave(f"others have given the key `{part.label}` another value, and it stays")
        return recorded

    def _differs_only_in_our_parts(self, path: str) -> bool:
        """Then our own values have drifted, and nobody has put another file in its place."""
        whole = self.context.entries.get(Key("edit", path)) or Entry()
        bare = self._without_parts(self._files[path], path)
        return whole.original is not None and self._equivalent(path, bare, whole.original)

    def _is_removed_by_us(self, path: str) -> bool:
        entry = self.context.entries.get(Key("edit", path)) or Entry()
        return any(
            state and state["type"] == "absent" for state in (entry.last_written, entry.before)
        )

    def effects(self, step: Step) -> Iterable[Key]:
        path, part = split_id(step.id)
        if step.undo or part is None:
            return ()
        holders = (Key("edit", f"{path}#{holder}") for holder in part.holders())
        recorded = [Key("path", path)] if self._is_recorded(path) else []
        return [Key("edit", path), *holders, *recorded, *made_folders(self.context, path)]

    def _is_recorded(self, path: str) -> bool:
        """Whether a recording changed the file. It is then undone whole, after our last edit."""
        key, entries = Key("path", path), self.context.entries
        step = self.context.steps.get(key)
        if key not in entries or entries[key].wants or (step and step.wants):
            return False
        holders = (entry for by, entry in entries.items() if by.kind in ("recording", "edit"))
        return any(key in entry.effects for entry in holders)

    def _is_undone_whole(self, path: str) -> bool:
        step = self.context.steps.get(Key("path", path))
        if not (step and step.undo) or step.left_alone:
            return False
        return step.differs or same_path(step.found, step.entry.original or {})

    def without_parts(self, path: str, state: State) -> State:
        """A saved state of the file with our parts as they were before us, itself saved."""
        bare = self._without_parts(SharedFile.saved(path, state, self.context.contents), path)
        if "content" in bare:
            self.context.contents.save(bare["content"])
        return bare

    def _without_parts(self, shared: SharedFile, path: str) -> State:
        steps = [
            Step(key, entry, {}, undo=True, target=entry.original)
            for key, entry in self.context.entries.items()
            if key.kind == "edit" and self.file(key.id) == path and entry.original is not None
        ]
        return self._target(path, steps, shared, True)

    def review(self, steps: Sequence[Step]) -> None:
        known = (*self.context.steps, *self.context.entries)
        clashes = clashing({key.id for key in known if key.kind == "edit"})
        for path, group in self._by_file(steps).items():
            if path not in self._reviewed:
                self._reviewed.add(path)
                self._review_whole(path, group)
        self.refuse_second_names(steps)
        for step in steps:
            path, part = split_id(step.id)
            if part and step.wanted is not None:
                self._check_wanted(step, part, clashes)
            if step.differs:
                self.check_writable(step, self._files[path].path)
                if part and step.target["content"]:
                    self.need(step, step.target.get("written") or step.target["content"])

    def _by_file(self, steps: Sequence[Step]) -> dict[str, list[Step]]:
        by_file: dict[str, list[Step]] = {}
        for step in steps:
            by_file.setdefault(self.file(step.id), []).append(step)
        return by_file

    def _review_whole(self, path: str, group: Sequence[Step]) -> None:
        shared, parts = self._files[path], [step for step in group if step.id != path]
        for whole in (step for step in group if step.id == path and not shared.is_replaced):
            if whole.undo and whole.differs and shared.state["type"] == "file":
                self._spare_others_file(whole, parts)
            elif not whole.undo and whole.due:
                self.check_hard_links(whole, shared.path, shared.state, shared.state)
                if whole.entry.original is not None:
                    self._start_afresh(whole, parts)

    def _spare_others_file(self, whole: Step, parts: Sequence[Step]) -> None:
        """Settled now, so that others' later writes to it do not make the plan stale."""
        due = [step for step in parts if step.due and not step.left_alone]
        trial = [replace(step, notes=[], leftovers=[]) for step in due]
        edited = self._edited(self._files[whole.id], trial)
        if any(step.leftovers or step.blockers for step in trial):
            return
        is_theirs = not due and _is_lost(whole) and edited["content"] != whole.target.get("content")
        if is_theirs or not self._equivalent(whole.id, edited, whole.target):
            whole.leave(_EDITED_TOO)
            whole.differs = False

    def _start_afresh(self, whole: Step, parts: Sequence[Step]) -> None:
        """Where an apply puts our parts in a file that others have deleted or replaced, what
        they left is the new original. Otherwise a later undo would bring back what they removed.
        """
        path = whole.id
        written = [step for step in parts if step.due and not step.undo and step.entry.original]
        lost = [s for s in written if isinstance(_part(s), JsonValue) and _is_lost(s)]
        drifted = lost and all(step.found["content"] for step in lost)
        if drifted and self._differs_only_in_our_parts(path):
            return
        as_before = whole.found.get("content") == (whole.entry.original or {}).get("content")
        if _is_lost(whole) and not as_before and not self._holds_ours(path):
            lost.append(whole)
        for step in lost:
            step.renew()

    def _holds_ours(self, path: str) -> bool:
        for key, entry in self.context.entries.items():
            if key.kind == "edit" and entry.wants and entry.original:
                file, part = split_id(key.id)
                with suppress(HostundoError):
                    if file == path and part:
                        found = self._part_state(part, self._files[path].text)["content"]
                        if found and found in _known(entry):
                            return True
        return False

    def _check_wanted(self, step: Step, part: Part, clashes: set[str]) -> None:
        whole = Key("path", self.file(step.id))
        managed = whole in self.context.steps or whole in self.context.entries
        if (shared := self._files[whole.id]).is_replaced:
            message = f"{shared.path} is a {shared.state['type']}, not a file"
            step.block(message, "not-a-file", "put the file back, or name its real path")
        elif managed and not self._is_recorded(whole.id):
            step.block("the file is managed both whole and by edits", "conflict", CHANGE_OVER)
        elif step.id in clashes:
            message = f"the key `{part.label}` is managed both as one value and key by key"
            step.block(message, "conflict", CHANGE_OVER)
        elif "obstacle" in step.found:
            step.block(step.found["obstacle"], "bad-json", MAKE_OBJECT)
        else:
            self.check_folders(step, whole.id)

    def save(self, step: Step) -> None:
        wanted = (step.wanted or {}).get("content")  # so that `check` and a boot have it
        for name in {step.found.get("content"), step.found.get("written"), wanted}:
            if name and (name != wanted or self.context.contents.has(name)):
                self.context.contents.save(name)

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("content"), state.get("written")]

    def rescue(self, step: Step) -> str | None:
        path, part = split_id(step.id)
        nothing = (None, _AN_OBJECT if isinstance(part, JsonObject) else None)
        if part is None or step.found["content"] in nothing:
            return None
        shared = self._files[path]
        if (version := (path, shared.state["content"])) in self._rescued:
            return None  # with another of its parts
        place = rescue.keep_chunks(shared.path, file_chunks(shared.path))
        self._rescued.add(version)
        return place

    def write_files(self, steps: Sequence[Step]) -> None:
        finish_writes()
        references = self.run_references
        for path, group in self._by_file(steps).items():
            if all(step.undo for step in group) and self._is_undone_whole(path):
                for step in group:
                    step.leave("")
                continue
            blamed = next((step for step in group if step.id != path), group[0])
            with blamed.trying():
                target = partial(self._target_now, path, group)
                Update(self._files[path], target, blamed, self.context.contents, references).run()
            for whole in (step for step in group if step.id == path):
                if not (whole.left_alone or blamed.leftovers):
                    self._restored[path] = whole.target
                    if "inode" in whole.target:
                        rejoin([Write(path, whole.found, whole.target, whole)], references)

    def _target_now(
        self, path: str, group: Sequence[Step], shared: SharedFile, removable: bool
    ) -> State:
        was, now = self._files[path].state["type"], shared.state["type"]
        if (was, now) == ("file", "absent"):  # since the plan was made
            for step in (step for step in group if step.undo):
                step.leave("")
            group = [step for step in group if not step.undo]
        return self._target(path, group, shared, removable)

    def _target(
        self, path: str, group: Sequence[Step], shared: SharedFile, removable: bool
    ) -> State:
        edited = self._edited(shared, [step for step in group if step.id != path])
        whole = next((step for step in group if step.id == path), None)
        return self._whole(whole, shared, edited, removable) if whole else edited

    def _edited(self, shared: SharedFile, steps: Sequence[Step]) -> State:
        text = shared.text
        # Removals go first, and inner ones before the objects that hold them.
        removals = sorted((s for s in steps if not s.target["content"]), key=_depth, reverse=True)
        in_order = [*removals, *(step for step in steps if step.target["content"])]
        # Lines do not depend on each other, so go together. Any other part goes alone.
        for _, batch in groupby(in_order, key=lambda step: isinstance(_part(step), Line) or step):
            text = self._put(text, {step: _part(step) for step in batch})
        if text == shared.text:
            return shared.state
        data = shared.mark + encode(text)
        last = self._last_seen(self.file(steps[0].id), shared.state)
        kept = {name: value for name, value in last.items() if name not in _OF_THE_OLD}
        file = {"type": "file", "content": self.context.contents.hold(data), "size": len(data)}
        return {**kept, **file}

    def _put(self, text: str, parts: Mapping[Step, Part]) -> str:
        values: dict[Part, str | None] = {}
        for step, part in parts.items():
            with step.trying():
                if not self.same(self._part_state(part, text), step.target):
                    content = step.target.get("written") or step.target["content"]
                    values[part] = content and decode(self.context.contents.read(content))
        with step.trying():
            text = part.put_all(text, values)
        for step, part in parts.items():
            emptied = isinstance(part, JsonObject) or not step.target["content"]
            if step.undo and emptied and not step.leftovers:
                remains = self._part_state(part, text)["content"]
                if remains not in (None, step.target["content"]):
                    step.leave("")  # others have filled the object, or added the same line
        return text

    def _last_seen(self, path: str, found: State) -> State:
        """A file that someone has deleted is made again no more open than it was."""
        entry = self.context.entries.get(Key("edit", path)) or Entry()
        states = (found, entry.last_written, entry.original)
        return next((state for state in states if state and state["type"] == "file"), _NEW_FILE)

    def _whole(self, step: Step, shared: SharedFile, edited: State, removable: bool) -> State:
        """The recorded file if, with our parts gone, that is what is left. Otherwise `edited`."""
        recorded = step.target
        if shared.state["type"] == "absent":
            return recorded
        if not self._equivalent(step.id, edited, recorded):
            step.leave(_EDITED_TOO)
            return edited
        if recorded["type"] == "absent" and not removable:
            step.leave("it is mounted, or another program is writing to it, so it stays")
            return edited
        if recorded["type"] == "file":
            exact = {name: recorded[name] for name in _EXACT if name in recorded}
            step.target = {**edited, **exact}
        return step.target

    def _equivalent(self, path: str, *states: State) -> bool:
        try:
            return len({SharedFile.saved(path, s, self.context.contents).gist for s in states}) == 1
        except HostundoError:  # without the saved copy, taking our parts out is still right
            return False

    def describe(self, step: Step) -> Description | None:
        path, part = split_id(step.id)
        if part is None and step.differs and step.found["type"] == "absent":
            return None if self._is_undone_whole(path) else Description("create")
        if part is None or not step.differs or (step.undo and isinstance(part, JsonObject)):
            return None
        shared = self._files[path]
        public = self.is_public(shared.path, self._last_seen(path, shared.state))
        old, new = (self._shown(state, public) for state in (step.found, step.target))
        if part.label:
            return Description(fields=[(part.label, old, new)], title=path)
        diff = [sign + line for sign, line in (("-", old), ("+", new)) if line is not None]
        return Description(diff=diff, title=path)

    def _shown(self, state: State, public: bool) -> str | None:
        content = state["content"]
        if content and public and self.context.contents.has(content):
            return decode(b"".join(self.context.contents.unverified(content)))
        return content and "(not shown)"


def _known(entry: Entry) -> list[str | None]:
    """The contents that it can have if nobody else has touched it."""
    return [
        state.get("content") for state in (entry.last_written, entry.before) if state is not None
    ]


def _is_lost(step: Step) -> bool:
    """Whether others have removed or changed what we left."""
    return step.found.get("content") not in _known(step.entry)


def _part(step: Step) -> Part:
    part = split_id(step.id)[1]
    assert part
    return part


def _depth(step: Step) -> int:
    return step.id.count("/")
