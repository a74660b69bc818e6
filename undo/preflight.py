"""What a plan must know of the host as a whole, beyond what each kind checks of its resources."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from shlex import quote
from typing import NamedTuple

from hostundo.undo import disk, hooks, install, places
from hostundo.undo.errors import EXPECTED, HostundoError, explain
from hostundo.undo.files.folders import ancestors
from hostundo.undo.phrases import in_units
from hostundo.undo.plan import Plan
from hostundo.undo.programs import decode
from hostundo.undo.resource import Key, Report, Step

BLOCKER, WARNING = "blockers", "warnings"
_FIRST_RUN_BYTES = 2 << 20  # the engine and the baseline
_RECORD_BYTES = 2048  # what the log takes for each step
_READ_AT_BOOT = {
    ("/etc/default/grub", "/etc/grub.d/"): "update-grub (or grub2-mkconfig), then reboot",
    (
        "/etc/initramfs-tools/",
        "/etc/dracut.conf",
    ): "update-initramfs -u (or dracut -f), then reboot",
    ("/boot/", "/etc/kernel/cmdline", "/etc/crypttab", "/etc/selinux/config"): "systemctl reboot",
}


class Finding(NamedTuple):
    severity: str
    about: Key
    code: str
    message: str
    fix: str


class Check(NamedTuple):
    subject: str
    look: Callable[[Plan], Iterator[Finding]]
    severity: str  # when it cannot be read


def check(plan: Plan, report: Report) -> None:
    """Add to the report's blockers and warnings. What cannot be read is one too, as unknown."""
    kinds = plan.host.by_kind(step for step in plan.steps.values() if step.wanted)
    for subject, look, severity in [*_CHECKS, *(c for kind, _ in kinds for c in kind.checks())]:
        findings: list[Finding] = []
        try:
            findings.extend(look(plan))
        except EXPECTED as error:
            findings.append(_unknown(severity, Key("preflight", subject), error))
        _add(report, findings)
    for hook in hooks.find(plan.wants, hooks.PREFLIGHT):
        step = plan.steps.get(hook.key)
        if not (step and step.blockers):
            _add(report, _ask_hook(plan, hook, hooks.about(report)))


def _add(report: Report, findings: list[Finding]) -> None:
    for severity, about, code, message, fix in findings:
        report[severity].append({**about._asdict(), "code": code, "message": message, "fix": fix})


def _unknown(severity: str, about: Key, error: BaseException) -> Finding:
    fix = getattr(error, "fix", "") or "put that right, then plan again"
    return Finding(severity, about, "unknown-fact", f"this is unknown: {explain(error)}", fix)


def _is_file(plan: Plan, step: Step) -> bool:
    return plan.files([step.key]) == [step.id]


def _nearest(path: str) -> str:
    return next((up for up in (path, *ancestors(path)) if os.path.isdir(up)), "/")


def _own_folders(plan: Plan) -> Iterator[Finding]:
    for folder in map(_nearest, (places.HOME, os.path.dirname(places.LAUNCHER))):
        if not os.access(folder, os.W_OK):
            message = "it is read-only or immutable, and hostundo keeps what undoes its work there"
            fix = f'mount -o remount,rw "$(findmnt -no TARGET -T {folder})"; chattr -i {folder}'
            yield Finding(BLOCKER, Key("path", folder), "read-only", message, fix)


