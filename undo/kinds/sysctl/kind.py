"""A kernel setting, live and at boot."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from hostundo.undo.kinds.derived import derived_file
from hostundo.undo.kinds.sysctl import keys
from hostundo.undo.model import Change, Description, HostundoError, Key, Kind, Stage, State, Step
from hostundo.undo.model.protocols import ChangesAtBoot, Derives, Rebases, Rescues
from hostundo.undo.store import rescue
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode, encode

# The kernel refuses to take these back.
IRREVERSIBLE = {
    "kernel.kexec_load_disabled": "1",
    "kernel.modules_disabled": "1",
    "kernel.unprivileged_bpf_disabled": "1",
    "kernel.yama.ptrace_scope": "3",
}
_ADVERTISED_DEFAULT = 0x50000  # RTF_ADDRCONF | RTF_DEFAULT
_PERMANENT = 0x80


class Sysctl(Kind, Derives, ChangesAtBoot, Rebases, Rescues):
    """Wanted: `value`. A value of None is a key that the kernel does not have just now."""

    stages = (Stage.LIVE, Stage.FINISH)

    def identify(self, name: str) -> str:
        """A dot in an interface's name, as in eth0.100, may be typed as a dot."""
        name = keys.canonical(name)
        match = re.fullmatch(r"(net\.\w+\.(?:conf|neigh)\.)(.+)(\.\w+)", name)
        if not match or os.path.exists(keys.path_of(name)):
            return name
        return match[1] + match[2].replace(".", "/") + match[3]

    def read(self, name: str) -> State:
        try:
            data = disk.read(keys.path_of(name))
        except OSError as error:
            message = f"it cannot be read, so it could not be put back: {error.strerror}"
            raise HostundoError(message, code="unreadable", fix="drop it") from None
        return {"value": None if data is None else " ".join(decode(data).split())}

    def same(self, one: State, other: State) -> bool:
        return bool(one["value"] == other["value"])

    def resolve(self, step: Step, wanted: State) -> State:
        written = step.entry.last_written or {}
        respelled = written.get("asked") == wanted["value"]
        return dict(written) if respelled else {"value": wanted["value"]}

    def restore(self, step: Step, recorded: State) -> State:
        return step.found if None in (step.found["value"], recorded["value"]) else recorded

    def original_after_reboot(self, name: str, original: State) -> State | None:
        if (value := keys.boot_value(name, self._host_boot_files)) is not None:
            return {"value": value}
        return None if name in self._outdated_effects else original

    @cached_property
    def _host_boot_files(self) -> list[str]:
        entries = self.context.entries
        return [path for path in keys.boot_files() if Key("path", path) not in entries]

    @cached_property
    def _outdated_effects(self) -> set[str]:
        """Keys recorded only as effects of a key whose value at boot the host has since changed."""
        entries = self.context.entries
        return {
            effect.id
            for key, entry in entries.items()
            if key.kind == "sysctl" and entry.effects and entry.original
            if keys.boot_value(key.id, self._host_boot_files) not in (None, entry.original["value"])
            for effect in entry.effects
            if effect in entries and not entries[effect].wants
        }

    def rebase(self, recorded: State, found: State) -> State:
        return found if recorded["value"] is None else recorded

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        names = sorted(wanted, key=lambda name: keys.write_order(name, wanted[name]["value"]))
        text = "".join(f"{name} = {wanted[name]['value']}\n" for name in names)
        return [derived_file(self.context, keys.OUR_FILE, f"# Set by hostundo.\n{text}")]

    def effects(self, step: Step) -> Iterable[Key]:
        return [Key("sysctl", name) for name in keys.also_changed(step.id)]

    def review(self, steps: Sequence[Step]) -> None:
        ours = os.path.basename(keys.OUR_FILE)
        later = [path for path in keys.boot_files() if os.path.basename(path) > ours]
        for step in (step for step in steps if step.wanted is not None):
            self._check_boot(step, later)
            if not step.differs:
                continue
            if step.found["value"] is None:
                fix = "check its spelling, or list the module that provides it under `modules`"
                step.block("the kernel has no such key", "unknown-sysctl", fix, Stage.MODULES)
            elif not os.access(keys.path_of(step.id), os.W_OK):
                fix = "drop it; in a container, set it on the container's host"
                step.block("it is read-only on this host", "read-only-sysctl", fix)
            elif IRREVERSIBLE.get(step.id) == step.target["value"]:
                fix = (
                    "set it with a file of your own under /etc/sysctl.d, which holds from a reboot"
                )
                step.block("the kernel would not let it be undone", "irreversible", fix)
            else:
                self._check_ipv6(step)

    def _check_boot(self, step: Step, later: list[str]) -> None:
        assert step.wanted
        for path in [*later, "/etc/sysctl.conf"]:
            value = dict(keys.settings(path)).get(step.id)
            if value in (None, step.wanted["value"], step.target["value"]):
                continue
            if path in later:
                message = f"{path} sets it to {value} at boot, after our file"
                step.block(message, "overridden-at-boot", f"remove that line from {path}")
            elif step.differs:
                message = f"ours wins at boot, but `sysctl -p` would set it to {value} from {path}"
                step.warn(message, "overridden-by-hand", f"remove that line from {path}")

    def _check_ipv6(self, step: Step) -> None:
        """Block a write that would delete IPv6 routes or addresses, which no undo brings back."""
        match = re.fullmatch(r"net\.ipv6\.conf\.(.+)\.(forwarding|disable_ipv6)", step.id)
        if not match or match[1] == "default" or step.target["value"] == "0":
            return
        if match[2] == "forwarding":
            for *_, flags, link in _proc_table("/proc/net/ipv6_route"):
                name = f"net.ipv6.conf.{link}.accept_ra"
                advertised = int(flags, 16) & _ADVERTISED_DEFAULT == _ADVERTISED_DEFAULT
                if advertised and self._planned_value(name) != "2":
                    message = (
                        f"it would delete the default route that a router advertises on {link}"
                    )
                    step.block(message, "drops-route", f"add `{name}: 2` under `sysctl`")
            return
        for _, _, _, scope, flags, link in _proc_table("/proc/net/if_inet6"):
            if scope == "00" and int(flags, 16) & _PERMANENT and match[1] in ("all", link):
                message = f"it would delete the static IPv6 addresses of {link} for good"
                step.block(message, "irreversible", "remove those addresses first")
                return

    def _planned_value(self, name: str) -> object:
        step = self.context.steps.get(Key("sysctl", name))
        return (step.target if step else self.read(name)).get("value")

    def rescue(self, step: Step) -> str | None:
        return rescue.keep_state(step)

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.LIVE:
            in_order = sorted(steps, key=lambda s: keys.write_order(s.id, s.target["value"]))
            super().write_all(stage, in_order)
        elif any(step.due for step in self.context.steps_of("module")):
            for step in (step for step in steps if step.undo):
                if self.read(step.id)["value"] is None:
                    step.leave("")  # it has just gone with its module, so cannot be read back

    def write(self, step: Step) -> None:
        value, present = step.target["value"], self.read(step.id)["value"]
        if present is None and step.undo:
            step.leave("")  # it went with its interface or module
        elif present != value:  # a write pins an interface's key, so only what differs is written
            try:
                with open(keys.path_of(step.id), "wb", buffering=0) as file:
                    file.write(encode(f"{value}\n"))
            except OSError as error:
                raise HostundoError(f"the kernel refused {value!r}: {error.strerror}") from None
            stored = self.read(step.id)["value"]
            if stored != value and (not step.undo or step.entry.boot != self.context.boot):
                step.target = {"value": stored, "asked": value}
                step.notes.append(f"the kernel stores {value!r} as {stored!r}")

    def describe(self, step: Step) -> Description | None:
        fields = [("", step.found["value"], step.target["value"])]
        return Description(fields=fields) if step.differs else None


def _proc_table(path: str) -> list[list[str]]:
    lines = disk.read_text(path).replace(".", "/").splitlines()
    return [line.split() for line in lines]
