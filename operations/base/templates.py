"""Jinja2 as pyinfra sets it up, for template files and for strings in a spec."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from time import thread_time
from typing import Any, NoReturn, TypeVar

import jinja2
from jinja2 import Environment, FileSystemLoader, TemplateSyntaxError, Undefined, nodes
from jinja2.filters import sync_do_sum
from jinja2.lexer import Lexer

from hostundo.operations.base import nulls
from hostundo.operations.base.budget import Budget, OutOfTime, spend
from hostundo.operations.base.template_errors import UNNAMED, Unset, cause_of, place_of, too_large
from hostundo.undo.model import HostundoError, in_units

SIZE_LIMIT = 16 << 20
TOKEN_LIMIT = 60_000
OUTPUT_LIMIT = 64 << 20
RANGE_LIMIT = 10_000_000
# Compiling is charged by its tokens, not by the clock, so that a busy machine accepts the same.
_CHARACTERS_PER_TOKEN = 400  # of plain text, which take as long as one token
_SECONDS_PER_TOKEN = 0.8 / TOKEN_LIMIT
_MIB, _TOKENS_PER_MIB = 1 << 20, 500
_SPARE_SECONDS = 1.5  # lent while it compiles, for a slow machine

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


class _Lexer(Lexer):
    """Counts a template's tokens, which is much quicker than compiling them."""

    count = 0  # in the latest template

    def tokeniter(self, source: str, *more: Any, **named: Any) -> Iterator[tuple[int, str, str]]:
        # Jinja2 would make a list of all lines, so it is given other white space in their place.
        source = source.replace("\r\n", "\n").replace("\r", "\n")
        space = "\n" if "\x1c" in source else "\x1c"
        self.count, line, end = len(source) // _CHARACTERS_PER_TOKEN, 1, 0
        try:
            for _, kind, text in super().tokeniter(source.replace("\n", space), *more, **named):
                self.count += kind not in ("whitespace", "comment", "comment_end")
                if self.count > TOKEN_LIMIT:
                    raise too_large(f"the template is over the limit of {TOKEN_LIMIT:,} tokens")
                text = text.replace(space, "\n")
                start = source.index(text, end)  # past what a `{%-` has stripped
                line += source.count("\n", end, start)
                yield line, kind, text
                line, end = line + text.count("\n"), start + len(text)
        except TemplateSyntaxError as error:
            error.lineno = line
            raise

    def _normalize_newlines(self, value: str) -> str:
        return value  # tokeniter has done it


def _spend_on(tokens: int) -> None:
    spend(tokens * _SECONDS_PER_TOKEN, tokens // _TOKENS_PER_MIB * _MIB)


def _require_small(path: Path) -> None:
    if path.stat().st_size > SIZE_LIMIT:
        message = f"{path} is over {in_units(SIZE_LIMIT)}, the limit for a template"
        raise HostundoError(message, code="too-large")


class _Loader(FileSystemLoader):
    private = False

    def get_source(self, environment: Environment, template: str) -> Any:
        found = super().get_source(environment, template)
        _require_small(Path(found[1]))
        # A file that others cannot read is kept out of one that they can.
        if not self.private and not os.stat(found[1]).st_mode & stat.S_IROTH:
            fix = "give the entry `secret: true`, and `template: true` if it has `content`"
            raise HostundoError(f"it includes {template}, which others cannot read", fix=fix)
        return found


class _Environment(Environment):
    code_generator_class = nulls.GuardingCompiler

    @cached_property
    def lexer(self) -> _Lexer:
        return _Lexer(self)

    def compile(self, source: Any, *more: Any, **named: Any) -> Any:
        start, text = thread_time(), source if isinstance(source, str) else ""
        # Python copies the text some ten times, and wide characters and line breaks take more room.
        spare_memory = 10 * (sys.getsizeof(text) - len(text) + text.count("\n")) // _MIB * _MIB
        spend(-_SPARE_SECONDS, -spare_memory)
        code = super().compile(source, *more, **named)
        spend(_SPARE_SECONDS - (thread_time() - start), spare_memory)
        _spend_on(self.lexer.count)
        return code

    def make_globals(self, d: Mapping[str, Any] | None) -> dict[str, Any]:
        """Each render copies these, which is much slower from Jinja2's ChainMap."""
        return {**self.globals, **(d or {})}


@cache
def _environment(folder: Path, *, comments: bool, private: bool) -> _Environment:
    loader = _Loader([folder, Path.cwd()], encoding="utf-8-sig")
    loader.private = private
    environment = _Environment(
        undefined=Unset,
        optimized=False,  # or constants would be computed, and copied, while it compiles
        keep_trailing_newline=True,
        loader=loader,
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
    _tokens = 0

    def __init__(
        self, text: str, file: str, line: int = 1, *, private: bool = False, secret: bool = True
    ) -> None:
        self._text, self._file, self._line, self._secret = text, file, line, secret
        folder = Path(file).parent
        self._environment = _environment(folder, comments=self._comments, private=private)
        self._run(self._compile, {})
        self._tokens = self._environment.lexer.count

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
        return self._environment.from_string(self._source())

    def _source(self) -> str:
        return self._text

    def _run(self, work: Callable[[], Result], variables: Mapping[str, Any]) -> Result:
        identity = self._file, self._line, self._text
        if _overruns and variables and identity in _overruns:
            raise _overruns[identity]
        try:
            with Budget():
                _spend_on(self._tokens)  # compiling and rendering share one budget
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
