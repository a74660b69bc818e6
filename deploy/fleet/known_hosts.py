"""Finds a host's key where ssh would. A key that is missed would pass for a new host's."""

from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from paramiko import HostKeys, PKey, SSHException, Transport
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from hostundo.facts.transport.ssh import RevokedKey

SYSTEM_FILE = "/etc/ssh/ssh_known_hosts"

aliases: dict[str, str] = {}  # HostKeyAlias, by the name that paramiko looks up
revoked: set[str] = set()  # in base 64, whichever host they are listed for
_stock_server_key = Transport.get_remote_server_key


class KnownHosts(HostKeys):
    def read(self, file: str) -> None:
        """paramiko's own `load` gives up at a line such as @cert-authority."""
        with open(file, encoding="utf-8", errors="replace") as lines:
            for line in map(str.strip, lines):
                with suppress(InvalidHostKey, SSHException, ValueError):
                    if line.startswith("@revoked"):
                        revoked.update(line.split()[3:4])
                    elif entry := not line.startswith(("#", "@")) and HostKeyEntry.from_line(line):
                        self._entries.append(entry)  # type: ignore[attr-defined]

    def _hostname_matches(self, hostname: str, entry: HostKeyEntry) -> bool:
        names = {hostname.lower(), aliases.get(hostname, hostname).lower()}
        return any(self._is_listed(name, entry.hostnames) for name in names)

    def _is_listed(self, name: str, patterns: list[str]) -> bool:
        if patterns[0].startswith("|1|"):
            return self.hash_host(name, patterns[0]) == patterns[0]
        hits = [p for p in patterns if fnmatchcase(name, p.lstrip("!").lower().replace("[", "[[]"))]
        return bool(hits) and not any(hit.startswith("!") for hit in hits)


@cache
def known_hosts(files: tuple[str, ...]) -> KnownHosts:
    keys = KnownHosts()
    for file in (*files, SYSTEM_FILE):
        with suppress(FileNotFoundError):
            keys.read(file)
    return keys


def unless_revoked(transport: Transport) -> PKey:
    """The host's key, which paramiko asks for before it logs in."""
    key = _stock_server_key(transport)
    if key.get_base64() in revoked:
        raise RevokedKey
    return key
