"""A private network with a controller and any number of disposable hosts on it."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import sysconfig
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from hostundo.inventories.sandbox.container import Container, require_room_for
from hostundo.inventories.sandbox.enclosure import (
    CONTROLLER_ADDRESS,
    NETWORK,
    Enclosure,
    script_command,
)
from hostundo.inventories.sandbox.host import Host
from hostundo.inventories.sandbox.images import root_image
from hostundo.inventories.sandbox.logins import Login, Logins
from hostundo.inventories.sandbox.virtual_machine import VirtualMachine
from hostundo.inventories.sandbox.vm_images import saved_machine
from hostundo.undo.model import HostundoError
from hostundo.undo.system import programs

SomeHost = TypeVar("SomeHost", bound=Host)
Command = Sequence[str | Path]


class Sandbox:
    """Use it in a `with` block: leaving the block ends every host and controller process.

    `round_trip_ms` delays SSH. `on_disk` keeps what hosts write on the machine's disk instead of
    in memory, so that syncing costs what it really does.
    """

    controller_address = CONTROLLER_ADDRESS

    def __init__(self, *, round_trip_ms: float = 0, on_disk: bool = False) -> None:
        self._round_trip_ms = round_trip_ms
        self._on_disk = on_disk
        self._hosts: dict[str, Host] = {}
        self._numbers = itertools.count(1)
        self._adding = threading.Lock()

    def __enter__(self) -> Sandbox:
        self._enclosure = Enclosure(on_disk=self._on_disk)
        self._relay: subprocess.Popen[str] | None = None
        try:
            self._logins = Logins(self._enclosure)
            self.home = self._logins.home
            self.ssh_config = self._logins.config
            self.outside_ssh_config = self._logins.outside_config
            if self._round_trip_ms:
                relay = [*script_command("relay.py"), "delay", NETWORK, str(self._round_trip_ms)]
                self._relay = self.popen(relay, stdout=subprocess.PIPE, stderr=None)
                assert self._relay.stdout
                self._relay.stdout.readline()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._enclosure.close()
        for host in self._hosts.values():
            host.reap()
        if self._relay:
            self._relay.communicate()

    def container(
        self,
        name: str | None = None,
        release: str = "bookworm",
        lived_in: bool = False,
        extra_packages: Sequence[str] = (),
        extra_programs: Sequence[Path] = (),
    ) -> Container:
        """`extra_programs` are files of this machine, shown read-only in /usr/local/bin."""
        image = root_image(release, extra_packages)
        files = [Path(program).absolute() for program in extra_programs]
        container = self._start_container(name, image, lived_in, files)
        container.wait_for_boot()
        return container

    def containers(
        self,
        count: int,
        release: str = "bookworm",
        lived_in: bool = False,
        extra_packages: Sequence[str] = (),
    ) -> list[Container]:
        require_room_for(count)
        image = root_image(release, extra_packages)
        containers = [self._start_container(None, image, lived_in) for _ in range(count)]
        for container in containers:
            container.wait_for_boot()
        return containers

    def vm(
        self, name: str | None = None, flavour: str = "plain", lived_in: bool = False
    ) -> VirtualMachine:
        saved = saved_machine(flavour, lived_in=lived_in)
        machine = self._add(VirtualMachine, name)
        machine.resume(saved, self._logins.public_key)
        return machine

    def run(self, argv: Command, **options: Any) -> subprocess.CompletedProcess[str]:
        """`subprocess.run` on the controller, capturing text unless `options` say otherwise."""
        if options.pop("capture_output", True):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(**self._on_controller(argv, options))

    def popen(self, argv: Command, **options: Any) -> subprocess.Popen[str]:
        """`subprocess.Popen` on the controller, with the same defaults as `run`."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(**self._on_controller(argv, {**pipes, **options}))

    def _on_controller(self, argv: Command, options: dict[str, Any]) -> dict[str, Any]:
        search = [sysconfig.get_path("scripts"), os.environ.get("PATH"), programs.PATH]
        ours = {"HOME": str(self.home), "PATH": os.pathsep.join(filter(None, search))}
        # `env` adds to the environment. What it merely copies from this process counts for nothing.
        asked = dict((options.get("env") or {}).items() - os.environ.items())
        environment = {"XDG_CACHE_HOME": str(Path.home() / ".cache"), **os.environ, **ours, **asked}
        environment.pop("SSH_AUTH_SOCK", None)
        arguments = [*self._enclosure.on_network(), *map(str, argv)]
        return {"text": True, **options, "args": arguments, "env": environment}

    def _start_container(
        self, name: str | None, image: Path, lived_in: bool, files: Sequence[Path] = ()
    ) -> Container:
        container = self._add(Container, name)
        container.install(image, self._logins.public_key, lived_in=lived_in, extra_programs=files)
        container.start()
        return container

    def _add(self, kind: type[SomeHost], name: str | None) -> SomeHost:
        with self._adding:
            # SSH clients read every entry at each start, so discarded hosts are dropped.
            self._hosts = {host.name: host for host in self._hosts.values() if not host.discarded}
            number = next(self._numbers)
            name = name or f"host{number}"
            if not re.fullmatch(r"[a-z]([a-z0-9-]{0,30}[a-z0-9])?", name):
                raise HostundoError(
                    f"{name!r} cannot name a sandbox host",
                    fix="Use up to 32 lower-case letters, digits and inner hyphens.",
                )
            if name in self._hosts:
                raise HostundoError(f"this sandbox already has a host named {name}")
            self._hosts[name] = host = kind(self._enclosure, name, number)
            self._logins.publish([self._login(known) for known in self._hosts.values()])
            return host

    def _login(self, host: Host) -> Login:
        address = host.address.replace(NETWORK, "127.0", 1) if self._relay else host.address
        return Login(host.name, address, host.public_key)
