"""Shows that saved tables restore exactly, by restoring them in a throwaway network namespace."""

import json
import os
import re

from hostundo.undo.kinds.firewall import live
from hostundo.undo.kinds.firewall.model import CHAIN, Table, Tables, equivalent
from hostundo.undo.model import EXPECTED, HostundoError, explain
from hostundo.undo.system import libc
from hostundo.undo.system.programs import run

_CLONE_NEWNET = 0x40000000
_proved: set[tuple[str, str]] = set()


def prove(tables: Tables) -> None:
    """Raise unless each table reads back as it was saved."""
    digests = {(name, table.digest) for name, table in tables.items()}
    if not digests - _proved:
        return
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, json.dumps(_trial_failures(tables)).encode()[:60_000])
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    faults = json.loads(answer) if answer else ["the trial ended without an answer"]
    if faults:
        raise HostundoError(
            f"the firewall could not be put back exactly: {'; '.join(faults)}",
            code="not-restorable",
            fix="list that table under firewall.keep, or remove what cannot be restored",
        )
    _proved.update(digests)


def _trial_failures(tables: Tables) -> list[str]:
    try:
        ipsets = _ipset_definitions(tables)
        _unshare_network()
        if ipsets:
            run(["ipset", "restore"], stdin=ipsets)
    except EXPECTED as error:
        return [explain(error)]
    trials = {name: _on_loopback(table) for name, table in tables.items()}
    if not _try_restore(trials):
        return []
    faults = [f"{n}: {fault}" for n in trials if (fault := _try_restore({n: trials[n]}))]
    return faults[:10] or ["its tables cannot be restored together"]


def _try_restore(tables: Tables) -> str:
    try:
        live.write(tables)
        restored = live.read(tables.__contains__)
    except EXPECTED as error:
        return explain(error)
    same = all(equivalent(table, restored.get(name)) for name, table in tables.items())
    return "" if same else "it reads differently after a trial restore"


def _unshare_network() -> None:
    try:
        libc.call("unshare", _CLONE_NEWNET)
    except OSError as error:
        message = f"no network namespace can be made to try it in ({error.strerror})"
        raise HostundoError(message) from None


def _ipset_definitions(tables: Tables) -> str:
    rules = (rule for t in tables.values() for chain in t.chains.values() for rule in chain.items)
    used = any(
        re.search(" --(match|add|del|map)-set ", rule.data)
        if isinstance(rule.data, str)
        else any(label.startswith("ipset ") for label in rule.data[1])
        for rule in rules
    )
    return run(["ipset", "list", "-terse", "-output", "save"]).output if used else ""


def _on_loopback(table: Table) -> Table:
    """The table with its chains hooked to lo, the only link in the trial's namespace."""
    parts = {
        name: part._replace(devices=["lo"] if part.devices and name.startswith(CHAIN) else [])
        for name, part in table.parts.items()
    }
    return table._replace(parts=parts)
