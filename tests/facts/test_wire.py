"""What the controller makes of a command that gave no report."""

import pytest

from hostundo.facts.transport import wire

WARNING = "sudo: unable to resolve host node1: Name or service not known"


@pytest.mark.parametrize(
    ("output", "errors", "outcome"),
    [
        ("", f"{WARNING}\nsudo: a password is required", "failed"),
        ("hostundo-started\n", WARNING, "unknown"),
        ("", "", "unknown"),
    ],
)
def test_only_an_engine_that_never_started_was_refused_by_sudo(output, errors, outcome):
    assert wire.read_report({"action": "reset"}, output, errors)["outcome"] == outcome
