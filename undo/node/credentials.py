"""Destroys the node's credentials, and tells where one is left afterwards."""

import json
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from itertools import islice, product

from hostundo.undo.kinds.files.reading import file_chunks
from hostundo.undo.model import EXPECTED, explain
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.mount_owners import node_mounts, source_of
from hostundo.undo.node.products import CREDENTIALS, DATABASES, Lists, Products, built_in
from hostundo.undo.store import places
from hostundo.undo.store.contents import CHUNK, digest_chunks
from hostundo.undo.system import disk
from hostundo.undo.system.folders import follow_links, parent_of, within
from hostundo.undo.system.mounts import holder_of, read_mounts
from hostundo.undo.system.walk import Item, Met, walk

# Bytes found in a key, a kubeconfig, a token, containerd's pod records, and etcd's Secrets.
_SIGNATURES = (
    b"PRIVATE KEY", b"client-key-data", b" token: ", b"eyJhbGciOi", b"io.kubernetes.pod.name",
    b"/registry/secrets/", b"K3S_TOKEN=", b'"auths"',
)  # fmt: skip
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
_OVERLAP = max(map(len, _SIGNATURES))
# A node has its credentials in these, whether or not they are claimed.
_USUAL_PLACES = ("/etc/kubernetes", "/var/lib/containerd", "/var/lib/kubelet")
_RESCUE_FOLDERS = (places.RESCUED, "/run/hostundo-rescued")  # 0.1.0 used the second too
# No profile claims these, so a wipe leaves them.
_UNCLAIMED = {
    CREDENTIALS: (
        "etc/rancher/*/k3s.yaml", "etc/rancher/node/password", "var/lib/rancher/*/server/token",
        "var/lib/rancher/*/server/tls/*-ca.key",
    ),
    DATABASES: (
        "etc/systemd/system/k3s*.service.env", "var/lib/etcd/member/snap/db",
        "var/lib/rancher/*/server/db/state.db", "var/lib/rancher/*/server/db/etcd/member/snap/db",
    ),
}  # fmt: skip
_STATE_FILE = f"{places.HOME}/credentials.json"
_MAX_FILES, _MAX_BYTES, _MAX_REPORTED = 20_000, 2 << 30, 20


class Credentials:
    """The node's credentials. A database that pods used is one, unless under a `wiped` path.

    With `keep_copies`, copies are treated as backups: a CA's key may have no other.
    """

    def __init__(self, claims: Sequence[Claim], wiped: Sequence[str], *, keep_copies: bool) -> None:
        self._claims, self._wiped, self._keep_copies = claims, wiped, keep_copies
        try:
            known = json.loads(disk.read(_STATE_FILE) or b"{}")
        except ValueError:
            known = {}
        self._sizes: dict[str, int] = known.get("sizes", {})  # by digest
        self._places: dict[str, str] = known.get("places", {})  # each with its group
        self._survivors: dict[str, str] = known.get("survivors", {})  # each with the reason

    def remember(self) -> None:
        """Save what is known: a later run may look for copies, once the originals are gone."""
        known = {"sizes": self._sizes, "places": self._places, "survivors": self._survivors}
        with suppress(OSError):  # a full disk must not stop the wipe
            if any(known.values()):
                disk.replace(_STATE_FILE, json.dumps(known).encode())

    def locate(self) -> None:
        """Note the credentials' real paths, while the links and mounts to them still exist."""
        table = read_mounts()
        theirs = node_mounts(table, self._claims)
        for path, group in _listed(self._claims, self._wiped):
            mount = holder_of(path, table)
            if mount not in theirs:
                self._places[path] = group
            elif source := source_of(mount, [other for other in table if other not in theirs]):
                self._places[source + path[len(mount.point) :]] = group
            elif mount.type != "tmpfs":
                self._survivors[path] = f"it is on {mount.source}, which is only unmounted"
        self.remember()

    def learn(self, paths: Iterable[str]) -> None:
        """Note the digests of these credentials, so that their copies can be recognised."""
        for path in paths:
            with suppress(FileNotFoundError):
                if size := os.lstat(path).st_size:
                    self._sizes[digest_chunks(file_chunks(path))] = size

    def copies_among(self, items: Iterable[Item]) -> list[str]:
        """The files that are exact copies of a credential."""
        if self._keep_copies or not self._sizes:
            return []
        return [path for path, size in _files(items) if self._is_copy(path, size)]

    def _is_copy(self, path: str, size: int) -> bool:
        return size in self._sizes.values() and digest_chunks(file_chunks(path)) in self._sizes

    def destroy(self, path: str) -> None:
        """Overwrite a file and delete it. One with other hard links is only deleted."""
        with suppress(FileNotFoundError), parent_of(path) as folder:
            name = os.path.basename(path)
            found = os.lstat(name, dir_fd=folder)
            if found.st_nlink > 1:
                self._survivors[path] = "it is deleted, but a hard link elsewhere has its content"
            else:
                try:
                    _overwrite(name, folder, found)
                except OSError as error:  # a copy-on-write filesystem that is full, for one
                    self._survivors[path] = f"it is deleted, but not overwritten: {explain(error)}"
            if path in self._survivors:
                self.remember()
            os.unlink(name, dir_fd=folder)

    def remaining(self) -> dict[str, str]:
        """Each place where a credential is left, with the reason."""
        found = dict(self._survivors)
        saved = {path for claim in self._claims for path in claim.record["files"]}
        for path, _ in (*_listed(self._claims, self._wiped), *_credential_files(self._places)):
            was_there = follow_links(path) in saved
            found[path] = "it was there before the claim" if was_there else "it was not wiped"
        found.update(islice(_search_rescued(self._claims), _MAX_REPORTED))
        for top in _usual_copy_folders(self._claims) if self._sizes else ():
            with suppress(*EXPECTED):
                files = islice(_files_under(top), _MAX_FILES)
                for path in (path for path, size in files if self._is_copy(path, size)):
                    found[path] = "it is a copy of one, outside the claim"
        return found


