"""The `sysctl` section."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import matching
from hostundo.undo.model import Change


def _text(value: object) -> str:
    if isinstance(value, bool):
        raise ValueError(f"the kernel takes numbers: write {int(value)}")
    if isinstance(value, list) and all(type(item) is int for item in value):
        value = " ".join(map(str, value))
    if not isinstance(value, str | int):
        raise ValueError("expected a whole number or text")
    if not str(value).replace("\t", " ").isprintable():
        raise ValueError("it must be one line, with no control characters")
    return " ".join(str(value).split())


Key = Annotated[
    str, matching(r"(?a)[a-z]\w*([./][\w@:+-]+)+", "a sysctl key, such as net.ipv4.ip_forward")
]
Value = Annotated[
    str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "integer", "array"]})
]


@section("sysctl", dict[Key, Value], whole_entries=True)
def expand(values: Mapping[str, str], expansion: Expansion) -> Iterator[Change]:
    """Kernel settings, set now and at every boot."""
    for key, value in values.items():
        yield Change("sysctl", key, {"value": value})


@host_operation
def sysctl(values: Mapping[str, str | int], owner: str = OWNER) -> Commands:
    """Set kernel settings: `sysctl(values={"net.ipv4.ip_forward": 1})`."""
    yield from add({"sysctl": values}, owner)
