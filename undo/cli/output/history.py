"""What `status` and `log` show."""

import json
from collections.abc import Iterator

from hostundo.undo.cli.output.terminal import Line, wrapped
from hostundo.undo.model import Report, State, count

_BRIEF = ("type", "link", "mode", "size", "value", "running", "enabled", "content")
_LONGEST_VALUE = 48


def status_lines(report: Report) -> Iterator[Line]:
    names = {name: kinds for name, kinds in report["names"].items() if not name.startswith("(")}
    if not names and not report["damage"] and not report["unfinished"]:
        yield "", "Nothing is applied."
    for name, kinds in names.items():
        listed = ", ".join(count(number, kind) for kind, number in kinds.items())
        yield from wrapped("bold", f"{name}: {listed}", "  ")
    if last := report["last_run"]:
        yield "", f"Last {_run(last)}: {last.get('outcome', 'not ended')}"
    for hook in report["hooks"]:
        yield "", f"Hook of {hook['name']}, on {hook['on']}: {hook['run']}"
    for warning in report.get("warnings", ()):
        yield "~", f"Warning: {warning['message']}; {warning['fix']}"
    if report["unconfirmed"]:
        yield "~", "The last apply rolls itself back soon, unless a fresh login confirms it."
    if rollout := (report["last_apply"] or {}).get("rollout"):
        yield "", f"The last apply was part of the rollout of {rollout}."
    if isinstance(report["unfinished"], list) and report["unfinished"]:
        some = count(len(report["unfinished"]), "resource")
        yield "~", f"A run has not finished with {some}. If none is under way, apply or reset."
    yield from _damage(report)


def log_lines(report: Report) -> Iterator[Line]:
    if not report["records"]:
        yield "", "The log is empty."
    for record in report["records"]:
        what = record.get("type")
        if what == "begin":
            yield "bold", _run(record).replace("run", "Run", 1)
        elif what == "change":
            yield "~", f"  ~ {record['kind']} {record['id']}"
            yield "", f"      was: {_brief(record['before'])}"
            if "left" in record and record["left"] != record["before"]:
                yield "", f"      now: {_brief(record['left'])}"
        elif what in ("keep", "release"):
            held = "held" if what == "keep" else "let go"
            yield "dim", f"    {record['kind']} {record['id']}: {held}"
        elif what:
            yield "", f"  {what}: {record.get('outcome', '')}".rstrip(": ")
    yield from _damage(report)


def _run(begin: State) -> str:
    name = f" of {begin['name']}" if begin.get("name") else ""
    return f"run {begin['run']}, {begin['action']}{name}, {begin['time']}"


def _brief(state: State) -> str:
    shown = {name: state[name] for name in _BRIEF if name in state} or state
    if isinstance(shown.get("content"), str):
        shown["content"] = shown["content"][:12]
    return " ".join(f"{name}={_cut(json.dumps(value))}" for name, value in shown.items())


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _damage(report: Report) -> Iterator[Line]:
    for damage in report["damage"]:
        yield "bad", f"The log cannot be trusted: {damage}. Reset undoes what it can."
