"""Whether sshd accepts its configuration, includes and host keys, and starts at boot."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from glob import glob

from hostundo.undo.model import HostundoError, State
from hostundo.undo.runtime.login.checker import Checker, Verdict
from hostundo.undo.runtime.login.service import UNITS, Service
from hostundo.undo.system import systemd
from hostundo.undo.system.programs import run

FOLDER = "/etc/ssh"
# The service makes that folder as it starts, and sshd looks for it after all else has passed.
_NOT_RUNNING = "Missing privilege separation directory"
_ENABLING = [f"{top}/*.wants/ssh*" for top in (systemd.UNIT_FOLDER, "/usr/lib/systemd/system")]


class Sshd(Checker):
    program = "sshd"

    def roots(self) -> list[str]:
        return [f"{FOLDER}/sshd_config", f"{FOLDER}/ssh_host_*_key", *Service().sources()]

    def includes(self, path: str, text: str) -> Iterator[str]:
        for names in re.findall(r"(?mi)^[ \t]*(?:Include|HostKey|RevokedKeys)[ \t=]+(.*)", text):
            for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', names.partition(" #")[0]):
                yield os.path.join(FOLDER, quoted or bare)

    def judge(self, caller: State) -> Verdict:
        test = ["-t"]
        if "user" in caller:  # the same checks, and then the settings for this very login
            login = "user={user},host={client},addr={client},laddr={address},lport={port}"
            test = ["-T", "-C", login.format(**caller)]
        service = Service()
        # The test comes first, so that no option of the service's can make sshd start.
        for options in service.option_lists():
            status, output, errors = run([self.program, *test, *options], check=False)
            if status and _NOT_RUNNING not in errors:
                faults = errors.partition("\nusage:")[0].splitlines() or [f"exit status {status}"]
                given = [f"its unit gives it the options: {' '.join(options)}"] if options else []
                return Verdict([*faults, *given], [])
        if "user" not in caller:
            return Verdict([], [])
        from hostundo.undo.runtime.login.admission import bars

        return Verdict([], [*service.bars(), *(bars(output, caller) if output else ())])

    def rejection(self, faults: str) -> HostundoError:
        return HostundoError(
            "`sshd -t` rejects its configuration as this run left it, "
            f"so sshd would not start again:\n{faults}",
            code="bad-sshd-config",
        )


class StartUp(Checker):
    """Checks the links that enable and mask sshd's units."""

    program = "systemctl"

    def roots(self) -> list[str]:
        return [*_ENABLING, f"{systemd.UNIT_FOLDER}/ssh*"]

    def judge(self, caller: State) -> Verdict:
        enabled = {os.path.basename(link) for pattern in _ENABLING for link in glob(pattern)}
        units = enabled & {*UNITS, "ssh.socket", "sshd.socket"}
        files = (os.path.realpath(f"{systemd.UNIT_FOLDER}/{name}") for name in units)
        if "user" not in caller or any(file != os.devnull for file in files):
            return Verdict([], [])
        return Verdict([], ["its unit is disabled or masked, so it does not start at boot"])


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
