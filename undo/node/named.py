"""What is claimed by name: links, chains and the like. Each family of them is a subclass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from hostundo.undo.model import EXPECTED, Context, State, explain
from hostundo.undo.node.claims import Claim, logged, of_sort

MAX_REPORTED = 10


class Named:
    """A claim's record has `field`, the names that matched, and whatever `host_state` adds."""

    sorts: ClassVar[tuple[str, ...]]
    noun: ClassVar[str]
    field: ClassVar[str] = "hosts"  # families that share a sort need a field each

    def __init__(self, context: Context, claims: Sequence[Claim]) -> None:
        self.context, self.going = context, claims
        self.claims = of_sort(claims, *self.sorts)
        self.logged = of_sort(logged(context), *self.sorts)
        self.things: Mapping[str, Any] = {}
        self._errors: dict[str, Exception] = {}

    def listing(self) -> Mapping[str, Any]:
        """The objects that exist now, by name. Those that no claim could match may be left out."""
        raise NotImplementedError

    def matches(self, claim: Claim, name: str) -> bool:
        return fnmatchcase(name, claim.name)

    def delete(self, names: Sequence[str]) -> None:
        """Delete these objects and tidy up after the node. `names` may be empty."""
        for name in names:
            with self.deleting(name):
                self.delete_one(name)

    def delete_one(self, name: str) -> None:
        raise NotImplementedError

    def delete_all(self) -> None:
        self.delete(list(self.node_objects()))

    def host_state(self) -> State:
        """The host's state before the claim, as far as `delete` needs it to tidy up."""
        return {}

    def is_wanted(self, name: str) -> bool:
        """Whether another section of a spec made this object, and so will undo it."""
        return False

    def records(self) -> dict[Claim, State]:
        self.things = self.listing()
        theirs, around = self._select(self.logged), self.host_state()
        # An earlier claim saw the host before the node did anything.
        for earlier in sorted(self.logged, key=lambda claim: claim.step.entry.first_run)[:1]:
            around = {name: earlier.record.get(name, now) for name, now in around.items()}
        hosts = [name for name in self.things if name not in theirs and not self.is_wanted(name)]
        return {
            claim: {self.field: [name for name in hosts if self.matches(claim, name)], **around}
            for claim in self.claims
        }

    def node_objects(self) -> dict[str, Claim]:
        """The objects that have appeared under the claims, unless another claim holds them."""
        self.things = self.listing()
        return self.select()

    def select(self) -> dict[str, Claim]:
        cleaned = {claim.step.key for claim in self.claims}
        held = self._select([claim for claim in self.logged if claim.step.key not in cleaned])
        return {name: by for name, by in self._select(self.claims).items() if name not in held}

    def _select(self, claims: Sequence[Claim]) -> dict[str, Claim]:
        existing = {name for claim in self.logged for name in claim.record.get(self.field, ())}
        return {
            name: claim
            for claim in claims
            for name in self.things
            if self.matches(claim, name) and name not in existing and not self.is_wanted(name)
        }

    def clean(self) -> None:
        if not self.claims:
            return
        with self.claims[0].step.trying():
            self.delete_all()
            for name, claim in list(self.node_objects().items())[:MAX_REPORTED]:
                error = self._errors.get(name)
                reason = explain(error) if error else "it is still there after being deleted"
                fix = getattr(error, "fix", "") or "find what uses it or makes it, then retry"
                claim.fail(self.noun, name, reason, fix)

    @contextmanager
    def deleting(self, name: str) -> Iterator[None]:
        """Hold back an error, which is reported only if the object still exists afterwards."""
        try:
            yield
        except EXPECTED as error:
            self._errors[name] = error


def unique(name: str, taken: Mapping[str, object]) -> str:
    """A name not in `taken`. Duplicates are told apart, so the host keeps as many as it had."""
    return unique(f"{name} again", taken) if name in taken else name
