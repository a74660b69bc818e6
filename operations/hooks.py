"""The `hooks` section."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from hostundo.operations.base.discretion import quoted
from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.values import AbsolutePath, Model, optional
from hostundo.undo.kinds.hook.hooks import EVENTS, KIND, PREFLIGHT, events_of
from hostundo.undo.model import Change


def _event(pattern: str) -> str:
    if events_of(pattern):
        return pattern
    known = [*EVENTS, PREFLIGHT]
    close = get_close_matches(pattern, known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
    stars = " (a * stands for one whole segment of three, as in node.*.before)"
    raise ValueError(f"{quoted(pattern)} is not an event{stars if '*' in pattern else ''}; {hint}")


class Hook(Model):
    on: Annotated[str, AfterValidator(_event)] = Field(
        description="`preflight`, or one of host.prepare, node.stop, node.wipe and host.reset "
        "followed by .before or .after. A `*` stands for a whole segment."
    )
    run: AbsolutePath = Field(description="An executable on the host that only root can change.")
    timeout: int = optional("Seconds before it is killed.", default=60, gt=0, le=86400)
    required: bool | None = optional(
        "Whether its failure stops the run. By default it stops a prepare, "
        "and never a cleanup or reset."
    )


@section("hooks", list[Hook])
def expand(listed: Sequence[Hook], expansion: Expansion) -> Iterator[Change]:
    """Programs to run on the host before and after a prepare, cleanup or reset, in this order."""
    # Counted by event, so that adding a hook changes none for other events.
    last_order: dict[str, int] = {}
    for hook in {(hook.on, hook.run): hook for hook in listed}.values():
        events = events_of(hook.on)
        order = 1 + max(last_order.get(event, 0) for event in events)
        last_order.update(dict.fromkeys(events, order))
        wanted = {"timeout": hook.timeout, "required": hook.required, "order": order}
        yield Change(KIND, f"{hook.on} {hook.run}", wanted)


@host_operation
def hooks(hooks: Sequence[Mapping[str, Any]], owner: str = OWNER) -> Commands:
    """Add hooks: `hooks(hooks=[{"on": "node.stop.before", "run": "/usr/local/bin/drain"}])`."""
    yield from add({"hooks": hooks}, owner)
