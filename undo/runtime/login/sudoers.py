"""sudoers and its includes, as visudo judges them."""

import os
import re
import stat
from collections.abc import Iterator

from hostundo.undo.model import HostundoError, State
from hostundo.undo.runtime.login.checker import Checker, Verdict
from hostundo.undo.system.programs import run


class Sudoers(Checker):
    program = "visudo"

    def roots(self) -> list[str]:
        return ["/etc/sudoers"]

    def includes(self, path: str, text: str) -> Iterator[str]:
        for folder, name in re.findall(r"(?m)^[ \t]*[@#]include(dir)?[ \t]+(.*\S)", text):
            named = os.path.join(os.path.dirname(path), name.strip('"').replace("\\", ""))
            yield named.replace("%h", "*") + ("/*" if folder else "")

    def judge(self, caller: State) -> Verdict:
        # Without -f, visudo also insists on mode 0440, although sudo reads a file of mode 0644.
        only_syntax = [] if any(map(_is_unsafe, self.sources()[1])) else ["-f", *self.roots()]
        status, output, errors = run([self.program, "-c", *only_syntax], check=False)
        # It quotes the bad line above a caret, and that line may be a secret.
        said = re.sub(r"(?m)^.*\n[ \t]*\^~*$", "", errors + output).splitlines()
        faults = [line for line in said if line.strip() and not line.endswith("parsed OK")]
        return Verdict((faults or [f"exit status {status}"]) if status else [], [])

    def rejection(self, faults: str) -> HostundoError:
        return HostundoError(
            f"`visudo -c` rejects sudoers as this run left it, so sudo may fail:\n{faults}",
            code="bad-sudoers",
        )


def _is_unsafe(path: str) -> bool:
    """Whether others than root can write it, so that sudo will not read it."""
    if not os.path.isfile(path):
        return False
    found = os.stat(path)
    writable = stat.S_IWOTH | (stat.S_IWGRP if found.st_gid else 0)
    return bool(found.st_uid or found.st_mode & writable)
