"""Whether sshd starts at boot, by the links that enable and mask its units."""

from __future__ import annotations

import os
from glob import glob

from hostundo.undo.model import State
from hostundo.undo.runtime.login.checker import Checker, Verdict
from hostundo.undo.system.systemd import UNIT_FOLDER

_UNITS = ("ssh.service", "sshd.service", "ssh.socket", "sshd.socket")
_ENABLING = [f"{top}/*.wants/ssh*" for top in (UNIT_FOLDER, "/usr/lib/systemd/system")]


class StartUp(Checker):
    program = "systemctl"
    roots = (*_ENABLING, f"{UNIT_FOLDER}/ssh*")

    def judge(self, caller: State) -> Verdict:
        enabled = {os.path.basename(link) for pattern in _ENABLING for link in glob(pattern)}
        masked = {
            name for name in _UNITS if os.path.realpath(f"{UNIT_FOLDER}/{name}") == os.devnull
        }
        if "user" not in caller or enabled.intersection(_UNITS) - masked:
            return Verdict([], [])
        return Verdict([], ["its unit is disabled or masked, so it does not start at boot"])
