"""Whether only root can decide what a program does: the file, and every folder on the way to it."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from shlex import quote

from hostundo.undo.model.context import StepView
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.model.resource import Key, State
from hostundo.undo.system.folders import TYPES

_MOST_LINKS = 40


def require_trusted(program: str, steps: Mapping[Key, StepView]) -> str | None:
    """Judge the program as it will be after these steps. Returns its content, if they bring it."""
    path, ahead, links = "/", program.split("/"), 0
    state = _checked(path, steps)
    while ahead:
        folder, path = path, os.path.normpath(os.path.join(path, ahead.pop(0)))
        state = _checked(path, steps)
        if state["type"] == "link":
            if (links := links + 1) > _MOST_LINKS:
                raise HostundoError(f"{path} is a loop of links", code="hook-missing")
            ahead[:0] = state["link"].split("/")
            path = "/" if state["link"].startswith("/") else folder
    if state["type"] != "file":
        fix = "install the program first, or under `files` in the same spec"
        raise HostundoError(f"there is no file at {path}", code="hook-missing", fix=fix)
    if not int(state["mode"], 8) & stat.S_IXUSR:
        fix = f'chmod u+x {quote(path)}, or under `files` give it mode: "0755"'
        raise HostundoError(f"{path} is not executable", code="hook-not-executable", fix=fix)
    return state.get("content")


def _checked(path: str, steps: Mapping[Key, StepView]) -> State:
    step = steps.get(Key("path", path))
    state = step.target if step and step.differs and not step.effect else _look(path)
    if state["type"] in ("file", "directory"):
        # Write access that an ACL grants shows in the group's bits.
        shared = int(state["mode"], 8) & (stat.S_IWGRP | stat.S_IWOTH)
        if state["owner"] or shared:
            fault = "can be written by others" if shared else "does not belong to root"
            mend = f"chown root {quote(path)} && chmod go-w {quote(path)}"
            elsewhere = "keep the program in a folder that is root's alone, such as /usr/local/lib"
            raise HostundoError(
                f"{path} {fault}, so they could run anything as root",
                code="hook-untrusted",
                fix=mend if state["type"] == "file" else elsewhere,
            )
    return state


def _look(path: str) -> State:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return {"type": "absent"}
    shape = TYPES.get(stat.S_IFMT(found.st_mode), "other")
    if shape == "link":
        return {"type": shape, "link": os.readlink(path)}
    return {"type": shape, "mode": f"{stat.S_IMODE(found.st_mode):04o}", "owner": found.st_uid}
