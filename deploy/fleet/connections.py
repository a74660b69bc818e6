"""Sets pyinfra up for a command: its hosts, how to log in to them, and whose keys to trust."""

import logging
import os
import sys
import threading
from contextlib import suppress
from getpass import getpass
from typing import Any

import gevent
from paramiko import SSHException, Transport
from pyinfra.api import Config, Host, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.connectors import util
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.ssh_util import get_private_key
from pyinfra.connectors.sshuserclient import client

from hostundo.deploy.fleet.known_hosts import aliases, known_hosts, unless_revoked
from hostundo.facts.transport import ssh
from hostundo.inventories.reader import read_inventory, select
from hostundo.undo.cli.parser import SUDO_PASSWORD_VARIABLE, Arguments
from hostundo.undo.model import HostundoError

_SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_SPELLINGS = {"true": "yes", "false": "no"}
_stock_jump_host: Any = client.SSHClient.derive_shorthand


def chosen_hosts(arguments: Arguments) -> list[Host]:
    """The hosts that a command is for. None is contacted yet."""
    _tame_pyinfra()
    sudo = arguments.sudo or arguments.ask_sudo_password
    given = {
        "ssh_user": arguments.user,
        "ssh_key": arguments.key,
        "ssh_port": arguments.port,
        "_sudo": sudo,
    }
    overrides = {name: value for name, value in given.items() if value}
    source = "@local" if getattr(arguments, "local", False) else arguments.inventory
    inventory = read_inventory(source, overrides)
    hosts = select(inventory, arguments.limit or ())
    if arguments.ask_sudo_password:
        inventory.override_data["_sudo_password"] = _ask_for_password()
    config = Config(SUDO_PASSWORD=os.environ.pop(SUDO_PASSWORD_VARIABLE, None) or None)
    try:
        state = State(inventory, config, check_for_changes=False)
        for host in hosts:
            if isinstance(connector := host.connector, SSHConnector):
                _obey_key_checking(connector)
                if key := connector.data["ssh_key"]:
                    get_private_key(state, key, connector.data["ssh_key_password"])
    except (PyinfraError, SSHException, ValueError) as error:
        raise HostundoError(f"cannot use these SSH settings: {error}", code="bad-input") from None
    return hosts


def _ask_for_password() -> str:
    if not sys.stdin.isatty():
        fix = f"put the password in the variable {SUDO_PASSWORD_VARIABLE}, and give --sudo"
        raise HostundoError("there is no terminal to ask for a password on", code="usage", fix=fix)
    try:
        return getpass("sudo password: ")
    except EOFError:
        raise HostundoError("no password was given", code="usage") from None


def _obey_key_checking(connector: SSHConnector) -> None:
    """pyinfra's default, accept-new, would override what the ssh config says."""
    settings = ssh.settings(connector)
    if "hostkeyalias" in settings:
        aliases[ssh.known_as(connector)] = settings["hostkeyalias"]
    if "stricthostkeychecking" not in settings:
        with suppress(OSError, SSHException, ImportError):  # paramiko knows less of Match than ssh
            settings = ssh.settings(connector, _SYSTEM_CONFIG)
    own = settings.get("stricthostkeychecking", "").lower()
    if own and connector.host.data.get("ssh_strict_host_key_checking") is None:
        connector.data["ssh_strict_host_key_checking"] = _SPELLINGS.get(own, own)


def _tame_pyinfra() -> None:
    """This process is ours, and its reports say all that there is to say."""
    logging.getLogger().addHandler(logging.NullHandler())
    gevent.get_hub().exception_stream = None
    threading.excepthook = lambda _: None  # paramiko's threads trip over a proxy that has ended
    # Each of these would put a question for every host, and stall all the others meanwhile.
    util.SUDO_PASSWORD_REQUIRED_LINES = ()  # type: ignore[assignment]
    client.AskPolicy = client.StrictPolicy  # type: ignore[assignment,misc]
    client.get_host_keys = known_hosts
    Transport.get_remote_server_key = unless_revoked  # type: ignore[method-assign,assignment]
    client.SSHClient.derive_shorthand = staticmethod(_jump_host)  # type: ignore[method-assign]


def _jump_host(config: Any, text: str) -> tuple[str, dict[str, Any]]:
    """pyinfra leaves a Port from the ssh config as text, and then misses the key of port 22."""
    name, login = _stock_jump_host(config, text)
    return name, {**login, "port": int(login["port"])}
