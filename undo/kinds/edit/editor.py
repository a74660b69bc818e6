"""Works out what a shared file holds once our parts are put in or taken out. It writes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby

from hostundo.undo.kinds.edit.json_text import NotAnObjectError
from hostundo.undo.kinds.edit.parts import JsonObject, Line, Part, split_id
from hostundo.undo.kinds.edit.shared_file import SharedFile
from hostundo.undo.model import Context, Entry, HostundoError, Key, State, Step
from hostundo.undo.system.programs import decode, encode

EDITED_TOO = "others have edited it too, and their edits stay"
_OF_OLD_CONTENT = ("mtime", "inode", "links")
_EXACT = ("content", "size", *_OF_OLD_CONTENT)
_NEW_FILE: State = {"type": "file", "mode": "0644", "owner": 0, "group": 0}


class Editor:
    def __init__(self, context: Context) -> None:
        self.context = context

    def whole_entry(self, path: str) -> Entry:
        return self.context.entries.get(Key("edit", path)) or Entry()

    def part_state(self, part: Part, text: str) -> State:
        part.check(text)
        try:
            value, hold = part.get(text), self.context.contents.hold
        except NotAnObjectError as error:
            return {"content": None, "obstacle": str(error)}
        if value is None:
            return {"content": None}
        return {"content": hold(encode(part.meaning(value))), "written": hold(encode(value))}

    def without_parts(self, shared: SharedFile, path: str) -> State:
        steps = []
        for key, entry in self.context.entries.items():
            if key.kind == "edit" and split_id(key.id)[0] == path and entry.original is not None:
                steps.append(step := Step(key, entry, {}, undo=True))
                step.target = entry.original
        return self.target(path, steps, shared, True)

    def target(
        self, path: str, group: Sequence[Step], shared: SharedFile, removable: bool
    ) -> State:
        edited = self.edited(shared, [step for step in group if step.id != path])
        whole = next((step for step in group if step.id == path), None)
        return self._whole(whole, shared, edited, removable) if whole else edited

    def edited(self, shared: SharedFile, steps: Sequence[Step]) -> State:
        text = shared.text
        # Removals go first, and inner ones before the objects that hold them.
        removals = [step for step in steps if not step.target["content"]]
        removals.sort(key=lambda step: step.id.count("/"), reverse=True)
        in_order = [*removals, *(step for step in steps if step.target["content"])]
        # Lines do not depend on each other, so go together. Any other part goes alone.
        for _, batch in groupby(in_order, key=lambda step: isinstance(_part(step), Line) or step):
            text = self._put(text, {step: _part(step) for step in batch})
        if text == shared.text:
            return shared.state
        data = shared.mark + encode(text)
        last = self.last_seen(split_id(steps[0].id)[0], shared.state)
        kept = {name: value for name, value in last.items() if name not in _OF_OLD_CONTENT}
        file = {"type": "file", "content": self.context.contents.hold(data), "size": len(data)}
        return {**kept, **file}

    def _put(self, text: str, parts: Mapping[Step, Part]) -> str:
        values: dict[Part, str | None] = {}
        for step, part in parts.items():
            with step.trying():
                if self.part_state(part, text)["content"] != step.target["content"]:
                    content = step.target.get("written") or step.target["content"]
                    values[part] = content and decode(self.context.contents.read(content))
        with step.trying():
            text = part.put_all(text, values)
        for step, part in parts.items():
            emptied = isinstance(part, JsonObject) or not step.target["content"]
            if step.undo and emptied and not step.leftovers:
                remains = self.part_state(part, text)["content"]
                if remains not in (None, step.target["content"]):
                    step.leave("")  # others have filled the object, or added the same line
        return text

    def last_seen(self, path: str, found: State) -> State:
        """A file that someone has deleted is made again no more open than it was."""
        entry = self.whole_entry(path)
        states = (found, entry.last_written, entry.original)
        return next((state for state in states if state and state["type"] == "file"), _NEW_FILE)

    def _whole(self, step: Step, shared: SharedFile, edited: State, removable: bool) -> State:
        """The recorded file if, with our parts gone, that is what is left. Otherwise `edited`."""
        recorded = step.target
        if shared.state["type"] == "absent":
            return recorded
        if not self.equivalent(step.id, edited, recorded):
            step.leave(EDITED_TOO)
            return edited
        if recorded["type"] == "absent" and not removable:
            step.leave("it is mounted, or another program is writing to it, so it stays")
            return edited
        if recorded["type"] == "file":
            exact = {name: recorded[name] for name in _EXACT if name in recorded}
            step.target = {**edited, **exact}
        return step.target

    def equivalent(self, path: str, *states: State) -> bool:
        try:
            return len({SharedFile.saved(path, s, self.context.contents).gist for s in states}) == 1
        except HostundoError:  # without the saved copy, taking our parts out is still right
            return False


def _part(step: Step) -> Part:
    part = split_id(step.id)[1]
    assert part
    return part
