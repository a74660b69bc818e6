"""The `firewall` section."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import Model, matching, optional
from hostundo.undo.kinds.firewall import body
from hostundo.undo.model import Change, HostundoError
from hostundo.undo.snapshot import iptables_twin

_FORM = 'a family (ip, ip6, inet, arp, bridge or netdev) and a table\'s name, such as "inet guard"'


def _not_iptables_table(name: str) -> str:
    if iptables_twin(name):
        raise ValueError(f"{name} is where iptables keeps its rules; use a name of your own")
    return name


def _valid_body(text: str) -> str:
    try:
        body.check(text)
    except HostundoError as error:
        raise ValueError(str(error)) from None
    return text


SingleSpaced = Annotated[str, AfterValidator(lambda name: " ".join(name.split()))]
KeptName = Annotated[SingleSpaced, matching(rf"{body.FAMILY} \S+", _FORM)]
TableName = Annotated[str, matching(body.NAME, _FORM), AfterValidator(_not_iptables_table)]


class Firewall(Model):
    flush: bool = optional(
        "Save and remove every other table, now and at each boot. It opens the host.", default=False
    )
    keep: list[KeptName] = optional(
        'Tables that the flush spares, such as "inet f2b-table".', default=[]
    )
    tables: dict[TableName, Annotated[str, AfterValidator(_valid_body)]] = optional(
        "Tables of our own: what goes between the braces, in nft's syntax.", default={}
    )


@section("firewall", Firewall)
def expand(model: Firewall, expansion: Expansion) -> Iterator[Change]:
    """The flush of the host's firewall, and nftables tables of our own."""
    if model.flush:
        yield Change("flush", "firewall", {"keep": sorted(set(model.keep))})
    for name, text in model.tables.items():
        yield Change("table", name, {"body": text})


@host_operation
def firewall(
    flush: bool = False,
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    owner: str = OWNER,
) -> Commands:
    """Flush the firewall or add tables: `firewall(flush=True, keep=["inet f2b-table"])`."""
    yield from add({"firewall": {"flush": flush, "keep": keep, "tables": tables or {}}}, owner)
