"""A module for each request. `ACTIONS` gives each one's function, as "module:name"."""

from hostundo.undo.model.requests import Action

ACTIONS: dict[Action, str] = {
    "apply": "apply:apply",
    "boot": "boot:boot",
    "check": "check:check",
    "confirm": "guard:confirm",
    "cleanup": "cleanup:cleanup",
    "diff": "snapshot:diff",
    "facts": "facts:facts",
    "guard": "guard:fire",
    "log": "status:log",
    "record": "record:record",
    "reset": "reset:reset",
    "rollback": "rollback:rollback",
    "snapshot": "snapshot:snapshot",
    "status": "status:status",
    "verdict": "guard:verdict",
    "warm-up": "warm_up:warm_up",
}
