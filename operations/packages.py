"""The `packages` section."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import matching
from hostundo.undo.model import Change

# To apt, a name that ends in - asks for a removal.
PackageName = Annotated[
    str,
    matching(
        r"(?a)[A-Za-z0-9][\w.+-]{0,200}(?<!-)(:[a-z0-9]+)?",
        "a package name, such as conntrack, with no version or path",
    ),
]


@section("packages", list[PackageName])
def expand(names: Sequence[str], expansion: Expansion) -> Iterator[Change]:
    """Packages to install, by apt, dnf or tdnf. No service is started, and undo leaves them."""
    for name in names:
        yield Change("package", name, {"installed": True})


@host_operation
def packages(names: Sequence[str], owner: str = OWNER) -> Commands:
    """Install packages: `packages(names=["conntrack"])`."""
    yield from add({"packages": names}, owner)
