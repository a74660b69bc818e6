"""Reads a YAML inventory: hosts, groups of them, and pyinfra's data for each."""

import os
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_type_hints

from pyinfra.api.arguments import all_global_arguments
from pyinfra.api.util import raise_if_bad_type
from pyinfra.connectors.ssh import ConnectorData

from hostundo.inventories import names
from hostundo.inventories.yaml_file import Document, map_strings, read_yaml
from hostundo.operations.base.problems import Place
from hostundo.operations.base.values import AMBIGUOUS, is_ambiguous

_SETTINGS = {**get_type_hints(ConnectorData), **dict(all_global_arguments())}
_KEY_CHECKS = ("yes", "no", "accept-new", "ask")
_TYPE_NAMES = {
    str: "text (put quotes round it)",
    int: "a whole number, with no quotes",
    bool: "true or false",
}


def read_groups(file: str) -> names.Groups:
    """Every host is in the group `all`, in the order in which the file first names them."""
    document = read_yaml(file)
    top = _mapping(document, document.value, (), ("hosts", "groups", "data"))
    groups: names.Groups = {}
    hosts: dict[str, names.Data] = {}
    for key, value in top.items():
        if key == "hosts":
            _add_hosts(document, hosts, value, (key,))
        for name, given in _mapping(document, value, (key,)).items() if key == "groups" else ():
            at = (key, name)
            if name in ("all", "names_data", "override_data", "self"):
                document.add_problem(at, "this name is reserved; choose another")
            group = {"hosts": given} if isinstance(given, list) else given
            group = _mapping(document, group, at, ("hosts", "data"))
            members = _add_hosts(document, hosts, group.get("hosts"), (*at, "hosts"))
            groups[name] = (members, _data(document, group.get("data"), (*at, "data")))
    groups["all"] = (list(hosts.items()), _data(document, top.get("data"), ("data",)))
    if not hosts and not document.problems:
        document.add_problem((), "it names no host; list them under `hosts:` or `groups:`")
    document.raise_problems()
    return groups


def read_group_data(file: str) -> names.Data:
    document = read_yaml(file)
    data = _data(document, document.value, ())
    document.raise_problems()
    return data


def _mapping(document: Document, value: Any, at: Place, keys: Collection[str] = ()) -> names.Data:
    if not isinstance(value, dict):
        if value is not None:
            such_as = f", such as {', '.join(keys)}" if keys else ""
            document.add_problem(at, f"expected a mapping of keys to values{such_as}")
        return {}
    if keys:
        document.check_keys(value, at, keys)
    return value


def _add_hosts(
    document: Document, hosts: dict[str, names.Data], value: Any, at: Place
) -> list[Any]:
    members = []
    for name, data, place in _entries(document, value, at):
        if not isinstance(name, str) or not names.is_host_name(name):
            document.add_problem(place, names.NOT_A_HOST)
            continue
        known = hosts.setdefault(str(name), {})
        for key, setting in _data(document, data, place).items():
            if known.setdefault(key, setting) != setting:
                document.add_problem((*place, key), "this host has another value for it above")
        members.append(str(name))
    return members


def _entries(document: Document, value: Any, at: Place) -> Iterator[tuple[Any, Any, Place]]:
    """Hosts are a mapping of names to data, or a list of names and such mappings."""
    if isinstance(value, dict):
        yield from ((name, data, (*at, name)) for name, data in value.items())
    elif isinstance(value, list):
        for position, item in enumerate(value):
            if not isinstance(item, dict):
                yield item, None, (*at, position)
            elif len(item) == 1:
                yield from _entries(document, item, (*at, position))
            else:  # or each key of its data would be taken for a host
                document.add_problem((*at, position), "indent a host's data under its name")
    elif value is not None:
        document.add_problem(at, "expected a list of hosts, or a mapping of hosts to data")


def _data(document: Document, value: Any, at: Place) -> names.Data:
    data = {}
    for key, given in _mapping(document, value, at).items():
        # To a template, the text "no" would be true.
        for place in () if key in _SETTINGS else _ambiguous_places(given, (*at, key)):
            document.add_problem(place, AMBIGUOUS)
        data[key] = item = map_strings(given, str)
        if problem := _check_setting(key, item):
            document.add_problem((*at, key), problem)
        elif key in names.PATH_SETTINGS:
            data[key] = str(Path(document.file).absolute().parent / os.path.expanduser(item))
    return data


def _ambiguous_places(value: Any, at: Place) -> Iterator[Place]:
    if is_ambiguous(value):
        yield at
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _ambiguous_places(inner, (*at, key))


def _check_setting(key: str, value: Any) -> str | None:
    """The problem with a pyinfra setting, if any. The value may be a password, so is not quoted."""
    if key not in _SETTINGS:
        if key.startswith("ssh_") and (close := get_close_matches(key, _SETTINGS, 1, 0.8)):
            return f"unknown key; did you mean {close[0]}?"
        return None
    if value is None:
        return "it has no value; give it one, or delete the key"
    if problem := names.setting_problem(key, value):
        return problem
    try:
        raise_if_bad_type(value, _SETTINGS[key], ValueError, "")
    except ValueError:
        return f"expected {_TYPE_NAMES.get(_SETTINGS[key], 'another type of value')}"
    if key == "ssh_strict_host_key_checking" and value not in _KEY_CHECKS:
        return f"expected one of {', '.join(_KEY_CHECKS)}"
    return None
