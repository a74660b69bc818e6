"""How a change to a whole path reads in a plan."""

from itertools import islice

from hostundo.undo.kinds.files.reading import file_chunks
from hostundo.undo.model import EXPECTED, Contents, Description, State, Step
from hostundo.undo.system.programs import decode

DIFF_BYTES = 128 << 10
DIFF_LINES = 200
_USUAL = {("type", "file"), ("type", "link"), ("mode", "0644"), ("owner", 0), ("group", 0)}


def describe_path(step: Step, contents: Contents, *, public: bool) -> Description:
    old, new = step.found, step.target
    action = "create" if old["type"] == "absent" else "update"
    if new["type"] == "absent":
        return Description("delete", [("link", old["link"], None)] if "link" in old else [])
    description = Description(action)
    for name in ("type", "link", "mode", "owner", "group"):
        was = None if action == "create" else old.get(name)
        plain = action == "create" and (name, new.get(name)) in _USUAL
        if name in new and was != new[name] and not plain and new[name] != -1:
            description.fields.append((name, was, new[name]))
    if step.undo and old.get("xattrs") != new.get("xattrs"):
        names = (", ".join(state.get("xattrs", ())) or None for state in (old, new))
        description.fields.append(("xattrs", next(names), next(names)))
    if new["type"] == "file" and old.get("content") != new["content"]:
        if not public:
            description.diff = ["(content not shown: it is secret, or others cannot read it)"]
        elif diff := _diff(step.id, old, new, contents):
            description.diff = diff
        else:
            was = f"{old['size']:,} bytes" if "size" in old else None
            description.fields.append(("content", was, f"{new['size']:,} bytes"))
    return description


def _diff(path: str, old: State, new: State, contents: Contents) -> list[str]:
    if max(old.get("size", 0), new["size"]) > DIFF_BYTES:
        return []
    try:
        before = b"".join(file_chunks(path)) if old["type"] == "file" else b""
        after = contents.read(new["content"])
    except EXPECTED:
        return []
    if b"\0" in before + after:
        return []
    old_lines, new_lines = (_lines(data) for data in (before, after))
    if before:
        from difflib import unified_diff

        lines = list(islice(unified_diff(old_lines, new_lines, n=2, lineterm=""), 2, None))
    else:
        lines = [f"+{line}" for line in new_lines]
    if len(lines) > DIFF_LINES:
        lines[DIFF_LINES:] = [f"({len(lines) - DIFF_LINES} more lines)"]
    return lines


def _lines(data: bytes) -> list[str]:
    *lines, unended = decode(data).split("\n")
    return [*lines, f"{unended} (no newline at the end)"] if unended else lines
