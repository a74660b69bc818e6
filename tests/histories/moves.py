"""What a history is made of, and how a seed becomes one."""

from random import Random
from typing import NamedTuple

from tests.histories.memory_host import FILES, KINDS, SERVICES, SETTINGS, WATCHED, Fault


class Move(NamedTuple):
    """`action` is apply, rollback, reset, reboot, or edit: an admin rewrites the file `name`."""

    action: str
    name: str | None = None
    spec: dict | None = None
    fault: Fault | None = None
    guard: str | None = None  # what follows a guarded run: `confirm`, `fire`, or `reboot` and fire

    def __repr__(self):
        given = (f"{field}={value!r}" for field, value in self._asdict().items() if value)
        return f"Move({', '.join(given)})"


# Histories about few resources bring them together more often.
THEMES = (FILES[:1], FILES, SETTINGS[:3], SETTINGS, (*FILES[1:], *SERVICES), tuple(KINDS))
ACTIONS = {"apply": 10, "rollback": 3, "reset": 2, "edit": 2, "reboot": 2}
FAULTS = {
    "kills": ("kill", "kill", "power cut"),
    "failed writes": ("refused write", "ignored write"),
    "full disks": ("full disk",),
}
MOST_CHANGES = {"log": 20, "resource": 3, "disk": 50}


def history(seed, faults=(), guarded=False, recovers=True):
    """With `recovers`, what follows a fault is one of the ways out in docs/recovery.md."""
    random = Random(seed)
    theme, moves = random.choice(THEMES), []
    for number in range(random.randint(3, 7)):
        move = _move(random, theme, "apply" if number == 0 else None)
        if guarded and move.action not in ("edit", "reboot") and random.random() < 0.5:
            move = move._replace(guard=random.choice(["confirm", "fire", "fire", "reboot"]))
        if faults and move.action not in ("edit", "reboot") and random.random() < 0.4:
            moves.append(move._replace(fault=_fault(random, faults)))
            if recovers and not move.guard:
                moves.append(random.choice([move, *ways_out(move)]))
        else:
            moves.append(move)
    return moves


def ways_out(move):
    return [move, Move("reset"), *([Move("rollback")] if move.action == "apply" else [])]


def _move(random, theme, action):
    action = action or random.choices(list(ACTIONS), list(ACTIONS.values()))[0]
    if action == "apply":
        chosen = [name for name in theme if random.random() < (0.8 if len(theme) == 1 else 0.5)]
        return Move(action, random.choice("aab"), {name: _wanted(random, name) for name in chosen})
    if action == "edit":
        return Move(action, random.choice([name for name in theme if name in FILES] or FILES))
    return Move(action, random.choice([None, "a", "b"]) if action == "reset" else None)


def _wanted(random, name):
    if name in FILES:
        text, mode = random.choice(["stock", "one", "one", "two"]), random.choice(["644", "600"])
        return random.choice([{"text": text}, {"mode": mode}, {"text": text, "mode": mode}])
    if name in SETTINGS:
        return {"value": random.choice([0, 1, 2, 2])}
    if name in SERVICES:
        return {"running": random.random() < 0.8, "restart_on": [WATCHED]}
    return {"installed": True}


def _fault(random, faults):
    what = random.choice([what for family in faults for what in FAULTS[family]])
    where = "resource" if what.endswith("write") else random.choice(list(MOST_CHANGES))
    return Fault(what, where, random.randrange(MOST_CHANGES[where]))
