"""Gives commands to nftables: through python-nftables where it is installed, or else to nft."""

from __future__ import annotations

import os
import re
from typing import Any

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.system.programs import Finished, encode, find_program, host_module, run


def execute(commands: str, *, dry: bool = False) -> str:
    """One transaction. With `dry` no table changes, but the kernel loads what the rules need."""
    finished = _give(commands, dry=dry)
    if finished.status:
        raise _rejection(commands, finished.errors)
    return finished.output


def check(commands: str) -> None:
    """Without the kernel: nft reads past a stray brace to find more errors, then sends nothing."""
    errors = _give(f"{commands}}}\n", dry=True).errors
    if [line for line, _ in _placed(errors)] != [commands.count("\n")]:
        raise _rejection(commands, errors)


def require_checker() -> None:
    if not (find_program("nft") or _binding(dry=True)):
        fix = "list nftables under `packages`"
        raise HostundoError("the program nft is not installed", code="missing-program", fix=fix)


def _binding(*, dry: bool) -> Any:
    """That of Debian 11 has no dry run."""
    binding = host_module("nftables")
    return binding if binding and (not dry or hasattr(binding.Nftables, "set_dry_run")) else None


def _give(commands: str, *, dry: bool) -> Finished:
    if not (binding := _binding(dry=dry)):
        require_checker()
        words = ["nft", *(["--check"] if dry else []), "--file", "/dev/stdin"]
        return run(words, stdin=commands, check=False)
    context = binding.Nftables()
    if dry:
        context.set_dry_run(True)
    # Only of a file does the library say which line is wrong.
    with open(os.memfd_create("commands"), "wb") as file:
        file.write(encode(commands))
        file.flush()
        return Finished(*context.cmd(f'include "/proc/self/fd/{file.fileno()}"'))


def _placed(errors: str) -> list[tuple[int, str]]:
    """Each error, after the index of its line."""
    found = re.findall(r"(?m)^/\S+:(\d+):[\d-]+: +Error: (.*)", errors)
    return [(int(line) - 1, said) for line, said in found]


def _rejection(commands: str, errors: str) -> HostundoError:
    lines = commands.rstrip("\n").split("\n")
    placed = (
        f"{said}, in: {lines[n].strip()[:300]}" for n, said in _placed(errors) if n < len(lines)
    )
    said = next(placed, errors.strip()[:300])
    return HostundoError(f"nft rejects it: {said}", code="bad-table", fix="correct the table")
