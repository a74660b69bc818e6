"""Works out what a table becomes when our change to it is undone and other people's are kept."""

from __future__ import annotations

from collections import Counter

from hostundo.undo.kinds.firewall.model import CHAIN, Item, Part, Table, alike
from hostundo.undo.model.errors import HostundoError


def merge(original: Table | None, left: Table | None, now: Table | None) -> Table | None:
    """`original` became `left` by our doing, and `left` became `now` by others'."""
    if alike(original, left):
        return now
    if now is None or alike(now, left):
        return original
    before, ours = original.parts if original else {}, left.parts if left else {}
    if original and now.key not in (original.key, left and left.key):
        raise _clash("its flags have")
    parts = {}
    for name in {**before, **now.parts}:
        if part := _merge_part(name, before.get(name), ours.get(name), now.parts.get(name)):
            parts[name] = part
    added = [name for name in parts if name not in before and name in ours]
    rules = [item for name in parts if name.startswith(CHAIN) for item in parts[name].items]
    needed = {CHAIN + target for rule in rules for target in rule.jumps}
    for name in added:
        if not parts[name].items and name not in needed:
            del parts[name]
    if original is None and left is not None and not parts:
        return None
    return (original or now)._replace(parts=parts)


def _merge_part(name: str, old: Part | None, left: Part | None, now: Part | None) -> Part | None:
    if now is None:
        return old
    if old and now.key not in (old.key, left and left.key):
        if now.items or now.policy == "drop":
            raise _clash(f"its {name} has")
        return old
    base = old or now._replace(items=[], policy=now.policy and "accept")
    items = _merge_items(base.items, left.items if left else [], now.items)
    if not name.startswith(CHAIN):  # of two elements for one key the first counts: the newer
        known = {item.key for item in base.items}
        items.sort(key=lambda item: item.key in known)
    # Nobody need have chosen accept: tools make base chains with it as they go.
    tightened = now.policy == "drop" and not (left and left.policy == "drop")
    return base._replace(items=items, policy="drop" if tightened else base.policy)


def _merge_items(old: list[Item], left: list[Item], now: list[Item]) -> list[Item]:
    """An added item follows the one that it follows now, and with none it comes first.

    So whatever the added rules decide now they still decide, and a ban stays a ban.
    """
    rest = (item.key for item in now)
    if not left and all(item.key in rest for item in old):  # all are back already
        return list(now)
    was, ours, present = _numbered(old), _numbered(left), _numbered(now)
    following: dict[tuple[str, int] | None, list[Item]] = {}
    anchor = None
    for mark, item in present.items():
        if mark in was:
            anchor = mark
        elif mark not in ours:
            following.setdefault(anchor, []).append(item)
    items = following.get(None, [])
    for mark, item in was.items():
        if mark in present or mark not in ours:  # or else someone has deleted it since
            items += [item, *following.get(mark, ())]
    return items


def _numbered(items: list[Item]) -> dict[tuple[str, int], Item]:
    seen: Counter[str] = Counter()
    numbered = {}
    for item in items:
        seen[item.key] += 1
        numbered[item.key, seen[item.key]] = item
    return numbered


def _clash(what: str) -> HostundoError:
    return HostundoError(
        f"{what} been defined differently since it was saved",
        fix="delete the table to get the saved one, or keep it with: hostundo reset --forget",
    )
