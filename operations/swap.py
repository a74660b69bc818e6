"""The `swap` section."""

from collections.abc import Iterator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.undo.model import Change


@section("swap", bool)
def expand(allowed: bool, expansion: Expansion) -> Iterator[Change]:
    """false turns all swap off, now and at every boot. true leaves it as the host has it."""
    if not allowed:
        yield Change("swap", "all", {"areas": []})


@host_operation
def swap(enabled: bool, owner: str = OWNER) -> Commands:
    """Turn swap off: `swap(enabled=False)`."""
    yield from add({"swap": enabled}, owner)
