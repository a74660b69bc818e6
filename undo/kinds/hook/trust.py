"""Whether only root can decide what a program does: the file, and every folder on the way to it."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from shlex import quote

from hostundo.undo.model import HostundoError, Key, State, StepView
from hostundo.undo.system.folders import TYPES, resolve


def require_trusted(program: str, steps: Mapping[Key, StepView]) -> str | None:
    """Check the program as it will be after these steps. Return its content, if they write it."""
    path, state = "/", _checked("/", steps)

    def target_of(reached: str) -> str | None:
        nonlocal path, state
        path, state = reached, _checked(reached, steps)
        return state["link"] if state["type"] == "link" else None

    resolve(program, target_of)
    if state["type"] == "link":
        raise HostundoError(f"{path} is a loop of links", code="hook-missing")
    if state["type"] != "file":
        fix = "install the program first, or under `files` in the same spec"
        raise HostundoError(f"there is no file at {path}", code="hook-missing", fix=fix)
    if not int(state["mode"], 8) & stat.S_IXUSR:
        fix = f'chmod u+x {quote(path)}, or under `files` give it mode: "0755"'
        raise HostundoError(f"{path} is not executable", code="hook-not-executable", fix=fix)
    return state.get("content")


def _checked(path: str, steps: Mapping[Key, StepView]) -> State:
    step = steps.get(Key("path", path))
    state = step.target if step and step.differs and not step.effect else _read(path)
    if state["type"] in ("file", "directory"):
        # Write access that an ACL grants shows in the group's bits.
        shared = int(state["mode"], 8) & (stat.S_IWGRP | stat.S_IWOTH)
        if state["owner"] or shared:
            fault = "can be written by others" if shared else "does not belong to root"
            repair = f"chown root {quote(path)} && chmod go-w {quote(path)}"
            elsewhere = "keep the program in a folder that is root's alone, such as /usr/local/lib"
            raise HostundoError(
                f"{path} {fault}, so they could run anything as root",
                code="hook-untrusted",
                fix=repair if state["type"] == "file" else elsewhere,
            )
    return state


def _read(path: str) -> State:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return {"type": "absent"}
    type_ = TYPES.get(stat.S_IFMT(found.st_mode), "other")
    if type_ == "link":
        return {"type": type_, "link": os.readlink(path)}
    return {"type": type_, "mode": f"{stat.S_IMODE(found.st_mode):04o}", "owner": found.st_uid}
