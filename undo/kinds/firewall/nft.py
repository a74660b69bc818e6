"""Gives commands to nftables: through python-nftables where it is installed, or else to nft."""

import os
import re
from typing import Any

from hostundo.undo.model import HostundoError
from hostundo.undo.system.programs import Finished, encode, find_program, host_module, run


def execute(commands: str, *, dry: bool = False) -> str:
    """Run one transaction. With `dry` no table changes, but the kernel may load modules."""
    finished = _submit(commands, dry=dry)
    if finished.status:
        raise _rejection(commands, finished.errors)
    return finished.output


def check(commands: str) -> None:
    """Check syntax without the kernel: after a stray brace, nft parses on but sends nothing."""
    errors = _submit(f"{commands}}}\n", dry=True).errors
    if [line for line, _ in _parse_errors(errors)] != [commands.count("\n")]:
        raise _rejection(commands, errors)


def require_nft() -> None:
    if not (find_program("nft") or _binding(dry=True)):
        fix = "list nftables under `packages`"
        raise HostundoError("the program nft is not installed", code="missing-program", fix=fix)


def _binding(*, dry: bool) -> Any:
    """python-nftables, if it is installed and can do the job. Debian 11's has no dry run."""
    binding = host_module("nftables")
    return binding if binding and (not dry or hasattr(binding.Nftables, "set_dry_run")) else None


def _submit(commands: str, *, dry: bool) -> Finished:
    if not (binding := _binding(dry=dry)):
        require_nft()
        words = ["nft", *(["--check"] if dry else []), "--file", "/dev/stdin"]
        return run(words, stdin=commands, check=False)
    context = binding.Nftables()
    if dry:
        context.set_dry_run(True)
    # The library gives line numbers only for a file.
    with open(os.memfd_create("commands"), "wb") as file:
        file.write(encode(commands))
        file.flush()
        return Finished(*context.cmd(f'include "/proc/self/fd/{file.fileno()}"'))


def _parse_errors(errors: str) -> list[tuple[int, str]]:
    """The line index and the message of each error."""
    found = re.findall(r"(?m)^/\S+:(\d+):[\d-]+: +Error: (.*)", errors)
    return [(int(line) - 1, text) for line, text in found]


def _rejection(commands: str, errors: str) -> HostundoError:
    lines = commands.rstrip("\n").split("\n")
    found = _parse_errors(errors)
    quoted = (f"{text}, in: {lines[n].strip()[:300]}" for n, text in found if n < len(lines))
    text = next(quoted, errors.strip()[:300])
    return HostundoError(f"nft rejects it: {text}", code="bad-table", fix="correct the table")
