"""Jinja2 as pyinfra sets it up, for template files and for strings in a spec."""

import os
import re
import stat
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateSyntaxError, Undefined

from hostundo.undo.errors import HostundoError
from hostundo.undo.phrases import in_units

SIZE_LIMIT = 16 << 20

_TAG = re.compile(r"\{\{(?!\{)(?:(?!\{\{).)*?\}\}|\{%(?:(?!\{%).)*?%\}", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_OUR_NAME = re.compile(r"(?<![\w.$])(?<!\w-)(host|inventory|os_release)(?![\w-])")
_STATEMENT = re.compile(r"\{%[-+]?\s*(if|for|set|with|raw|filter|macro|include|import|from)\b")
_GO_TAG = re.compile(r"\{\{-?\s*[.$]")
_RAW = r"\{%[-+]?\s*raw\b.*?endraw\s*[-+]?%\}"
_NO_DATA = re.compile(r"'[\w.]*HostData object' has no attribute '(.*)'")


def is_per_host(text: str) -> bool:
    return "{" in text and any(map(_is_ours, _TAG.findall(text)))


def _is_ours(tag: str) -> bool:
    return bool(_OUR_NAME.search(_QUOTED.sub("", tag))) and not _GO_TAG.match(tag)


def _refuse(message: str) -> NoReturn:
    raise HostundoError(message)


class _PublicLoader(FileSystemLoader):
    """Keeps a file that others cannot read out of one that they can."""

    def get_source(self, environment: Environment, template: str) -> Any:
        found = super().get_source(environment, template)
        if not os.stat(found[1]).st_mode & stat.S_IROTH:
            fix = "give the entry `secret: true`, and `template: true` if it has `content`"
            raise HostundoError(f"it includes {template}, which others cannot read", fix=fix)
        return found


@cache
def _environment(folder: Path, *, comments: bool, private: bool) -> Environment:
    loader = FileSystemLoader if private else _PublicLoader
    environment = Environment(
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        loader=loader([folder, Path.cwd()], encoding="utf-8-sig"),
        comment_start_string="{#" if comments else "\0{#",  # a shell has ${#name}
    )
    environment.globals["refuse"] = _refuse
    return environment


class Template:
    """Text that starts at `line` of `file`. Making one checks its syntax.

    Only a `private` one may include files that others cannot read.
    """

    def __init__(
        self, text: str, file: str, line: int = 1, *, comments: bool = True, private: bool = False
    ) -> None:
        self._file, self._line = file, line
        self._environment = _environment(Path(file).parent, comments=comments, private=private)
        with self._blamed():
            self._template = self._environment.from_string(text)

    @classmethod
    def read(cls, path: Path, *, private: bool) -> "Template":
        if path.stat().st_size > SIZE_LIMIT:
            message = f"{path} is over {in_units(SIZE_LIMIT)}, the limit for a template"
            raise HostundoError(message, code="too-large")
        try:
            return cls(path.read_text("utf-8-sig"), str(path), private=private)
        except UnicodeDecodeError:
            fix = "save it as UTF-8, or copy it as it is with `template: false`"
            raise HostundoError(f"{path} is not UTF-8 text", code="bad-input", fix=fix) from None

    def render(self, variables: Mapping[str, Any]) -> str:
        with self._blamed(variables):
            return self._template.render(variables)

    @contextmanager
    def _blamed(self, variables: Mapping[str, Any] | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a template can raise whatever Python can
            file, line = self._where(error)
            message = _NO_DATA.sub(r"host.data has no \1", str(error).partition("\n")[0])
            fix = "set it in the inventory's host or group data" * message.startswith("host.data")
            raise HostundoError(
                f"{file}:{line}: {for_host(variables or {})}{message}",
                code=error.code if isinstance(error, HostundoError) else "bad-template",
                fix=fix or getattr(error, "fix", ""),
            ) from None

    def _where(self, error: Exception) -> tuple[str, int]:
        """Jinja2 puts a frame in the traceback for each template that was under way."""
        frames = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if "__jinja_exception__" in frame.f_globals
        ]
        if isinstance(error, TemplateSyntaxError):
            frames.append((error.filename or "<template>", error.lineno))
        file, line = frames[-1] if frames else ("<template>", 1)
        return (self._file, self._line + line - 1) if file == "<template>" else (file, line)


class SpecTemplate(Template):
    """A string in a spec, where braces that are not meant for us stay text."""

    def __init__(self, text: str, file: str, line: int) -> None:
        has_statements = bool(_STATEMENT.search(text))

        def keep_or_quote(found: re.Match[str]) -> str:
            tag = found[0]
            ours = _is_ours(tag) or (has_statements and tag != "{" and not _GO_TAG.match(tag))
            return tag if ours else f"{{{{ '{tag[:2]}' }}}}{tag[2:]}"

        tags = rf"{_RAW}|\{{(?=\{{\{{)|{_TAG.pattern}|\{{[{{%]"
        super().__init__(re.sub(tags, keep_or_quote, text, flags=re.S), file, line, comments=False)
        self._expression = None
        if (whole := _TAG.fullmatch(text)) and text.count("}}") == 1 and text.startswith("{{"):
            source = whole[0][2:-2].removeprefix("-").removesuffix("-")
            with self._blamed():
                self._expression = self._environment.compile_expression(source, False)

    def value(self, variables: Mapping[str, Any]) -> Any:
        """A string that is one `{{ expression }}` keeps its type: a number, a list, or none."""
        if self._expression is None:
            return self.render(variables)
        with self._blamed(variables):
            return _plain(self._expression(**variables))


def _plain(value: Any) -> Any:
    if isinstance(value, Undefined):
        return str(value)  # which raises, naming what is missing
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [_plain(inner) for inner in value]
    return value if isinstance(value, int | float | None) else str(value)


def for_host(variables: Mapping[str, Any]) -> str:
    return f"for {variables['host'].name}: " if "host" in variables else ""
