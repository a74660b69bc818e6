"""Runs the user's own programs before and after the things that hostundo does to a host."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from hostundo.undo.model import EXPECTED, Context, HostundoError, Key, Report, State, explain
from hostundo.undo.model.phrases import how_it_ended
from hostundo.undo.model.reports import Problem, problem
from hostundo.undo.system import programs

KIND = "hook"
PREPARE = "host.prepare"
PREFLIGHT = "preflight"
EVENTS = tuple(
    f"{operation}.{moment}"
    for operation in (PREPARE, "node.stop", "node.wipe", "host.reset")
    for moment in ("before", "after")
)
BEFORE_ANY_WRITE = (PREFLIGHT, f"{PREPARE}.before")
OUTPUT_LIMIT = 1 << 20

Wants = Mapping[Key, Mapping[str, State]]


def events_of(pattern: str) -> list[str]:
    """The events that a pattern stands for. A `*` is any one whole segment."""
    parts = pattern.split(".")
    if len(parts) != 3:
        return [PREFLIGHT] if pattern == PREFLIGHT else []
    return [e for e in EVENTS if all(a in ("*", b) for a, b in zip(parts, e.split(".")))]


class Hook(NamedTuple):
    """One program, for one event."""

    event: str
    path: str
    timeout: float
    required: bool

    @property
    def key(self) -> Key:
        return Key(KIND, f"{self.event} {self.path}")


def listed(wants: Wants) -> list[State]:
    """Every hook, by name and then in the order of its spec."""
    entries = [
        {"name": name, **dict(zip(("on", "run"), key.id.split(" ", 1))), **wanted}
        for key, by_name in wants.items()
        if key.kind == KIND
        for name, wanted in by_name.items()
    ]
    return sorted(entries, key=lambda entry: (entry["name"], entry["order"]))


def find(wants: Wants, event: str) -> list[Hook]:
    """A program runs once for an event, however many times it is listed."""
    found: dict[str, Hook] = {}
    usually = event == PREFLIGHT or event.startswith(PREPARE)
    for entry in listed(wants):
        path, required = entry["run"], usually if entry["required"] is None else entry["required"]
        if event in events_of(entry["on"]) and (path not in found or required):
            found[path] = Hook(event, path, entry["timeout"], required)
    return list(found.values())


def for_prepare(context: Context) -> tuple[list[Hook], list[Hook]]:
    """The hooks before and after an apply. One that only adds or drops hooks prepares nothing."""
    prepares = any(step.due and step.key.kind != KIND for step in context.steps.values())
    wants = context.wants if prepares else {}
    return find(wants, f"{PREPARE}.before"), find(wants, f"{PREPARE}.after")


def about(plan: Report) -> State:
    """What a hook is told of a plan: what changes, and never a value."""
    steps = [{"kind": s["kind"], "id": s["id"], "action": s["action"]} for s in plan["steps"]]
    return {"name": plan["name"], "steps": steps}


@contextmanager
def around(
    context: Context, operation: str, *, give_up: bool = False, **details: Any
) -> Iterator[list[Problem]]:
    """Run the hooks of "node.stop", "node.wipe" or "host.reset" round a block.

        with hooks.around(context, "host.reset", name=name) as warnings:
            report = ...
        report["warnings"] += warnings

    Call it holding the lock. Each failed hook is a warning in that
    list, which is whole once the block has ended. A failed hook that is `required` raises
    HostundoError instead, unless `give_up` is set (`reset --forget`) or the reset is already over.
    The `.after` hooks do not run if the block raises. `details` go into the hooks' JSON.
    """
    wants = {key: entry.wants for key, entry in context.entries.items() if key.kind == KIND}
    before, after = find(wants, f"{operation}.before"), find(wants, f"{operation}.after")
    if give_up:
        before = [hook._replace(required=False) for hook in before]
    if give_up or operation == "host.reset":
        after = [hook._replace(required=False) for hook in after]
    warnings = run_all(context, before, details)
    with ExitStack() as stack:
        held = {}
        for hook in after:  # the block may remove the very file
            with suppress(*EXPECTED):
                _require_trusted(hook.path)
                held[hook.path] = stack.enter_context(open(hook.path, "rb")).fileno()
        yield warnings
        warnings += run_all(context, after, details, held)


def run_all(
    context: Context, hooks: Sequence[Hook], details: State, held: Mapping[str, int] | None = None
) -> list[Problem]:
    """Run the hooks. Each that fails is returned as a warning, or raises if it is required."""
    warnings = []
    for hook in hooks:
        try:
            run(context, hook, details, (held or {}).get(hook.path))
        except EXPECTED as error:
            fix = getattr(error, "fix", "")
            if hook.required:
                message = f"the {hook.event} hook {hook.path} failed: {explain(error)}"
                fix = fix or "put the hook right, or give it `required: false`"
                raise HostundoError(message, code="hook-failed", fix=fix) from None
            message = f"it failed: {explain(error)}"
            warnings.append(problem(hook.key, message, code="hook-failed", fix=fix))
    return warnings


def run(context: Context, hook: Hook, details: State, held: int | None = None) -> str:
    """Run one hook, and return its output. `held` is its file as it was before an undo."""
    told = {"format": 1, "event": hook.event, "host": os.uname().nodename, **details}
    with _program(context, hook, held) as program:
        try:
            done = programs.run(
                [program],
                stdin=json.dumps(told) + "\n",
                timeout=hook.timeout,
                check=False,
                limit=OUTPUT_LIMIT,
            )
        except HostundoError as error:
            if error.code == "missing-program":
                raise HostundoError("the interpreter on its first line is missing") from None
            raise HostundoError(str(error).replace(f"`{program}`", "it")) from None
    if done.status:
        raise HostundoError(how_it_ended(*done))
    return done.output


@contextmanager
def _program(context: Context, hook: Hook, held: int | None) -> Iterator[str]:
    if held is not None and not _is_at(hook.path, held):
        yield f"/proc/{os.getpid()}/fd/{held}"
        return
    coming = _require_trusted(hook.path, context if hook.event in BEFORE_ANY_WRITE else None)
    if coming is None:
        yield hook.path
        return
    # This apply brings the program, and has written nothing yet.
    with open(os.memfd_create("hook"), "wb") as copy:
        copy.writelines(context.contents.chunks(coming))
        copy.flush()
        yield f"/proc/{os.getpid()}/fd/{copy.fileno()}"


def _is_at(path: str, descriptor: int) -> bool:
    return os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(descriptor))


def _require_trusted(path: str, planned: Context | None = None) -> str | None:
    from hostundo.undo.kinds.hook.trust import require_trusted

    return require_trusted(path, planned.steps if planned else {})
