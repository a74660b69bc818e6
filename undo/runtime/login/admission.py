"""Whether the settings that `sshd -T -C` prints for a login would let it in."""

import grp
import os
import pwd
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from hostundo.undo.model import State
from hostundo.undo.runtime.login.checker import read_text

Settings = dict[str, list[str]]

_SWITCHES = {
    "publickey": "PubkeyAuthentication",
    "password": "PasswordAuthentication",
    "keyboard-interactive": "KbdInteractiveAuthentication",
}
_ENDING_EVERY_LOGIN = {
    "RefuseConnection": "yes",
    "MaxSessions": "0",
    "MaxAuthTries": "0",
}
# With any other value, the commands that hostundo sends may not reach the host.
_HARMLESS = {"ForceCommand": ("none",), "ChrootDirectory": ("none", "/")}


def bars(output: str, caller: State) -> Iterator[str]:
    """A reason reads the same for as long as it holds, so two runs can be compared."""
    settings: Settings = {}
    for keyword, _, values in (line.partition(" ") for line in output.splitlines()):
        settings.setdefault(keyword, []).extend(values.split())
    if not any(_listens(address, caller) for address in settings.get("listenaddress", ())):
        yield f"it would not listen on {caller['address']} port {caller['port']}"
    for keyword, value in _ENDING_EVERY_LOGIN.items():
        if settings.get(keyword.lower(), [])[:1] == [value]:
            yield f"{keyword} is {value}"
    for keyword, harmless in _HARMLESS.items():
        if (value := " ".join(settings.get(keyword.lower(), ["none"]))) not in harmless:
            yield f"{keyword} is {value}"
    with suppress(KeyError):  # a user who is gone fails the fresh login anyway
        yield from _by_account(settings, caller)
        yield from _by_method(settings, caller)


def _listens(listen_address: str, caller: State) -> bool:
    address, _, port = listen_address.rpartition(":")
    everywhere = "[::]" if ":" in caller["address"] else "0.0.0.0"
    ours = address == everywhere or address.strip("[]") == caller["address"]
    return bool(ours and port == caller["port"])


def _by_account(settings: Settings, caller: State) -> Iterator[str]:
    user = caller["user"]
    account = pwd.getpwnam(user)
    groups = []
    for number in os.getgrouplist(user, account.pw_gid):
        with suppress(KeyError):
            groups.append(grp.getgrgid(number).gr_name)
    # sshd may know the client by a name too, so a pattern for a name might let it in.
    by_name = settings.get("usedns") == ["yes"]
    if any(_is_caller(pattern, caller) for pattern in settings.get("denyusers", ())):
        yield f"DenyUsers lists {user}"
    allowed = [p.partition("@")[0] if by_name else p for p in settings.get("allowusers", ())]
    if allowed and not any(_is_caller(pattern, caller) for pattern in allowed):
        yield f"AllowUsers does not list {user} from {caller['client']}"
    if _any_match(groups, settings.get("denygroups", [])):
        yield f"DenyGroups lists a group of {user}"
    if "allowgroups" in settings and not _any_match(groups, settings["allowgroups"]):
        yield f"AllowGroups lists no group of {user}"
    permitted = settings["permitrootlogin"][0] if account.pw_uid == 0 else "yes"
    typed = caller.get("method") in ("password", "keyboard-interactive")
    if permitted in ("no", "forced-commands-only") or (typed and permitted != "yes"):
        yield "PermitRootLogin forbids it"


def _any_match(names: list[str], patterns: list[str]) -> bool:
    """sshd's patterns have `*` and `?`, but no sets."""
    return any(fnmatchcase(name, p.replace("[", "[[]")) for name in names for p in patterns)


def _is_caller(pattern: str, caller: State) -> bool:
    user, _, hosts = pattern.rpartition("@") if "@" in pattern else (pattern, "", "*")
    matching = [host for host in hosts.split(",") if _is_client(host.lstrip("!"), caller["client"])]
    from_there = bool(matching) and not any(host.startswith("!") for host in matching)
    return from_there and _any_match([caller["user"]], [user])


def _is_client(pattern: str, client: str) -> bool:
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(client) in ip_network(pattern)
    except ValueError:
        return _any_match([client], [pattern])


def _by_method(settings: Settings, caller: State) -> Iterator[str]:
    method = caller["method"]
    if not {"any", method} & set(settings.get("authenticationmethods", ["any"])):
        yield f"AuthenticationMethods does not accept {method} alone"
    if settings.get(_SWITCHES[method].lower()) == ["no"]:
        yield f"{_SWITCHES[method]} is off"
    revoked = " ".join(settings.get("revokedkeys", ["none"]))
    if method == "publickey" and revoked != "none":
        if not os.access(revoked, os.R_OK):
            yield "the file of RevokedKeys cannot be read, so every key counts as revoked"
        elif "key" in caller and caller["key"] in re.sub(r"(?m)^\s*#.*", "", read_text(revoked)):
            yield "RevokedKeys lists the key of this login"
    other_sources = settings["authorizedkeyscommand"] + settings["trustedusercakeys"]
    if method == "publickey" and set(other_sources) == {"none"}:
        keys = "".join(read_text(_expanded(n, caller)) for n in settings["authorizedkeysfile"])
        if caller.get("key", "AAAA") not in keys:  # every key begins so
            yield "no AuthorizedKeysFile holds the key of this login"


def _expanded(name: str, caller: State) -> str:
    account = pwd.getpwnam(caller["user"])
    tokens = {"%%": "%", "%h": account.pw_dir, "%u": account.pw_name, "%U": str(account.pw_uid)}
    name = re.sub("%.", lambda token: tokens.get(token[0], ""), re.sub("^~/", "", name))
    return os.path.join(account.pw_dir, name)
