"""Jinja2 as pyinfra sets it up, for template files and for strings in a spec."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import jinja2
from jinja2 import Environment, FileSystemLoader, Undefined, nodes
from jinja2.filters import sync_do_sum

from hostundo.operations.base import nulls
from hostundo.operations.base.budget import Budget, OutOfTime, allow
from hostundo.operations.base.template_errors import UNNAMED, Unset, cause_of, place_of, too_large
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.model.phrases import in_units

SIZE_LIMIT = 16 << 20
TAG_LIMIT = 50_000
OUTPUT_LIMIT = 64 << 20
RANGE_LIMIT = 10_000_000
# What compiling may take on top of the budget: a few times what an ordinary template needs.
_SECONDS_PER_TAG, _BYTES_PER_TAG = 1e-3, 32 << 10
_SECONDS_PER_CHARACTER, _BYTES_PER_CHARACTER = 1e-7, 32

Result = TypeVar("Result")

# A tag ends at its first closer, and is none if its opener comes again before that. The lookahead
# and reference keep the search from going back, so it needs linear time and no memory.
_TAG = re.compile(
    r"\{\{(?!\{)(?=(.*?(?:\}\}|\{\{)))\1(?<=\}\})|\{%(?=(.*?(?:%\}|\{%)))\2(?<=%\})", re.DOTALL
)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_OUR_NAME = re.compile(r"(?<![\w.$])(?<!\w-)(host|inventory|os_release)(?![\w-])")
_STATEMENT = re.compile(r"\{%[-+]?\s*(if|for|set|with|raw|filter|macro|include|import|from)\b")
_GO_TAG = re.compile(r"\{\{-?\s*[.$]")
_RAW = r"\{%[-+]?\s*raw\b.*?(?:endraw\s*[-+]?%\}|\Z)"
_BRACES = re.compile(rf"{_RAW}|\{{(?=\{{\{{)|{_TAG.pattern}|\{{[{{%]", re.DOTALL)

# A template that went over a limit is not tried again for each further host.
_overruns: dict[tuple[str, int, str], HostundoError] = {}


def is_per_host(text: str) -> bool:
    if "{" not in text or not any(name in text for name in ("host", "inventory", "os_release")):
        return False
    return any(_is_ours(tag[0]) for tag in _TAG.finditer(text))


def _is_ours(tag: str) -> bool:
    return bool(_OUR_NAME.search(_QUOTED.sub("", tag))) and not _GO_TAG.match(tag)


def _refuse(message: str) -> NoReturn:
    raise HostundoError(nulls.guarded(message, "the message"))


def _range(*arguments: int) -> range:
    """Python can go through a range without a pause in which the budget could stop it."""
    numbers = range(*arguments)
    if numbers[RANGE_LIMIT:]:
        raise too_large(f"a range is over the limit of {RANGE_LIMIT:,} numbers")
    return numbers


@jinja2.pass_environment
def _sum(environment: Environment, iterable: Iterable[Any], *more: Any, **named: Any) -> Any:
    """The generator gives the budget such a pause after each item."""
    return sync_do_sum(environment, (item for item in iterable), *more, **named)


def _allow_compiling(text: str) -> None:
    tags = sum(map(text.count, ("{{", "{%", "{#")))
    if tags > TAG_LIMIT:
        raise too_large(f"the template is over the limit of {TAG_LIMIT:,} tags")
    size = len(text) + 3 * text.count("\n")  # a line break costs as much as four characters
    seconds = tags * _SECONDS_PER_TAG + size * _SECONDS_PER_CHARACTER
    allow(seconds, tags * _BYTES_PER_TAG + size * _BYTES_PER_CHARACTER)


def _require_small(path: Path) -> None:
    if path.stat().st_size > SIZE_LIMIT:
        message = f"{path} is over {in_units(SIZE_LIMIT)}, the limit for a template"
        raise HostundoError(message, code="too-large")


class _Loader(FileSystemLoader):
    def get_source(self, environment: Environment, template: str) -> Any:
        found = super().get_source(environment, template)
        _require_small(Path(found[1]))
        _allow_compiling(found[0])
        return found


class _PublicLoader(_Loader):
    """Keeps a file that others cannot read out of one that they can."""

    def get_source(self, environment: Environment, template: str) -> Any:
        found = super().get_source(environment, template)
        if not os.stat(found[1]).st_mode & stat.S_IROTH:
            fix = "give the entry `secret: true`, and `template: true` if it has `content`"
            raise HostundoError(f"it includes {template}, which others cannot read", fix=fix)
        return found


class _Environment(Environment):
    code_generator_class = nulls.GuardingCompiler

    def make_globals(self, d: Mapping[str, Any] | None) -> dict[str, Any]:
        """Each render copies these, which is much slower from Jinja2's ChainMap."""
        return {**self.globals, **(d or {})}


