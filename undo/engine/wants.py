"""What each name wants of each resource, and what is derived from that."""

from collections.abc import Iterable, Mapping

from hostundo.undo.engine.context import PlanContext, Wants
from hostundo.undo.model import EXPECTED, Change, Key, State
from hostundo.undo.model.protocols import Derives

DERIVED = "(boot)"  # owns what kinds derive; no spec can have this name


def without(wants: Wants, names: Iterable[str]) -> Wants:
    """What is still wanted once these names are gone. What was derived is derived afresh."""
    gone = {*names, DERIVED}
    kept = {
        key: {name: wanted for name, wanted in by_name.items() if name not in gone}
        for key, by_name in wants.items()
    }
    return {key: by_name for key, by_name in kept.items() if by_name}


def merged(wants: Mapping[str, State]) -> State:
    return {field: value for wanted in wants.values() for field, value in wanted.items()}


def derive(context: PlanContext, wants: Wants) -> dict[Key, State]:
    """What makes these wants hold after a reboot."""
    derived, incomplete = _ask_kinds(context, wants)
    if incomplete:
        # A kind that cannot be asked keeps what it derived, which is whatever no other kind did.
        explained, _ = _ask_kinds(context, without(context.host.ledger.wants, ()))
        for_boot = _identified(context, context.host.registry.boot_changes(context))
        for key, entry in context.entries.items():
            if DERIVED in entry.wants and (key in for_boot or key not in explained):
                derived.setdefault(key, entry.wants[DERIVED])
    return derived


def _ask_kinds(context: PlanContext, wants: Wants) -> tuple[dict[Key, State], bool]:
    """What the kinds derive, and whether any could not be asked."""
    by_kind: dict[str, dict[str, State]] = {}
    for key, by_name in wants.items():
        by_kind.setdefault(key.kind, {})[key.id] = merged(by_name)
    derived: dict[Key, State] = {}
    for name in filter(context.knows, by_kind):
        if isinstance(kind := context.kind(name), Derives):
            try:
                derived.update(_identified(context, kind.derive(by_kind[name])))
            except EXPECTED as error:
                if name not in context.host.registry.plugins:
                    raise
                context.disable(name, error)
    if any(context.knows(key.kind) and context.is_volatile(key) for key in wants):
        derived.update(_identified(context, context.host.registry.boot_changes(context)))
    return derived, not all(map(context.knows, by_kind))


def _identified(context: PlanContext, changes: Iterable[Change]) -> dict[Key, State]:
    return {Key(c.kind, context.kind(c.kind).identify(c.id)): c.wanted for c in changes}
