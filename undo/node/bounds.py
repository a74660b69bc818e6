"""What no node may claim. Specs are checked against it, and hosts check where links lead."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from hostundo.undo.store import places
from hostundo.undo.system.folders import KERNEL_TREES, within
from hostundo.undo.system.systemd import FIREWALL_LOADERS

# A node may have a folder inside one of these, but not the whole.
_SHARED = (
    "/bin", "/etc/default", "/etc/modules-load.d", "/etc/sysctl.d", "/etc/systemd/system", "/home",
    "/lib", "/lib64", "/media", "/mnt", "/opt", "/root", "/run/lock", "/run/netns", "/run/user",
    "/sbin", "/srv", "/tmp", "/usr/bin", "/usr/lib/systemd/system", "/usr/lib64", "/usr/libexec",
    "/usr/local/bin", "/usr/local/etc", "/usr/local/lib", "/usr/local/share", "/usr/sbin",
    "/usr/share", "/var/cache", "/var/log", "/var/run", "/var/spool", "/var/tmp",
)  # fmt: skip
# Nor anything inside these.
_RESERVED = (
    places.HOME, places.RESCUED, places.LAUNCHER, *KERNEL_TREES, "/boot", "/etc/fstab",
    "/etc/group", "/etc/hostundo", "/etc/netplan", "/etc/network", "/etc/NetworkManager",
    "/etc/pam.d", "/etc/passwd", "/etc/shadow", "/etc/ssh", "/etc/sudoers", "/etc/sudoers.d",
    "/lib/modules", "/root/.ssh", "/run/dbus", "/run/sshd", "/run/systemd", "/run/udev",
    "/usr/lib/modules", "/var/lib/apt", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/systemd",
    "/var/log/journal",
)  # fmt: skip
_UNITS = (
    "ssh.*", "ssh@*", "sshd*", "systemd-*", "dbus*", "NetworkManager*", "network.*", "networking.*",
    "*getty*", "user@*", "hostundo-*", "cloud-*", "-.slice", "system.slice", "machine.slice",
    "user.slice", "user-*.slice", "system-ssh*.slice", *FIREWALL_LOADERS,
)  # fmt: skip


def path_objection(path: str) -> str | None:
    for reserved in _RESERVED:
        if within(path, reserved):
            return f"{reserved} is not a node's to delete"
    shared = any(within(folder, path) for folder in (*_SHARED, *_RESERVED))
    if shared or re.fullmatch(r"/home/[^/]+(/\.ssh.*)?", path):
        return f"the host keeps its own files in {path}; claim the node's folder inside it"
    return None


def unit_objection(name: str) -> str | None:
    needed = any(fnmatchcase(name, pattern) for pattern in _UNITS)
    return f"the host itself needs {name}, and a cleanup would stop it" if needed else None
