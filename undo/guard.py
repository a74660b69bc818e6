"""The rollback that a remote apply arms before it writes, and that a fresh login calls off.

It has three parts, none of which needs a daemon-reload:

- the marker, which holds the apply's token: the guard is pending for as long as it exists;
- the watcher, a transient unit that waits for the lock to be let go, sleeps, and fires;
- a systemd generator, which in a boot that has no watcher makes a unit that fires at once.
"""

from __future__ import annotations

import os
from contextlib import suppress

from hostundo.undo import disk, places, programs
from hostundo.undo.errors import HostundoError

WINDOW = 40  # seconds from the end of the apply, which leaves time to roll back within a minute
CONFIRMED = "hostundo-confirmed"
UNIT = "hostundo-guard.service"

_MARKER = f"{places.HOME}/guard"
_FIRED = f"{places.HOME}/guard.fired"  # the marker, once it is too late to confirm
_GENERATORS = "/etc/systemd/system-generators"
_TRANSIENT = "/run/systemd/transient"
_GENERATOR = f"{_GENERATORS}/hostundo-guard"
_WATCHER = f"{_TRANSIENT}/{UNIT}"
_GENERATED = f"/run/systemd/generator/{UNIT}"
# Notes that a folder exists only because of the guard.
_MADE = {_GENERATORS: f"{_MARKER}.made-generators", _TRANSIENT: f"{_MARKER}.made-transient"}
_TRACES = (_MARKER, _FIRED, _GENERATOR, _WATCHER, _GENERATED, *_MADE.values())
_DESCRIPTION = "Roll back a hostundo apply that no fresh login confirmed"

# The kernel lets go of the lock however the apply ends, and `sleep` ignores the wall clock.
_WATCH = f"cd {places.HOME} && flock -s . true; cd /; sleep {WINDOW}; exec {places.LAUNCHER} guard"

# A unit file would be loaded by any daemon-reload in the apply, and take another to unload.
_GENERATE = f"""\
#!/bin/sh
# Written by hostundo. It goes when the apply is confirmed or rolled back.
[ -e {_WATCHER} ] && exit 0
PATH={programs.PATH}
mkdir -p "$1/multi-user.target.wants"
ln -sf ../{UNIT} "$1/multi-user.target.wants/"
printf '%s\\n' >"$1/{UNIT}" \\
    '[Unit]' 'Description={_DESCRIPTION}' 'RequiresMountsFor={places.HOME} {places.LAUNCHER}' \\
    'CollectMode=inactive-or-failed' \\
    '[Service]' 'ExecStart={places.LAUNCHER} guard' 'Restart=on-abnormal'
"""

# In shell, so that confirming starts no Python. The marker goes first, since that decides the
# matter, and the unit last, since it finishes this job if it is cut short.
_DISARM = f"""\
rm -f {_MARKER} {_FIRED} {_GENERATOR} || exit
[ -e {_MADE[_GENERATORS]} ] && rmdir {_GENERATORS} 2>/dev/null
[ -d {_GENERATORS} ] && changed={_GENERATORS} || changed={os.path.dirname(_GENERATORS)}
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


def arm(token: str) -> None:
    """Call it holding the lock, with the engine installed and the baseline taken."""
    disarm()
    notes = {note: "" for folder, note in _MADE.items() if not os.path.isdir(folder)}
    notes[_MARKER] = f"{token}\n"
    for path, text in notes.items():
        _write(path, text)
    disk.sync([*notes, places.HOME])
    options = (f"--unit={UNIT}", f"--description={_DESCRIPTION}", "--property=Restart=on-abnormal")
    programs.run(["systemd-run", "--quiet", "--collect", *options, "/bin/sh", "-c", _WATCH])
    os.makedirs(_GENERATORS, 0o755, exist_ok=True)
    _write(_GENERATOR, _GENERATE)
    os.chmod(_GENERATOR, 0o700)  # only now, so that half of it is never run
    disk.sync([_GENERATOR, _GENERATORS, os.path.dirname(_GENERATORS)])


def _write(path: str, text: str) -> None:
    with open(path, "wb", opener=disk.open_private) as file:
        file.write(text.encode())


def disarm() -> None:
    """Remove every trace of the guard, however far arming or disarming got. Hold the lock."""
    if any(map(os.path.lexists, _TRACES)):
        programs.run(["/bin/sh", "-c", _DISARM], timeout=200)


def pending() -> str:
    """The token of the apply that is neither confirmed nor rolled back, if there is one."""
    return programs.decode(disk.read(_MARKER) or disk.read(_FIRED) or b"").strip()


def fire() -> None:
    """Refuse any confirmation from now on, even if the rollback that follows is cut short."""
    with suppress(OSError):
        os.rename(_MARKER, _FIRED)
        disk.sync([places.HOME])


def has_fired() -> bool:
    return os.path.exists(_FIRED)


def unconfirmed() -> HostundoError:
    return HostundoError(
        "the last apply is not yet confirmed, and the host will roll it back within a minute",
        code="guard-pending",
        fix="keep it with `hostundo confirm`, or take it back now with `hostundo rollback`",
    )


def require_settled() -> None:
    """For any run that would leave a pending guard unable to roll back its apply."""
    if pending():
        raise unconfirmed()


def confirm_script(token: str) -> str:
    """A shell command. It prints CONFIRMED if that apply was waiting, and now stays."""
    return f"""{{
PATH={programs.PATH}
[ -r {_MARKER} ] && exec 9<{places.HOME} && flock -w {WINDOW} 9 &&
    read -r token <{_MARKER} && [ "$token" = {token} ] || exit 0
{_DISARM}echo {CONFIRMED}
}} </dev/null
"""
