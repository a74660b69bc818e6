"""Takes a snapshot of this host."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from threading import Thread

from hostundo.undo.model import EXPECTED, HostundoError, explain
from hostundo.undo.snapshot import FORMAT, ROOTS, Section, Snapshot, network, system, traffic
from hostundo.undo.snapshot.allowlist import HOST_FILE, Allowlist, built_in, of_host
from hostundo.undo.snapshot.files import Walk
from hostundo.undo.snapshot.firewall import firewall, ipsets
from hostundo.undo.system.folders import lineage
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.mounts import read_mounts


def take(*, deep: bool = False, extra_paths: Iterable[str] = ()) -> Snapshot:
    """The host as it is now. What cannot be listed is named under "unknown", with the reason."""
    return _capture(deep, _cleaned(extra_paths), built_in() + of_host(), {})


def retake(like: Snapshot) -> Snapshot:
    """The host as it is now, at the depth and over the paths of an earlier snapshot."""
    entries, unknown = like["allowlist"], {}
    try:
        entries = entries + of_host()
    except EXPECTED as error:  # A slip in that file must not stop a reset.
        unknown[f"path {HOST_FILE}"] = explain(error)
    return _capture(like["deep"], like["extra_paths"], entries, unknown)


def extend(snapshot: Snapshot, paths: Iterable[str]) -> bool:
    """Add the paths that a snapshot does not cover yet, as they are now. True if there were any."""
    covered = {*ROOTS, *snapshot["extra_paths"]}
    new = [path for path in _cleaned(paths) if covered.isdisjoint(lineage(path))]
    if new:
        walk = Walk(read_mounts(), Allowlist(snapshot["allowlist"]), snapshot["deep"], new)
        walk.add_paths(new, covered)
        sections = snapshot["sections"]
        sections["path"] = _sorted({**walk.entries, **sections["path"]})
        snapshot["unknown"] = _sorted({**walk.unknown, **snapshot["unknown"]})
        snapshot["extra_paths"] = sorted([*snapshot["extra_paths"], *new])
    return bool(new)


def _capture(deep: bool, paths: list[str], entries: list[str], unknown: dict[str, str]) -> Snapshot:
    allowlist, mounts = Allowlist(entries), read_mounts()
    sections: dict[str, Section] = {}

    def add(names: str, read: Callable[[], Section | None]) -> None:
        try:
            if (found := read()) is not None:
                sections.update(found if " " in names else {names: found})
        except Exception as error:  # Output that we cannot parse is a failed listing too.
            unknown.update(dict.fromkeys(names.split(), explain(error)))

    # These wait on programs, so they overlap with each other and with the walk.
    programs = {
        "unit": system.unit_states,
        "package": system.installed_packages,
        "nftables iptables": lambda: firewall(unknown),
        "ipset": ipsets,
        "link address": network.links_and_addresses,
        "route": network.routes,
        "rule": network.rules,
    }
    threads = [Thread(target=add, args=job, daemon=True) for job in programs.items()]
    for thread in threads:
        thread.start()
    walk = Walk(mounts, allowlist, deep, paths)
    walk.add_roots()
    walk.add_paths(paths)
    sections["path"] = walk.entries
    add("sysctl", lambda: system.sysctls(allowlist))
    add("module", system.modules)
    add("swap", system.swaps)
    add("mount", lambda: system.mount_points(mounts))
    add("netns", lambda: system.network_namespaces(mounts))
    add("bpf", lambda: system.bpf_pins(mounts, unknown))
    add("ipvs", network.virtual_services)
    add("tc", lambda: traffic.tc(unknown))
    add("xdp", traffic.xdp)
    add("tcx", traffic.tcx)
    for thread in threads:
        thread.join()
    if "unit" in sections:
        system.add_enablement(sections["unit"], walk.entries)
    for name, section in sections.items():
        if name not in ("path", "sysctl"):  # their walks have not entered what is allowed
            allowed = allowlist[name].match
            section = {key: value for key, value in section.items() if not allowed(key)}
        sections[name] = _sorted(section)
    return {
        "format": FORMAT,
        "deep": deep,
        "boot": kernel_lines("/proc/sys/kernel/random/boot_id")[0],
        "extra_paths": list(paths),
        "allowlist": sorted(set(entries)),
        "unknown": _sorted({**unknown, **walk.unknown}),
        "sections": _sorted(sections),
    }


def _cleaned(paths: Iterable[str]) -> list[str]:
    cleaned = set()
    for path in paths:
        if not path.startswith("/") or "\0" in path or not path.strip("/."):
            message = f"a snapshot cannot cover {path!r}: it is not an absolute path below /"
            raise HostundoError(message, code="bad-path", fix="Name a path such as /srv/app.")
        cleaned.add(os.path.normpath("/" + path.lstrip("/")))
    return sorted(cleaned)


def _sorted(section: Section) -> Section:
    return {key: section[key] for key in sorted(section)}
