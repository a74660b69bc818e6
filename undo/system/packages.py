"""What dpkg or rpm knows about the installed packages. Nothing here changes the host."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import md5, sha256

from hostundo.undo.system.programs import decode, find_program, run

DPKG_STATUS = "/var/lib/dpkg/status"
DPKG_INFO = "/var/lib/dpkg/info"
RPM = ("rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat")


def manager() -> str | None:
    """The package manager, "dpkg" or "rpm". A host may have both, but fills only one database."""
    if find_program("dpkg-query") and os.path.exists(DPKG_STATUS) and os.path.getsize(DPKG_STATUS):
        return "dpkg"
    return "rpm" if find_program("rpm") else None


def installed() -> dict[str, str]:
    """Each package's version. Only a Debian package of a foreign architecture is name:arch."""
    if manager() == "dpkg":
        return {name: row[0] for name, _, row in _dpkg_rows("${Version}")}
    versions: dict[str, set[str]] = {}
    for name, version in _rpm_rows("%{NAME}\t%{EVR}\n"):
        versions.setdefault(name, set()).add(version)
    return {name: ", ".join(sorted(found)) for name, found in versions.items()}


def files_of(packages: Iterable[str]) -> dict[str, str]:
    """Every path that these packages ship, folders included, with the package that ships it.

    A path below a linked folder such as /lib is there under both of its names.
    """
    real, files = _real_names(), {}
    for package, path in _shipped(set(packages)):
        files[path] = files[real(path)] = package
    return files


def owners(paths: Iterable[str]) -> dict[str, str]:
    """The package that ships each of these paths. Paths that none ships are left out."""
    asked = {path: path.rpartition("/")[2] for path in paths}
    names, real = set(asked.values()), _real_names()
    shipped: dict[str, str] = {}
    for package, path in _shipped(None, names) if asked else ():
        if path.rpartition("/")[2] in names:
            shipped.setdefault(real(path), package)
    names = {path.rpartition("/")[2] for path in shipped}
    alike = (path for path, name in asked.items() if name in names)
    return {path: shipped[real(path)] for path in alike if real(path) in shipped}


def _real_names() -> Callable[[str], str]:
    """Resolves the links in a path's folders, each folder once."""
    folder = cache(os.path.realpath)
    return lambda path: os.path.join(folder(os.path.dirname(path)), os.path.basename(path))


def with_dependencies(packages: Iterable[str]) -> set[str]:
    """These packages, and every installed one that they need or recommend, directly or not."""
    needs: dict[str, list[str]] = {}
    providers: dict[str, list[str]] = {}
    for name, needed, provided in _relations():
        needs.setdefault(name, []).extend(needed)
        for capability in (name, *provided):
            providers.setdefault(capability, []).append(name)
    found: set[str] = set()
    pending = list(packages)
    while pending:
        for name in providers.pop(pending.pop(), ()):
            if name not in found:
                found.add(name)
                pending += needs[name]
    return found


def install_scripts(packages: Iterable[str]) -> dict[str, str]:
    """The text of the scripts that ran when each of these packages was installed."""
    wanted = set(packages)
    if manager() == "dpkg":
        rows = [(name, stem) for name, stem, _ in _dpkg_rows() if name in wanted]
        return {name: _info(stem, "preinst") + _info(stem, "postinst") for name, stem in rows}
    scripts = _rpm_rows("%{NAME}\t%{PREIN} %{POSTIN} %{POSTTRANS}\x1e", "\x1e")
    return {name: text for name, text in scripts if name in wanted}


