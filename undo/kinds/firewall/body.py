"""Keeps the text that a user gave for a table inside that table."""

import re

from hostundo.undo.model import HostundoError, in_units

FAMILY = "(ip|ip6|inet|arp|bridge|netdev)"
NAME = rf"(?a){FAMILY} [A-Za-z_][\w.-]{{0,200}}"
LIMIT = 4 << 20
# As nft reads it: a string has no escapes, and a comment ends with its line.
_TOKEN = r'(?a)"[^"]*"|#[^\n]*|[A-Za-z_.][\w/.-]*|\\\n|["{};\n]'


def check(body: str) -> None:
    if len(body) > LIMIT:
        raise _bad_table(f"it is longer than {in_units(LIMIT)}")
    if "\0" in body:
        raise _bad_table("it has a NUL character in it")
    depth, statement = 0, list[str]()
    for match in re.finditer(_TOKEN, body):
        token, fault = match[0], ""
        if token == "\\\n":  # the statement goes on
            continue
        depth += (token == "{") - (token == "}")
        statement = [] if token in "{};\n" else [*statement[:1], token]
        if depth < 0:
            fault = "has a } that closes nothing"
        elif token == '"':
            fault = "has a quote that is never closed"
        elif token == "include":
            fault = "has an include; put the rules themselves here"
        elif depth == 0 and statement == ["table"]:
            fault = "starts a table; give only what goes between its braces"
        elif depth == 0 and statement == ["flags", "owner"]:
            fault = "has `flags owner`, so the table would go as soon as hostundo ends"
        if fault:
            line = body.count("\n", 0, match.start()) + 1
            raise _bad_table(f"line {line} of the table {fault}")
    if depth:
        raise _bad_table("the table has a { that is never closed")


def commands(name: str, body: str) -> str:
    """Commands that replace the table in one transaction, whether or not it exists."""
    if not re.fullmatch(NAME, name):
        raise _bad_table(f"{name!r} is not a family and a name")
    check(body)
    lines = body.replace("\r\n", "\n")
    return f"table {name}\ndelete table {name}\ntable {name} {{\n{lines}\n\n}}\n"


def list_command(name: str) -> str:
    """The nft command that lists a table. An unusual name could inject commands, so is left out."""
    return f"list table {name}" if re.fullmatch(NAME, name) else f"list ruleset {name.split()[0]}"


def _bad_table(message: str) -> HostundoError:
    return HostundoError(message, code="bad-table")
