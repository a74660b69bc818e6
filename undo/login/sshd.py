"""sshd's configuration with its includes and host keys, as sshd judges it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from hostundo.undo import systemd
from hostundo.undo.errors import HostundoError
from hostundo.undo.login.checker import Checker, Verdict
from hostundo.undo.programs import run
from hostundo.undo.resource import State

FOLDER = "/etc/ssh"
UNITS = ("ssh.service", "sshd.service")
# The service makes that folder as it starts, and sshd looks for it after all else has passed.
_NOT_RUNNING = "Missing privilege separation directory"


class Sshd(Checker):
    program = "sshd"
    roots = (f"{FOLDER}/sshd_config", f"{FOLDER}/ssh_host_*_key")

    def includes(self, path: str, text: str) -> Iterator[str]:
        for names in re.findall(r"(?mi)^[ \t]*(?:Include|HostKey)[ \t=]+(.*)", text):
            for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', names.partition(" #")[0]):
                yield os.path.join(FOLDER, quoted or bare)

    def judge(self, caller: State) -> Verdict:
        test = ["-t"]
        if "user" in caller:  # the same checks, and then the settings for this very login
            login = "user={user},host={client},addr={client},laddr={address},lport={port}"
            test = ["-T", "-C", login.format(**caller)]
        status, output, errors = run([self.program, *test], check=False)
        if status and _NOT_RUNNING not in errors:
            return Verdict(errors.splitlines() or [f"exit status {status}"], [])
        if not output:
            return Verdict([], [])
        from hostundo.undo.login.admission import bars

        return Verdict([], list(bars(output, caller)))

    def rejection(self, faults: str) -> HostundoError:
        return HostundoError(
            "`sshd -t` rejects its configuration as this run left it, "
            f"so sshd would not start again:\n{faults}",
            code="bad-sshd-config",
        )


def last_load() -> int | None:
    """When sshd last read its files, if that can be told: it writes its pid file each time."""
    try:
        return os.stat("/run/sshd.pid").st_ctime_ns
    except FileNotFoundError:
        return None


def load_configuration() -> None:
    """Make sshd run on its files as they are now, and start it if earlier ones made it fail."""
    for name, unit in systemd.show(UNITS, "ActiveState").items():
        # Sessions outlive a restart, and unlike a reload it returns only when sshd listens again.
        if unit["Id"] == name and unit["ActiveState"] != "inactive":
            systemd.systemctl("reset-failed", units=[name], check=False)
            systemd.systemctl("restart", units=[name], check=False)