def _relations() -> Iterator[tuple[str, list[str], list[str]]]:
    if manager() == "dpkg":
        names = re.compile(r"(?:^|[,|])\s*([^\s,|:(]+)").findall
        for name, _, row in _dpkg_rows("${Pre-Depends},${Depends},${Recommends}", "${Provides}"):
            yield name, names(row[0]), names(row[1])
        return
    rows = list(_rpm_rows("%{NAME}\t[%{REQUIRENAME} ][%{RECOMMENDNAME} ]\t[%{PROVIDENAME} ]\n"))
    # An rpm may also need a path, which the package that ships it provides.
    paths = owners({word for _, rest in rows for word in rest.split() if word.startswith("/")})
    for name, rest in rows:
        needed, _, provided = rest.partition("\t")
        # A condition such as "(a if b)" counts as needing each of its words.
        words = [form for word in needed.split() for form in (word, word.strip("()"))]
        yield name, [paths.get(word, word) for word in words], provided.split()


def _shipped(packages: set[str] | None, names: set[str] | None = None) -> Iterator[tuple[str, str]]:
    """The paths that packages ship. Those that ship none of the `names` may be skipped."""
    if manager() == "dpkg":
        for name, stem, _ in _dpkg_rows():
            if packages is None or name in packages:
                listing = _info(stem, "list")
                if names is None or _mentions_any(listing, names):
                    paths = listing.split("\n")
                    yield from ((name, path) for path in paths if path not in ("", "/."))
        return
    for name, path in _rpm_rows("[%{=NAME}\t%{FILENAMES}\n]"):
        if packages is None or name in packages:
            yield name, path


def _mentions_any(listing: str, names: set[str]) -> bool:
    return not names.isdisjoint(listing.replace("\n", "/").split("/"))


def is_as_shipped(path: str, package: str, content: Iterable[bytes]) -> bool:
    """Whether the installed package has this very content on record for that path."""
    if manager() == "dpkg":
        stem = next(stem for name, stem, _ in _dpkg_rows() if name == package)
        conffiles = run(["dpkg-query", "--show", "--showformat", "${Conffiles}", stem]).output
        listed = re.findall(r"(?m)^ (/.*) (\w+)$", conffiles)
        sums = re.findall(r"(?m)^(\w+)  (.*)$", _info(stem, "md5sums"))
        listed += [(f"/{file}", checksum) for checksum, file in sums]
    else:
        query = ["rpm", "--query", "--queryformat", "[%{FILENAMES} %{FILEDIGESTS}\n]", package]
        listed = re.findall(r"(?m)^(/.*) (\w+)$", run(query).output)
    totals, real = (md5(usedforsecurity=False), sha256()), _real_names()
    for chunk in content:
        for total in totals:
            total.update(chunk)
    found = {total.hexdigest() for total in totals}
    return any(checksum in found and real(file) == real(path) for file, checksum in listed)


def _dpkg_rows(*fields: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each package that has files on disk: its name, the stem of its info files, these fields."""
    columns = ("${db:Status-Status}", "${Package}", "${Architecture}", "${binary:Package}", *fields)
    listing = run(["dpkg-query", "--show", "--showformat", "\t".join(columns) + "\n"]).output
    rows = [line.split("\t") for line in listing.splitlines()]
    native = {"all", *(row[2] for row in rows if row[1] == "dpkg")}
    for status, name, architecture, stem, *rest in rows:
        if status not in ("not-installed", "config-files"):
            yield name if architecture in native else f"{name}:{architecture}", stem, rest


def _info(stem: str, suffix: str) -> str:
    for name in (stem, stem.partition(":")[0]):
        with suppress(FileNotFoundError), open(f"{DPKG_INFO}/{name}.{suffix}", "rb") as file:
            return decode(file.read())
    return ""


def _rpm_rows(query: str, separator: str = "\n") -> Iterator[tuple[str, str]]:
    for row in run([*RPM, query]).output.split(separator) if manager() else ():
        name, tab, rest = row.partition("\t")
        if tab:
            yield name, rest


def shipped_under(folders: Iterable[str]) -> dict[str, str]:
    """Every path that a package ships at or below these, as the package spells it."""
    prefixes = tuple(f"{folder}/" for folder in folders)
    return {path: package for package, path in _shipped(None) if f"{path}/".startswith(prefixes)}
