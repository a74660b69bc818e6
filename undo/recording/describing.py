"""A recording's changes as the steps of a report. No file's content is shown."""

from __future__ import annotations

from collections import Counter

from hostundo.undo.engine.context import PlanContext
from hostundo.undo.model import Description, Entry, Step
from hostundo.undo.model.reports import ShownStep
from hostundo.undo.recording.live import Altered
from hostundo.undo.system.folders import lineage


def steps_of(context: PlanContext, altered: list[Altered]) -> list[ShownStep]:
    """A tree that came or went is one step."""
    described = {one.key: _describe(context, one) for one in altered}
    whole = {
        key.id: found.action
        for key, found in described.items()
        if key.kind == "path" and found and found.action != "update"
    }
    tops = {p: [up for up in lineage(p) if whole.get(up) == whole[p]][-1] for p in whole}
    sizes = Counter(tops.values())
    steps: list[ShownStep] = []
    for key, description in described.items():
        is_tree = key.kind == "path" and key.id in tops
        if description and (not is_tree or tops[key.id] == key.id):
            below = sizes[key.id] - 1 if is_tree else 0
            title = f"{key.id}, and {below:,} more below it" if below else key.id
            steps.append({**description.shown(key), "title": title, "destructive": ""})
    return steps


def _describe(context: PlanContext, one: Altered) -> Description | None:
    old, new, kind = one.before, one.after, context.kind(one.key.kind)
    if one.key.kind != "path":
        step = Step(one.key, Entry(), {}, {}, found=old, target=new, triggered=one.restarted)
        step.differs = not kind.same(old, new)
        return kind.describe(step)
    if "absent" in (old["type"], new["type"]):
        return Description("create" if old["type"] == "absent" else "delete")
    names = ("type", "link", "mode", "owner", "group", "size")
    return Description(
        fields=[(n, old[n], new[n]) for n in names if n in old and old[n] != new.get(n, old[n])]
    )
