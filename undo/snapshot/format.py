"""A snapshot as a file: JSON with one entry a line, so that both jq and diff work on it."""

import json
from collections.abc import Iterator
from typing import Any

from hostundo.undo.model import HostundoError
from hostundo.undo.snapshot import FORMAT, Snapshot

OPENING = '{"format": '
SHAPE = {
    "deep": bool, "boot": str, "extra_paths": list, "allowlist": list,
    "unknown": dict, "sections": dict,
}  # fmt: skip


def dumps(snapshot: Snapshot) -> str:
    text = bytearray()  # A list of the lines would take twice the memory.
    for piece in _pieces(snapshot):
        text += piece.encode()
    return text.decode()


def _pieces(snapshot: Snapshot) -> Iterator[str]:
    encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode
    yield f"{OPENING}{snapshot['format']}"
    yield from (f',\n"{key}": {encode(snapshot[key])}' for key in SHAPE if key != "sections")
    yield ',\n"sections": {'
    for number, (name, section) in enumerate(sorted(snapshot["sections"].items())):
        yield f"{',' if number else ''}\n{encode(name)}: {{"
        comma = ""
        for key in sorted(section):
            yield f"{comma}\n  {encode(key)}: {encode(section[key])}"
            comma = ","
        yield "\n}"
    yield "\n}}\n"


def loads(text: str, source: str) -> Snapshot:
    """The snapshot in this text. `source` names where it came from, for errors."""
    text = text.removeprefix("\ufeff")
    try:
        snapshot = json.loads(text)
    except json.JSONDecodeError as error:
        if text.startswith(OPENING):
            raise _refusal(f"{source} is cut short or damaged at line {error.lineno}") from None
        snapshot = None
    except (RecursionError, ValueError):
        snapshot = None
    if not isinstance(snapshot, dict) or type(snapshot.get("format")) is not int:
        raise _refusal(f"{source} is not a hostundo snapshot")
    if snapshot["format"] > FORMAT:
        raise HostundoError(
            f"{source} is a snapshot of format {snapshot['format']}, "
            f"and this hostundo reads up to format {FORMAT}",
            code="newer-format",
            fix="Upgrade hostundo.",
        )
    for key, type_ in SHAPE.items():
        if not isinstance(snapshot.get(key), type_) or not _is_sound(key, snapshot[key]):
            raise _refusal(f'{source} is not a hostundo snapshot: "{key}" is missing or damaged')
    return snapshot


def _is_sound(key: str, value: Any) -> bool:
    if key == "sections":
        return all(
            isinstance(section, dict)
            and all(isinstance(v, str if name == "sysctl" else dict) for v in section.values())
            for name, section in value.items()
        )
    items = value.values() if key == "unknown" else value if isinstance(value, list) else ()
    return all(isinstance(item, str) for item in items)


def _refusal(message: str) -> HostundoError:
    fix = "Take one with `hostundo snapshot --out FILE`."
    return HostundoError(message, code="bad-snapshot", fix=fix)
