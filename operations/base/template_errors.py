"""Says where and why a template failed, without quoting what could be a secret.

Jinja2's and Python's own messages quote the template's text and the host's data. So only those of
a known form are passed on, and of the rest only the kind is told.
"""

import re
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import StrictUndefined, TemplateNotFound, TemplateSyntaxError, UndefinedError
from jinja2.utils import missing

from hostundo.operations.base.budget import OVERRUNS, overrun
from hostundo.undo.model import HostundoError

UNNAMED = "<template>"  # what Jinja2 calls one that it was given as text

_OUR_OBJECTS = {
    "HostData": "host.data",
    "Host": "host",
    "Inventory": "inventory",
    "_OsRelease": "os_release",
}
_SYNTAX_CAUSES = re.compile(
    r"Missing end of \w+ \w+|(?i:unexpected end of template)|unknown tag|No (filter|test)"
    r"|unexpected char|Expected an expression|expected token '[^']+'"
)
_ONLY_ABOUT_TYPES = re.compile(
    r"unsupported operand type|can only concatenate|can't multiply sequence|not all arguments"
    r"|not enough arguments|object of type '\w+' has no len|Object of type \w+ is not JSON"
    r"|'\w+' object (is not|cannot be)|'[<>=]+' not supported|%\w format: |sequence item \d"
    r"|[\w.]+\(\) (takes|missing) |(float |integer )?(division|modulo)"
)
_AS_TEXT = "if the braces are text, put {% raw %} and {% endraw %} round them"
_SIMPLIFY = "make it do less, or make the file with a program and name it with `source`"


class _Lacking(UndefinedError):
    def __init__(self, holder: Any, name: object) -> None:
        super().__init__("a name is undefined")
        self.holder, self.name = holder, name


class Unset(StrictUndefined):
    """An undefined name. It also fails inside a list, where Jinja2's would be written out."""

    __slots__ = ()

    def _fail_with_undefined_error(self, *_: Any, **__: Any) -> NoReturn:
        raise _Lacking(self._undefined_obj, self._undefined_name)

    __repr__ = __format__ = _fail_with_undefined_error


# Jinja2 binds each operator to its own method of that name, which a subclass does not replace.
for _operator in dir(StrictUndefined):
    if getattr(StrictUndefined, _operator, None) is StrictUndefined._fail_with_undefined_error:
        setattr(Unset, _operator, Unset._fail_with_undefined_error)


def place_of(error: BaseException) -> tuple[str, int]:
    """The innermost template that was under way, and its line."""
    if isinstance(error, TemplateSyntaxError):
        return error.filename or UNNAMED, error.lineno
    place = UNNAMED, 1
    for frame, line in traceback.walk_tb(error.__traceback__):
        if "__jinja_exception__" in frame.f_globals:
            place = frame.f_code.co_filename, line
        elif template := frame.f_globals.get("__jinja_template__"):  # Jinja2 has not caught it
            place = frame.f_code.co_filename, template.get_corresponding_lineno(line)
    return place


def cause_of(error: BaseException, text: str, *, secret: bool) -> HostundoError:
    """`text` is that of the outermost template."""
    if isinstance(error, HostundoError):
        return error
    if isinstance(error, OVERRUNS):
        return too_large(f"the template is {overrun(error)}")
    if isinstance(error, RecursionError | SyntaxError):  # Python refuses to compile deep blocks
        return too_large("the template is nested too deeply, or calls itself without end")
    if (file := place_of(error)[0]) != UNNAMED:
        with suppress(OSError):
            text = Path(file).read_text(errors="replace")
    message, fix = _explain(error, text, secret=secret)
    return HostundoError(message, code="bad-template", fix=fix)


def too_large(message: str) -> HostundoError:
    return HostundoError(message, code="too-large", fix=_SIMPLIFY)


def _explain(error: BaseException, text: str, *, secret: bool) -> tuple[str, str]:
    said = str(error).partition("\n")[0]
    if isinstance(error, _Lacking):
        return _undefined(error, text, secret=secret)
    if isinstance(error, TemplateSyntaxError):
        if not secret:
            return said[:300], ""
        cause = _SYNTAX_CAUSES.search(said)
        return "this is not valid Jinja2" + (f" ({cause[0]})" if cause else ""), _AS_TEXT
    if isinstance(error, TemplateNotFound):
        name = error.name if not secret and str(error.name) in text else "the file to include"
        return f"{name} is not found", "put it beside the template, or in the current folder"
    if isinstance(error, UnicodeDecodeError):
        return "what it includes or decodes is not UTF-8 text", ""
    if isinstance(error, TypeError | ZeroDivisionError) and _ONLY_ABOUT_TYPES.match(said):
        return said, ""
    fix = "check the values that this line gives to its filters and methods"
    return f"an expression failed with {type(error).__name__}", fix


def _undefined(error: _Lacking, text: str, *, secret: bool) -> tuple[str, str]:
    """A name that is not in the template's text was computed, perhaps from a secret."""
    name = str(error.name)
    written = error.name is not None and re.search(rf"(?<!\w){re.escape(name[:300])}(?!\w)", text)
    if ours := _OUR_OBJECTS.get(type(error.holder).__name__):
        fix = "set it in the inventory's host or group data" * (ours == "host.data")
        return f"{ours} has no {name if written else 'such key'}", fix
    if error.holder is not missing:
        holder = "a null" if error.holder is None else f"a {type(error.holder).__name__}"
        return f"{holder} has no {repr(error.name) if written and not secret else 'such key'}", ""
    if error.name is None:
        return "an expression has no value, such as the first item of an empty list", ""
    if written and not secret:
        return f"{name!r} is undefined", ""
    return "a name is undefined", f"for data write host.data.NAME; {_AS_TEXT}"
