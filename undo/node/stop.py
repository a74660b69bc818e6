"""The first level: no process is left in the claimed units and slices."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from hostundo.undo.node.claims import PROCESSES, Claim, of_sort
from hostundo.undo.system import processes, systemd
from hostundo.undo.system.folders import within
from hostundo.undo.system.processes import CGROUPS, is_populated

GRACE = 30
KUBELET_GRACE = 5  # it holds no data, and the pods are waiting
KILL_PATIENCE = 15


def unit_names(claims: Sequence[Claim]) -> list[str]:
    return [claim.name for claim in of_sort(claims, *PROCESSES) if not claim.name.startswith("/")]


def find_cgroups(claims: Sequence[Claim]) -> dict[Claim, str]:
    """Each claim's cgroup. A stopped unit may name none, though its shims are still in it."""
    shown = systemd.show(unit_names(claims), "ControlGroup", "Slice")
    cgroups = {}
    for claim in of_sort(claims, *PROCESSES):
        unit = shown.get(claim.name)
        if unit is None:
            cgroups[claim] = claim.name
        elif claim.sort == "slice":
            cgroups[claim] = _slice_cgroup(claim.name)
        else:
            holder = _slice_cgroup(unit.get("Slice") or "system.slice")
            cgroups[claim] = unit.get("ControlGroup") or f"{holder}/{unit['Id']}"
    return cgroups


def _slice_cgroup(name: str) -> str:
    parts = [part for part in name.removesuffix(".slice").split("-") if part]
    return "".join(f"/{'-'.join(parts[: end + 1])}.slice" for end in range(len(parts)))


def stop(claims: Sequence[Claim]) -> None:
    cgroups = find_cgroups(claims)
    grace = max((claim.setting("grace", GRACE) for claim in cgroups), default=0)
    units, slices = of_sort(cgroups, "unit"), of_sort(cgroups, "slice")
    kubelets = [claim for claim in units if claim.name.startswith("kubelet")]

    def are_empty(group: Sequence[Claim]) -> Callable[[], bool]:
        return lambda: not any(is_populated(cgroups[claim]) for claim in group)

    def kill(group: Sequence[Claim]) -> bool:
        for claim in group:
            _kill(cgroups[claim])
        return are_empty(group)()

    # The kubelet goes first, or it would start the pods again.
    _ask_to_stop(kubelets)
    wait(are_empty(kubelets), min(grace, KUBELET_GRACE))
    kill(kubelets)

    _ask_to_stop(units)
    wait(lambda: not _running(units), min(grace, KUBELET_GRACE))  # k3s has a kubelet inside

    deadline = time.monotonic() + grace
    # Shims outlive their unit, and carry the pods' output, so they are asked last.
    for group in (slices, units):
        if group is units:
            wait(lambda: not _running(units), deadline - time.monotonic())
        for claim in group:
            processes.signal_all(cgroups[claim], signal.SIGTERM)
        wait(are_empty(group), deadline - time.monotonic())

    everything, deadline = list(cgroups), time.monotonic() + KILL_PATIENCE
    if wait(lambda: kill(everything), KILL_PATIENCE):
        _ask_to_stop(slices)
        wait(lambda: kill(everything) and not _running(everything), deadline - time.monotonic())
    _verify(cgroups)
    if not any(claim.step.leftovers for claim in cgroups):
        _forget_failures(cgroups)
        for claim in everything:
            for folder in processes.cgroups_below(cgroups[claim]):
                with suppress(OSError):  # systemd removes its own, and may be quicker
                    os.rmdir(folder)


def _running(claims: Sequence[Claim]) -> list[str]:
    shown = systemd.show(unit_names(claims), "ActiveState")
    return [name for name, properties in shown.items() if systemd.is_running(properties)]


def _ask_to_stop(claims: Sequence[Claim]) -> None:
    """Ask systemd to stop the units. One that refuses shows when they are read back."""
    if names := _running(claims):
        systemd.systemctl("stop", "--no-block", units=names, check=False)


def _kill(cgroup: str) -> None:
    if not is_populated(cgroup):
        return
    try:
        descriptor = os.open(f"{CGROUPS}{cgroup}/cgroup.kill", os.O_WRONLY)
        with open(descriptor, "wb", buffering=0) as file:
            file.write(b"1")
    except OSError:  # Linux before 5.14 has no such file
        processes.signal_all(cgroup, signal.SIGKILL)


def wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.01
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return True


def _verify(cgroups: dict[Claim, str]) -> None:
    running = _running(list(cgroups))
    for claim, cgroup in cgroups.items():
        if is_populated(cgroup):
            alive = processes.describe(processes.members(cgroup)) or "a process"
            reason = f"{alive} did not end within {KILL_PATIENCE} s of being killed"
            fix = "state D waits on a disk or file server: bring that back, or reboot, then retry"
            claim.fail("unit", claim.name, reason, fix)
        elif claim.name in running and not any(map(is_populated, cgroups.values())):
            fix = f"see why with: systemctl status {claim.name}"
            claim.fail("unit", claim.name, "systemd did not stop it, or started it again", fix)


def _forget_failures(cgroups: dict[Claim, str]) -> None:
    """Killing marks units as failed, and systemd keeps a failed scope and its slices loaded."""
    listing = systemd.systemctl("list-units", "--state=failed", "--plain", "--no-legend", "--full")
    failed = [line.lstrip("●* ").split()[0] for line in listing.output.splitlines()]
    names, slices = unit_names(list(cgroups)), [cgroups[c] for c in of_sort(cgroups, "slice")]
    ours = [
        name
        for name, unit in systemd.show(failed, "Slice").items()
        if name in names or any(within(_slice_cgroup(unit.get("Slice", "")), s) for s in slices)
    ]
    if ours:
        systemd.systemctl("reset-failed", units=ours, check=False)
