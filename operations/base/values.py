"""The base model, and the values that several sections take."""

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pyinfra.context import ctx_state

from hostundo.operations.base.discretion import may_hold_a_secret, quoted

_AMBIGUOUS_SCALAR = re.compile(
    r"(?ai)yes|no|on|off|[-+]?(0x[0-9a-f]+|0o[0-7]+|(\d[\d_]*(\.\d*)?|\.\d+)(e[-+]?\d+)?)"
)
AMBIGUOUS = "this is ambiguous: put quotes round text, or write true, false or a plain number"


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def optional(description: str, default: Any = None, **constraints: Any) -> Any:
    """A key of a model that a spec may leave out."""
    return Field(default, description=description, **constraints)


class Scalar(str):
    """A string from a spec, with its `file` and whether it was `plain` (unquoted)."""

    file = ""
    plain = False


class NestedValueError(ValueError):
    """A problem with one part of a value. `place` leads from the value down to that part."""

    def __init__(self, message: str, place: tuple[str | int, ...]) -> None:
        super().__init__(message)
        self.place = place


def is_ambiguous(value: object) -> bool:
    """Whether a value is text here, but a boolean or a number to other YAML parsers."""
    return isinstance(value, Scalar) and value.plain and bool(_AMBIGUOUS_SCALAR.fullmatch(value))


def matching(pattern: str, what: str) -> Any:
    """A validator for text that must be wholly of one form, and so can hold nothing else."""
    form = re.compile(pattern)

    def check(text: str) -> str:
        if not form.fullmatch(text):
            raise ValueError(f"{quoted(text)} is not {what}")
        return text

    return AfterValidator(check)


def _one_line(text: str) -> str:
    if re.search(r"[\0\n\r]", text):
        raise ValueError("it is not one line of text")  # never the text, which may be a secret
    return text


def _absolute_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(
            f"{quoted(path)} is a relative path; give it from the root, starting with /"
        )
    if ".." in path.split("/"):
        raise ValueError(f"{quoted(path)} has .. in it; give the real path")
    if not path.isprintable() or max(map(len, path.encode().split(b"/"))) > 255:
        raise ValueError(f"{quoted(path)} has a control character, or a name over 255 bytes, in it")
    normalised = posixpath.normpath("/" + path.lstrip("/"))
    if normalised == "/":
        raise ValueError("the root folder itself cannot be managed")
    return normalised


def _mode(value: object) -> str:
    digits = str(value).removeprefix("0o")
    if isinstance(value, bool) or not re.fullmatch(r"0?[0-7]{3,4}", digits):
        raise ValueError(f'{quoted(value)} is not a mode; write octal digits, such as "0644"')
    owner, group, others = map(int, digits[-3:])
    if isinstance(value, int) and (group | others) & ~owner:  # 420 is how Python prints 0o644
        raise ValueError(f'{value} is ambiguous: write "0{value}" or "{value:04o}", in quotes')
    return digits[-4:].zfill(4)


def _local_path(value: object) -> object:
    """Resolve a path against the spec file that names it, or else the deploy's folder."""
    if not isinstance(value, str | Path):
        raise ValueError("it must be the path of a file on this machine")
    if value == "":
        raise ValueError("it is empty; for the spec's own folder write a dot")
    state = ctx_state.get()
    folder = Path(value.file).parent if isinstance(value, Scalar) else state and state.cwd
    path = Path(folder or ".", os.path.expanduser(value))
    if not os.path.exists(path):
        if "://" in str(value):
            raise ValueError("it must be a path on this machine; to download, use url and sha256")
        if may_hold_a_secret(str(value)):
            raise ValueError("it names no file on this machine")
        raise ValueError(f"{path} does not exist")
    return path


Name = Annotated[
    str, matching(r"[A-Za-z0-9][\w.-]{0,62}", "a name: use letters, digits, dots, - and _")
]
AbsolutePath = Annotated[str, AfterValidator(_absolute_path)]
LocalPath = Annotated[Path, BeforeValidator(_local_path)]
Mode = Annotated[str, BeforeValidator(_mode), WithJsonSchema({"type": ["string", "integer"]})]
NonEmptyLine = Annotated[str, AfterValidator(_one_line), Field(min_length=1)]
UnitName = Annotated[
    str,
    matching(
        r"(?a)[\w:][\w:.\\-]{0,200}(@[\w:.\\-]{0,100})?"
        r"\.(service|socket|timer|path|mount|automount|swap|target|slice)",
        "a unit name, such as docker.service",
    ),
]
