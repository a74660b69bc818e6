"""The profiles that come with hostundo, and the command that shows them."""

import json
from pathlib import Path

from hostundo.undo.cli.flow import JSON_FORMAT
from hostundo.undo.model import HostundoError

PROFILES = Path(__file__).parents[1] / "profiles"


def profile_names() -> list[str]:
    return sorted(path.stem for path in PROFILES.glob("*.yaml"))


def show_profile(name: str | None, *, as_json: bool) -> int:
    names = profile_names()
    if name is not None and name not in names:
        fix = f"use one of {', '.join(names)}"
        raise HostundoError(f"there is no profile {name!r}", code="usage", fix=fix)
    texts = {n: (PROFILES / f"{n}.yaml").read_text("utf-8") for n in ([name] if name else names)}
    if as_json:
        print(json.dumps({"format": JSON_FORMAT, "command": "profile", "profiles": texts}))
    elif name:
        print(texts[name], end="")
    else:
        print("\n".join(names))
    return 0
