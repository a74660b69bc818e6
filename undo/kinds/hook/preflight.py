"""Asks the user's `preflight` hooks whether an apply may go ahead."""

import json
from collections.abc import Iterator

from hostundo.undo.kinds.hook import hooks
from hostundo.undo.model import EXPECTED, Context, HostundoError, Report, State
from hostundo.undo.model.checks import BLOCKER, WARNING, Finding, Severity, unknown


def ask_hooks(context: Context, plan: Report) -> Iterator[Finding]:
    for hook in hooks.find(context.wants, hooks.PREFLIGHT):
        step = context.steps.get(hook.key)
        if not (step and step.blockers):
            yield from _ask(context, hook, hooks.about(plan))


def _ask(context: Context, hook: hooks.Hook, details: State) -> list[Finding]:
    try:
        answer = _parse_answer(hooks.run(context, hook, details))
    except EXPECTED as error:
        return [unknown(BLOCKER if hook.required else WARNING, hook.key, error)]
    return [
        Finding(severity, hook.key, found["code"], found["message"], found.get("fix", ""))
        for severity, listed in answer.items()
        for found in listed
    ]


def _parse_answer(output: str) -> dict[Severity, list[dict[str, str]]]:
    def is_finding(found: object) -> bool:
        if not isinstance(found, dict) or found.keys() - {"fix"} != {"code", "message"}:
            return False
        return all(isinstance(value, str) for value in found.values())

    try:
        answer = json.loads(output)
    except (ValueError, RecursionError):
        answer = None
    if (
        isinstance(answer, dict)
        and answer.keys() <= {BLOCKER, WARNING}
        and all(isinstance(one, list) and all(map(is_finding, one)) for one in answer.values())
    ):
        return answer
    shape = '{"warnings": [...], "blockers": [{"code": "...", "message": "...", "fix": "..."}]}'
    raise HostundoError("its output is not an answer", fix=f"make it print {{}}, or {shape}")
