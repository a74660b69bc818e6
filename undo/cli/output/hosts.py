"""The reports of several hosts. Hosts that say the same are shown once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hostundo.undo.cli.output import losses
from hostundo.undo.cli.output.ending import absence, foreign_differences, has_run
from hostundo.undo.cli.output.folding import SCREEN, Room, grouped
from hostundo.undo.cli.output.report import report_lines
from hostundo.undo.cli.output.terminal import WIDTH, Line, paragraphs, wrapped
from hostundo.undo.model import Report, count
from hostundo.undo.model.reports import Outcome
from hostundo.undo.model.requests import UNDOING, Action

# By outcome, in the order of the summary: what it is called there, and its style.
_STATES: dict[Outcome, tuple[str, str]] = {
    "done": ("changed", "good"),
    "planned": ("to change", "~"),
    "unchanged": ("unchanged", ""),
    "different": ("different", "~"),
    "leftovers": ("with leftovers", "bad"),
    "rolled-back": ("rolled back", "bad"),
    "blocked": ("blocked", "bad"),
    "failed": ("failed", "bad"),
    "unreachable": ("unreachable", "bad"),
    "unknown": ("unknown", "bad"),
    "untouched": ("untouched", "~"),
}
_MOST_CHARACTERS = 2 * WIDTH
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)")


def host_lines(
    reports: Mapping[str, Report], *, named: bool, plan_shown: bool, screens: int = SCREEN
) -> Iterator[Line]:
    groups = grouped(reports, lambda name: tuple(_lines(reports[name], plan_shown, screens)))
    largest = max(groups.values(), key=len)
    for position, (lines, names) in enumerate(groups.items()):
        if position:
            yield "", ""
        if named:
            many = f" ({count(len(names), 'host')})" if len(names) > 2 else ""
            yield from wrapped("bold", f"{_listed(names, names is largest)}{many}:", "")
        yield from lines
    if len(reports) > 1:
        yield from _summary_lines(reports, screens)


def by_outcome(reports: Mapping[str, Report]) -> dict[Outcome, list[str]]:
    names: dict[Outcome, list[str]] = {outcome: [] for outcome in _STATES}
    for name, report in reports.items():
        names.setdefault(report["outcome"], []).append(name)
    return {outcome: hosts for outcome, hosts in names.items() if hosts}


def state_of(report: Report) -> str:
    return _state(report["outcome"], report["action"])[0]


def _state(outcome: Outcome, action: Action) -> tuple[str, str]:
    if outcome == "unchanged" and action in ("status", "log", "snapshot"):
        return "answered", ""
    if outcome == "done" and action == "rollback":
        return "rolled back", "good"
    if outcome == "rolled-back" and action in UNDOING:
        return "taken back", "bad"
    return _STATES.get(outcome, (outcome, "bad"))


def _lines(report: Report, plan_shown: bool, screens: int) -> Iterable[Line]:
    if "skipped" in report:
        return [("", line) for line in report["skipped"].split("\n")]
    if report["outcome"] == "untouched":
        return wrapped("~", f"Untouched: {report['error']['message']}.", "  ")
    return report_lines(report, plan_shown=plan_shown, screens=screens)


def _summary_lines(reports: Mapping[str, Report], screens: int) -> Iterator[Line]:
    yield from [("", ""), ("bold", f"Summary of {count(len(reports), 'host')}:")]
    groups = by_outcome(reports)
    largest = max(groups.values(), key=len)
    for outcome, names in groups.items():
        state, style = _state(outcome, reports[names[0]]["action"])
        listed = _listed(names, names is largest)
        yield from wrapped(style, f"{len(names):>5} {state}: {listed}", " " * 8)
    if "untouched" in groups:
        yield "", "Run the command again to carry on."
    # Hosts that have the same to say share a sentence, and none of their names is cut.
    for tell in (
        _remarks,
        losses.left_sentences,
        losses.loss_sentences,
        losses.credential_sentences,
    ):
        hosts: dict[Line, list[str]] = {}
        for name, report in reports.items():
            for sentence in tell(report, Room(screens)):
                hosts.setdefault(sentence, []).append(name)
        for (style, text), names in sorted(hosts.items(), key=lambda told: told[0][0] == "bad"):
            everyone = len(names) == len(reports) > 2
            who = f"All {len(names):,}" if everyone else ", ".join(fold(names))
            yield from paragraphs([(style, f"{who}: {text}")])


def _remarks(report: Report, room: Room) -> Iterator[Line]:
    if absent := absence(report):
        yield "bad", absent
    if report["action"] in UNDOING and foreign_differences(report):
        yield "~", "It has differences that hostundo did not make."
    # An undo's notes are about what it left in place on purpose.
    if has_run(report) and (report["action"] in UNDOING or report["outcome"] == "rolled-back"):
        yield from losses.note_sentences(report, room)


def _listed(names: Sequence[str], is_largest: bool) -> str:
    """Only the largest group is cut short, since it is whatever the others leave."""
    text = ", ".join(fold(names))
    if is_largest and len(text) > _MOST_CHARACTERS and len(names) > 3:
        return f"{', '.join(names[:3])} and {len(names) - 3} more"
    return text


def fold(names: Iterable[str]) -> list[str]:
    """node1, node2, node3 and node7 become node[1-3] and node7."""
    runs: list[tuple[str, list[str], str]] = []
    for before, number, after in sorted(map(_split, names), key=_natural):
        last = runs[-1][1][-1] if runs and (runs[-1][0], runs[-1][2]) == (before, after) else ""
        if last and number == str(int(last) + 1).zfill(len(last)):
            runs[-1][1].append(number)
        else:
            runs.append((before, [number], after))
    folded = []
    for before, numbers, after in runs:
        parts = [f"[{numbers[0]}-{numbers[-1]}]"] if len(numbers) > 2 else numbers
        folded += [f"{before}{part}{after}" for part in parts]
    return folded


def _split(name: str) -> tuple[str, str, str]:
    parts = _NUMBERED.fullmatch(name)
    return (parts[1], parts[2], parts[3]) if parts else (name, "", "")


def _natural(parts: tuple[str, str, str]) -> tuple[str, str, int]:
    return parts[0], parts[2], int(parts[1] or -1)
