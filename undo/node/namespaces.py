"""Named network namespaces, and pins in the BPF filesystem."""

import json
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from hostundo.undo.model import HostundoError, State
from hostundo.undo.node.claims import Claim
from hostundo.undo.node.named import Named
from hostundo.undo.node.stop import wait
from hostundo.undo.node.unmounter import Unmounter
from hostundo.undo.system import disk, processes
from hostundo.undo.system.folders import ancestors, lineage, parent_of
from hostundo.undo.system.mounts import read_mounts
from hostundo.undo.system.programs import run
from hostundo.undo.system.walk import Met, walk

FOLDER = "/run/netns"
BPF = "/sys/fs/bpf"
LINK_PATIENCE = 30


class Namespaces(Named):
    sorts = ("netns",)
    noun = "netns"

    def listing(self) -> Mapping[str, Any]:
        """The namespaces, each with its id in the kernel, or with none if only the file is left."""
        ids = {mount.point: mount.root for mount in read_mounts() if mount.type == "nsfs"}
        return {name: ids.get(f"{FOLDER}/{name}") for name in disk.list_folder(FOLDER)}

    def host_state(self) -> State:
        return {"had_folder": os.path.isdir(FOLDER), "had_mount": _folder_is_mount()}

    def delete(self, names: Sequence[str]) -> None:
        inside = processes.by_namespace("net") if names else {}
        # A name may be a mere alias for the host's own namespace.
        inside.pop(processes.link_of("self", "ns/net"), None)
        ends = _links_into([name for name in names if self.things[name] not in inside])
        record = self.claims[0].record
        with Unmounter() as unmounter:
            for name in names:
                with self.deleting(name):
                    if pids := inside.get(self.things[name]):
                        message = f"it is in use by {processes.describe(pids)}"
                        raise HostundoError(message, fix="end that process, then retry")
                    while not unmounter.unmount(f"{FOLDER}/{name}", lazily=True):
                        pass
                    disk.remove(f"{FOLDER}/{name}")
            if not disk.list_folder(FOLDER) and not record["had_mount"] and _folder_is_mount():
                unmounter.unmount(FOLDER)  # `ip netns` binds it onto itself
        if not record["had_folder"]:
            with self.claims[0].step.trying():
                disk.remove_if_empty(FOLDER)
        # The kernel takes a namespace's links away some time after its last name.
        if ends and not wait(lambda: ends.keys().isdisjoint(_links()), LINK_PATIENCE):
            for index in ends.keys() & _links().keys():
                reason = "its pod's network namespace is gone by name, but something holds it open"
                self.claims[0].fail("link", ends[index], reason, "find that with: lsns --type net")


def _folder_is_mount() -> bool:
    return any(mount.point == FOLDER for mount in read_mounts())


def _links() -> dict[int, State]:
    return {link["ifindex"]: link for link in json.loads(run(["ip", "-json", "link"]).output)}


def _links_into(names: Sequence[str]) -> dict[int, str]:
    """The host's ends of the pairs whose other end is in one of these namespaces."""
    if not names:
        return {}
    links = _links()  # first, since listing links is what gives the namespaces their numbers
    listed = json.loads(run(["ip", "-json", "netns", "list"]).output or "[]")
    numbers = {found["id"] for found in listed if "id" in found and found["name"] in names}
    paired = (link for link in links.values() if link.get("link_netnsid") in numbers)
    return {link["ifindex"]: link["ifname"] for link in paired}


class Pins(Named):
    sorts = ("bpf",)
    noun = "bpf"

    def listing(self) -> Mapping[str, Any]:
        """The pins and their folders, in an order in which they can be deleted."""
        closed = {mount.point for mount in read_mounts()} - {BPF}
        items = walk(BPF, closed.__contains__, root_is_mount=True)
        return {i.path: i.met for i in items if i.met in (Met.FILE, Met.FOLDER_END)}

    def matches(self, claim: Claim, name: str) -> bool:
        return any(fnmatchcase(path, claim.name) for path in lineage(name))

    def host_state(self) -> State:
        return {"folders": [path for path, met in self.things.items() if met is not Met.FILE]}

    def delete(self, names: Sequence[str]) -> None:
        for path in names:
            with self.deleting(path), parent_of(path) as folder:
                remove = os.unlink if self.things[path] is Met.FILE else os.rmdir
                remove(os.path.basename(path), dir_fd=folder)
        for claim in self.claims:
            for above in ancestors(claim.name):
                if above.startswith(f"{BPF}/") and above not in claim.record["folders"]:
                    with claim.step.trying():
                        disk.remove_if_empty(above)
