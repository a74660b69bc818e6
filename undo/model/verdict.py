"""Joins the report of a run to that of what followed it: its rollback, or its conclusion."""

from __future__ import annotations

from hostundo.undo.model.reports import Report, failure

# These tell how the host stands, and not what happened to it, so the later run has the last word.
_PRESENT = ("leftovers", "notes")
_UNTRUE_ONCE_TAKEN_BACK = ("differences", "packages", "forgotten", "giving_up")


def joined(report: Report, later: Report) -> Report:
    whole = {**report, **later}
    for name in report.keys() & later.keys() - set(_PRESENT):
        both = isinstance(report[name], list) and isinstance(later[name], list)
        whole[name] = report[name] + later[name] if both else later[name] or report[name]
    return whole


def taken_back(report: Report, undone: Report, error: Exception) -> Report:
    """`undone` may have an `account` of what was put back, and be only `partly` that."""
    undone = {"leftovers": [], **undone}
    account, partly = undone.pop("account", ""), undone.pop("partly", False)
    if report["action"] != "record":
        report = {name: report[name] for name in report if name not in _UNTRUE_ONCE_TAKEN_BACK}
    elif any(report.get(name) for name in ("not_undoable", "differences", "packages")):
        account = f"What was recorded is rolled back, and the rest stays.\n{account}".strip()
        partly = True
    failed = failure(error, "failed" if partly or undone["leftovers"] else "rolled-back")
    failed["error"]["message"] += f"\n{account}" if account else ""
    return {**joined(report, undone), **failed}


def concluded(report: Report, conclusion: Report) -> Report:
    """A confirmed run, with what came of tidying up after it."""
    whole = {**report, "guard": "confirmed"}
    for name in ("rescued", "leftovers", "warnings", "notes"):
        if conclusion.get(name):
            whole[name] = [*report.get(name, ()), *conclusion[name]]
    failed = conclusion.get("leftovers") and report["outcome"] in ("done", "unchanged")
    return {**whole, "outcome": "leftovers"} if failed else whole
