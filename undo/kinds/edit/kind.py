"""Our part of a file that others own: a line, or a JSON key.

Each part is a resource. So is the file as a whole, as an effect of its parts: that is what gives
back its exact bytes and time, or removes it, when the last part goes and nobody else has edited it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

from hostundo.undo.kinds.edit.editor import Editor
from hostundo.undo.kinds.edit.json_text import MAKE_OBJECT
from hostundo.undo.kinds.edit.others import EMPTY_OBJECT, Others
from hostundo.undo.kinds.edit.parts import JsonObject, Part, clashing, split_id
from hostundo.undo.kinds.edit.shared_file import SharedFile
from hostundo.undo.kinds.edit.updating import Update
from hostundo.undo.kinds.files.base import CHANGE_OVER, FileKind, made_folders
from hostundo.undo.kinds.files.in_place import finish_writes
from hostundo.undo.kinds.files.reading import file_chunks, same_path
from hostundo.undo.kinds.files.rejoining import rejoin
from hostundo.undo.kinds.files.staging import Write
from hostundo.undo.model import EXPECTED, Context, Description, Key, State, Step
from hostundo.undo.model.protocols import Rescues, Saves
from hostundo.undo.store import rescue
from hostundo.undo.system.folders import follow_links
from hostundo.undo.system.programs import decode


class Edit(FileKind, Saves, Rescues):
    """Wanted: `content`, the hash of the part's text. A state adds `written`, its own spelling."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._files: dict[str, SharedFile] = {}  # as last read, by the path in their ids
        self._editor = Editor(context)
        self._others = Others(self._editor, self._files)
        self._reviewed: set[str] = set()
        self._restored: dict[str, State] = {}  # whole files, until they are read back
        self._rescued: set[tuple[str, str]] = set()

    def identify(self, name: str) -> str:
        path = self.file(name)
        return follow_links(path, but=self._edited_files) + name[len(path) :]

    @cached_property
    def _edited_files(self) -> set[str]:
        """An edited file keeps its id, and so its original, if a link takes its place."""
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
                states[name] = self._editor.part_state(part, shared.text) if part else shared.state
                # Others may have written to it again at once, and that is no failure of ours.
                states[name] = self._restored.pop(name, states[name])
            except EXPECTED as error:
                states[name] = error
        return states

    def same(self, one: State, other: State) -> bool:
        return same_path(one, other) if "type" in one else one["content"] == other["content"]

    def resolve(self, step: Step, wanted: State) -> State:
        return step.found if self.same(step.found, wanted) else {"content": wanted["content"]}

    def restore(self, step: Step, recorded: State) -> State:
        self._others.keep_their_replacement(step, recorded)
        return recorded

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
        saved = SharedFile.saved(path, state, self.context.contents)
        bare = self._editor.without_parts(saved, path)
        if "content" in bare:
            self.context.contents.save(bare["content"])
        return bare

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
                self._others.keep_their_edits(whole, parts)
            elif not whole.undo and whole.due:
                self.check_hard_links(whole, shared.path, shared.state, shared.state)
                if whole.entry.original is not None:
                    self._others.adopt_their_version(whole, parts)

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
        nothing = (None, EMPTY_OBJECT if isinstance(part, JsonObject) else None)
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
        return self._editor.target(path, group, shared, removable)

    def describe(self, step: Step) -> Description | None:
        path, part = split_id(step.id)
        if part is None and step.differs and step.found["type"] == "absent":
            return None if self._is_undone_whole(path) else Description("create")
        if part is None or not step.differs or (step.undo and isinstance(part, JsonObject)):
            return None
        shared = self._files[path]
        public = self.is_public(shared.path, self._editor.last_seen(path, shared.state))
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
