"""The Corefile of the node's DNS cache, and the part of Go's template language that it may use."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hostundo.undo.model import in_units

INPUT_LIMIT = 256 << 10
OUTPUT_LIMIT = 512 << 10
PLUGINS = ["bind", "cache", "errors", "forward", "loop", "prometheus", "ready", "whoami"]
LIST_NAME = "NodeUpstreamIPs"
NAMES = (
    *("NodeListenerIP", "ClusterListenerIP", "NodeUpstreamIPsJoined"),
    *("ClusterDNSServiceIP", "MetricsAddress", LIST_NAME),
)

_ZONE = """
.:53 {
    bind {{ .%(listener)s }}
    errors
    forward . {{ .%(upstreams)s }} {
        force_tcp
        policy sequential
        max_concurrent 1000
    }
    cache 30 {
        success 9984
        denial 9984
        serve_stale 3600s verify
        servfail 0
    }
    loop
    ready {{ .%(listener)s }}:8181
%(more)s}
"""
BUILT_IN = (
    "health-check.localdns.local:53 {\n"
    "    bind {{ .NodeListenerIP }} {{ .ClusterListenerIP }}\n"
    "    whoami\n"
    "}\n"
    + _ZONE
    % {
        "listener": "NodeListenerIP",
        "upstreams": "NodeUpstreamIPsJoined",
        "more": "    prometheus {{ .MetricsAddress }}\n",
    }
    + _ZONE % {"listener": "ClusterListenerIP", "upstreams": "ClusterDNSServiceIP", "more": ""}
)

_ACTION = re.compile(r"\{\{(-\s)?(.*?)(\s-)?\}\}", re.DOTALL)
_GO_WORDS = re.compile(r"((if|else|end|range|with) ?)?(\$?\.[A-Z][A-Za-z]{0,40})?")


class _Piece(NamedTuple):
    text: str
    action: str  # the {{ action }} after the text
    line: int


def render(template: str, values: Mapping[str, str]) -> str:
    """Fill in the template, or raise ValueError. The list in `values` is space-separated."""
    if len(template.encode()) > INPUT_LIMIT:
        raise ValueError(f"the Corefile template is over {in_units(INPUT_LIMIT)}")
    output: list[str] = []
    loop: list[_Piece] | None = None
    for piece in _pieces(template):
        if loop is None and piece.action.split() == ["range", f".{LIST_NAME}"]:
            output.append(piece.text)
            loop = []
        elif loop is None:
            output.append(piece.text + _value(piece, values))
        elif piece.action == "end":
            for item in values[LIST_NAME].split():
                output += [one.text + _value(one, values, item) for one in loop] + [piece.text]
            loop = None
        else:
            loop.append(piece)
    text = "".join(output)
    if loop is not None:
        raise ValueError("the Corefile template has a range with no {{ end }}")
    if not text.strip() or len(text.encode()) > OUTPUT_LIMIT:
        raise ValueError(f"the Corefile comes out empty, or over {in_units(OUTPUT_LIMIT)}")
    return text


def _pieces(template: str) -> Iterator[_Piece]:
    at, line, trim = 0, 1, False
    while (start := template.find("{{", at)) >= 0:
        text = template[at:start]
        line += text.count("\n")
        action = _ACTION.match(template, start)
        if not action:
            raise ValueError(f"line {line} of the Corefile template has {{{{ with no }}}}")
        text = text.lstrip() if trim else text
        yield _Piece(text.rstrip() if action[1] else text, action[2].strip(), line)
        at, line, trim = action.end(), line + action[0].count("\n"), bool(action[3])
    yield _Piece(template[at:].lstrip() if trim else template[at:], "/* the end */", line)


def _value(piece: _Piece, values: Mapping[str, str], item: str | None = None) -> str:
    action = piece.action
    if action.startswith("/*") and action.endswith("*/"):
        return ""
    if action == "." and item:
        return item
    name = action.removeprefix("$")[1:]
    if action.removeprefix("$").startswith(".") and name in values and name != LIST_NAME:
        return values[name]
    known = ", ".join(f".{name}" for name in NAMES[:-1])
    # Any other text between braces may be a secret.
    found = f"{{{{ {action} }}}}" if _GO_WORDS.fullmatch(action) else "an action that is not known"
    raise ValueError(
        f"line {piece.line} of the Corefile template has {found}; "
        f"use {known}, or range .{LIST_NAME}"
    )
