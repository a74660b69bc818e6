"""The kernel's own tables in /proc. Reading them loads no module and makes nothing."""

import os
from typing import NamedTuple

from hostundo.undo.system import disk


class SwapArea(NamedTuple):
    path: str
    type: str
    kilobytes: int
    used: int
    priority: int  # negative where the kernel chose it


def kernel_lines(path: str) -> list[str]:
    """The lines of a file in /proc. A kernel without that feature has no such file."""
    return disk.read_text(path).split("\n")[:-1]


def loaded_modules() -> list[str]:
    """The loaded modules, newest first, and none that is built in."""
    return [line.split()[0] for line in kernel_lines("/proc/modules")]


def is_dormant(module: str) -> bool:
    """Whether asking the kernel about this netfilter module would load it. It then has no state."""
    if module in loaded_modules():
        return False
    folder = f"/lib/modules/{os.uname().release}/kernel/net/netfilter"
    return any(
        os.path.exists(f"{folder}/{below}{module}.ko{compression}")
        for below in ("", "ipset/")
        for compression in ("", ".xz", ".zst", ".gz")
    )


def legacy_tables(family: str) -> list[str]:
    """The tables that iptables-legacy has made for "ip", "ip6" or "arp"."""
    return kernel_lines(f"/proc/net/{family}_tables_names")


def swap_areas() -> list[SwapArea]:
    from hostundo.undo.system.mounts import unescape

    rows = (line.rsplit(None, 4) for line in kernel_lines("/proc/swaps")[1:])
    return [SwapArea(unescape(path), type_, *map(int, numbers)) for path, type_, *numbers in rows]
