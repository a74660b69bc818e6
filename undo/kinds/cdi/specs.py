"""Which devices a spec file defines, and which of the host's files it depends on."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from hostundo.undo.store.contents import digest
from hostundo.undo.system import disk

STATIC = "/etc/cdi"
DYNAMIC = "/run/cdi"  # runtimes read it as /var/run/cdi, and let it win
SUFFIXES = (".json", ".yaml")


class Summary(NamedTuple):
    kind: str
    devices: list[str]
    host_paths: list[str]


def our_file(kind: str) -> str:
    name = kind.replace("/", "-")
    return f"{STATIC}/hostundo-{name if len(name) < 200 else digest(kind.encode())}.json"


def read_text(path: str) -> str:
    return as_text(disk.read(path) or b"")


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def summarise(text: str) -> Summary:
    """Parse a spec's text. Raises ValueError if it is not a spec."""
    try:
        spec = _parse(text)
        edits = [holder.get("containerEdits") or {} for holder in [spec, *spec["devices"]]]
        paths = {path for one in edits for path in _host_paths(one) if path.startswith("/")}
        names = sorted(str(device["name"]) for device in spec["devices"])
        return Summary(spec["kind"], names, sorted(paths))
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError("it lacks a kind, or a list of named devices") from None


@lru_cache(maxsize=4)  # a plan reads NVIDIA's long file several times
def _parse(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text or "null")  # no file needs no PyYAML
    import yaml  # runtimes take YAML under either suffix

    class Loader(yaml.SafeLoader):
        """Scalars stay text, so that a name such as 0000:3b:00.0 or 010 is not a number."""

        yaml_implicit_resolvers = {  # noqa: RUF012
            first: [pair for pair in resolvers if pair[0].endswith((":null", ":merge"))]
            for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }

    try:
        return next(yaml.load_all(text, Loader), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)  # its message would quote the file
        where = f"line {mark.line + 1}" if mark else "it"
        raise ValueError(f"{where} is not YAML") from None


def _host_paths(edits: dict[str, Any]) -> Iterator[str]:
    yield from (mount["hostPath"] for mount in edits.get("mounts") or ())
    yield from (hook["path"] for hook in edits.get("hooks") or ())
    for node in edits.get("deviceNodes") or ():
        if not (node.get("type") == "p" or (node.get("type") and node.get("major"))):
            path = node.get("hostPath") or node["path"]  # the runtime looks up its numbers there
            yield from () if has_wildcards(path) else [path]


def has_wildcards(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def spec_files() -> list[str]:
    paths = (f"{up}/{name}" for up in (STATIC, DYNAMIC) for name in disk.list_folder(up))
    return [path for path in paths if path.endswith(SUFFIXES) and os.path.isfile(path)]
