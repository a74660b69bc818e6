"""How systemd will next start sshd.

This reads the unit's files, since `systemctl show` knows nothing of a change until a daemon-reload.
"""

import os
import re
from collections.abc import Iterator
from glob import glob

from hostundo.undo.runtime.login.checker import read_text
from hostundo.undo.system.programs import find_program, run
from hostundo.undo.system.systemd import UNIT_FOLDER

UNITS = ("ssh.service", "sshd.service")
# In systemd's order: a file hides those of the same name in later folders.
_FOLDERS = [
    f"{top}/systemd/system" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
]
_CHECKS = ("Condition", "Assert")
_PATH_EXISTS = "ConditionPathExists="


class Service:
    def __init__(self) -> None:
        self._files = _unit_files()
        self._settings: dict[str, list[str]] = {}
        for name, value in (pair for path in self._files for pair in _assignments(path)):
            check = next((check for check in _CHECKS if name.startswith(check)), None)
            values = self._settings.setdefault(check or name, [])
            if value:
                values.append(f"{name}={value}" if check else value)
            else:  # an empty value drops all that came before
                values.clear()

    def sources(self) -> list[str]:
        """Patterns for the files that decide whether and how it starts."""
        drop_ins = [f"{UNIT_FOLDER}/{unit}.d/*.conf" for unit in UNITS]
        environment = [name.lstrip("-") for name in self._all("EnvironmentFile")]
        tested = re.findall(r"(?m)^ConditionPathExists=!?(/.*)", "\n".join(self._all("Condition")))
        other_configuration = re.findall(r"(?:^| )-f ?(/\S+)", " ".join(self._options()))
        return [*self._files, *drop_ins, *environment, *tested, *other_configuration]

    def option_lists(self) -> list[list[str]]:
        """Those of each sshd that has to succeed. The last is the daemon's."""
        options = self._options()
        tests_first = any(line.endswith("sshd -t") for line in self._all("ExecStartPre"))
        return [[], options] if options and tests_first else [options]

    def bars(self) -> Iterator[str]:
        if not self._files:
            return
        commands = self._all("ExecStart")
        if len(commands) != 1:
            yield f"its unit has {len(commands)} ExecStart lines, and needs one"
        elif (words := self._command()) and "%" not in words[0] and not find_program(words[0]):
            yield f"its unit runs {words[0]}, which is missing"
        for name in self._all("EnvironmentFile"):
            if name.startswith("/") and "%" not in name and not glob(name):
                yield f"its unit needs {name}, which is missing"
        checks = [line for check in _CHECKS for line in self._all(check) if "%" not in line]
        if not _hold(checks):
            yield f"its unit starts only with {', '.join(checks)}"

    def _all(self, name: str) -> list[str]:
        return self._settings.get(name, [])

    def _command(self) -> list[str]:
        assigned = (word for line in self._all("Environment") for word in _words(line))
        variables = dict(word.partition("=")[::2] for word in assigned)
        for pattern in self._all("EnvironmentFile"):
            for path in sorted(glob(pattern.lstrip("-"))):
                for name, value in _assignments(path):
                    quoted = value.startswith(("'", '"'))
                    variables[name] = " ".join(_words(value)) if quoted else value
        line = "".join(self._all("ExecStart")[-1:])
        words = []
        for word in _words(line.lstrip("-@:+!")):
            if re.fullmatch(r"\$\w+", word):
                words += _words(variables.get(word[1:], ""))
            else:
                words.append(re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], ""), word))
        if re.match(r"[-:+!]*@", line):  # the second word is then only the process's name
            del words[1:2]
        return words

    def _options(self) -> list[str]:
        """The daemon's options, or none if a wrapper or systemd's specifiers hide them."""
        program, *words = self._command() or [""]
        if os.path.basename(program) != "sshd" or "%" in "".join(self._all("ExecStart")):
            return []
        # With -E, a test would write its complaints to the daemon's log file.
        pairs = zip(["", *words], words)
        return [w for last, w in pairs if w != "-D" and last != "-E" and not w.startswith("-E")]


def _unit_files() -> list[str]:
    """The unit and then its drop-ins, as systemd reads them. A masked unit has none."""
    paths = (f"{folder}/{unit}" for unit in UNITS for folder in _FOLDERS)
    units = [path for path in paths if os.path.exists(path)]
    if not units or not read_text(units[0]):
        return []
    names = dict.fromkeys([*map(os.path.basename, units), "service"])
    drop_ins: dict[str, str] = {}
    for pattern in (f"{folder}/{name}.d/*.conf" for name in names for folder in _FOLDERS):
        for path in glob(pattern):
            drop_ins.setdefault(os.path.basename(path), path)
    return [units[0], *(drop_ins[name] for name in sorted(drop_ins))]


def _assignments(path: str) -> list[tuple[str, str]]:
    text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", read_text(path)).replace("\\\n", " ")
    return re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", text)


def _words(text: str) -> list[str]:
    import shlex

    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _hold(checks: list[str]) -> bool:
    """The stock unit only looks for a file, which is not worth starting a program for."""
    if all(line.startswith(_PATH_EXISTS) and "|" not in line for line in checks):
        paths = (line.removeprefix(_PATH_EXISTS) for line in checks)
        return all(os.path.exists(path.lstrip("!")) != path.startswith("!") for path in paths)
    return not run(["systemd-analyze", "condition", *checks], check=False).status
