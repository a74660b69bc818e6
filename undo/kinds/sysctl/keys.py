"""Sysctl names, what else a write to one changes, and the values that the host sets at boot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from hostundo.undo.system import disk

OUR_FILE = "/etc/sysctl.d/zz-hostundo.conf"
FORWARDING = "net.ipv4.ip_forward"
_FOLDERS = ("/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")
_SWAP_SEPARATORS = str.maketrans("./", "/.")
_FOR_INTERFACES = re.compile(r"(net\.ipv[46]\.(?:conf|neigh))\.(all|default)\.(\w+)")
# Writing either of a pair rewrites the other.
_LINKED_PAIRS = (
    ("dirty_bytes", "dirty_ratio"),
    ("dirty_background_bytes", "dirty_background_ratio"),
    ("overcommit_kbytes", "overcommit_ratio"),
    ("base_reachable_time_ms", "base_reachable_time"),
    ("retrans_time_ms", "retrans_time"),
)


def canonical(name: str) -> str:
    """The name as sysctl(8) prints it: dotted, with a slash for a dot in an interface's name."""
    if re.match(r"[^.]*/", name):
        name = name.strip("/").translate(_SWAP_SEPARATORS)
    return FORWARDING if name == "net.ipv4.conf.all.forwarding" else name


def path_of(name: str) -> str:
    return "/proc/sys/" + name.translate(_SWAP_SEPARATORS)


def also_changed(name: str) -> list[str]:
    prefix, _, last = name.rpartition(".")
    linked = [f"{prefix}.{n}" for pair in _LINKED_PAIRS if last in pair for n in pair if n != last]
    if name == FORWARDING:
        return ["net.ipv4.conf.all.accept_redirects", *_interfaces("net.ipv4.conf", "forwarding")]
    match = _FOR_INTERFACES.fullmatch(name)
    if not match or (match[1], match[2]) == ("net.ipv4.conf", "all"):
        return linked
    return [*linked, *(key for key in _interfaces(match[1], match[3]) if key != name)]


def _interfaces(prefix: str, last: str) -> list[str]:
    names = disk.list_folder(path_of(prefix))
    return [f"{prefix}.{name.replace('.', '/')}.{last}" for name in names if name != "all"]


def write_order(name: str, value: str | None) -> tuple[int, bool, bool, str]:
    """A sort key that puts a sysctl before those that writing it also changes."""
    match = _FOR_INTERFACES.fullmatch(name)
    rank = 1 if name == FORWARDING else 4 if not match else 2 if match[2] == "all" else 3
    if name.endswith(".accept_ra") and value == "2":
        rank = 0  # or turning on forwarding would drop advertised routes
    # The zero of a pair cannot be written, and comes by itself when the other is.
    return rank, value == "0", name.endswith("_ms"), name


def boot_files() -> list[str]:
    """The sysctl.d files in the order that systemd-sysctl reads them, so the last wins."""
    by_name = {
        name: f"{folder}/{name}"
        for folder in _FOLDERS
        for name in disk.list_folder(folder)
        if name.endswith(".conf")
    }
    return [by_name[name] for name in sorted(by_name)]


def settings(path: str) -> Iterator[tuple[str, str]]:
    for line in disk.read_text(path).splitlines():
        name, equals, value = line.strip().lstrip("-").partition("=")
        if equals and not name.startswith(("#", ";")):
            yield canonical(name.strip()), " ".join(value.split())


def boot_value(name: str, files: list[str]) -> str | None:
    """The value that these files give a key. An exact name beats any pattern."""
    found = [(key, value) for path in files for key, value in settings(path)]
    named = [value for key, value in found if key == name]
    matched = named or [value for key, value in found if fnmatchcase(name, key)]
    return matched[-1] if matched else None
