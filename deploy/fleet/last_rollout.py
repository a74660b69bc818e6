"""Finds the hosts that `rollback -i` takes back, so that it never reaches into an older rollout."""

from hostundo.facts.transport.rollout import remembered
from hostundo.undo.cli.target import Reports
from hostundo.undo.model import Report


def outside_rollout(statuses: Reports, rollout: str | None) -> Reports:
    """A final report for each host that is to be left alone. `rollout` is the last unless given."""
    if rollout is None:
        known = [_rollout(status) or status.get("last_rollout") for status in statuses.values()]
        rollout = max(filter(None, [*known, *map(remembered, statuses)]), default="")
    left: Reports = {}
    for name, status in statuses.items():
        own = _rollout(status)
        if "error" in status:
            left[name] = {**status, "action": "rollback"}
        elif not own:
            left[name] = {"action": "rollback", "outcome": "unchanged", "steps": []}
        elif own != rollout:
            message = (
                f"Left alone: its last apply is not part of the rollout of {rollout}.\n"
                f"To take that apply back, add: --rollout {own}"
            )
            left[name] = {"action": "rollback", "outcome": "unchanged", "skipped": message}
    return left


def _rollout(status: Report) -> str:
    """The rollout of the host's last apply. An apply made on the host is a rollout by itself."""
    last = status.get("last_apply") or {}
    return str(last.get("rollout") or last.get("time", ""))
