"""Phrases that messages share."""

from collections.abc import Sequence

_UNITS = ("KiB", "MiB", "GiB", "TiB")
_QUOTED = 500

RELOADING = "these reload their old files"


def in_units(size: int) -> str:
    """A number of bytes, such as `6 bytes`, `16 MiB` or `1.5 GiB`."""
    for power, unit in reversed(list(enumerate(_UNITS, 1))):
        if size >> 10 * power:
            return f"{size / 1024**power:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size:,} byte{'' if size == 1 else 's'}"


def first_few(names: Sequence[object], most: int) -> str:
    """Such as `a, b and 3 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def how_it_ended(status: int, output: str, errors: str) -> str:
    """A user's program that failed, with the end of what it said."""
    how = f"exit status {status}" if status > 0 else f"signal {-status}"
    said = (errors.strip() or output.strip())[-_QUOTED:]
    return f"{how}: {said}" if said else how


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("ss", "sh")) else "" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
