"""The JSON Schema of a spec, for editors."""

import inspect
from typing import Any

from pydantic import Field, create_model

from hostundo.deploy.spec.loading import Header
from hostundo.operations.base.section import SECTIONS
from hostundo.operations.plugin import load_plugins

_NOTES: tuple[str, ...] = ("title", "description", "default")
_ANYWHERE = {
    "description": "null drops what an extended spec gives. Jinja2 is rendered for each host.",
    "type": ["null", "string"],
    "pattern": r"\{[{%][\s\S]*\b(host|inventory|os_release)\b",
}


def spec_schema() -> dict[str, Any]:
    load_plugins()
    sections: dict[str, Any] = {
        name: (section.shape, Field(None, description=inspect.getdoc(section.expand)))
        for name, section in sorted(SECTIONS.items())
    }
    schema = create_model("hostundo spec", __base__=Header, **sections).model_json_schema()
    for model in schema["$defs"].values():
        _widen_parts(model)
    properties = schema["properties"]
    properties.update((name, _widened(properties[name])) for name in sections)
    properties["extends"]["type"] = ["array", "string"]
    schema["$defs"]["NullOrPerHost"] = _ANYWHERE
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **schema, "patternProperties": {"^x-": {}}}


def _widened(schema: dict[str, Any]) -> dict[str, Any]:
    """Also takes what any value in a section may be. Editors look for the notes outermost."""
    _widen_parts(schema)
    notes = {key: schema.pop(key) for key in _NOTES if key in schema}
    choices = schema["anyOf"] if list(schema) == ["anyOf"] else [schema]
    return {**notes, "anyOf": [*choices, {"$ref": "#/$defs/NullOrPerHost"}]}


def _widen_parts(schema: dict[str, Any]) -> None:
    for choice in schema.get("anyOf", ()):
        _widen_parts(choice)
    for name, inner in schema.get("properties", {}).items():
        schema["properties"][name] = _widened(inner)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _widened(schema[key])
