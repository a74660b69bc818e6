"""Plays a history on a host in memory, and holds each move to the promises and to the model.

The promises hold whatever has happened. The model follows a fault only if the next move is a
documented way out of it. Otherwise it rests until a reset has given back the whole host.
"""

from typing import NamedTuple

from tests.histories.memory_host import (
    BOOT_UNIT,
    CONFIGURATION,
    FILES,
    KINDS,
    SERVICES,
    MemoryHost,
    untouched,
)
from tests.histories.model import Model
from tests.histories.moves import Move

SUCCESS = ("done", "unchanged")


class Broken(AssertionError):
    """Its arguments are the promise, and what was seen instead."""


class Unfinished(NamedTuple):
    move: Move
    number: int
    boot: int
    configuration: dict  # the watched file before it


def require(holds, promise, *seen):
    if not holds:
        raise Broken(promise, *seen)


def play(moves):
    """Every history ends with a reset."""
    judge = Judge()
    for move in [*moves, Move("reset")]:
        judge.play(move)
    return judge


def check(moves):
    """Like `play`, but a failure shows a shorter history that breaks the same promise."""
    try:
        return play(moves)
    except Broken as error:
        broken = error.args
    while shorter := next((m for m in _shorter(moves) if _same(_broken_by(m), broken)), None):
        moves = shorter
    listed = "".join(f"    {move},\n" for move in moves)
    raise AssertionError(f"{_broken_by(moves)}\nplay([\n{listed}])")


def _broken_by(moves):
    try:
        play(moves)
    except Broken as broken:
        return broken.args
    return None


def _same(one, other):
    return one and one[0] == other[0]


def _shorter(moves):
    for index, move in enumerate(moves):
        before, after = moves[:index], moves[index + 1 :]
        yield before + after
        simpler = [move._replace(fault=None), move._replace(guard=None)]
        for name in move.spec or ():
            simpler.append(move._replace(spec={k: v for k, v in move.spec.items() if k != name}))
        yield from ([*before, other, *after] for other in simpler if other != move)


