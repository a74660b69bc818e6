"""An nftables table of our own, written from the user's text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from hostundo.undo import rescue, systemd
from hostundo.undo.errors import HostundoError
from hostundo.undo.firewall import body, live, nft, saved
from hostundo.undo.firewall.model import Tables
from hostundo.undo.kernel import is_dormant
from hostundo.undo.kind import Description, Kind
from hostundo.undo.kinds.boot_unit import derived_file
from hostundo.undo.kinds.module import Module
from hostundo.undo.resource import Change, Key, Stage, State, Step

FILE = "/etc/hostundo/tables.nft"
_DROP_IN = f"{systemd.UNIT_FOLDER}/nftables.service.d/hostundo-tables.conf"
# That service empties the whole ruleset. These need no engine, so they never wait for its lock.
_RELOAD = "[Service]\n" + "".join(
    f"{setting}=-/usr/sbin/nft --file {FILE}\n"
    for setting in ("ExecStartPost", "ExecReload", "ExecStopPost")
)
_NETFILTER_KEYS = ("net.netfilter.", "net.nf_conntrack")
_ABSENT: State = {"digest": None}


class Table(Kind):
    """Wanted: `body`. A state is the `digest` of what the kernel holds, since nft respells text.

    So the digest of a body is known only once it has been written, and the log keeps the two.
    """

    stages = (Stage.CLEAN, Stage.LIVE)
    volatile = True

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        tables = live.read(names.__contains__)
        states: dict[str, State] = {}
        for name in names:
            entry = self.host.ledger.entries.get(Key("table", name))
            states[name] = {"digest": tables[name].digest if name in tables else None}
            if entry and entry.left and self.same(entry.left, states[name]):
                states[name] = dict(entry.left)
        return states

    def same(self, one: State, other: State) -> bool:
        return "digest" in one and "digest" in other and one["digest"] == other["digest"]

    def resolve(self, step: Step, wanted: State) -> State:
        text = wanted["body"]
        return dict(step.found) if step.found.get("body") == text else {"body": text}

    def recall(self, name: str, original: State) -> State:
        return _ABSENT  # the firewall service may have loaded it by now, but it is still ours

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        text = "".join(body.commands(name, wanted[name]["body"]) for name in sorted(wanted))
        yield derived_file(self.host, FILE, text, 0o600)
        yield derived_file(self.host, _DROP_IN, _RELOAD)
        yield from super().derive(wanted)

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.differs and not step.undo):
            if step.entry.original is None and step.found["digest"]:
                step.block("someone else's table has that name", "table-taken", "use another name")
                continue
            try:
                self._check(step)
            except HostundoError as error:
                if not self._makes_link(str(error)):
                    until = Stage.PACKAGES if error.code == "missing-program" else None
                    step.block(str(error), error.code, error.fix, until)

    def _check(self, step: Step) -> None:
        if is_dormant("nf_tables"):
            nft.require_checker()
            message = "nft has not checked it, since that would load the nf_tables module"
            step.warn(message, "table-unchecked", "an apply checks it")
        else:
            nft.check(body.commands(step.id, step.target["body"]))

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.LIVE:
            super().write_all(stage, steps)
        elif self.host.action == "apply" and not self._awaits_netfilter_keys():
            for step in (step for step in steps if step.differs and not step.undo):
                with step.trying():
                    self._rehearse(step)

    def _rehearse(self, step: Step) -> None:
        """The kernel's check may load modules, so it waits until the log can hold them."""
        try:
            with self._recording_modules(step):
                nft.execute(body.commands(step.id, step.target["body"]), dry=True)
        except HostundoError as error:
            if error.code != "missing-program" and not self._makes_link(str(error)):
                raise

    def _awaits_netfilter_keys(self) -> bool:
        """Their originals are read as the spec's modules load, so those must not load sooner."""
        keys = (step for step in self.host.steps.values() if step.key.kind == "sysctl")
        return any(s.id.startswith(_NETFILTER_KEYS) and s.found.get("value") is None for s in keys)

    def _makes_link(self, message: str) -> bool:
        """Whether nft only misses a link that this run is about to make."""
        links = (s.id for s in self.host.steps.values() if s.key.kind == "link" and s.differs)
        missing = "Interface does not exist" in message or "No such file" in message
        return missing and any(link in message for link in links)

    def _live(self, step: Step) -> Tables:
        return live.read(step.id.__eq__)

    def save(self, step: Step) -> None:
        if step.found["digest"] and "body" not in step.found:
            step.found["saved"] = saved.store(self.host, self._live(step))

    def rescue(self, step: Step) -> str | None:
        if not (step.found["digest"] and step.entry.settled) or self.host.action == "boot":
            return None  # at boot it came from a file, which still has it
        text = nft.execute(body.list_command(step.id))
        return rescue.keep_bytes(f"table/{step.id}.nft", text.encode())

    def write(self, step: Step) -> None:
        if "body" not in step.target:
            tables = saved.load(self.host, step.target.get("saved"))
            if tables or self._live(step):
                live.write({step.id: tables.get(step.id)})
            return
        with self._recording_modules(step):
            nft.execute(body.commands(step.id, step.target["body"]))
        written = self._live(step).get(step.id)
        if written is None:
            raise HostundoError("it was gone as soon as it was written")
        step.target = {"body": step.target["body"], "digest": written.digest}

    @contextmanager
    def _recording_modules(self, step: Step) -> Iterator[None]:
        """The kernel loads what the rules need, which cannot be known beforehand."""
        modules = Module(self.host)
        loaded = set(modules.present())
        try:
            yield
        finally:
            self._record_modules(step, [name for name in modules.present() if name not in loaded])

    def _record_modules(self, step: Step, names: Sequence[str]) -> None:
        entries, absent = self.host.ledger.entries, {"loaded": False}
        keys = [key for name in names if (key := Key("module", name)) not in entries]
        if keys:
            ours = entries[step.key]
            effect = replace(ours, wants={}, effects=[], left={"loaded": True})
            records = dict.fromkeys(keys, replace(effect, original=absent, before=absent))
            step.effects += keys
            saved.log(self.host, {**records, step.key: replace(ours, effects=step.effects)})

    def describe(self, step: Step) -> Description | None:
        from difflib import unified_diff

        action = "update" if step.found["digest"] else "create"
        if step.target == _ABSENT:
            return Description("delete") if step.differs else None
        if "body" not in step.target:
            return Description(action, [("rules", None, "as before the apply")])
        if action == "update" and "body" not in step.found:
            return Description(fields=[("rules", "changed by someone else", "as in the spec")])
        old, new = (state.get("body", "").splitlines() for state in (step.found, step.target))
        lines = [line for line in unified_diff(old, new, n=2, lineterm="") if line[:2] != "@@"][2:]
        more = [f" ... and {len(lines) - 60:,} more lines"] if len(lines) > 60 else []
        return Description(action, diff=lines[:60] + more)
