"""Cases that the histories do not judge, because the engine is known to fall short in them.

Whoever mends one deletes its function and its use, and the histories then hold the engine to it.
"""

from tests.histories.memory_host import CAUSE, CONFIGURATION, EFFECTS, FILES


def unlogged_rollback(move, host):
    """With a log that cannot grow, a rollback puts back what the apply undid, and no record."""
    full = move.fault and move.fault.what == "full disk"
    return full and move.action != "reset" and set(host.unrecorded.values()) == {"release"}


def rollback_fails_at_a_cause(move, report):
    """The effects and watchers of the failed write are given up, so a retry does not find them."""
    failed = {leftover["id"] for leftover in (report or {}).get("leftovers", ())}
    return move.action == "rollback" and failed & {CAUSE, CONFIGURATION}


def retry_for_another_name(model, move):
    """A second try passes over an unfinished write of what only other names now want."""
    if not move.name:
        return False
    new = model.apply(move.name, move.spec or {})
    if model.wanted(CAUSE) != new.wanted(CAUSE) and any(
        new.wanted(effect) and effect not in (move.spec or ()) for effect in EFFECTS
    ):
        return True
    dropped = (file for file in FILES if file not in (move.spec or ()))
    return any(new.wanted(file) not in ({}, model.wanted(file)) for file in dropped)


def guarded_rollback_to_drift(model, move, edits):
    """The guard does not take back the rollback of an apply that only mended drift."""
    if move.action != "rollback":
        return False
    if not model:
        return any(edits.values())
    return any(model.before_apply.left.get(file) == model.files[file] for file in model.written)


def drops_an_effect(model, move):
    """After a reboot, the rollback of this apply wants the effect again but does not write it."""
    if move.action != "apply":
        return False
    new = model.apply(move.name, move.spec)
    return new.wanted(CAUSE) and any(model.wanted(e) and not new.wanted(e) for e in EFFECTS)


def finished_by_boot(move, outcome, boot, host):
    """A killed apply that the boot unit finishes never ends, so is rolled back with the next."""
    return move.action == "apply" and outcome == "unchanged" and boot != host.boot


def repeated_reset_of_a_name(move):
    """If all that the first try left is the boot unit, the second finds nothing to do."""
    return move.action == "reset" and bool(move.name)


def watcher_leaves_with_anothers_file(service, old, new):
    """A service that we never wrote is forgotten with no restart, although its file is undone."""
    together = any(service in spec and CONFIGURATION in spec for spec in old.specs.values())
    return not (new.wanted(service) or together)
