"""The rollback that a remote run arms before it writes, and that a fresh login calls off.

It has three parts, none of which needs a daemon-reload:

- the marker, which holds the run's token: the guard is pending for as long as it exists;
- the watcher, a transient unit that waits for the lock to be let go, sleeps, and fires;
- a systemd generator, which in a boot that has no watcher makes a unit that fires at once.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import cast

from hostundo.undo.model import HostundoError, Report, State
from hostundo.undo.model.requests import Action
from hostundo.undo.store import places
from hostundo.undo.system import disk, programs
from hostundo.undo.system.systemd import FIREWALL_LOADERS

WINDOW = 40  # seconds from the end of the run, which leaves time to roll back within a minute
BEAT = 10  # seconds between a controller's signs of life, while its recording is open
CONFIRMED = "hostundo-confirmed"
WAITING = "hostundo-waiting"
UNIT = "hostundo-guard.service"

_MARKER = f"{places.HOME}/guard"
_FIRED = f"{places.HOME}/guard.fired"  # the marker, once it is too late to confirm
_KEPT = f"{places.HOME}/guard.kept"  # the marker, once confirmed, until the run is concluded
_REPORT = f"{places.HOME}/guard.report"  # the run has ended, and has passed the checks
_ALIVE = f"{places.HOME}/guard.alive"
_STATE = (_MARKER, _FIRED, _KEPT, _REPORT, f"{_REPORT}~", _ALIVE)
GENERATORS = "/etc/systemd/system-generators"
_TRANSIENT = "/run/systemd/transient"
_GENERATOR = f"{GENERATORS}/hostundo-guard"
_WATCHER = f"{_TRANSIENT}/{UNIT}"
_GENERATED = f"/run/systemd/generator/{UNIT}"
# Notes that a folder exists only because of the guard.
_MADE = {GENERATORS: f"{_MARKER}.made-generators", _TRANSIENT: f"{_MARKER}.made-transient"}
_TRACES = (*_STATE, _GENERATOR, _WATCHER, _GENERATED, *_MADE.values())
_DESCRIPTION = "Roll back a hostundo run that no fresh login confirmed"
# What is put back at boot must not be overwritten by these, or come too late for them to notice.
_AFTER = " ".join(["network.target", "ssh.service", "sshd.service", *FIREWALL_LOADERS])

# The kernel lets go of the lock however the run ends, and `sleep` ignores the wall clock.
_WATCH = f"cd {places.HOME} && flock -s . true; cd /; sleep %d; exec {places.LAUNCHER} guard"

# A unit file would be loaded by any daemon-reload in the run, and take another to unload.
_GENERATE = f"""\
#!/bin/sh
# Written by hostundo. It goes when the run is confirmed or rolled back.
[ -e {_WATCHER} ] && exit 0
PATH={programs.PATH}
mkdir -p "$1/multi-user.target.wants"
ln -sf ../{UNIT} "$1/multi-user.target.wants/"
printf '%s\\n' >"$1/{UNIT}" \\
    '[Unit]' 'Description={_DESCRIPTION}' 'RequiresMountsFor={places.HOME} {places.LAUNCHER}' \\
    'After={_AFTER}' 'CollectMode=inactive-or-failed' \\
    '[Service]' 'ExecStart={places.LAUNCHER} guard' 'Restart=on-abnormal'
"""

# In shell, so that confirming starts no Python. The marker goes first, since that decides the
# matter, and the unit last, since it finishes this job if it is cut short.
_DISARM = f"""\
rm -f {" ".join(_STATE)} {_GENERATOR} || exit
[ -e {_MADE[GENERATORS]} ] && rmdir {GENERATORS} 2>/dev/null
[ -d {GENERATORS} ] && changed={GENERATORS} || changed={os.path.dirname(GENERATORS)}
sync {places.HOME} "$changed" || exit
inside=
while read -r line; do case $line in */{UNIT}) inside=1;; esac; done </proc/self/cgroup
if [ -z "$inside" ] && {{ [ -e {_WATCHER} ] || [ -e {_GENERATED} ]; }}; then
    systemctl stop {UNIT}
