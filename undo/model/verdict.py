"""Joins the report of a run to that of what followed it: its rollback, or its conclusion."""

from typing import cast

from hostundo.undo.model.reports import Report, failure
from hostundo.undo.model.requests import Json

# These tell how the host stands, and not what happened to it, so the later run has the last word.
_PRESENT = ("leftovers", "notes")
_UNTRUE_ONCE_TAKEN_BACK = ("differences", "packages", "forgotten", "giving_up")


def joined(report: Report, later: Report) -> Report:
    whole: Json = {**report, **later}
    for name in report.keys() & later.keys() - set(_PRESENT):
        old, new = report.get(name), later.get(name)
        whole[name] = old + new if isinstance(old, list) and isinstance(new, list) else new or old
    return cast(Report, whole)


def taken_back(report: Report, undone: Report, error: Exception) -> Report:
    """The report of a run that `error` has ended, given `undone`, the report of its rollback."""
    undone = {"leftovers": [], **undone}
    account, partly = undone.pop("account", ""), undone.pop("partly", False)
    if report["action"] != "record":
        report = cast(Report, {k: v for k, v in report.items() if k not in _UNTRUE_ONCE_TAKEN_BACK})
    elif report.get("not_undoable") or report.get("differences") or report.get("packages"):
        account = f"What was recorded is rolled back, and the rest stays.\n{account}".strip()
        partly = True
    failed = failure(error, "failed" if partly or undone["leftovers"] else "rolled-back")
    failed["error"]["message"] += f"\n{account}" if account else ""
    return {**joined(report, undone), **failed}


def concluded(report: Report, conclusion: Report) -> Report:
    """The report of a confirmed run, with what came of tidying up after it."""
    whole: Json = {**report, "guard": "confirmed"}
    for name in ("rescued", "leftovers", "warnings", "notes"):
        if conclusion.get(name):
            whole[name] = [*whole.get(name, ()), *conclusion[name]]
    if conclusion.get("leftovers") and report["outcome"] in ("done", "unchanged"):
        whole["outcome"] = "leftovers"
    return cast(Report, whole)
