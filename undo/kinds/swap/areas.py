"""Lists the swap areas in use, and turns them off and on."""

from __future__ import annotations

import os
import re

from hostundo.undo.model import HostundoError, State, in_units
from hostundo.undo.system import disk, systemd
from hostundo.undo.system.kernel import swap_areas
from hostundo.undo.system.programs import decode, run

TARGET = "swap.target"  # it pulls in what generators find: fstab, GPT partitions, zram
_TIMEOUT = 1800


def active() -> dict[str, State]:
    """The areas in use, by path, highest priority first. None means that the kernel chose it."""
    return {
        _stable_path(area.path): {"priority": None if area.priority < 0 else area.priority}
        for area in sorted(swap_areas(), key=lambda area: -area.priority)
    }


def _stable_path(path: str) -> str:
    name = path.startswith("/dev/dm-") and disk.read(f"/sys/block/{path[5:]}/dm/name")
    return f"/dev/mapper/{decode(name).strip()}" if name else path


def uuid_of(path: str) -> str | None:
    """The UUID in a swap header, or None where there is no such header."""
    page = os.sysconf("SC_PAGE_SIZE")
    try:
        with open(path, "rb") as file:
            header = file.read(page)
    except OSError:
        return None
    digits = header[1036:1052].hex()
    parts = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
    return "-".join(parts) if header[page - 10 :] == b"SWAPSPACE2" else None


def locate(path: str, area: State) -> str:
    """The area's present path, since disks can be named in another order after a reboot."""
    link = f"/dev/disk/by-uuid/{area.get('uuid')}"
    moved = path.startswith("/dev/") and uuid_of(path) != area.get("uuid") and os.path.exists(link)
    return _stable_path(os.path.realpath(link)) if moved else path


def require_memory() -> None:
    used = sum(area.used for area in swap_areas())
    found = re.search(r"MemAvailable: *(\d+)", disk.read_text("/proc/meminfo"))
    available = int(found[1]) if found else 0
    if used > available * 0.9:
        raise HostundoError(
            f"{in_units(used << 10)} is swapped out, and only {in_units(available << 10)} is free",
            code="no-memory",
            fix="stop what uses the memory, and try again",
        )


def turn_off(path: str) -> None:
    run(["swapoff", "--", path], timeout=_TIMEOUT)


def configured_units() -> dict[str, str]:
    """The swap units that the host starts at boot, by the real path of their area."""
    target = systemd.show([TARGET], "Wants", "Requires")[TARGET]
    names = f"{target['Wants']} {target['Requires']}".split()
    units = systemd.show([name for name in names if name.endswith(".swap")], "What")
    return {os.path.realpath(units[name].get("What", "")): name for name in units}


def turn_on(path: str, priority: int | None, unit: str | None) -> None:
    if unit and path not in active():  # the unit knows the options, and sets up zram and encryption
        systemd.systemctl("start", units=[unit], check=False)
    if path in active() and active()[path]["priority"] != priority:
        turn_off(path)
    if path not in active() and uuid_of(path):
        chosen = [] if priority is None else [f"--priority={priority}"]
        run(["swapon", *chosen, "--", path], timeout=_TIMEOUT)
