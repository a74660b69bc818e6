"""The `commands` section."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import Model, Name, optional
from hostundo.undo.model import Change, in_units

SIZE_LIMIT = 64 << 10


def _script(value: object) -> object:
    if isinstance(value, bool):  # YAML's reading of the programs true and false
        return str(value).lower()
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("expected shell commands, as text")
    if len(value.encode()) > SIZE_LIMIT:
        raise ValueError(f"it is over {in_units(SIZE_LIMIT)}; ship it under `files`, and run that")
    return value


Script = Annotated[str, BeforeValidator(_script)]


class Command(Model):
    check: Script = Field(
        description="Succeeds when the change is in place. plan runs it, so it must change nothing."
    )
    do: Script = Field(description="Makes the change. It runs only when `check` fails.")
    undo: Script = Field(description="Takes back `do`, even one that stopped halfway.")
    timeout: int = optional("Seconds, for each of the three.", default=300, ge=1, le=86400)


@section("commands", dict[Name, Command])
def expand(entries: Mapping[str, Command], expansion: Expansion) -> Iterator[Change]:
    """Shell commands, for what no other section does. They run in order, by `sh -e`, as root."""
    for name, command in entries.items():
        yield Change("command", name, command.model_dump())


@host_operation
def commands(commands: Mapping[str, Mapping[str, Any]], owner: str = OWNER) -> Commands:
    """Run undoable commands: `commands(commands={"a": {"check": ..., "do": ..., "undo": ...}})`."""
    yield from add({"commands": commands}, owner)
