"""Finds the swap lines of fstab, and comments them out in a way that can be taken back."""

import re

PATH = "/etc/fstab"
# With no space in it the fields keep their places, even where a byte-order mark hides the #.
MARK = "#hostundo:"
_INDENT = re.compile(r"[ \t]*")


def commented(line: str) -> str:
    return _INDENT.sub(lambda indent: indent[0] + MARK, line, count=1)


def uncommented(line: str) -> str:
    return line.replace(MARK, "", 1) if line.lstrip(" \t").startswith(MARK) else line


def swap_lines(text: str) -> list[str]:
    """The swap lines that are live or that we commented out, each as it reads when live."""
    lines = (uncommented(line.rstrip("\r")) for line in text.removeprefix("\ufeff").split("\n"))
    return list(dict.fromkeys(filter(_is_swap, lines)))


def _is_swap(line: str) -> bool:
    fields = re.findall(r"[^ \t]+", line)
    return fields[2:3] == ["swap"] and not fields[0].startswith("#")
