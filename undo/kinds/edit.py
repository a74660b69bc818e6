"""Our part of a file that others own: a line, or a JSON key.

Each part is a resource. So is the file as a whole, as an effect of its parts: that is what gives
back its exact bytes and time, or removes it, when the last part goes and nobody else has edited it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby

from hostundo.undo import rescue
from hostundo.undo.contents import digest
from hostundo.undo.edits.json_text import MAKE_OBJECT, NotAnObjectError
from hostundo.undo.edits.parts import JsonObject, Line, Part, clashing, split_id
from hostundo.undo.edits.shared_file import SharedFile
from hostundo.undo.errors import EXPECTED, HostundoError
from hostundo.undo.files.folders import follow_links
from hostundo.undo.files.kind import CHANGE_OVER, FileKind
from hostundo.undo.files.reading import file_chunks, same_path
from hostundo.undo.files.writing import Write
from hostundo.undo.host import Host
from hostundo.undo.kind import Description
from hostundo.undo.programs import decode, encode
from hostundo.undo.resource import Entry, Key, Report, State, Step

_AN_OBJECT = digest(b"{}")
_NEW_FILE: State = {"type": "file", "mode": "0644", "owner": 0, "group": 0}


class Edit(FileKind):
    """Wanted: `content`, the hash of the part's text. A state adds `written`, its own spelling."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._files: dict[str, SharedFile] = {}  # as last read, by the path in their ids
        self._rescued: set[tuple[str, str]] = set()

    def identify(self, name: str) -> str:
        path = self.file(name)
        return follow_links(path, but=self._edited_files) + name[len(path) :]

    @cached_property
    def _edited_files(self) -> set[str]:
        """Each keeps its id, and so its original, if a link takes its place."""
        return {key.id for key in self.host.ledger.entries if key.kind == "edit"}

    def file(self, name: str) -> str:
        return split_id(name)[0]

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        files: dict[str, SharedFile] = {}
        states: dict[str, State | Exception] = {}
        for name in names:
            path, part = split_id(name)
            try:
                shared = files.get(path) or SharedFile.on_host(path, self.host.contents)
                files[path] = self._files[path] = shared
                states[name] = self._part_state(part, shared.text) if part else shared.state
            except EXPECTED as error:
                states[name] = error
        return states

    def _part_state(self, part: Part, text: str) -> State:
        part.check(text)
        try:
            value, hold = part.get(text), self.host.contents.hold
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
        found, left = step.found, step.entry.left or {}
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
        ours = (None, _AN_OBJECT, recorded.get("content"), left.get("content"))
        replaced = isinstance(part, JsonObject) and found["content"] not in ours
        if replaced or ("obstacle" in found and recorded["content"]):
            step.leave("others have put a value in the place of an object, and it stays")
        return recorded

    def rebase(self, recorded: State, found: State) -> State:
        return found

    def effects(self, step: Step) -> Iterable[Key]:
        path, part = split_id(step.id)
        if step.undo or part is None:
            return ()
        holders = (Key("edit", f"{path}#{holder}") for holder in part.holders())
        recorded = [Key("path", path)] if self._is_recorded(path) else []
        return [Key("edit", path), *holders, *recorded, *self.made_folders(path)]

    def _is_recorded(self, path: str) -> bool:
        """Whether a recording changed the file. It is then undone whole, after our last edit."""
        key, entries = Key("path", path), self.host.ledger.entries
        step = self.host.steps.get(key)
        if key not in entries or entries[key].wants or (step and step.wants):
            return False
        holders = (entry for by, entry in entries.items() if by.kind in ("recording", "edit"))
        return any(key in entry.effects for entry in holders)

    def _is_undone_whole(self, path: str) -> bool:
        step = self.host.steps.get(Key("path", path))
        if not (step and step.undo) or step.left_alone:
            return False
        return step.differs or same_path(step.found, step.entry.original or {})

    def without_parts(self, path: str, state: State) -> State:
        """A saved state of the file with our parts as they were before us, itself saved."""
        entries = self.host.ledger.entries
        steps = [
            Step(key, entry, {}, undo=True, target=entry.original)
            for key, entry in entries.items()
            if key.kind == "edit" and self.file(key.id) == path and entry.original is not None
        ]
        shared = SharedFile.saved(path, state, self.host.contents)
        bare = self._edited(shared, [step for step in steps if step.id != path])
        for whole in (step for step in steps if step.id == path):
            bare = self._whole(whole, shared, bare)
        if "content" in bare:
            self.host.contents.save(bare["content"])
        return bare

    def review(self, steps: Sequence[Step]) -> None:
        known = (*self.host.steps, *self.host.ledger.entries)
        clashes = clashing({key.id for key in known if key.kind == "edit"})
        for step in steps:
            path, part = split_id(step.id)
            if part and step.wanted is not None:
                self._check_wanted(step, part, clashes)
            if step.differs:
                self.check_writable(step, self._files[path].path)
                if part and step.target["content"]:
                    self.need(step, step.target.get("written") or step.target["content"])

    def _check_wanted(self, step: Step, part: Part, clashes: set[str]) -> None:
        whole = Key("path", self.file(step.id))
        managed = whole in self.host.steps or whole in self.host.ledger.entries
        if (shared := self._files[whole.id]).is_replaced:
            message = f"{shared.path} is a {shared.state['type']}, not a file"
            step.block(message, "not-a-file", "put the file back, or name its real path")
        elif managed and not self._is_recorded(whole.id):
            step.block("the file is managed both whole and by edits", "conflict", CHANGE_OVER)
        elif step.id in clashes:
            message = f"{part.label} is managed both as one value and key by key"
            step.block(message, "conflict", CHANGE_OVER)
        elif "obstacle" in step.found:
            step.block(step.found["obstacle"], "bad-json", MAKE_OBJECT)
        else:
            self.check_folders(step, whole.id)

    def save(self, step: Step) -> None:
        wanted = (step.wanted or {}).get("content")  # so that `check` and a boot have it
        for name in {step.found.get("content"), step.found.get("written"), wanted}:
            if name and (name != wanted or self.host.contents.has(name)):
                self.host.contents.save(name)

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

    def writes(self, steps: Sequence[Step]) -> Iterator[Write]:
        by_file: dict[str, list[Step]] = {}
        for step in steps:
            by_file.setdefault(self.file(step.id), []).append(step)
        for path, group in by_file.items():
            if all(step.undo for step in group) and self._is_undone_whole(path):
                for step in group:
                    step.leave("")
                continue
            parts = [step for step in group if step.id != path]
            with (parts or group)[0].trying():
                shared = SharedFile.on_host(path, self.host.contents)
                if shared.is_replaced or shared.path != self._files[path].path:
                    raise HostundoError("it was replaced after it was read", fix="try again")
                target = self._edited(shared, parts)
                for whole in (step for step in group if step.id == path):
                    target = self._whole(whole, shared, target)
                yield Write(shared.path, shared.state, target, (parts or group)[0])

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
        kept = {name: value for name, value in last.items() if name != "mtime"}
        file = {"type": "file", "content": self.host.contents.hold(data), "size": len(data)}
        return {**kept, **file}

    def _put(self, text: str, parts: Mapping[Step, Part]) -> str:
        values: dict[Part, str | None] = {}
        for step, part in parts.items():
            with step.trying():
                if not self.same(self._part_state(part, text), step.target):
                    content = step.target.get("written") or step.target["content"]
                    values[part] = content and decode(self.host.contents.read(content))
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
        entry = self.host.ledger.entries.get(Key("edit", path)) or Entry()
        states = (found, entry.left, entry.original)
        return next((state for state in states if state and state["type"] == "file"), _NEW_FILE)

    def _whole(self, step: Step, shared: SharedFile, edited: State) -> State:
        """The recorded file if, with our parts gone, that is what is left. Otherwise `edited`."""
        recorded = step.target
        if shared.state["type"] == "absent":
            return recorded
        if not self._equivalent(step.id, edited, recorded):
            step.leave("others have edited it too, and their edits stay")
            return edited
        if recorded["type"] == "file":
            step.target = {**edited, **{k: recorded[k] for k in ("content", "size", "mtime")}}
        return step.target

    def _equivalent(self, path: str, *states: State) -> bool:
        try:
            return len({SharedFile.saved(path, s, self.host.contents).gist for s in states}) == 1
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
        if content and public and self.host.contents.has(content):
            return decode(b"".join(self.host.contents.unverified(content)))
        return content and "(not shown)"

    def owns(self, step: Step, difference: Report) -> bool:
        return False


def _part(step: Step) -> Part:
    part = split_id(step.id)[1]
    assert part
    return part


def _depth(step: Step) -> int:
    return step.id.count("/")
