"""The cases that put each built-in kind through the contract."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from hostundo.deploy.testing import contract

RESCUED = contract.Case.ignore
holds, keep_contract = contract.holds, contract.keep_contract


@dataclass(frozen=True)
class Case(contract.Case):
    teardown: str = "true"  # undoes `setup`, where the host is shared
    fixture: str = "lived_in"
    keep: Callable | None = None  # the contract, for a kind that no spec can want


def all_cases() -> list[Case]:
    files = sorted((Path(__file__).parent.parent / "contract").glob("*_cases.py"))
    return [case for file in files for case in import_module(f"tests.contract.{file.stem}").CASES]
