"""What a checker of a program's configuration must do."""

import os
from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from typing import ClassVar, NamedTuple

from hostundo.undo.model import HostundoError, State
from hostundo.undo.system import disk


class Verdict(NamedTuple):
    faults: list[str]  # the checker's own lines, if it rejects the configuration
    bars: list[str]  # why a configuration that it accepts would turn the caller away


class Checker:
    program: ClassVar[str]

    def roots(self) -> list[str]:
        """Patterns for the files that it starts from."""
        raise NotImplementedError

    def includes(self, path: str, text: str) -> Iterable[str]:
        """Patterns for the files that this one draws in."""
        return ()

    def judge(self, caller: State) -> Verdict:
        raise NotImplementedError

    def rejection(self, faults: str) -> HostundoError:
        raise NotImplementedError

    def sources(self) -> tuple[list[str], dict[str, str]]:
        """The patterns for all of the configuration, and the text of each file that they match."""
        patterns = self.roots()
        texts: dict[str, str] = {}
        for pattern in patterns:  # it grows as includes are found
            for path in sorted(set(glob(pattern)).difference(texts)):
                texts[path] = read_text(path)
                patterns += self.includes(path, texts[path])
        return patterns, texts


def read_text(path: str) -> str:
    """An unreadable file counts as empty, since the program itself will complain of it."""
    with suppress(OSError):
        if os.path.isfile(path):
            return disk.read_text(path)
    return ""
