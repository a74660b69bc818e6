"""The controller's private cache, where each content is named by its SHA-256."""

import os
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from hostundo.operations.sources.items import too_large
from hostundo.undo.model import HostundoError
from hostundo.undo.store.contents import CHUNK, SAVE_LIMIT


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    path = (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "hostundo/downloads"
    path.mkdir(0o700, parents=True, exist_ok=True)
    return path


def store(read: Callable[[int], bytes], what: str, expected: str | None = None) -> Path:
    """Keep all that `read` gives. Nothing is kept of a content that is not the expected one."""
    total = sha256()
    with NamedTemporaryFile(dir=folder(), prefix="partial-", delete=False) as partial:
        try:
            while chunk := read(CHUNK):
                total.update(chunk)
                partial.write(chunk)
                if partial.tell() > SAVE_LIMIT:
                    raise too_large(what)
            partial.flush()
            if expected not in (None, total.hexdigest()):
                raise HostundoError(
                    f"{what} gave {partial.tell():,} bytes with the SHA-256 {total.hexdigest()}, "
                    f"not {expected}",
                    code="wrong-checksum",
                    fix="check the address and the sum with the file's publisher",
                )
            return Path(partial.name).replace(folder() / total.hexdigest())
        finally:
            Path(partial.name).unlink(missing_ok=True)
