"""Asks the bpf system call which programs are attached to a link, and what they are."""

from __future__ import annotations

import errno

from hostundo.undo.system import bpf

# The kernel has no bpf call, or no such hook; or the link has just gone.
_NOTHING_THERE = (errno.ENOSYS, errno.EINVAL, errno.ENODEV, errno.ENOENT)


def attached(link_index: int, hook: int) -> list[int]:
    try:
        return bpf.query(link_index, hook)
    except OSError as error:
        if error.errno not in _NOTHING_THERE:
            raise
        return []


def describe(program_id: int) -> str:
    """A program's name and the hash of its code. Unlike its id, they outlast a reload."""
    name, tag, _ = bpf.program_info(program_id)
    return f"{name or 'unnamed'} tag {tag.hex()}"
