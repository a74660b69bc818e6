"""Runs the host's checkers round a run, and blames it only for the faults that it brought."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from zlib import crc32

from hostundo.undo.model import EXPECTED, HostundoError, State
from hostundo.undo.runtime.login import sshd
from hostundo.undo.runtime.login.caller import home
from hostundo.undo.runtime.login.checker import Checker, Verdict
from hostundo.undo.runtime.login.service import UNITS
from hostundo.undo.runtime.login.sudoers import Sudoers
from hostundo.undo.system.programs import encode, find_program
from hostundo.undo.system.systemd import UNIT_FOLDER

_SSHD = sshd.Sshd()
_CHECKERS = (_SSHD, Sudoers(), sshd.StartUp())
_ACCOUNTS = ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")
_GATES = (
    "sudoers",
    "nologin",
    "nsswitch.conf",
    "shells",
    "hosts.allow",
    "hosts.deny",
    "default/ssh",
)
_FIX = "put that right; if it is meant, add --no-guard"


def watched_paths(caller: State) -> list[str]:
    """What a recording must save, to be able to take back a lock-out."""
    keys = [f"{folder}/.ssh"] if (folder := home(caller)) else []
    folders = [sshd.FOLDER, "/etc/pam.d", "/etc/security", "/etc/sudoers.d", *keys]
    accounts = [f"/etc/{name}{backup}" for name in _ACCOUNTS for backup in ("", "-")]
    drop_ins = [f"{UNIT_FOLDER}/{unit}.d" for unit in UNITS]
    files = [*accounts, *drop_ins, *(f"/etc/{name}" for name in _GATES)]
    # A missing file is watched too, since making it may be what shuts the door.
    possible = (path for path in files if os.path.isdir(os.path.dirname(path)))
    return [*(path for path in folders if os.access(path, os.R_OK)), *possible]


def note(caller: State, files: Sequence[str] | None = None) -> State:
    """How things stand before a run, as plain data. `files`, if known, are all that it changes."""
    noted = {}
    for checker in (checker for checker in _CHECKERS if find_program(checker.program)):
        patterns, texts = checker.sources()
        safe = files is not None and not _reaches(files, patterns, list(texts))
        verdict = Verdict([], []) if safe else checker.judge(caller)
        # Only a configuration that is faulty already needs its old lines told from its new ones.
        faulty = texts.items() if verdict.faults else ()
        lines = {path: list(map(_hashed, text.split("\n"))) for path, text in faulty}
        noted[checker.program] = {
            "stamps": _stamps(patterns, texts),
            "lines": lines,
            **verdict._asdict(),
        }
    return {"caller": caller, "checked": noted, "loaded": sshd.last_load()}


def require_sound(before: State) -> None:
    """Raise if the run has left something that would refuse the next login."""
    for checker in _CHECKERS:
        if error := _is_touched(checker, before) and _problem(checker, before):
            error.fix = _FIX
            raise error


def revive_sshd(before: State) -> None:
    """After a run is taken back: sshd may have loaded its files, by a way that we did not see."""
    with suppress(*EXPECTED):
        as_it_was = before["loaded"] and before["loaded"] == sshd.last_load()
        if not as_it_was and _is_touched(_SSHD, before) and not any(_SSHD.judge(before["caller"])):
            sshd.load_configuration()


def _reaches(files: Sequence[str], patterns: list[str], sources: list[str]) -> bool:
    sources += map(os.path.realpath, list(sources))
    above = {path[:end] for path in sources for end, sign in enumerate(f"{path}/") if sign == "/"}
    patterns = [*patterns, *(f"{folder}/*" for folder in _folders(patterns, sources))]
    return any(file in above or any(fnmatchcase(file, p) for p in patterns) for file in files)


def _folders(patterns: list[str], files: Container[str]) -> list[str]:
    """Where more files would be part of the configuration."""
    return [os.path.dirname(pattern) for pattern in patterns if pattern not in files]


def _stamps(patterns: list[str], texts: dict[str, str]) -> dict[str, list[int]]:
    """Any write moves a file's ctime, but two within one tick of the clock move it only once.

    A folder's ctime tells of a file that has come and gone again.
    """
    stamps = {}
    for path, text in {**dict.fromkeys(_folders(patterns, texts), ""), **texts}.items():
        stamps[path] = [_hashed(text)]
        with suppress(OSError):
            stamps[path].append(os.stat(path).st_ctime_ns)
    return stamps


def _hashed(text: str) -> int:
    return crc32(encode(text))


def _is_touched(checker: Checker, before: State) -> bool:
    was = before["checked"].get(checker.program)
    usable = was and find_program(checker.program)
    return bool(usable and was["stamps"] != _stamps(*checker.sources()))


def _problem(checker: Checker, before: State) -> HostundoError | None:
    was = before["checked"][checker.program]
    faults, bars = checker.judge(before["caller"])
    if was["faults"]:
        texts = checker.sources()[1]
        faults = [fault for fault in faults if _is_new(fault, texts, was)]
    if faults:
        return checker.rejection("\n".join(faults))
    # A bar that was there before did not keep this login out, so it does not apply.
    if bars := [bar for bar in bars if bar not in was["bars"]]:
        message = f"sshd would refuse this login once it restarts: {'; '.join(bars)}"
        return HostundoError(message, code="locked-out")
    return None


def _is_new(fault: str, texts: dict[str, str], was: State) -> bool:
    """A checker may stop at its first fault, so a repair can bring an old one to light."""
    for path, text in texts.items():
        if place := re.search(rf"{re.escape(path)}:? ?(?:line |.* near line )?(\d+)\b", fault):
            lines = text.split("\n")[int(place[1]) - 1 :][:1]
            return any(_hashed(line) not in was["lines"].get(path, ()) for line in lines)
    stamps = _stamps([], texts)
    changed = (path for path in stamps if was["stamps"].get(path) != stamps[path])
    # Such as a wrong owner. A count of faults is none itself.
    about_file = any(fault.startswith(f"{path}:") for path in changed)
    return about_file and "terminating" not in fault and fault not in was["faults"]
