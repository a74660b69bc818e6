"""Whether the node's DNS cache answers. Its link, table, files and units are of other kinds."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Sequence

from hostundo.undo.kinds.localdns import resolver
from hostundo.undo.kinds.localdns.supervisor import READY_PORT, is_ready
from hostundo.undo.model import Description, Key, Kind, Stage, State, Step
from hostundo.undo.system import disk, systemd
from hostundo.undo.system.programs import find_program, run

SERVICE = "localdns.service"
_LISTENING = {"tcp": "0A", "udp": "07"}  # as /proc/net gives the states


class LocalDns(Kind):
    """The id is the listeners' addresses, separated by spaces.

    Wanted: the `coredns` program, its `plugins`, and the upstreams that were `discovered`, if any.
    """

    stages = (Stage.FINISH,)

    def read(self, name: str) -> State:
        return {"ready": all(map(is_ready, name.split()))}

    def resolve(self, step: Step, wanted: State) -> State:
        return {"ready": True}

    def restore(self, step: Step, recorded: State) -> State:
        return step.found  # undoing the service undoes this

    def write(self, step: Step) -> None:
        if step.undo:
            step.target = self.read(step.id)
        elif not self.read(step.id)["ready"]:  # it hangs, though systemd has it as running
            systemd.systemctl("restart", units=[SERVICE])

    def review(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.wanted is not None:
                for check in (self._check_upstreams, self._check_program, self._check_ports):
                    with step.checking():
                        check(step, step.wanted)

    def _check_upstreams(self, step: Step, wanted: State) -> None:
        discovered = wanted["discovered"]
        if discovered == []:
            listed = ", ".join(resolver.nameservers()) or "none"
            step.block(
                f"{resolver.FILE} leads to no IPv4 server beyond this host (it has: {listed})",
                "no-upstream",
                "name the servers under `localdns.upstreams`",
            )
        elif discovered and self.context.action == "check":
            now = resolver.upstreams(resolver.nameservers(), wanted["own"])
            if now != discovered:
                message = f"the host's DNS servers are now {', '.join(now) or 'gone'}"
                step.block(f"{message}, not {', '.join(discovered)}", "upstreams-changed")

    def _check_program(self, step: Step, wanted: State) -> None:
        name, path_kind = wanted["coredns"], self.context.reader("path")
        paths = [name] if os.path.isabs(name) else [f"/usr/local/bin/{name}", f"/usr/bin/{name}"]
        planned = (self.context.steps.get(Key("path", path_kind.identify(path))) for path in paths)
        if any(path and path.differs and not path.undo for path in planned):
            return  # this run brings it, and it is judged by whether it starts
        program = find_program(name)
        if not program:
            fix = "give `localdns.coredns` a url or source, or list its package under `packages`"
            step.block(f"the program {name} is not there", "coredns-missing", fix, Stage.PACKAGES)
        elif step.differs:
            has = run([program, "-plugins"]).output.replace("dns.", "").split()
            if lacking := [plugin for plugin in wanted["plugins"] if plugin not in has]:
                message = f"{program} lacks the plugins {', '.join(lacking)}"
                step.block(message, "coredns-plugins", "use a standard build of CoreDNS")

    def _check_ports(self, step: Step, wanted: State) -> None:
        units = {s.id: s for s in self.context.steps_of("unit") if s.found}
        ours_runs = SERVICE in units and units[SERVICE].found["running"]
        # A unit that this run stops may be the one that holds the port.
        if ours_runs or any(s.found["running"] > s.target["running"] for s in units.values()):
            return
        for port in sorted({53, READY_PORT} & _ports_taken(step.id.split())):
            fix = f"see what holds it with `ss -tulpn sport = {port}`, and bind that elsewhere"
            step.block(f"another program has port {port} on these addresses", "port-taken", fix)

    def describe(self, step: Step) -> Description | None:
        action = "update" if step.entry.wants else "create"
        return Description(action, [("ready", None, True)]) if step.differs else None


def _ports_taken(listeners: Sequence[str]) -> set[int]:
    """The ports that are bound on one of these addresses, or on every address."""
    packed = map(socket.inet_aton, listeners)
    ours = {f"{int.from_bytes(address, sys.byteorder):08X}" for address in packed}
    taken = set()
    for table, listening in _LISTENING.items():
        for line in disk.read_text(f"/proc/net/{table}").splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            address, port = local.split(":")
            if state == listening and address in (*ours, "00000000"):
                taken.add(int(port, 16))
    return taken
