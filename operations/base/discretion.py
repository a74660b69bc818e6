"""Quotes a name or a path in a message, unless it looks like something that holds a secret."""

import re

HIDDEN = "(not shown)"
_MAX_LENGTH = 300
# An address, a login, a query, or several lines such as those of a key.
_MAY_HOLD_A_SECRET = re.compile(r"://|:.*@|\?.*=|\n|-----BEGIN")


def may_hold_a_secret(text: str) -> bool:
    return len(text) > _MAX_LENGTH or bool(_MAY_HOLD_A_SECRET.search(text))


def redacted(text: str) -> str:
    return HIDDEN if may_hold_a_secret(text) else text


def quoted(value: object) -> str:
    """The value quoted for an error message, or "it" if the value may hold a secret."""
    is_plain = isinstance(value, str | int | float) and not may_hold_a_secret(str(value))
    return repr(value) if is_plain else "it"
