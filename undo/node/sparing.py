"""Leaves what a claim covers but is plainly someone else's, and says so."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from hostundo.undo.kinds.files.reading import file_chunks
from hostundo.undo.node.claims import Claim
from hostundo.undo.system import processes
from hostundo.undo.system.kernel import kernel_lines
from hostundo.undo.system.programs import decode
from hostundo.undo.system.walk import Item, type_of

CNI_STATE = "/var/lib/cni"


def spare(selected: Mapping[str, Claim], notes: Mapping[str, str]) -> dict[str, Claim]:
    """The selection without the names that have a note."""
    for name, claim in selected.items():
        if name in notes and notes[name] not in claim.step.notes:
            claim.step.notes.append(notes[name])
    return {name: claim for name, claim in selected.items() if name not in notes}


def cgroups_outside_pods() -> str:
    """The cgroups outside the pods', as text. A container's cgroup has its id in its name."""
    found = set()
    for pid in processes.every():
        with suppress(ProcessLookupError):
            found.update(kernel_lines(f"/proc/{pid}/cgroup"))
    return "\n".join(cgroup for cgroup in found if "kubepods" not in cgroup)


def cni_files_of_others(items: Iterable[Item]) -> list[str]:
    """The leases and results of containers outside the node. Each begins by naming its own."""
    cgroups, theirs = cgroups_outside_pods(), []
    for item in (item for item in items if type_of(item) == "file"):
        with suppress(FileNotFoundError):
            start = decode(next(file_chunks(item.path), b"")[:200])
            if (container := re.search("[0-9a-f]{64}", start)) and container[0] in cgroups:
                theirs.append(item.path)
    return theirs
