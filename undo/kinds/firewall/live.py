"""The host's tables as they are now, on every back end. Reading makes no table, loads no module."""

from __future__ import annotations

import errno
from collections.abc import Callable, Mapping
from contextlib import closing

from hostundo.undo.kinds.firewall import dump, legacy, replay
from hostundo.undo.kinds.firewall.model import LEGACY, Table, Tables
from hostundo.undo.kinds.firewall.netlink import Netfilter, has_nf_tables, table_headers
from hostundo.undo.model import HostundoError

Changes = Mapping[str, "Table | None"]  # None deletes the table
Choose = Callable[[str], bool]
_ATTEMPTS = 20


def read(choose: Choose = lambda name: True) -> Tables:
    """The chosen tables, except those that a running program owns (nft's `flags owner`)."""
    return {**_read_nf_tables(choose)[0], **legacy.tables(choose)}


def nf_tables_names() -> dict[str, bool]:
    """The name of every nf_tables table, and whether a running program owns it."""
    return {name: dump.is_owned(header) for name, header in table_headers().items()}


def update(choose: Choose, change: Callable[[Tables], Changes]) -> Changes:
    """Read, and write what `change` makes of that, so that nobody's write in between is lost.

    Legacy tables are locked meanwhile. If another program writes to nf_tables, this starts again.
    """
    with legacy.locked() as has_legacy:
        for _ in range(_ATTEMPTS):
            tables, generation = _read_nf_tables(choose)
            changes = change({**tables, **(legacy.tables(choose) if has_legacy else {})})
            try:
                write(changes, generation)
            except OSError as error:
                if error.errno != errno.ERESTART:
                    raise
            else:
                return changes
    raise _busy_error()


def write(changes: Changes, generation: bytes | None = None) -> None:
    """All of nf_tables changes in one transaction, and each legacy table in one of its own.

    A filter may rely on marks and translations from other tables, so it goes first and comes last.
    """
    older = {name: table for name, table in changes.items() if name.startswith(LEGACY)}
    filters = {name: table for name, table in older.items() if name.endswith(" filter")}
    first = {n: table for n, table in older.items() if (n in filters) == (table is None)}
    batch = [m for n, table in changes.items() if n not in older for m in replay.replace(n, table)]
    legacy.write(first)
    if batch:
        with closing(Netfilter()) as netfilter:
            netfilter.commit(batch, generation)
    legacy.write({n: table for n, table in older.items() if n not in first})


def _read_nf_tables(choose: Choose) -> tuple[Tables, bytes | None]:
    if not has_nf_tables():
        return {}, None
    for _ in range(_ATTEMPTS):
        with closing(Netfilter()) as netfilter:
            generation = netfilter.generation()
            try:
                tables = dump.tables(netfilter, choose)
            except FileNotFoundError:  # a table or set went as we read it
                continue
            if netfilter.generation() == generation:
                return tables, generation
    raise _busy_error()


def _busy_error() -> HostundoError:
    message = "another program keeps changing the firewall"
    return HostundoError(message, code="firewall-busy", fix="stop it, and try again")
