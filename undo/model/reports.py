"""What a host answers: plain data, fit to show, to save and to send as JSON."""

from __future__ import annotations

from typing import Any

from hostundo.undo.model.errors import explain

Report = dict[str, Any]


def failure(error: BaseException, outcome: str = "failed") -> Report:
    code, fix = getattr(error, "code", "failed"), getattr(error, "fix", "")
    return {"outcome": outcome, "error": {"code": code, "message": explain(error), "fix": fix}}
