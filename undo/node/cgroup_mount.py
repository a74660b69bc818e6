"""Restores the options of the cgroup mount.

They belong to the hierarchy, so a privileged container that mounts it anew clears them for all.
"""

from __future__ import annotations

from hostundo.undo.store import baseline
from hostundo.undo.system import programs
from hostundo.undo.system.container import in_container
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.processes import CGROUPS


def lost_options() -> list[str]:
    if in_container():  # the options belong to the container's host
        return []
    recorded = baseline.section("mount").get(CGROUPS, {})
    had = recorded["settings"].split(",") if recorded.get("type") == "cgroup2" else []
    has = holder_of(CGROUPS, read_mounts()).super_options.split(",")
    return [option for option in had if option not in has]


def restore() -> None:
    if lost := lost_options():
        programs.run(["mount", "--options", ",".join(["remount", *lost]), CGROUPS])
