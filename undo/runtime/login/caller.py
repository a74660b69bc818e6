"""The SSH login that a request came through."""

from __future__ import annotations

import os
from contextlib import suppress

from hostundo.undo.model import Request, State
from hostundo.undo.system import disk

_IDENTITY = ("user", "sudo", "client", "port", "key")


def of(request: Request) -> State:
    """Whether `sudo` ran us, and over SSH the `user`, `client`, `address` and `port`.

    The controller adds the login's `method` and public `key`, where it knows them.
    """
    caller: State = {**request.get("login", {}), "sudo": "SUDO_USER" in os.environ}
    environment = _login_environment()
    with suppress(KeyError, ValueError):
        client, _, address, port = environment["SSH_CONNECTION"].split()
        caller.update(user=environment["LOGNAME"], client=client, address=address, port=port)
    return caller


def is_same(one: State, other: State) -> bool:
    """Whether a login of one proves that the other can log in."""
    return all(one.get(field) == other.get(field) for field in _IDENTITY)


def home(caller: State) -> str | None:
    import pwd

    try:
        return pwd.getpwnam(caller["user"]).pw_dir
    except KeyError:
        return None


def _login_environment() -> dict[str, str]:
    """sudo drops SSH_CONNECTION, so this is the environment of the process that sshd started."""
    child, process = 0, os.getpid()
    with suppress(OSError):
        while stat := disk.read(f"/proc/{process}/stat"):
            name, _, fields = stat.partition(b"(")[2].rpartition(b")")
            if name.startswith(b"sshd"):
                settings = disk.read_text(f"/proc/{child}/environ").split("\0")
                return dict(setting.partition("=")[::2] for setting in settings)
            child, process = process, int(fields.split()[1])
    return {}
