"""A plan in a file: what was approved for each host, as hashes and names, never as contents."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from hostundo.facts.transport.payload import Payload
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.model import Change, HostundoError, State, first_few, in_units
from hostundo.undo.store.contents import digest
from hostundo.undo.system import disk

SIZE_LIMIT = 1 << 30
_LOGIN = ("user", "key", "port", "sudo")
_MOST_NAMED = 10


class _Saved(BaseModel):
    model_config = ConfigDict(defer_build=True)  # most runs use no saved plan


class Wanted(_Saved):
    """One resource of the spec. `source` is the file that its content comes from."""

    hash: str
    source: str | None = None


class HostPlan(_Saved):
    digest: str
    fingerprints: dict[str, str]
    steps: list[State]
    wanted: dict[str, Wanted]


class Login(_Saved):
    user: str | None = None
    key: str | None = None
    port: int | None = None
    sudo: bool = False


class SavedPlan(_Saved):
    """The paths of the spec and the inventory are relative to the plan's own file."""

    hostundo_plan: Literal[1]
    spec: str
    name: str
    inventory: str | None  # None for --local
    inventory_is_file: bool
    limit: list[str] | None
    login: Login
    hosts: dict[str, HostPlan]

    def approval(self, host: str, name: str, wanted: Mapping[str, Wanted]) -> dict[str, str]:
        """The fingerprints that the host must find, if the spec still wants what was planned."""
        if host not in self.hosts:
            raise _stale("the saved plan has no plan for this host")
        if name != self.name:
            raise _stale(f"the spec's name has changed from {self.name} since the plan was made")
        was = self.hosts[host].wanted
        keys = sorted({*was, *wanted})
        moved = [text for key in keys if (text := _moved(key, was.get(key), wanted.get(key)))]
        if moved:
            listed = first_few(moved, _MOST_NAMED)
            raise _stale(f"the spec or a source has changed since the plan was made: {listed}")
        return self.hosts[host].fingerprints


def _moved(key: str, was: Wanted | None, now: Wanted | None) -> str | None:
    if was is None or now is None:
        return f"{key} ({'new in' if now else 'gone from'} the spec)"
    if was.hash == now.hash:
        return None
    return f"{key} (from {now.source})" if now.source else key


def _stale(message: str) -> HostundoError:
    return HostundoError(message, code="stale-plan", fix="nothing was done; plan again")


def summarise(changes: Sequence[Change], payload: Payload) -> dict[str, Wanted]:
    summary: dict[str, Wanted] = {}
    for kind, name, wanted in changes:
        earlier = summary.get(f"{kind} {name}")  # two sections may both want a resource
        text = json.dumps([earlier and earlier.hash, wanted], sort_keys=True)
        source = payload.source(str(wanted.get("content")))
        summary[f"{kind} {name}"] = Wanted(
            hash=digest(text.encode())[:16],
            source=os.path.relpath(source) if isinstance(source, Path) else None,
        )
    return summary


def require_replaceable(file: str) -> None:
    """`--out node.yaml` is an easy slip, and would destroy the spec."""
    if os.path.isdir(file) or not os.path.isdir(os.path.dirname(file) or "."):
        raise HostundoError(f"--out {file} is no file in a folder that exists", code="usage")
    if os.path.isfile(file):
        with open(file, "rb") as existing:
            start = existing.read(64)
        if start and b'"hostundo_plan"' not in start:
            message = f"--out {file} would overwrite a file that is not a saved plan"
            raise HostundoError(message, code="usage", fix="choose another name")


def save(arguments: Arguments, name: str, hosts: dict[str, HostPlan]) -> None:
    folder = os.path.dirname(os.path.realpath(arguments.out))
    inventory = arguments.inventory
    is_file = bool(inventory) and os.path.isfile(inventory)
    login = Login(**{option: getattr(arguments, option) for option in _LOGIN})
    login.key = login.key and os.path.abspath(os.path.expanduser(login.key))
    login.sudo = login.sudo or arguments.ask_sudo_password
    plan = SavedPlan(
        hostundo_plan=1,
        spec=os.path.relpath(arguments.spec, folder),
        name=name,
        inventory=os.path.relpath(inventory, folder) if is_file else inventory,
        inventory_is_file=is_file,
        limit=arguments.limit,
        login=login,
        hosts=hosts,
    )
    text = json.dumps(plan.model_dump(), indent=1)
    disk.write_for_user(arguments.out, f"{text}\n".encode())


def _read(file: str) -> SavedPlan:
    if os.path.getsize(file) > SIZE_LIMIT:
        message = f"{file} is over {in_units(SIZE_LIMIT)}, the limit for a saved plan"
        raise HostundoError(message, code="too-large", fix="plan fewer hosts at a time")
    try:
        return SavedPlan.model_validate(json.loads(Path(file).read_bytes()))
    except json.JSONDecodeError as error:
        message = f"{file}:{error.lineno}: this is not JSON, so it is not a plan"
    except (ValueError, RecursionError):
        message = f"{file} is not a plan that this version of hostundo saved"
    fix = "make one with: hostundo plan SPEC -i HOSTS --out FILE"
    raise HostundoError(message, code="bad-input", fix=fix)


def load(arguments: Arguments) -> SavedPlan:
    """Read the plan, and let it fill in the options that were not given."""
    plan = _read(arguments.plan)
    folder = os.path.dirname(os.path.realpath(arguments.plan))

    def beside(path: str) -> str:
        return os.path.relpath(os.path.join(folder, path))

    arguments.spec = arguments.spec or beside(plan.spec)
    if plan.inventory and not arguments.local:  # a plan alone never turns on this machine
        saved = beside(plan.inventory) if plan.inventory_is_file else plan.inventory
        if not arguments.inventory:
            arguments.inventory, arguments.limit = saved, arguments.limit or plan.limit
        for option in _LOGIN:
            setattr(arguments, option, getattr(arguments, option) or getattr(plan.login, option))
    return plan
