"""Judges whether others have edited, replaced or deleted a file since we edited it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy

from hostundo.undo.kinds.edit.editor import EDITED_TOO, Editor
from hostundo.undo.kinds.edit.parts import JsonObject, JsonValue, split_id
from hostundo.undo.kinds.edit.shared_file import SharedFile
from hostundo.undo.model import Entry, HostundoError, State, Step
from hostundo.undo.store.contents import digest

EMPTY_OBJECT = digest(b"{}")


class Others:
    """Its methods record a verdict on the steps: left alone, or given a new original."""

    def __init__(self, editor: Editor, files: Mapping[str, SharedFile]) -> None:
        self._editor, self._files = editor, files

    def keep_their_replacement(self, step: Step, recorded: State) -> None:
        """Leave an undo step alone if others have replaced or deleted what we wrote."""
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
            return
        if shared.state["type"] == "absent" and not self._is_removed_by_us(path):
            was_there = part is None and recorded["type"] == "file"
            step.leave("others have deleted it, and it stays deleted" if was_there else "")
            return
        ours = (None, EMPTY_OBJECT, recorded.get("content"), left.get("content"))
        replaced = isinstance(part, JsonObject) and found["content"] not in ours
        if replaced or ("obstacle" in found and recorded["content"]):
            step.leave("others have put a value in the place of an object, and it stays")
        elif part and _is_lost_value(step) and found["content"] != recorded["content"]:
            if found["content"] is None:
                step.leave("")
            elif not isinstance(part, JsonObject) and not self._differs_only_in_our_parts(path):
                step.leave(f"others have given the key `{part.label}` another value, and it stays")

    def _differs_only_in_our_parts(self, path: str) -> bool:
        """Whether the rest of the file is the original's, so that only our values have drifted."""
        whole = self._editor.whole_entry(path)
        bare = self._editor.without_parts(self._files[path], path)
        return whole.original is not None and self._editor.equivalent(path, bare, whole.original)

    def _is_removed_by_us(self, path: str) -> bool:
        entry = self._editor.whole_entry(path)
        return any(
            state and state["type"] == "absent" for state in (entry.last_written, entry.before)
        )

    def keep_their_edits(self, whole: Step, parts: Sequence[Step]) -> None:
        """Take only our parts out of a file that others have edited, and do not restore it whole.

        This is decided in the plan, so that their later writes do not make the plan stale.
        """
        due = [step for step in parts if step.due and not step.left_alone]
        trial = list(map(copy, due))
        for step in trial:
            step.notes, step.leftovers = [], []
        edited = self._editor.edited(self._files[whole.id], trial)
        if any(step.leftovers or step.blockers for step in trial):
            return
        is_theirs = not due and _is_lost(whole) and edited["content"] != whole.target.get("content")
        if is_theirs or not self._editor.equivalent(whole.id, edited, whole.target):
            whole.leave(EDITED_TOO)
            whole.differs = False

    def adopt_their_version(self, whole: Step, parts: Sequence[Step]) -> None:
        """Take a file that others have deleted or replaced as the new original, in an apply.

        Otherwise a later undo would bring back what they removed.
        """
        path = whole.id
        written = [step for step in parts if step.due and not step.undo and step.entry.original]
        lost = list(filter(_is_lost_value, written))
        drifted = lost and all(step.found["content"] for step in lost)
        if drifted and self._differs_only_in_our_parts(path):
            return
        as_before = whole.found.get("content") == (whole.entry.original or {}).get("content")
        if _is_lost(whole) and not as_before and not self._holds_ours(path):
            lost.append(whole)
        for step in lost:
            step.renew()

    def _holds_ours(self, path: str) -> bool:
        for key, entry in self._editor.context.entries.items():
            if key.kind == "edit" and entry.wants and entry.original:
                file, part = split_id(key.id)
                with suppress(HostundoError):
                    if file == path and part:
                        found = self._editor.part_state(part, self._files[path].text)["content"]
                        if found and found in _known(entry):
                            return True
        return False


def _known(entry: Entry) -> list[str | None]:
    """The contents that a file or part can have if nobody else has touched it."""
    return [
        state.get("content") for state in (entry.last_written, entry.before) if state is not None
    ]


def _is_lost(step: Step) -> bool:
    """Whether others have removed or changed what we left."""
    return step.found.get("content") not in _known(step.entry)


def _is_lost_value(step: Step) -> bool:
    return isinstance(split_id(step.id)[1], JsonValue) and _is_lost(step)