@cache
def _environment(folder: Path, *, comments: bool, private: bool) -> Environment:
    loader = _Loader if private else _PublicLoader
    environment = _Environment(
        undefined=Unset,
        optimized=False,  # or constants would be computed, and copied, while it compiles
        keep_trailing_newline=True,
        loader=loader([folder, Path.cwd()], encoding="utf-8-sig"),
        comment_start_string="{#" if comments else "\0{#",  # a shell has ${#name}
    )
    environment.filters.update(nulls.FILTERS, sum=_sum)
    environment.globals.update(refuse=_refuse, range=_range)
    return environment


class Template:
    """Text that starts at `line` of `file`. Making one checks its syntax.

    Only a `private` one may include files that others cannot read. Errors quote none of the text
    of a `secret` one.
    """

    _comments = True

    def __init__(
        self, text: str, file: str, line: int = 1, *, private: bool = False, secret: bool = True
    ) -> None:
        self._text, self._file, self._line, self._secret = text, file, line, secret
        folder = Path(file).parent
        self._environment = _environment(folder, comments=self._comments, private=private)
        self._run(self._compile, {})

    @classmethod
    def read(cls, path: Path, *, private: bool, secret: bool) -> "Template":
        _require_small(path)
        try:
            return cls(path.read_text("utf-8-sig"), str(path), private=private, secret=secret)
        except UnicodeDecodeError:
            fix = "save it as UTF-8, or copy it as it is with `template: false`"
            raise HostundoError(f"{path} is not UTF-8 text", code="bad-input", fix=fix) from None

    def render(self, variables: Mapping[str, Any]) -> str:
        return self._run(lambda: _within_limit(self._template.render(variables)), variables)

    def _compile(self) -> object:
        return self._template

    @cached_property
    def _template(self) -> jinja2.Template:
        _allow_compiling(self._text)
        return self._environment.from_string(self._source())

    def _source(self) -> str:
        return self._text

    def _run(self, work: Callable[[], Result], variables: Mapping[str, Any]) -> Result:
        identity = self._file, self._line, self._text
        if _overruns and variables and identity in _overruns:
            raise _overruns[identity]
        try:
            with Budget():
                return work()
        except (Exception, OutOfTime) as error:  # a template can raise whatever Python can
            file, line = place_of(error)
            where = f"{self._file}:{self._line + line - 1}" if file == UNNAMED else f"{file}:{line}"
            cause = cause_of(error, self._text, secret=self._secret)
        # Raised out here, it does not keep the first error, with its values and its memory.
        message = f"{where}: {for_host(variables)}{cause}"
        refusal = HostundoError(message, code=cause.code, fix=cause.fix)
        if cause.code == "too-large" and "host" in variables:
            _overruns[identity] = refusal
        raise refusal


class SpecTemplate(Template):
    """A string in a spec, where braces that are not meant for us stay text."""

    _comments = False

    def value(self, variables: Mapping[str, Any]) -> Any:
        """A string that is one `{{ expression }}` keeps its type: a number, a list, or none."""
        if self._expression is None:
            return self.render(variables)
        return self._run(lambda: self._evaluate(variables), variables)

    def _compile(self) -> object:
        return self._expression or self._template

    def _source(self) -> str:
        has_statements = bool(_STATEMENT.search(self._text))

        def keep_or_quote(found: re.Match[str]) -> str:
            tag = found[0]
            ours = _is_ours(tag) or (has_statements and tag != "{" and not _GO_TAG.match(tag))
            return tag if ours else f"{{{{ '{tag[:2]}' }}}}{tag[2:]}"

        return _BRACES.sub(keep_or_quote, self._text)

    @cached_property
    def _expression(self) -> Any:
        text = self._text
        if not (text.startswith("{{") and text.count("}}") == 1 and _TAG.fullmatch(text)):
            return None
        source = text[2:-2].removeprefix("-").removesuffix("-")
        return self._environment.compile_expression(source, False)

    @cached_property
    def _node(self) -> nodes.Expr:
        return next(self._environment.parse(self._text).find_all(nodes.Expr))

    def _evaluate(self, variables: Mapping[str, Any]) -> Any:
        value = self._expression(**variables)
        if value is None and isinstance(self._node, nulls.LOOKUPS):
            fix = "give it a value, or add `| default(none)` to leave this entry out"
            raise nulls.null_error(f"{nulls.name_of(self._node)} is null", fix)
        room = OUTPUT_LIMIT

        def plain(value: Any) -> Any:
            if isinstance(value, Undefined):
                return str(value)  # which raises, naming what is missing
            if isinstance(value, Mapping):
                return {text(key): plain(inner) for key, inner in value.items()}
            if isinstance(value, list | tuple | Iterator):
                return [plain(inner) for inner in value]
            return value if isinstance(value, int | float | None) else text(value)

        def text(value: Any) -> str:
            nonlocal room
            if not isinstance(value, str):
                value = nulls.guarded(value, f"a part of {nulls.name_of(self._node)}")
            written = _within_limit(str(value), room)
            room -= len(written)
            return written

        return plain(value)


def _within_limit(text: str, room: int = OUTPUT_LIMIT) -> str:
    if len(text) > room:
        raise too_large(f"the template's output is over the limit of {in_units(OUTPUT_LIMIT)}")
    return text


def for_host(variables: Mapping[str, Any]) -> str:
    return f"for {variables['host'].name}: " if "host" in variables else ""
