"""The controller's SSH key, known hosts and configuration."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hostundo.inventories.sandbox.enclosure import Enclosure, script_command
from hostundo.undo.system import programs


def new_key(path: Path) -> str:
    """Write a key pair, and return the public half."""
    programs.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(path)])
    return path.with_suffix(".pub").read_text().strip()


class Login(NamedTuple):
    name: str
    address: str
    host_key: str


class Logins:
    def __init__(self, enclosure: Enclosure) -> None:
        self.home = enclosure.folder / "home"
        folder = self.home / ".ssh"
        folder.mkdir(mode=0o700, parents=True)
        self.public_key = new_key(folder / "id_ed25519")
        self.config = folder / "config"
        self.outside_config = folder / "outside_config"
        self._known_hosts = folder / "known_hosts"
        self._inside = (
            "Host *\n"
            "  User root\n"
            f"  IdentityFile {folder}/id_ed25519\n"
            "  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {self._known_hosts}\n"
            "  StrictHostKeyChecking yes\n"
            "  KexAlgorithms curve25519-sha256\n"
        )
        proxy = shlex.join([*enclosure.on_network(), *script_command("relay.py"), "pipe"])
        self._outside = (
            f"{self._inside}"
            f"  ProxyCommand {proxy} %h\n"
            "  ControlMaster auto\n"
            f"  ControlPath {folder}/%C\n"
            "  ControlPersist 60\n"
            "  ServerAliveInterval 5\n"
        )
        self.publish([])

    def publish(self, logins: Sequence[Login]) -> None:
        names = "".join(f"Host {login.name}\n  HostName {login.address}\n" for login in logins)
        keys = "".join(f"{login.address} {login.host_key}\n" for login in logins)
        for path, text in (
            (self._known_hosts, keys),
            (self.config, names + self._inside),
            (self.outside_config, names + self._outside),
        ):
            draft = path.with_suffix(".draft")
            draft.write_text(text)
            draft.replace(path)
