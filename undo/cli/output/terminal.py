"""Prints lines, in colour on a terminal. Nothing in the text can control that terminal."""

import os
import re
from collections.abc import Iterable
from typing import TextIO

from hostundo.undo.model import printable

Line = tuple[str, str]  # a style, and the text

WIDTH = 80
_COLOURS = {
    "+": "32",
    "-": "31",
    "~": "33",
    "?": "35",
    "bad": "1;31",
    "good": "1;32",
    "bold": "1",
    "dim": "2",
}

# What people copy: a command in backticks, at the end of a fix, or on a line of its own.
_COMMAND = re.compile(r"^(  Fix: [^`]*?: |  (?=hostundo ))(.*)|(`[^`]*`)")
_MARGIN = re.compile(r" *(?:[-+~?!|] *)?")


def is_lively(stream: TextIO) -> bool:
    """Whether it is a terminal that understands colours and moves of the cursor."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def show(lines: Iterable[Line], stream: TextIO) -> None:
    colour = is_lively(stream) and not os.environ.get("NO_COLOR")
    if stream.isatty():  # in a pipe a line stays whole, for grep and editors
        width = os.get_terminal_size(stream.fileno()).columns or WIDTH
        lines = (piece for style, text in lines for piece in _fitted(style, text, width))
    for style, text in lines:
        text = printable(text)
        stream.write(f"\033[{_COLOURS[style]}m{text}\033[0m\n" if colour and style else f"{text}\n")
    stream.flush()


def _fitted(style: str, text: str, width: int) -> list[Line]:
    margin = _MARGIN.match(text)
    assert margin
    return wrapped(style, text, " " * min(margin.end() + 2, width // 2), width)


def wrapped(style: str, text: str, indent: str, width: int = WIDTH) -> list[Line]:
    """Paths and commands stay whole. `indent` starts each further line."""
    text = printable(text)
    if len(text.expandtabs()) <= width:
        return [(style, text)]
    from textwrap import wrap

    def glue(command: re.Match[str]) -> str:
        return (command[1] or "") + (command[2] or command[3] or "").replace(" ", "\0")

    lines = wrap(
        _COMMAND.sub(glue, text),
        width,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [(style, line.replace("\0", " ")) for line in lines]


def paragraphs(sentences: Iterable[Line]) -> list[Line]:
    return [line for style, text in sentences for line in wrapped(style, text, "  ")]
