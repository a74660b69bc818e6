"""The engine leaves all that is particular to a kind to that kind."""

import re
from pathlib import Path

import pytest

from hostundo import undo

ENGINE = (
    "baseline", "host", "kind", "ledger", "log", "plan", "preflight", "report", "requests", "run",
    "actions/apply", "actions/check", "actions/reset", "actions/rollback", "actions/status",
)  # fmt: skip
NAMING = r"""\.kind (?:==|!=|in) [("]|\.kind\("|\.wanted\("|undo\.(?:node|firewall|network)\b"""


@pytest.mark.parametrize("module", ENGINE)
def test_the_engine_names_no_kind(module):
    source = Path(undo.__file__).parent.joinpath(f"{module}.py").read_text()
    assert re.findall(NAMING, source) == []
