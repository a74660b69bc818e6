"""Works out what a table becomes when our change to it is undone and other people's are kept."""

from __future__ import annotations

from collections import Counter

from hostundo.undo.kinds.firewall.model import CHAIN, Item, Part, Table, equivalent
from hostundo.undo.model import HostundoError


def merge(original: Table | None, written: Table | None, now: Table | None) -> Table | None:
    """A three-way merge: we changed `original` to `written`, and others changed that to `now`."""
    if equivalent(original, written):
        return now
    if now is None or equivalent(now, written):
        return original
    before, ours = original.parts if original else {}, written.parts if written else {}
    if original and now.key not in (original.key, written and written.key):
        raise _conflict("its flags have")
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
    if original is None and written is not None and not parts:
        return None
    return (original or now)._replace(parts=parts)


def _merge_part(name: str, old: Part | None, written: Part | None, now: Part | None) -> Part | None:
    if now is None:
        return old
    if old and now.key not in (old.key, written and written.key):
        if now.items or now.policy == "drop":
            raise _conflict(f"its {name} has")
        return old
    base = old or now._replace(items=[], policy=now.policy and "accept")
    items = _merge_items(base.items, written.items if written else [], now.items)
    if not name.startswith(CHAIN):  # the first element for a key wins, so the newer goes first
        known = {item.key for item in base.items}
        items.sort(key=lambda item: item.key in known)
    # Only drop counts as a choice: tools create base chains with accept by default.
    tightened = now.policy == "drop" and not (written and written.policy == "drop")
    return base._replace(items=items, policy="drop" if tightened else base.policy)


def _merge_items(old: list[Item], written: list[Item], now: list[Item]) -> list[Item]:
    """Restore `old`, keeping each item that others added after the item that it now follows.

    One that follows none comes first. So added rules keep their effect, and a ban stays a ban.
    """
    rest = (item.key for item in now)
    if not written and all(item.key in rest for item in old):  # all are back already
        return list(now)
    was, ours, present = _numbered(old), _numbered(written), _numbered(now)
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


def _conflict(what: str) -> HostundoError:
    return HostundoError(
        f"{what} been defined differently since it was saved",
        fix="delete the table to get the saved one, or keep it with: hostundo reset --forget",
    )
