"""Differences as lines for people: grouped by kind, old -> new, new trees folded."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hostundo.undo.model import Difference
from hostundo.undo.snapshot.compare import TREES, changed_fields
from hostundo.undo.system.folders import lineage

Line = tuple[str, str]
SHOWN_RULES = 40
SHOWN_KEYS = 3
SUMMARY_FIELDS = ("type", "kind", "source", "version", "count")


def lines(differences: list[Difference], *, whole: bool = False) -> list[Line]:
    """Each line as (symbol, text). The symbol is +, -, ~, ? for unknown, or empty for a heading.

    With `whole`, nothing is folded, and each line names its cause.
    """
    kinds: dict[str, list[Difference]] = {}
    for difference in differences:
        kinds.setdefault(difference["kind"], []).append(difference)
    shown = []
    for kind, group in kinds.items():
        shown.append(("", kind))
        for difference, below in ((found, 0) for found in group) if whole else _folded(kind, group):
            (mark, text), *details = _describe(difference)
            if below:
                text += f", and {below:,} more below it"
            cause = difference.get("cause")
            if difference.get("package"):
                text += f" [package {difference['package']}]"
            elif whole and kind != "package" and cause and cause["names"]:
                text += f" [{cause['kind']} {', '.join(cause['names'])}]"
            if not whole and (more := len(details) - SHOWN_RULES) > 0:
                details[SHOWN_RULES:] = [("~", f"    and {more:,} more lines")]
            shown += [(mark, text), *details]
    return shown


def symbol(difference: Difference) -> str:
    if "unknown" in difference:
        return "?"
    return "+" if difference["before"] is None else "-" if difference["after"] is None else "~"


def _folded(kind: str, group: list[Difference]) -> Iterator[tuple[Difference, int]]:
    """Each difference to show, with the number of others that it stands for."""
    marks = {found["id"]: (symbol(found), found.get("package")) for found in group}
    whole = {key: mark for key, mark in marks.items() if mark[0] in "+-"}
    tops: dict[str, str] = {}
    if kind in TREES:
        for key, mark in whole.items():
            tops[key] = [above for above in lineage(key) if whole.get(above) == mark][-1]
    elif kind == "sysctl":
        # A module brings or takes a whole folder of keys.
        folders: dict[tuple[str, str], list[str]] = {}
        for key, mark in whole.items():
            folders.setdefault((key.rpartition(".")[0], mark[0]), []).append(key)
        for (folder, _), keys in folders.items():
            if len(keys) > SHOWN_KEYS:
                tops.update(dict.fromkeys(keys, folder))
    counts = Counter(tops.values())
    for found in group:
        top = tops.get(found["id"]) or found["id"]
        if top == found["id"]:
            yield found, max(counts[top] - 1, 0)
        elif kind == "sysctl" and top in counts:
            folded: Difference = {**found, "id": f"{top}.* ({counts.pop(top):,} keys)"}
            folded["after" if found["before"] is None else "before"] = {}
            yield folded, 0


def _describe(difference: Difference) -> list[Line]:
    mark, name = symbol(difference), difference["id"]
    old, new = difference["before"], difference["after"]
    if mark == "?":
        subject = "" if name == "*" else f"{name}: "
        return [(mark, f"{subject}could not be listed: {difference['unknown']}")]
    if isinstance(old, str) or isinstance(new, str):
        values = " -> ".join(value or '""' for value in (old, new) if value is not None)
        return [(mark, f"{name}: {values}")]
    rules = _rule_lines(old or {}, new or {})
    if mark != "~":
        value = old or new or {}
        summary = ", ".join(_field(key, value[key]) for key in SUMMARY_FIELDS if key in value)
        if "target" in value:
            summary = f"link to {value['target']}"
        return [(mark, f"{name} ({summary})" if summary else name), *rules]
    old, new = _with_count(old, new), _with_count(new, old)
    fields = [field for field in changed_fields(old, new) if field != "lines"]
    if "type" in fields and difference["kind"] == "path":
        fields = ["type"]
    changes = ", ".join(_change(field, old.get(field), new.get(field)) for field in fields)
    return [(mark, f"{name}: {changes}" if changes else name), *rules]


def _with_count(value: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Against a folded listing, only the number of lines can be shown."""
    against_folded = "lines" in value and "count" in other
    return {**value, "count": len(value["lines"])} if against_folded else value


def _change(field: str, old: Any, new: Any) -> str:
    if field == "sha256":
        return "content changed"
    return f"{field} {_value(field, old)} -> {_value(field, new)}"


def _field(field: str, value: Any) -> str:
    return f"{_value(field, value)} entries" if field == "count" else _value(field, value)


def _value(field: str, value: Any) -> str:
    if value is None or value == "":
        return "none"
    if field == "mtime":
        seconds, nanoseconds = divmod(min(max(value, -(2**63)), 2**63), 10**9)
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{nanoseconds:09}"[:4]
    return value if isinstance(value, str) else json.dumps(value)


def _rule_lines(old: dict[str, Any], new: dict[str, Any]) -> list[Line]:
    if "count" in old or "count" in new or not ("lines" in old or "lines" in new):
        return []
    from difflib import SequenceMatcher

    before, after = old.get("lines", []), new.get("lines", [])
    shown = []
    edits = SequenceMatcher(None, before, after).get_opcodes()
    for action, start, end, new_start, new_end in edits:
        if action != "equal":
            shown += [("-", f"    {line}") for line in before[start:end]]
            shown += [("+", f"    {line}") for line in after[new_start:new_end]]
    return shown
