"""Undo for work that others do: save the host, let them work, and log each difference."""

import re

from hostundo.undo.model import HostundoError


def require_name(name: str) -> None:
    if not re.fullmatch(r"(?a)[A-Za-z0-9][\w.-]{0,62}", name):
        message = f"{name!r} is not a name: use letters, digits, dots, - and _"
        raise HostundoError(message, code="usage")
