"""An installed package. Undo leaves it, since removing one can take others and data with it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from hostundo.undo.kinds.files.base import PACKAGE_SETTINGS
from hostundo.undo.kinds.package.installer import Installer
from hostundo.undo.model import Description, HostundoError, Kind, Stage, State, Step
from hostundo.undo.model.checks import WARNING, Check, Finding, reboot_needed
from hostundo.undo.model.context import Context, StepView
from hostundo.undo.model.protocols import Checks
from hostundo.undo.system import packages, systemd
from hostundo.undo.system.programs import find_program

DRIVER = r"(a?kmod-)?nvidia-(driver|open|dkms|kernel|headless)|a?kmod-nvidia|cuda-drivers"
_KERNEL = r"linux-(image|generic|aws|azure|gcp|oracle)|kernel(-core|-uek|-rt)?(-\d|$)"
_NOT_SOURCES = ("/etc/apt/apt.conf.d/", "/etc/apt/preferences")


class Package(Kind, Checks):
    """Wanted: `installed`."""

    stages = (Stage.PACKAGES,)

    @cached_property
    def _installer(self) -> Installer:
        manager = packages.manager()
        if manager == "dpkg" and find_program("apt-get"):
            from hostundo.undo.kinds.package.apt import Apt

            return Apt()
        for program in ("tdnf", "dnf") if manager == "rpm" else ():
            if find_program(program):
                from hostundo.undo.kinds.package.dnf import Dnf

                return Dnf(program)
        fix = "drop `packages`, and build them into the host's image"
        raise HostundoError("the host has no apt-get, dnf or tdnf", code="no-installer", fix=fix)

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        installed = self._installer.installed(names)
        return {name: {"installed": name in installed} for name in names}

    def restore(self, step: Step, recorded: State) -> State:
        if step.found["installed"] and not recorded["installed"]:
            step.leave("it stays installed")
        elif recorded["installed"] and not step.found["installed"]:
            step.leave("it was removed, and undo installs nothing")
        return step.found

    def review(self, steps: Sequence[Step]) -> None:
        missing = {step.id: step for step in steps if step.differs and not step.undo}
        if not missing:
            return
        first = next(iter(missing.values()))
        first.warn(f"undo leaves packages installed: {', '.join(missing)}", "package-stays")
        if not os.access("/usr", os.W_OK):
            first.block("/usr is read-only", "read-only", "build it into the host's image")
        elif not self._sources_change():
            with first.checking():
                self._review_forecast(missing, first)

    def _review_forecast(self, missing: Mapping[str, Step], first: Step) -> None:
        forecast = self._installer.forecast(list(missing))
        for name in forecast.unknown:
            fix = "check its spelling and the host's sources, or run `apt-get update`"
            missing.get(name, first).block("no source has it", "unknown-package", fix)
        for name in forecast.doubtful:
            message = "the host's lists do not have it, so apply will refresh them first"
            missing.get(name, first).warn(message, "unlisted-package")
        if forecast.removed:
            message = f"the install would remove {', '.join(forecast.removed)}"
            first.block(message, "package-conflict", "remove them yourself, or drop what conflicts")
        if forecast.upgraded:
            message = f"the install upgrades {', '.join(forecast.upgraded)}, for good"
            first.warn(message, "package-upgrade")

    def _sources_change(self) -> bool:
        written = (s for s in self.context.steps.values() if s.due and not s.undo)
        files = (self.context.file(step.key) or "" for step in written)
        return any(f.startswith(PACKAGE_SETTINGS) and not f.startswith(_NOT_SOURCES) for f in files)

    def checks(self) -> Iterable[Check]:
        return [Check("reboot", _check_reboot, WARNING)]

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        missing = [step.id for step in steps if step.differs]
        begun = [step for step in steps if step.undo and step.id in packages.installed()]
        if missing:
            self._installer.install(missing, new_sources=self._sources_change())
        elif begun:  # left half done, it would stop the host's own installs
            self._installer.finish()
        for step in begun:
            complete = self._installer.installed([step.id])
            step.leave("it stays installed" if complete else "it stays, though its install failed")
        if not all(step.undo for step in steps) or begun:
            systemd.systemctl("daemon-reload")  # the packages' own reloads were ignored

    def describe(self, step: Step) -> Description | None:
        return Description("create") if step.differs else None


def _check_reboot(context: Context) -> Iterator[Finding]:
    for step in being_installed(context, f"{_KERNEL}|{DRIVER}"):
        yield reboot_needed(step.key, "a new kernel or driver takes over only at boot")


def being_installed(context: Context, pattern: str) -> list[StepView]:
    installing = (step for step in context.steps_of("package") if step.wanted and step.differs)
    return [step for step in installing if re.match(pattern, step.id)]
