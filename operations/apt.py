"""The `apt` section."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import Model, matching, optional
from hostundo.operations.edits import line_change
from hostundo.undo.model import Change

DebianPackage = Annotated[str, matching(r"[a-z0-9][a-z0-9+.-]+", "the name of a Debian package")]


class Apt(Model):
    no_unattended_upgrade: list[DebianPackage] = optional(
        "Packages, by exact name, that unattended-upgrades must leave alone.", default=[]
    )
    needrestart: Literal["list", "interactive", "automatic"] | None = optional(
        "What needrestart does about services after an upgrade."
    )


@section("apt", Apt)
def expand(apt: Apt, expansion: Expansion) -> Iterator[Change]:
    """Keeps automatic upgrades from restarting what a node stands on."""
    # One line per package, so that specs add up. The file takes regular expressions.
    for name in apt.no_unattended_upgrade:
        pattern = name.replace("+", "[+]").replace(".", "[.]")
        line = f'Unattended-Upgrade::Package-Blacklist:: "{pattern}$";'
        yield line_change("/etc/apt/apt.conf.d/99-hostundo", line, expansion)
    if apt.needrestart:
        text = f"$nrconf{{restart}} = '{apt.needrestart[0]}';\n"
        yield expansion.file("/etc/needrestart/conf.d/99-hostundo.conf", text)


@host_operation
def apt(
    no_unattended_upgrade: Sequence[str] = (), needrestart: str | None = None, owner: str = OWNER
) -> Commands:
    """Harden upgrades: `apt(no_unattended_upgrade=["systemd"], needrestart="list")`."""
    given = {"no_unattended_upgrade": no_unattended_upgrade, "needrestart": needrestart}
    yield from add({"apt": given}, owner)
