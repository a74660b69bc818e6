"""Turns what follows -i into a pyinfra inventory, and picks hosts from it."""

import os
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pyinfra.api import Host, Inventory, State
from pyinfra.context import ctx_inventory, ctx_state

from hostundo.inventories.names import (
    NOT_A_HOST,
    PATH_SETTINGS,
    Data,
    Groups,
    is_host_name,
    login_data,
    setting_problem,
)
from hostundo.inventories.user_code import user_code
from hostundo.undo.model import HostundoError

_YAML = (".yaml", ".yml")
_FILE_SUFFIXES = (*_YAML, ".py", ".ini", ".json", ".toml", ".txt", ".cfg")
_WITH_PASSWORD = re.compile(r"://|:.*@")
_NO_PASSWORD = "a password goes in the inventory's data, as ssh_password"


def read_inventory(text: str, overrides: Data | None = None) -> Inventory:
    """`text` is a Python or YAML file, or hosts with commas. `overrides` outrank all its data."""
    with user_code(text), ctx_state.use(State()):
        if os.path.isfile(text) and text.lower().endswith(_YAML):
            from hostundo.inventories.yaml_inventory import read_groups

            groups = read_groups(text)
            groups.setdefault(Path(text).stem, ([name for name, _ in groups["all"][0]], {}))
            inventory = _with_group_data(groups, Path(text).parent)
        elif os.path.isfile(text) and text.lower().endswith(".py"):
            from pyinfra_cli.inventory import make_inventory_from_files

            sys.path.append(os.getcwd())  # as in pyinfra, it may import the user's modules
            inventory = make_inventory_from_files(text, cwd=os.getcwd())
        else:
            inventory = _with_group_data({"all": (_host_list(text), {})}, Path())
    if not len(inventory):
        raise HostundoError(f"{text} has no hosts", code="bad-input")
    _check_settings(inventory, text)
    for host in inventory:
        host.host_data.update({**login_data(host.name), **host.host_data})
    inventory.override_data = overrides or {}
    return inventory


def select(inventory: Inventory, limits: Sequence[str]) -> list[Host]:
    """The hosts that any of the groups, names or patterns stands for, or else all of them."""
    chosen: set[Host] = set()
    for pattern in (part.strip() for limit in limits for part in limit.split(",")):
        hosts = list(inventory) if pattern == "all" else inventory.groups.get(pattern)
        hosts = hosts or [host for host in inventory if fnmatchcase(host.name, pattern)]
        if not hosts:
            groups = ", ".join(["all", *inventory.groups])
            message = f"--limit {pattern!r} matches no host and no group"
            raise HostundoError(message, code="usage", fix=f"name hosts, or any of: {groups}")
        chosen.update(hosts)
    return [host for host in inventory if host in chosen or not limits]


def _check_settings(inventory: Inventory, text: str) -> None:
    """Check the settings made in Python. Those in YAML were checked as they were read."""
    owners = [("all", inventory.data), *inventory.group_data.items(), *inventory.host_data.items()]
    for owner, data in owners:
        if _WITH_PASSWORD.search(owner) and not is_host_name(owner):
            raise HostundoError(f"{text}: {NOT_A_HOST}", code="bad-input", fix=_NO_PASSWORD)
        for key in data.keys() & {"_env", *PATH_SETTINGS}:
            if problem := setting_problem(key, data[key]):
                raise HostundoError(f"{text}: {owner} > {key}: {problem}", code="bad-input")


def _host_list(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if _WITH_PASSWORD.search(text) and not all(map(is_host_name, names)):
        raise HostundoError(f"-i: {NOT_A_HOST}", code="bad-input", fix=_NO_PASSWORD)
    for name in names if "," not in text or len(names) > 1 else ():  # "NAME," is always a host
        looks_like_file = name.lower().endswith(_FILE_SUFFIXES) or "/" in name
        if name.startswith("@") or not (looks_like_file or os.path.isfile(name)):
            continue
        if not os.path.exists(name):
            raise HostundoError(f"the inventory {name} does not exist", code="bad-input")
        raise HostundoError(
            f"{name} cannot be the inventory: that is one .py, .yaml or .yml file",
            code="bad-input",
            fix=f"rename the file, or if you mean a host of that name, give: -i {name},",
        )
    for name in names:
        if not is_host_name(name):
            fix = "put commas between hosts"
            raise HostundoError(f"-i {name!r}: {NOT_A_HOST}", code="bad-input", fix=fix)
    return list(dict.fromkeys(names))


def _with_group_data(groups: Groups, beside: Path) -> Inventory:
    """As in pyinfra, group_data/ is read in the current folder and then beside the inventory."""
    inventory = Inventory(groups.pop("all"), **groups)
    for folder in dict.fromkeys([Path.cwd(), beside.resolve()]):
        for file in sorted(folder.glob("group_data/*")):
            data = inventory.data if file.stem == "all" else inventory.group_data[file.stem]
            if file.suffix.lower() in _YAML:
                from hostundo.inventories.yaml_inventory import read_group_data

                data.update(read_group_data(str(file)))
            elif file.suffix == ".py":
                from pyinfra_cli.inventory import _get_group_data

                with ctx_inventory.use(inventory):
                    data.update(_get_group_data(str(file))[file.stem])
            elif file.suffix.lower() == ".py":
                message = f"{file} would be passed over: pyinfra reads only names that end in .py"
                raise HostundoError(message, code="bad-input", fix="rename it")
    return inventory
