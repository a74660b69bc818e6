"""Prints docs/spec.md from the models. `make docs` runs it, and a test checks the result."""

import json
from collections.abc import Iterator
from typing import Any

from hostundo.deploy.spec.schema import spec_schema
from hostundo.inventories import yaml_file

INTRODUCTION = f"""\
# The spec

<!-- Generated from the models by `make docs`. -->

A spec is a YAML file. Every key is optional, and keys that start with `x-` are ignored, which leaves
room for anchors. [profiles.md](profiles.md) covers `extends`, and [files.md](files.md) per-host values.

```yaml
version: 1
name: node
extends: [kubernetes-node]
packages: [conntrack]
sysctl:
  net.ipv4.ip_forward: 1
files:
  /etc/node.d/a.conf: {{content: "a=1\\n", mode: "0644"}}
edits:
  /etc/docker/daemon.json: {{json: {{iptables: false}}}}
  /etc/hosts: {{lines: ["192.0.2.5 registry.internal"]}}
units:
  docker.socket: {{masked: true}}
```

## How it is read

Every problem is reported at once, with its file and line, before any host is contacted.
A message gives the place and the cause, and never quotes what could be a secret: a file's content, a
host's data, an alias, a tag, an address with a login, or a key that may be the rest of an unquoted value.

| You write | It means |
|---|---|
| UTF-8 or UTF-16, a byte-order mark, CRLF | the same as clean UTF-8 |
| `mode: 644`, `0644` or `"0644"` | the same mode. `420` could be `0644` in decimal, and is refused |
| `yes`, `no`, `on`, `off` | true or false where one is expected, and text elsewhere |
| those words, or `1.30`, `1e3` or `010`, under `json` or in an inventory's data | text or not could be meant, so they are refused unless quoted |
| `{{content: a,b}}` | an error, since between braces a comma ends an unquoted value |
| a key twice, a tab to indent, a no-break space for a space, an empty file | an error |

| Limit | Value |
|---|---|
| size of a file | {yaml_file.SIZE_LIMIT >> 20} MiB |
| nesting | {yaml_file.DEPTH_LIMIT} deep |
| with aliases expanded | {yaml_file.VALUE_LIMIT:,} values, {yaml_file.TEXT_LIMIT >> 20} MiB |

[files.md](files.md#size) has the limits on templates and archives.
"""  # noqa: E501
PAGES = {
    "cdi": "cdi",
    "files": "files",
    "firewall": "firewall",
    "hooks": "hooks",
    "localdns": "localdns",
    "node": "node-cleanup",
    **dict.fromkeys(("commands", "modules", "network", "packages", "swap"), "preparation"),
    **dict.fromkeys(("edits", "sysctl", "units"), "undo"),
}
WORDS = {"string": "text", "integer": "number", "boolean": "true or false", "array": "list"}
SCHEMA = spec_schema()
Schema = dict[str, Any]


def choices(schema: Schema) -> Iterator[Schema]:
    """What a value may be, apart from null and a per-host string, which any may be."""
    if "$ref" in schema:
        if not schema["$ref"].endswith("NullOrPerHost"):
            yield from choices(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    elif "anyOf" in schema:
        for choice in schema["anyOf"]:
            yield from choices(choice)
    elif schema.get("type") != "null":
        yield schema


def entries(schema: Schema) -> Schema | None:
    inner = schema.get("additionalProperties")
    return inner if isinstance(inner, dict) else None


def shape(schema: Schema) -> str:
    words = []
    for choice in choices(schema):
        if "const" in choice or "enum" in choice:
            values = choice.get("enum") or [choice["const"]]
            words += (f"`{json.dumps(value).strip(chr(34))}`" for value in values)
        elif choice.get("type") == "array" and choice.get("items"):
            words.append(f"list of {shape(choice['items'])}")
        elif inner := entries(choice):
            words.append(f"mapping to {shape(inner)}")
        else:
            types = choice.get("type", "anything")
            names = [types] if isinstance(types, str) else types
            words += (WORDS.get(name, name.replace("object", "keys")) for name in names)
    return ", ".join(dict.fromkeys(words))


def rows(schema: Schema, above: str, seen: dict[int, str]) -> Iterator[str]:
    for choice in choices(schema):
        if choice.get("items"):
            yield from rows(choice["items"], f"{above}[]", seen)
        elif inner := entries(choice):
            yield from rows(inner, f"{above}.*".lstrip("."), seen)
        elif "properties" in choice and seen.setdefault(id(choice), above) != above:
            yield f"| `{above}` | | The same keys as `{seen[id(choice)]}`. |"
        else:
            for name, field in choice.get("properties", {}).items():
                key = f"{above}.{name}".lstrip(".")
                yield row(key, field, required=name in choice.get("required", ()))
                yield from rows(field, key, seen)


def row(key: str, field: Schema, *, required: bool = False) -> str:
    meaning = field.get("description", "").replace("|", "\\|")
    if field.get("default") not in (None, False, [], {}):
        meaning += f" Default: `{json.dumps(field['default']).strip(chr(34))}`."
    return f"| `{key}` | {shape(field)} | {'Required. ' * required}{meaning.strip()} |"


def reference() -> str:
    heading = ["| Key | Takes | Meaning |", "|---|---|---|"]
    sections = dict(SCHEMA["properties"])
    header = [row(name, sections.pop(name)) for name in ("version", "name", "extends")]
    lines = [INTRODUCTION, "## Header", "", *heading, *header]
    for name, section in sections.items():
        more = f" See [{PAGES[name]}.md]({PAGES[name]}.md)." if name in PAGES else ""
        description = " ".join(section["description"].split())
        lines += ["", f"## {name}", "", f"{description}{more} Takes: {shape(section)}."]
        if table := list(rows(section, "", {})):
            lines += ["", *heading, *table]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
