"""What a comparison leaves out. allowlist.txt has the built-in entries and their syntax."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import decode

HOST_FILE = "/etc/hostundo/allowlist"
ACROSS_BOOTS = "across-boots"
# A sound snapshot may lack these: those of 0.1.0 do, and some containers cannot have tcx.
OPTIONAL_SECTIONS = ("ipvs", "tc", "xdp", "tcx")
SECTIONS = (
    "path", "unit", "package", "sysctl", "module", "swap", "mount", "netns", "bpf",
    "nftables", "iptables", "ipset", "link", "address", "route", "rule", *OPTIONAL_SECTIONS,
)  # fmt: skip
__loader__: Any


class Patterns:
    """Shell patterns. Most are a name or a prefix, which spares compiling an expression."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names = set(patterns)
        wild = {p for p in self._names if "*" in p[:-1] or "?" in p or "[" in p}
        self._prefixes = tuple(p[:-1] for p in self._names - wild if p.endswith("*"))
        self._wild = [(re.split(r"[*?\[]", pattern)[0], pattern) for pattern in wild]
        self._stems = tuple(stem for stem, _ in self._wild)

    def match(self, name: str) -> bool:
        if name in self._names or name.startswith(self._prefixes):
            return True
        return name.startswith(self._stems) and any(
            name.startswith(stem) and fnmatchcase(name, pattern) for stem, pattern in self._wild
        )


class Allowlist:
    """Checked entries, by their scope: a section, section.field, or bulk."""

    def __init__(self, entries: Iterable[str], *, across_boots: bool = False) -> None:
        scopes: dict[str, list[str]] = {}
        for entry in entries:
            if across_boots:
                entry = entry.removeprefix(ACROSS_BOOTS + " ")
            scope, _, pattern = entry.partition(" ")
            scopes.setdefault(scope, []).append(pattern)
        self._scopes = {scope: Patterns(patterns) for scope, patterns in scopes.items()}

    def __getitem__(self, scope: str) -> Patterns:
        return self._scopes.get(scope, _NOTHING)


_NOTHING = Patterns(())


def built_in() -> list[str]:
    # On a host this module may come from memory, where only its loader has the file.
    data = __loader__.get_data(os.path.join(os.path.dirname(__file__), "allowlist.txt"))
    return parse(decode(data), "allowlist.txt")


def of_host() -> list[str]:
    try:
        with open(HOST_FILE, encoding="utf-8-sig", errors="surrogateescape") as file:
            return parse(file.read(), HOST_FILE)
    except (FileNotFoundError, NotADirectoryError):
        return []


def parse(text: str, source: str) -> list[str]:
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [check(line, f"{source}:{number}") for number, line in lines if line[:1] not in "#"]


def check(entry: str, source: str = "allow") -> str:
    """An entry in canonical form, or an error that says what is wrong with it."""
    rest = entry.replace("\t#", " #").partition(" #")[0].strip()
    prefix = ACROSS_BOOTS + " " if rest.split()[:1] == [ACROSS_BOOTS] else ""
    rest = rest[len(prefix) :].lstrip()
    scope, pattern = ("path", rest) if rest.startswith("/") else [*rest.split(None, 1), "", ""][:2]
    section = scope.partition(".")[0]
    is_path = section in ("path", "bulk", "mount", "bpf")
    if section not in SECTIONS and scope != "bulk":
        problem = f"starts with neither an absolute path nor a section ({', '.join(SECTIONS)})"
    elif not pattern:
        problem = "has no pattern"
    elif is_path and not pattern.startswith(("/", "*")):
        problem = "needs an absolute path"
    elif "\n" in pattern:
        problem = "has more than one line"
    else:
        return f"{prefix}{scope} {pattern.rstrip('/') or '/' if is_path else pattern}"
    raise HostundoError(
        f"{source}: the allowlist entry {entry!r} {problem}",
        code="bad-allowlist",
        fix="Write a section and a pattern, such as `path /var/lib/app/*` or `unit app.service`.",
    )
