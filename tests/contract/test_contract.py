"""Every kind goes through apply, apply again, drift, undo and undo again, on a real host.

A new kind adds a file of cases beside this one.
"""

import pytest

from hostundo.undo.actions.dispatch import open_host
from tests.support.contract import all_cases, keep_contract

MARKS = {"vm": [pytest.mark.vm], "node_vm": [pytest.mark.vm, pytest.mark.node]}
CASES = [
    pytest.param(case, id=f"{case.kind}-{case.name}", marks=MARKS.get(case.fixture, []))
    for case in all_cases()
]


@pytest.mark.parametrize("case", CASES)
def test_contract(case, request):
    host = request.getfixturevalue(case.fixture)
    try:
        if case.keep:
            host.run(case.setup)
        (case.keep or keep_contract)(case, host)
    finally:
        host.run(f"{case.teardown}\nrm -rf /var/lib/hostundo-rescued")


def test_every_kind_has_a_case():
    assert {case.kind for case in all_cases()} == set(open_host().registry.references)
