"""Leaves a report in the system journal, since the log goes with a clean reset."""

import syslog

from hostundo.undo.cli.output.folding import JOURNAL
from hostundo.undo.cli.output.report import report_lines
from hostundo.undo.model import Report, printable
from hostundo.undo.model.reports import ShownStep


def write(report: Report) -> None:
    """Long lists are folded, since journald drops the end of a flood, where the summary is."""
    steps: list[ShownStep] = [{**step, "diff": []} for step in report.get("steps", ())]
    # Diffs and a recorded command's output may hold what the journal's readers should not see.
    told: Report = {"action": "reset", **report, "steps": steps, "output": ""}
    syslog.openlog("hostundo")
    for _, text in report_lines(told, screens=JOURNAL):
        if text:
            syslog.syslog(syslog.LOG_NOTICE, printable(text))
