"""The tables of iptables-legacy, through its own save and restore programs."""

from __future__ import annotations

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from hostundo.undo.kinds.firewall import iptables
from hostundo.undo.kinds.firewall.model import CHAIN, LEGACY, Item, Part, Table, Tables
from hostundo.undo.model import HostundoError
from hostundo.undo.system.folders import closing_descriptor
from hostundo.undo.system.kernel import legacy_tables, loaded_modules
from hostundo.undo.system.programs import find_program, run

_PROGRAM = "xtables-legacy-multi"
_LOCK, _LOCK_TIMEOUT = "/run/xtables.lock", 30
# The program would wait for the lock that we hold, so it is told to lock its own input.
_OWN_LOCK = {"XTABLES_LOCKFILE": "/proc/self/fd/0"}
_BUILT_IN_CHAINS = {
    "filter": "INPUT FORWARD OUTPUT",
    "security": "INPUT FORWARD OUTPUT",
    "nat": "PREROUTING INPUT OUTPUT POSTROUTING",
    "mangle": "PREROUTING INPUT FORWARD OUTPUT POSTROUTING",
    "raw": "PREROUTING OUTPUT",
}


def tables(choose: Callable[[str], bool]) -> Tables:
    """The chosen tables. The kernel cannot remove one, so an empty table counts as absent."""
    found: Tables = {}
    for family, command in iptables.COMMANDS.items():
        names = [n for name in legacy_tables(family) if choose(n := f"{LEGACY}{family} {name}")]
        if not names:
            continue
        if not find_program(_PROGRAM):
            raise HostundoError(
                f"the table {names[0]} cannot be read without iptables-legacy",
                code="missing-program",
                fix="install iptables (iptables-legacy on Fedora), or list the table under `keep`",
            )
        # Naming a table would create it.
        saved = parse(run([_PROGRAM, f"{command}-save", "--counters"]).output)
        found.update({f"{LEGACY}{family} {name}": table for name, table in saved.items()})
    return {name: table for name, table in found.items() if choose(name) and not is_empty(table)}


def unsupported_tables() -> dict[str, str]:
    """The tables of arptables-legacy and ebtables-legacy, each with its program."""
    found = {f"{LEGACY}arp {name}": "arptables-legacy" for name in legacy_tables("arp")}
    for module in loaded_modules():  # /proc has no list of these, and asking would make one
        if module.startswith("ebtable_"):
            found[f"{LEGACY}bridge {module.partition('_')[2]}"] = "ebtables-legacy"
    return found


def is_empty(table: Table) -> bool:
    return len(table.outline()) == 1


def parse(saved: str) -> Tables:
    """Parse the output of `iptables-save --counters`."""
    return {name: _table(chains) for name, chains in iptables.parse(saved).items()}


def _table(chains: Mapping[str, iptables.Chain]) -> Table:
    def item(line: str) -> Item:
        targets = re.findall(r" -[jg] (\S+)", iptables.bare(line))[-1:]
        return Item(line.partition(" ")[2], line, [name for name in targets if name in chains])

    parts = {}
    for name, chain in chains.items():
        policy, items = chain.policy.strip("-").lower(), list(map(item, chain.rules))
        parts[CHAIN + name] = Part("", chain.counters, items, [], policy, implied=bool(policy))
    return Table("", "", parts)


def render(name: str, table: Table | None) -> str:
    chains = table.chains if table else {}
    # A policy that the input leaves out would stay as it is, with no rules beside it.
    heads = dict.fromkeys(_BUILT_IN_CHAINS.get(name, "").split(), "ACCEPT [0:0]")
    heads.update({n: f"{chain.policy.upper() or '-'} {chain.data}" for n, chain in chains.items()})
    rules = [rule.data for chain in chains.values() for rule in chain.items]
    return "\n".join([f"*{name}", *(f":{n} {heads[n]}" for n in heads), *rules, "COMMIT", ""])


@contextmanager
def locked() -> Iterator[bool]:
    """Hold the xtables lock. Yields False on a host that has never used iptables-legacy."""
    in_use = any(map(legacy_tables, iptables.COMMANDS))
    if not (in_use or os.path.exists(_LOCK)):
        yield False
        return
    with closing_descriptor(os.open(_LOCK, os.O_RDONLY | os.O_CREAT, 0o600)) as lock:
        _wait_for(lock)
        yield True


def _wait_for(lock: int) -> None:
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    message = f"another program has held {_LOCK} for {_LOCK_TIMEOUT} s"
    raise HostundoError(message, code="firewall-busy", fix="stop it, and try again")


def write(changes: Mapping[str, Table | None]) -> None:
    """Replace each table in one step, policies and rules together. The caller holds `locked`."""
    for name, table in changes.items():
        chains = table.chains if table else {}
        for chain in (c for c in chains if any("\n" in rule.data for rule in chains[c].items)):
            # iptables-restore would take what follows the break for a command.
            message = f"a rule of {name} {chain} has a line break in it"
            raise HostundoError(message, code="not-restorable", fix="delete that rule")
    for family, command in iptables.COMMANDS.items():
        prefix = f"{LEGACY}{family} "
        texts = [render(n[len(prefix) :], changes[n]) for n in changes if n.startswith(prefix)]
        if texts:
            run([_PROGRAM, f"{command}-restore", "--counters"], stdin="".join(texts), env=_OWN_LOCK)
