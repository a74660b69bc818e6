"""Runs an inventory that is written in Python, and reports its errors without its values."""

import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from subprocess import CalledProcessError

from pyinfra.api.exceptions import NoConnectorError, NoGroupError, NoHostError

from hostundo.operations.base.discretion import may_hold_a_secret, redacted
from hostundo.undo.model import HostundoError, explain

# The start of a syntax error, up to where it quotes anything but a bracket.
_UP_TO_A_QUOTE = re.compile(r"(f-string: )?([^'\":]|'[][(){}:,=]')*")


@contextmanager
def user_code(inventory: str) -> Iterator[None]:
    """Turn any exception from the inventory's Python into a bad-input error."""
    previous, warnings.showwarning = warnings.showwarning, _show_warning
    try:
        with redirect_stdout(sys.stderr):  # what it prints is no part of a JSON report
            yield
    except HostundoError:
        raise
    except Exception as raised:
        error = getattr(raised, "exception", raised)  # pyinfra wraps it
        frames = traceback.extract_tb(error.__traceback__)
        own = (f"{frame.filename}:{frame.lineno}" for frame in frames if frame.name == "<module>")
        where = next(own, redacted(inventory))
        if isinstance(error, SyntaxError):
            where = f"{error.filename}:{error.lineno}"
        bad_encoding = "U+FEFF" in str(error) or isinstance(error, UnicodeDecodeError)
        fix = "save it as UTF-8 with no byte-order mark, as pyinfra needs" if bad_encoding else ""
        message = f"{where}: {type(error).__name__}: {_cause(error, frames)}"
        raise HostundoError(message, code="bad-input", fix=fix) from None
    finally:
        warnings.showwarning = previous


def _cause(error: BaseException, frames: traceback.StackSummary) -> str:
    """Python's messages quote values, so only those that are about names are passed on."""
    if isinstance(error, SyntaxError):
        start = _UP_TO_A_QUOTE.match(error.msg)
        return start[0].strip() if start else "invalid syntax"
    if isinstance(error, NameError):
        return "a name is not defined; if it is text, put quotes round it"
    if isinstance(error, KeyError) and frames and frames[-1].filename.endswith(("os>", "/os.py")):
        return f"the environment has no variable {error}"
    if isinstance(error, CalledProcessError):
        return f"a program that it ran ended with status {error.returncode}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if may_hold_a_secret(explain(error)) else explain(error)
    if isinstance(error, ImportError | NoConnectorError | NoGroupError | NoHostError):
        return redacted(str(error))
    return "its message may quote a secret, and is not shown; run the file with python to see it"


def _show_warning(
    message: object, category: type[Warning], filename: str, lineno: int, *_: object, **__: object
) -> None:
    """Show a warning without its source line, which may hold a secret."""
    print(f"{filename}:{lineno}: {category.__name__}", file=sys.stderr)
