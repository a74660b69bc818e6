"""What the four kinds of network resource share."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hostundo.undo.kinds.derived import derived_file
from hostundo.undo.kinds.network import links
from hostundo.undo.model import Change, HostundoError, Key, Kind, Stage, State, Step, StepView
from hostundo.undo.model.protocols import Derives
from hostundo.undo.system import iproute

BOOT_WAIT = 60
_NETWORKD_RUNS = "/run/systemd/netif/state"
_NETWORKD_FILE = "/etc/systemd/networkd.conf.d/hostundo.conf"
_KEEP_FOREIGN = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"


class NetworkKind(Kind):
    stages = (Stage.TEAR_DOWN, Stage.LIVE)
    volatile = True

    def present(self) -> Iterable[str]:
        """The ids that exist now, but for what the kernel makes and removes by itself."""
        raise NotImplementedError

    def check(self, step: Step) -> None:
        """Raise if the host cannot give this step what it wants."""

    def links_of(self, step: Step) -> Iterable[str]:
        """The links whose removal would also remove this resource."""
        return ()

    def review(self, steps: Sequence[Step]) -> None:
        for step in steps:
            used = (self.context.steps.get(Key("link", name)) for name in self.links_of(step))
            if any(link and link.differs and link.target["exists"] for link in used):
                step.affected = True
            if step.differs:
                with step.checking():
                    iproute.require()
                    if step.wanted is not None:
                        self._check_with_boot_wait(step)

    def _check_with_boot_wait(self, step: Step) -> None:
        """At boot, the host's own links and leases may not be there yet."""
        deadline = self.context.shared(_boot_deadline)  # one wait, not one for each kind
        while True:
            try:
                return self.check(step)
            except HostundoError as error:
                coming = error.code in ("unknown-link", "unreachable-gateway", "unknown-address")
                if self.context.action != "boot" or not coming or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)
            found = self.read_all([step.id])[step.id]
            if isinstance(found, Exception):
                raise found
            step.found = step.before = found
            step.target = self.resolve(step, step.wanted or {})

    def planned(self, kind: str) -> list[StepView]:
        return [step for step in self.context.steps_of(kind) if step.target]

    def link_to_be(self, name: str) -> State:
        step = self.context.steps.get(Key("link", name))
        if step and step.target and (step.undo or step.target.get("kind")):
            return step.target
        up = {"up": step.target["up"]} if step and "up" in step.target else {}
        return {**links.read(name), **up}

    def require_link(self, name: str) -> State:
        link = self.link_to_be(name)
        if not link["exists"]:
            fix = "check its name, or give it a `kind` under `network.links` to make it"
            raise HostundoError(f"there is no link {name}", code="unknown-link", fix=fix)
        return link


class RoutingKind(NetworkKind, Derives):
    """Routes and rules, which systemd-networkd deletes as it starts unless it is told not to."""

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        if os.path.exists(_NETWORKD_RUNS) or Key("path", _NETWORKD_FILE) in self.context.entries:
            yield derived_file(self.context, _NETWORKD_FILE, _KEEP_FOREIGN)


def _boot_deadline() -> float:
    return time.monotonic() + BOOT_WAIT


def undo_our_items(step: Step, found: list[Any], recorded: State, field: str) -> list[Any]:
    """Undo our part of a list that others add to as well."""
    entry = step.entry
    ours = [*recorded[field], *(entry.last_written or {}).get(field, ())]
    if entry.before and entry.first_run != entry.last_run:  # an earlier, half-replaced write
        ours += entry.before[field]
    return [*recorded[field], *(item for item in found if item not in ours)]