def _disk_space(plan: Plan) -> Iterator[Finding]:
    written: dict[str, list[int]] = {places.HOME: _own_files(plan)}
    for step in plan.due:
        if step.differs and step.target.get("type", "absent") != "absent" and _is_file(plan, step):
            written.setdefault(os.path.dirname(step.id), []).append(step.target.get("size", 0))
    filesystems: dict[int, tuple[str, list[int]]] = {}
    for folder, sizes in written.items():
        holder = _nearest(folder)
        filesystems.setdefault(os.stat(holder).st_dev, (holder, []))[1].extend(sizes)
    for folder, sizes in filesystems.values():
        room = os.statvfs(folder)
        needed = sum(-(-size // install.BLOCK) * install.BLOCK for size in sizes)
        free = room.f_bfree * room.f_frsize
        if room.f_blocks and free < needed:  # some filesystems keep no count
            lack = f"{in_units(needed)}, and has {in_units(free)} free"
        elif room.f_files and room.f_ffree < len(sizes):
            lack = f"{len(sizes):,} inodes, and has {room.f_ffree:,} free"
        else:
            continue
        message = f"for new files and for what undo needs, its filesystem needs {lack}"
        yield Finding(BLOCKER, Key("path", folder), "no-space", message, make_room(folder))


def _own_files(plan: Plan) -> list[int]:
    """The sizes of the log's growth, the reserve's, and each original that is to be saved."""
    saved = [step.found["size"] for step in plan.due if "size" in step.found]
    reserved = os.path.getsize(places.RESERVE) if os.path.exists(places.RESERVE) else 0
    reserve = max(install.RESERVE_BYTES - reserved, 0) + sum(saved) + install.BLOCK * len(saved)
    first = 0 if os.path.exists(places.ENGINE) else _FIRST_RUN_BYTES
    return [first, reserve, _RECORD_BYTES * len(plan.due), *saved]


def make_room(folder: str) -> str:
    return f"free some; see what takes it with: du -xh --max-depth=2 {quote(folder)} | sort -h"


def reboot_needed(about: Key, why: str, fix: str = "systemctl reboot") -> Finding:
    return Finding(WARNING, about, "reboot-needed", f"a reboot will be needed: {why}", fix)


def _reboots(plan: Plan) -> Iterator[Finding]:
    said: set[str] = set()
    for step in (step for step in plan.due if step.differs and not step.effect):
        for file in set(plan.files([step.key])) - said:
            for starts, fix in _READ_AT_BOOT.items():
                if file.startswith(starts):
                    said.add(file)
                    yield reboot_needed(Key("path", file), "it takes effect only at boot", fix)
            if os.path.dirname(file).endswith("/modprobe.d"):
                for module in _loaded_modules_set_by(plan, step):
                    said.add(file)
                    yield reboot_needed(Key("path", file), f"the module {module} is loaded already")
    if os.path.exists("/run/reboot-required"):
        yield reboot_needed(Key("path", "/run/reboot-required"), "an update has asked for one")


def _loaded_modules_set_by(plan: Plan, step: Step) -> list[str]:
    contents, coming = plan.host.contents, step.target.get("content")
    new = contents.read(coming) if coming and contents.has(coming) else b""
    whole = _is_file(plan, step) and step.found.get("type") == "file"
    old = disk.read(step.id) or b"" if whole else b""
    lines = set(decode(old).splitlines()) ^ set(decode(new).splitlines())
    named = (re.match(r"\s*(?:options|blacklist|install)\s+([\w-]+)", line) for line in lines)
    modules = {match[1].replace("-", "_") for match in named if match}
    return sorted(name for name in modules if os.path.exists(f"/sys/module/{name}/initstate"))


def _ask_hook(plan: Plan, hook: hooks.Hook, details: Report) -> list[Finding]:
    try:
        answer = _hook_answer(hooks.run(plan.host, hook, details))
    except EXPECTED as error:
        return [_unknown(BLOCKER if hook.required else WARNING, hook.key, error)]
    return [
        Finding(severity, hook.key, found["code"], found["message"], found.get("fix", ""))
        for severity, listed in answer.items()
        for found in listed
    ]


def _hook_answer(output: str) -> dict[str, list[dict[str, str]]]:
    def is_finding(found: object) -> bool:
        if not isinstance(found, dict) or found.keys() - {"fix"} != {"code", "message"}:
            return False
        return all(isinstance(value, str) for value in found.values())

    try:
        answer = json.loads(output)
    except (ValueError, RecursionError):
        answer = None
    if (
        isinstance(answer, dict)
        and answer.keys() <= {BLOCKER, WARNING}
        and all(isinstance(one, list) and all(map(is_finding, one)) for one in answer.values())
    ):
        return answer
    shape = '{"warnings": [...], "blockers": [{"code": "...", "message": "...", "fix": "..."}]}'
    raise HostundoError("its output is not an answer", fix=f"make it print {{}}, or {shape}")


_CHECKS = (
    Check("folders", _own_folders, BLOCKER),
    Check("disk space", _disk_space, BLOCKER),
    Check("reboot", _reboots, WARNING),
)
