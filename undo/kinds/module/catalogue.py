"""Which modules the kernel has, and what loading one would do. Nothing here loads any."""

import os
import re

from hostundo.undo.model import HostundoError
from hostundo.undo.system import disk
from hostundo.undo.system.container import in_container
from hostundo.undo.system.kernel import loaded_modules
from hostundo.undo.system.programs import run

OUR_FILE = "/etc/modules-load.d/hostundo.conf"
_BOOT_FOLDERS = ("/etc/modules-load.d", "/usr/lib/modules-load.d", "/run/modules-load.d")
# For containers, which have no list of what is built in.
_PROVIDED_PATHS = {"br_netfilter": "/proc/sys/net/bridge", "bridge": "/proc/sys/net/bridge"}


def canonical(name: str) -> str:
    return name.replace("-", "_")


def is_loaded(name: str) -> bool:
    if os.path.exists(f"/sys/module/{name}") or os.path.exists(_PROVIDED_PATHS.get(name, "")):
        return True
    built_in = disk.read_text(f"/lib/modules/{os.uname().release}/modules.builtin")
    filesystems = disk.read_text("/proc/filesystems")
    return f"/{name}.ko\n" in canonical(built_in) or f"\t{name}\n" in filesystems


def pulled_in_by(name: str) -> list[str]:
    """The modules that loading a module or alias would load. Raises if it cannot be loaded."""
    if in_container():
        message = "it is not loaded, and a container cannot load modules"
        raise HostundoError(message, code="in-container", fix="load it on the container's host")
    if disk.read_text("/proc/sys/kernel/modules_disabled").strip() == "1":
        message = "kernel.modules_disabled forbids loading modules until the next boot"
        raise HostundoError(message, code="module-forbidden", fix="load it at boot, and reboot")
    # systemd-modules-load heeds the blacklist, so a module on it would not load at boot.
    shown = run(["modprobe", "--use-blacklist", "--show-depends", "--", name], check=False)
    if shown.status:
        raise HostundoError(
            f"kernel {os.uname().release} has no such module",
            code="unknown-module",
            fix="check its spelling, or list the package that has it under `packages`",
        )
    if not shown.output or re.search(r"(?m)^install \S*\b(true|false)\s*$", shown.output):
        fix = f"remove the line that `grep -r {name} /etc/modprobe.d` finds"
        raise HostundoError("the host forbids loading it", code="module-forbidden", fix=fix)
    files = re.findall(r"(?m)^(?:insmod|builtin|install) (\S+)", shown.output)
    names = (canonical(os.path.basename(file).partition(".ko")[0]) for file in files)
    return list(dict.fromkeys(names))


def listed_for_boot() -> set[str]:
    """The modules that the host's own modules-load.d files list."""
    paths = {f"{folder}/{name}" for folder in _BOOT_FOLDERS for name in disk.list_folder(folder)}
    texts = (disk.read_text(path) for path in paths - {OUR_FILE} if path.endswith(".conf"))
    return {canonical(line.strip()) for text in texts for line in text.splitlines()}


def removable() -> list[str]:
    """The loaded modules, newest first. A container has none, since its kernel is not its own."""
    return [] if in_container() else loaded_modules()
