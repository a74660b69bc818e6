"""Runs the checks of the host as a whole, beyond what each kind reviews of its own resources."""

import os
from collections.abc import Iterable, Iterator

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.model import EXPECTED, Key, Report
from hostundo.undo.model.checks import Check, Finding, reboot_needed, unknown
from hostundo.undo.model.protocols import Checks
from hostundo.undo.model.reports import problem

_REBOOT_REQUIRED = "/run/reboot-required"


def findings(context: PlanContext, checks: Iterable[Check]) -> Iterator[Finding]:
    """What these checks and the kinds' own find. A check that cannot read the host says so."""
    kinds = context.offering(Checks, context.steps)
    for check in dict.fromkeys([*checks, *(check for kind in kinds for check in kind.checks())]):
        try:
            yield from check.look(context)
        except EXPECTED as error:
            yield unknown(check.severity, Key("preflight", check.subject), error)
    if os.path.exists(_REBOOT_REQUIRED):
        yield reboot_needed(Key("path", _REBOOT_REQUIRED), "an update has asked for one")


def add_to(report: Report, found: Iterable[Finding]) -> None:
    for severity, about, code, message, fix in found:
        report[severity].append(problem(about, message, code, fix))