fi
[ -e {_MADE[_TRANSIENT]} ] && rm -f {_WATCHER} && rmdir {_TRANSIENT} 2>/dev/null
[ -e {_GENERATED} ] && systemctl daemon-reload
rm -f {" ".join(_MADE.values())}
"""


def arm(token: str, details: State, *, takes_folder: bool = False) -> None:
    """Arm the guard. Hold the lock, with the engine installed and the baseline taken.

    With `takes_folder`, the folder of generators goes with the guard, as if the guard had made it.
    """
    disarm()
    notes = {note: "" for folder, note in _MADE.items() if not os.path.isdir(folder)}
    notes.update({_MADE[GENERATORS]: ""} if takes_folder else {})
    notes[_MARKER] = f"{token}\n{json.dumps(details)}\n"
    for path, text in notes.items():
        _write(path, text)
    disk.sync([*notes, places.HOME])
    options = (f"--unit={UNIT}", f"--description={_DESCRIPTION}", "--property=Restart=on-abnormal")
    watch = _WATCH % (BEAT if details.get("open") else WINDOW)  # then `await_silence` takes over
    programs.run(["systemd-run", "--quiet", "--collect", *options, "/bin/sh", "-c", watch])
    os.makedirs(GENERATORS, 0o755, exist_ok=True)
    _write(_GENERATOR, _GENERATE)
    os.chmod(_GENERATOR, 0o700)  # only now, so that half of it is never run
    disk.sync([_GENERATOR, GENERATORS, os.path.dirname(GENERATORS)])


def _write(path: str, text: str) -> None:
    with open(path, "wb", opener=disk.open_private) as file:
        file.write(text.encode())


def disarm() -> None:
    """Remove every trace of the guard, however far arming or disarming got. Hold the lock."""
    if any(map(os.path.lexists, _TRACES)):
        programs.run(["/bin/sh", "-c", _DISARM], timeout=200)


def is_trace(kind: str, name: str) -> bool:
    """Whether something that a snapshot or a recording has found is there only for the guard."""
    if (kind, name) == ("path", GENERATORS) and os.path.exists(_MADE[GENERATORS]):
        return os.path.isdir(name) and os.listdir(name) == [os.path.basename(_GENERATOR)]
    return (kind, name) == ("unit", UNIT) or (kind == "path" and name in _TRACES)


def _marker() -> tuple[str, str]:
    data = disk.read(_MARKER) or disk.read(_FIRED) or disk.read(_KEPT) or b""
    token, _, details = programs.decode(data).partition("\n")
    return token, details


def pending() -> str:
    """The token of the run that is neither concluded nor rolled back, if there is one."""
    return _marker()[0]


def ended() -> str:
    """The token of the pending run, once that has ended. Only a login after that can confirm it."""
    token = pending()  # first, since without the lock the next run may begin at any time
    return token if os.path.exists(_REPORT) else ""


def details() -> State:
    """What the guard was armed with, or nothing if arming was cut short."""
    return _parsed(_marker()[1])


def _parsed(text: str | bytes) -> State:
    try:
        return dict(json.loads(text))
    except ValueError:
        return {}


def await_confirmation(report: Report) -> None:
    """Let the run be confirmed, and keep its report for a controller that does not hear it."""
    steps = [{**step, "diff": []} for step in report.get("steps", ())]
    kept = {name: value for name, value in report.items() if name not in ("fingerprints", "output")}
    _write(f"{_REPORT}~", json.dumps({**kept, "steps": steps}))
    os.rename(f"{_REPORT}~", _REPORT)


def kept_report() -> Report:
    """The pending run's report. It is empty until the run has ended and has passed the checks."""
    return cast(Report, _parsed(disk.read(_REPORT) or b""))


def keep() -> None:
    """Confirm the run, which has yet to be concluded."""
    with suppress(FileNotFoundError):
        os.rename(_MARKER, _KEPT)
        disk.sync([_REPORT, places.HOME])


def is_kept() -> bool:
    return os.path.exists(_KEPT)


def fire() -> None:
    """Refuse any confirmation from now on, even if the rollback that follows is cut short."""
    with suppress(OSError):
        os.rename(_MARKER, _FIRED)
        disk.sync([places.HOME])


def has_fired() -> bool:
    return os.path.exists(_FIRED)


def beat() -> None:
    _write(_ALIVE, "")


def has_beaten() -> bool:
    return os.path.exists(_ALIVE)


def await_silence() -> None:
    """No lock is held while a deploy's recording is open, so its controller gives signs of life."""
    deadline = time.monotonic() + WINDOW
    while time.monotonic() < deadline and os.path.exists(_MARKER):
        if has_beaten():
            disk.remove(_ALIVE)
            deadline = time.monotonic() + WINDOW
        time.sleep(1)


def unconfirmed() -> HostundoError:
    armed = details()
    user = armed.get("caller", {}).get("user")
    run = f"the last {armed.get('action', 'apply')}" + (f", by {user}," if user else "")
    when = "if its deploy goes silent" if armed.get("open") else "within a minute"
    return HostundoError(
        f"{run} is not yet confirmed, and the host will take it back {when}",
        code="guard-pending",
        fix="keep it with `hostundo confirm`, or take it back now with `hostundo rollback`",
    )


def require_none_pending() -> None:
    """Refuse a new run, since after it a pending guard could not take its own run back."""
    if pending():
        raise unconfirmed()


def confirm_script(token: str, action: Action = "apply") -> str:
    """A shell command. It prints CONFIRMED if that run was waiting, and now stays.

    Any run but an apply has then to be concluded, which the watcher does if nobody else has.
    """
    keeping = f"mv {_MARKER} {_KEPT} && sync {_REPORT} {places.HOME} || exit\n"
    return f"""{{
PATH={programs.PATH}
[ -r {_MARKER} ] && exec 9<{places.HOME} && flock -w {WINDOW} 9 &&
    {_holds(token)} && [ -e {_REPORT} ] || exit 0
{_DISARM if action == "apply" else keeping}echo {CONFIRMED}
}} </dev/null
"""


def beat_script(token: str) -> str:
    """A shell command. It prints WAITING unless the guard has fired, or has been removed."""
    return f"{_holds(token)} && : >{_ALIVE} && echo {WAITING}"


def _holds(token: str) -> str:
    return f'read -r token <{_MARKER} && [ "$token" = {token} ]'
