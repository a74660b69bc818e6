"""Calls pyroute2, which is imported at first use since that takes over 100 ms.

Changes to the network go through it, except those of which it would lose a part. Dumps do not:
it takes a failed dump for a complete one, and decodes every reply, which is ten times as slow.
tests/undo/test_netlink.py shows each loss.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from hostundo.undo.system.netlink import REFUSED


@contextmanager
def os_errors() -> Iterator[None]:
    """Raise pyroute2's errors as OSError, in the kernel's own words where it gives any."""
    import pyroute2

    try:
        yield
    except pyroute2.NetlinkError as error:
        raise OSError(error.code, f"{REFUSED}: {error.args[1]}") from None


@cache
def connect() -> Any:
    import pyroute2

    connection = pyroute2.IPRoute(strict_check=True, ext_ack=True, groups=0)
    connection.asyncore.request_proxy = None  # else it would start teamd to make a team link
    return connection


def require() -> None:
    """Load pyroute2 while planning, so that a host without it says so before anything changes."""
    connect()


def call(method: str, command: str, **arguments: object) -> Any:
    """Call a method of IPRoute. It ignores arguments that are None, and any that are misspelled."""
    with os_errors():
        return getattr(connect(), method)(command, **arguments)
