"""The `modules` section."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import matching
from hostundo.undo.model import Change

ModuleName = Annotated[
    str, matching(r"(?a)\w[\w-]{0,54}", "a module name, such as br_netfilter, with no .ko")
]


@section("modules", list[ModuleName])
def expand(names: Sequence[str], expansion: Expansion) -> Iterator[Change]:
    """Kernel modules, loaded now and at every boot."""
    for name in names:
        yield Change("module", name, {"loaded": True})


@host_operation
def modules(names: Sequence[str], owner: str = OWNER) -> Commands:
    """Load kernel modules: `modules(names=["overlay", "br_netfilter"])`."""
    yield from add({"modules": names}, owner)
