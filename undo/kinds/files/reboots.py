"""Warns of changed files that take effect only at the next boot."""

import os
import re
from collections.abc import Iterator

from hostundo.undo.model import Context, Key, StepView
from hostundo.undo.model.checks import WARNING, Check, Finding, reboot_needed
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode

_READ_AT_BOOT = {
    ("/etc/default/grub", "/etc/grub.d/"): "update-grub (or grub2-mkconfig), then reboot",
    (
        "/etc/initramfs-tools/",
        "/etc/dracut.conf",
    ): "update-initramfs -u (or dracut -f), then reboot",
    ("/boot/", "/etc/kernel/cmdline", "/etc/crypttab", "/etc/selinux/config"): "systemctl reboot",
}


def _reboots(context: Context) -> Iterator[Finding]:
    said: set[str] = set()
    for step in (step for step in context.steps.values() if step.differs and not step.effect):
        if not (file := context.file(step.key)) or file in said:
            continue
        for starts, fix in _READ_AT_BOOT.items():
            if file.startswith(starts):
                said.add(file)
                yield reboot_needed(Key("path", file), "it takes effect only at boot", fix)
        if os.path.dirname(file).endswith("/modprobe.d"):
            for module in _loaded_modules_set_by(context, step, file):
                said.add(file)
                yield reboot_needed(Key("path", file), f"the module {module} is loaded already")


def _loaded_modules_set_by(context: Context, step: StepView, file: str) -> list[str]:
    contents, coming = context.contents, step.target.get("content")
    new = contents.read(coming) if coming and contents.has(coming) else b""
    whole = file == step.id and step.found.get("type") == "file"
    old = disk.read(step.id) or b"" if whole else b""
    lines = set(decode(old).splitlines()) ^ set(decode(new).splitlines())
    named = (re.match(r"\s*(?:options|blacklist|install)\s+([\w-]+)", line) for line in lines)
    modules = {match[1].replace("-", "_") for match in named if match}
    return sorted(name for name in modules if os.path.exists(f"/sys/module/{name}/initstate"))


CHECKS = (Check("reboot", _reboots, WARNING),)