def _overwrite(name: str, folder: int, found: os.stat_result) -> None:
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(name, flags, dir_fd=folder), "wb") as file:
        if os.path.samestat(found, os.fstat(file.fileno())):
            for start in range(0, found.st_size, CHUNK):
                file.write(bytes(min(CHUNK, found.st_size - start)))
            file.flush()
            os.fsync(file.fileno())  # or the delete would drop the write before it reached the disk


def _files(items: Iterable[Item]) -> Iterator[tuple[str, int]]:
    """The regular files, each with its size."""
    for item in (item for item in items if item.met is Met.FILE):
        with suppress(FileNotFoundError):
            found = os.lstat(item.name, dir_fd=item.folder)
            if stat.S_ISREG(found.st_mode):
                yield item.path, found.st_size


def _files_under(top: str) -> Iterator[tuple[str, int]]:
    return _files(walk(top, lambda path: False))


def _listed(claims: Sequence[Claim], wiped: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The credentials that are where a list says, each by its real path and with its group."""
    lists: list[tuple[str, Lists]] = [("/", _UNCLAIMED)]
    lists += ((path, built_in()[path]) for path in _USUAL_PLACES)
    for claim in claims:
        made = Products(claim.name, [claim]).patterns
        lists += [(claim.name, made), (claim.record["root"], made)]
    groups = {}
    for (folder, patterns), group in product(lists, (DATABASES, CREDENTIALS)):
        for pattern in patterns.get(group, ()):
            for found in glob(os.path.normpath(os.path.join(escape(folder), pattern))):
                path = os.path.realpath(found)
                is_left = folder != "/" and not any(within(path, root) for root in wiped)
                groups[path] = CREDENTIALS if is_left else group
    return _credential_files(groups)


def _credential_files(groups: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The files at these places that hold a credential. A database does once it has had a pod."""
    for top, group in sorted(groups.items()):
        for path, size in _files_under(top):
            if size and (group == CREDENTIALS or _has_signature(path)):
                yield path, group


def _search_rescued(claims: Sequence[Claim]) -> Iterator[tuple[str, str]]:
    """Searches what this and earlier runs have rescued from under the claims."""
    roots = sorted({claim.record["root"] for claim in claims})
    patterns = (f"{folder}/*{escape(root)}" for folder in _RESCUE_FOLDERS for root in roots)
    files = size = 0
    for top in (top for pattern in patterns for top in glob(pattern)):
        for path, length in _files_under(top):
            files, size = files + 1, size + length
            if files > _MAX_FILES or size > _MAX_BYTES:
                yield top, "one may be among these rescued files, which are too many to search"
                return
            if _has_signature(path):
                yield path, "this rescued file holds a key, token or Secret; delete it if it may go"
            elif next(file_chunks(path), b"").startswith(_COMPRESSED):
                yield path, "one may be in this rescued file, which is compressed, so not searched"


def _has_signature(path: str) -> bool:
    tail = b""
    for chunk in file_chunks(path):
        text = tail + chunk
        if any(signature in text for signature in _SIGNATURES):
            return True
        tail = text[-_OVERLAP:]
    return False


def _usual_copy_folders(claims: Sequence[Claim]) -> Iterator[str]:
    """Folders such as ~/.kube and /etc/kubernetes.bak, except on file servers, which can hang."""
    table = read_mounts()
    local = holder_of("/home", table).holds_local_files and os.path.isdir("/home")
    tops = [f"{home}/.kube" for home in ["/root", *(glob("/home/*") if local else ())]]
    tops += (top for claim in claims for top in glob(f"{escape(claim.record['root'])}[._-]*"))
    return (top for top in tops if holder_of(top, table).holds_local_files)
