"""One path's write, and the temporary name under which it is made ready."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from hostundo.undo.model import State, Step
from hostundo.undo.store.contents import digest
from hostundo.undo.system.folders import parent_of
from hostundo.undo.system.programs import encode


class Write(NamedTuple):
    path: str
    found: State
    target: State  # gains the attributes that a new file inherits from its folder
    step: Step  # a failure is reported on this step


def temporary(path: str) -> str:
    """A path's temporary name: fixed, so that a later run finds it, and ignored as a drop-in."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".hostundo-{digest(encode(name))[:16]}~")


def is_temporary(path: str) -> bool:
    return bool(re.fullmatch(r"\.hostundo-[0-9a-f]{16}~", os.path.basename(path)))


def remove_temporary(path: str) -> None:
    unlink(temporary(path))


def unlink(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError), parent_of(path) as parent:
        name = os.path.basename(path)
        os.lstat(name, dir_fd=parent)  # on a read-only filesystem, unlink fails even if it is gone
        os.unlink(name, dir_fd=parent)
