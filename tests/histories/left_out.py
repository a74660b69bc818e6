"""Cases that the histories do not judge, because the engine is known to fall short in them.

Whoever mends one deletes its function and its use, and the histories then hold the engine to it.
"""

from tests.histories.memory_host import CAUSE, CONFIGURATION, EFFECTS


def retry_for_another_name(model, move):
    """A second try passes over an effect that only other names want, and that the first changed."""
    if not move.name:
        return False
    new = model.apply(move.name, move.spec or {})
    return model.wanted(CAUSE) != new.wanted(CAUSE) and any(
        new.wanted(effect) and effect not in (move.spec or ()) for effect in EFFECTS
    )


def drops_an_effect(model, move):
    """After a reboot, the rollback of this apply wants the effect again but does not write it."""
    if move.action != "apply":
        return False
    new = model.apply(move.name, move.spec)
    return new.wanted(CAUSE) and any(model.wanted(e) and not new.wanted(e) for e in EFFECTS)


def watcher_leaves_with_anothers_file(service, old, new):
    """A service that we never wrote is forgotten with no restart, although its file is undone."""
    together = any(service in spec and CONFIGURATION in spec for spec in old.specs.values())
    return not (new.wanted(service) or together)
