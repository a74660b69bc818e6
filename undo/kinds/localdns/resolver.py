"""How the host resolves names, read from its files. Nothing here makes a query."""

from collections.abc import Collection, Iterable

from hostundo.undo.system import disk

FILE = "/etc/resolv.conf"
MAX_UPSTREAMS = 15  # CoreDNS refuses to start with more
_BEHIND_STUB = "/run/systemd/resolve/resolv.conf"
_STUBS = ("127.0.0.53", "127.0.0.54")


def _lines(path: str) -> list[list[str]]:
    text = (disk.read(path) or b"").decode("utf-8-sig", "replace")
    return [words for words in map(str.split, text.splitlines()) if len(words) > 1]


def _servers(path: str) -> list[str]:
    servers = (words[1] for words in _lines(path) if words[0] == "nameserver")
    return [server.replace(";", "#").partition("#")[0] for server in servers]


def nameservers() -> list[str]:
    """The host's DNS servers in order, with systemd-resolved's own in place of its stub."""
    return [
        server
        for listed in _servers(FILE)
        for server in (_servers(_BEHIND_STUB) if listed in _STUBS else [listed])
    ]


def settings() -> list[str]:
    """The lines of resolv.conf that give search domains and options."""
    kept = ("search", "domain", "options", "sortlist")
    return [" ".join(words) for words in _lines(FILE) if words[0] in kept]


def is_unicast(text: str) -> bool:
    """Whether the text is a unicast IPv4 address, and not a loopback one."""
    from ipaddress import IPv4Address

    try:
        address = IPv4Address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.packed[0] == 0 or address.packed[0] >= 224)


def upstreams(servers: Iterable[str], own: Collection[str]) -> list[str]:
    """The servers that a cache on the addresses `own` can forward to without a loop."""
    usable = [one for one in dict.fromkeys(servers) if is_unicast(one) and one not in own]
    return usable[:MAX_UPSTREAMS]
