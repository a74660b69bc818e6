"""Wraps a plugin's kind, so that its faults stop only its own steps."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from traceback import extract_tb
from typing import Any

from hostundo.undo.engine.registry import load
from hostundo.undo.model import Change, Context, Description, Key, Kind, State, Step
from hostundo.undo.model.errors import EXPECTED, HostundoError, explain
from hostundo.undo.model.protocols import Rescues, Saves
from hostundo.undo.store import rescue

_NOT_THEIRS = ("<", os.path.dirname(os.path.dirname(__file__)), os.path.dirname(json.__path__[0]))
_PATH_FIELDS = {"file": ("content", "size"), "link": ("link",), "directory": (), "absent": ()}


def package_of(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


def create(reference: str, context: Context) -> Kind:
    try:
        with _without_our_streams():
            base = load(reference)
            bases = (base,) if issubclass(base, Rescues) else (base, _RescuesAll)
            kind: Kind = type(base.__name__, bases, {})(context)
    except (Exception, SystemExit) as error:
        raise _broken(reference, "its start", error) from None
    for name in filter(partial(hasattr, kind), _RESULTS):
        setattr(kind, name, partial(_call, reference, name, getattr(kind, name)))
    return kind


class _RescuesAll(Rescues):
    """Unless a plugin knows better, others' version is kept whole: its state and its contents."""

    def rescue(self, step: Step) -> str | None:
        if isinstance(self, Saves) and isinstance(self, Kind) and step.entry.is_finished:
            self.save(step)
            for name in filter(None, self.contents_of(step.found)):
                chunks = self.context.contents.chunks(name)
                step.rescued.append(rescue.keep_chunks(f"{step.key.kind}/{step.id}", chunks))
        return rescue.keep_state(step)


def _call(reference: str, name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with _without_our_streams():
            result = _RESULTS[name](method(*arguments))
        if name == "read_all":
            return {one: result[one] for one in arguments[0]}
        if name == "checks":
            return [c._replace(look=partial(_call, reference, "look", c.look)) for c in result]
        return result
    except (Exception, SystemExit) as error:
        failure = error if isinstance(error, EXPECTED) else _broken(reference, f"`{name}`", error)
    if name in ("file", "size", "is_credential"):
        return None  # these are asked during other kinds' steps, which must go on
    if name not in ("review", "describe"):
        raise failure
    # An undo can do without its description.
    for step in arguments[0] if name == "review" else () if arguments[0].undo else arguments:
        with step.checking():
            raise failure
    return Description()


def _broken(reference: str, place: str, error: BaseException) -> HostundoError:
    frames = [f for f in extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THEIRS)]
    where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    fix = "mend the plugin if it is at fault, then apply its spec again"
    if isinstance(error, ImportError):
        fix += ". A kind may import only the standard library, hostundo.undo and its `libraries`"
    message = f"the plugin {package_of(reference)} fails on this host, in {place}{where}"
    return HostundoError(f"{message}: {explain(error)}", code="plugin-broken", fix=fix)


@contextmanager
def _without_our_streams() -> Iterator[None]:
    """Standard input and output carry requests and reports, so a plugin's programs get neither."""
    with ExitStack() as stack, open(os.devnull, "rb") as nothing, redirect_stdout(sys.stderr):
        for stream, instead in ((0, nothing.fileno()), (1, 2)):
            stack.callback(os.close, saved := os.dup(stream))
            stack.callback(os.dup2, saved, stream)
            os.dup2(instead, stream)
        yield


def _of(sort: type, value: object) -> Any:
    if not isinstance(value, sort):
        raise TypeError(f"it gave a {type(value).__name__}, where a {sort.__name__} belongs")
    return value


def _state(value: object) -> Any:
    """The state as the log will give it back."""
    return json.loads(json.dumps(_of(dict, value)))


def _states(states: Any) -> dict[str, Any]:
    return {name: s if isinstance(s, Exception) else _state(s) for name, s in states.items()}


def _change(kind: str, name: str, wanted: State) -> Change:
    if kind == "path" and (lacking := set(_PATH_FIELDS[wanted["type"]]) - wanted.keys()):
        raise TypeError(f"the change of {name} lacks {', '.join(lacking)}; use derived_file")
    return Change(_text(kind), _text(name), _state(wanted))


def _optional(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else check(value)


def _each(check: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda values: [check(value) for value in _of(Iterable, values)]


_text = partial(_of, str)
# Each method that the engine calls, and the check of its result.
_RESULTS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["write", "write_all", "review", "save", "same", "is_credential"], bool),
    **dict.fromkeys(["read", "resolve", "restore", "rebase"], _state),
    **dict.fromkeys(["identify", "file"], _text),
    **dict.fromkeys(["checks", "look"], list),
    "read_all": _states,
    "describe": _optional(lambda description: Description(**_state(vars(description)))),
    "effects": _each(lambda key: Key(*map(_text, key))),
    "derive": _each(lambda change: _change(*change)),
    "watches": _each(os.fspath),
    "contents_of": _each(_optional(_text)),
    "rescue": _optional(_text),
    "size": _optional(int),
    "original_after_reboot": _optional(_state),
}