class Judge:
    def __init__(self):
        self.host, self.model = MemoryHost(), Model()
        self.number = 0
        self.unfinished = None
        self.edits = {name: [] for name in FILES}  # the admin's versions
        self.precious = {}  # the text of each file's last edit
        self.stale = set()  # services that watch a file that we changed after they loaded it
        self.troubled = False  # whether a write may be half done
        self.faults = self.comparisons = 0  # how many struck, and how often the model was asked

    def play(self, move):
        self.number += 1
        if move.action == "edit":
            self._edit(move.name)
        elif move.action == "reboot":
            self._reboot()
        else:
            self._run(move)
        require(not self.host.unrecorded, "recorded first", self.host.unrecorded)
        if self.model and not self.unfinished:
            self._compare()

    def _compare(self):
        self.comparisons += 1
        found = self.host.resources
        expected = self.model.expected(self.host.boot)
        wrong = {name: (found[name], s) for name, s in expected.items() if found[name] != s}
        require(not wrong, "the host is as the model has it", wrong)
        needed = self.model.needs_boot_unit()
        right = (BOOT_UNIT in found) == needed
        require(right, "the boot unit is there just while it is needed")

    def _edit(self, file):
        state = {"text": f"edit {self.number}.", "mode": "600" if self.number % 2 else "644"}
        self.host.resources[file] = state
        self.edits[file].append(state)
        # The engine cannot tell an edit from half of its own write. That is for the kind.
        self.precious[file] = None if self.troubled else state["text"]
        if file == CONFIGURATION:
            self.stale.clear()
        self.model = None if self.unfinished else self.model and self.model.edit(file, state)

    def _reboot(self):
        self.host.power_on()
        self.stale.clear()
        if BOOT_UNIT in self.host.resources:
            report = self.host.request("boot")
            require(self.troubled or report["outcome"] in SUCCESS, "a boot succeeds", report)

    def _request(self, move, **more):
        details = {"name": move.name, "about": {"move": self.number}, **more}
        if move.action == "apply":
            details["changes"] = [(KINDS[name], name, want) for name, want in move.spec.items()]
        return self.host.request(move.action, **details)

    def _run(self, move):
        host, before, boot = self.host, dict(self.host.resources), self.host.boot
        if self.number % 4 == 0:
            disk = host.disk.listing()
            self._request(move, dry=True)
            require(host.disk.listing() == disk and not host.writes, "looking leaves no trace")
        token = {"token": f"token{self.number}"} if move.guard else {}
        report = self._request(move, fault=move.fault, **token)
        struck, outcome = host.struck, report["outcome"] if report else "killed"
        self.faults += struck
        if struck and move.fault.what == "power cut":
            host.disk.cut_power()
            self.troubled = True
            self._reboot()
        undone = move.guard and self._end_guard(move, report)
        calm = not (struck or self.troubled)
        if not struck:
            require(outcome in (*SUCCESS, "blocked"), "only a fault fails a run", report)
        if outcome == "blocked" or (outcome == "rolled-back" and not self.troubled):
            require(host.resources == before, "all or nothing", outcome, before, host.resources)
        if undone and calm and move.guard != "reboot":
            require(host.resources == before, "the guard takes it back", before, host.resources)
        if outcome in SUCCESS and not undone and move.action == "apply":
            self._require_applied(move)
        self._follow(move, report, struck, undone, boot, before[CONFIGURATION])
        if outcome in SUCCESS and not undone and move[:2] == ("reset", None):
            self._require_given_back()

    def _end_guard(self, move, report):
        """Whether the guard took the run back."""
        armed = report and report.get("guard") == "armed"
        if armed and move.guard == "confirm":
            confirmed = self.host.request("confirm")
            require(confirmed["outcome"] == "done", "a run can be confirmed", confirmed)
            return False
        if armed and move.guard == "reboot":
            self._reboot()
        fired = self.host.request("guard")
        require(fired["outcome"] in SUCCESS, "the guard succeeds", fired)
        require("run" in fired or not armed, "the guard takes it back", fired)
        return "run" in fired

    def _require_applied(self, move):
        for name, wanted in move.spec.items():
            found = self.host.read(name)
            agrees = all(wanted.get(field, value) == value for field, value in found.items())
            require(agrees, "success is true", name, found)
        again = self._request(move)
        idle = again["outcome"] == "unchanged" and not self.host.writes
        require(idle, "a second apply changes nothing", again["outcome"], self.host.writes)

    def _require_given_back(self):
        host, stock = self.host, untouched(self.host.boot)
        for name, found in host.resources.items():
            theirs = [stock.get(name), *self.edits.get(name, ())]
            require(found in theirs, "a reset gives back the host", name, found)
        require(not host.traces(), "a reset leaves nothing of hostundo", host.traces())
        for file, text in self.precious.items():
            kept = not text or text == host.read(file)["text"] or text in host.rescued()
            require(kept, "nobody's data is lost", file, text)
        self.model, self.unfinished, self.troubled = Model(), None, False
        self.model.files = {file: host.read(file) for file in FILES}
        self.stale.clear()

    def _follow(self, move, report, struck, undone, boot, configuration):
        """Move the model on, as far as it can know what the move came to."""
        outcome = report["outcome"] if report else "killed"
        old, unfinished, self.unfinished = self.model, self.unfinished, None
        whole = outcome in (*SUCCESS, "blocked", "rolled-back")
        full = struck and move.fault.what == "full disk"
        self.troubled |= full or not (whole or undone)
        plain = move._replace(fault=None, guard=None)
        self.model = None
        if not old or full or (unfinished and (undone or outcome not in SUCCESS)):
            return
        if unfinished:
            cut_short, number, boot, configuration = unfinished
            if cut_short.action == "apply" and report.get("of", {}).get("move") == number:
                self.model = old.without_rollback()
            elif plain == cut_short:
                self.model = _after(old, move, outcome, repeated=True)
        elif undone:
            self.model = old if move.action == "rollback" else old.without_rollback()
        elif outcome == "rolled-back":
            self.model = old.without_rollback()
        elif whole:
            conflict = move.action == "apply" and old.conflicts(move.name, move.spec)
            require((outcome == "blocked") == conflict, "only a conflict blocks", report)
            self.model = old if conflict else _after(old, move, outcome, repeated=False)
        elif not move.guard:
            self.model, self.unfinished = old, Unfinished(plain, self.number, boot, configuration)
            return
        if self.model:
            self._require_restarts(move, outcome in SUCCESS and not undone, old, configuration)

    def _require_restarts(self, move, stands, old, configuration):
        """An apply restarts its own name's services. An undo restarts whichever watch the file."""
        now = self.host.read(CONFIGURATION)
        for name in SERVICES:
            watching = old.wanted(name) or self.model.wanted(name)
            if now != configuration and watching:
                self.stale.add(name)
            if self.host.loaded[name] == now or not self.host.read(name)["running"]:
                self.stale.discard(name)
            file_undone = now != configuration and not self.model.wanted(CONFIGURATION)
            if file_undone or (stands and name in (move.spec or ())):
                require(name not in self.stale, "a service follows its file", name)
            if not self.model.wanted(name):
                self.stale.discard(name)


def _after(model, move, outcome, repeated):
    if move.action == "rollback":
        return model.rollback()
    if move.action == "reset":
        idle = move.name and not model.specs.get(move.name)
        return model if idle else model.reset(move.name)
    new = model.apply(move.name, move.spec)
    if outcome == "done" or new.written or move.spec != model.specs.get(move.name, {}):
        return new
    # It found nothing to do. If it repeats a killed one, that may have been a restart.
    return None if repeated else new.keeping_rollback_of(model)
