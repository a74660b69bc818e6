"""An nftables table of our own, written from the user's text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from hostundo.undo.kinds.derived import derived_file
from hostundo.undo.kinds.firewall import body, live, nft, saved
from hostundo.undo.kinds.firewall.model import Tables
from hostundo.undo.kinds.module.catalogue import removable
from hostundo.undo.model import Change, Description, HostundoError, Key, Kind, Stage, State, Step
from hostundo.undo.model.protocols import ChangesAtBoot, Derives, Rescues, Saves
from hostundo.undo.store import rescue
from hostundo.undo.system import systemd
from hostundo.undo.system.kernel import is_dormant

FILE = "/etc/hostundo/tables.nft"
_DROP_IN = f"{systemd.UNIT_FOLDER}/nftables.service.d/hostundo-tables.conf"
# That service empties the whole ruleset. These need no engine, so they never wait for its lock.
_RELOAD = "[Service]\n" + "".join(
    f"{setting}=-/usr/sbin/nft --file {FILE}\n"
    for setting in ("ExecStartPost", "ExecReload", "ExecStopPost")
)
_NETFILTER_KEYS = ("net.netfilter.", "net.nf_conntrack")
_ABSENT: State = {"digest": None}


class Table(Kind, Saves, Rescues, Derives, ChangesAtBoot):
    """Wanted: `body`. A state is the `digest` of what the kernel holds, since nft respells text.

    So the digest of a body is known only once it has been written, and the log keeps the two.
    """

    stages = (Stage.CLEAN, Stage.LIVE)
    volatile = True

    def read_all(self, names: Sequence[str]) -> Mapping[str, State | Exception]:
        tables = live.read(names.__contains__)
        states: dict[str, State] = {}
        for name in names:
            entry = self.context.entries.get(Key("table", name))
            states[name] = {"digest": tables[name].digest if name in tables else None}
            if entry and entry.last_written and self.same(entry.last_written, states[name]):
                states[name] = dict(entry.last_written)
        return states

    def same(self, one: State, other: State) -> bool:
        return "digest" in one and "digest" in other and one["digest"] == other["digest"]

    def resolve(self, step: Step, wanted: State) -> State:
        text = wanted["body"]
        return dict(step.found) if step.found.get("body") == text else {"body": text}

    def original_after_reboot(self, name: str, original: State) -> State:
        return _ABSENT  # the firewall service may have loaded it by now, but it is still ours

    def derive(self, wanted: Mapping[str, State]) -> Iterable[Change]:
        text = "".join(body.commands(name, wanted[name]["body"]) for name in sorted(wanted))
        yield derived_file(self.context, FILE, text, 0o600)
        yield derived_file(self.context, _DROP_IN, _RELOAD)

    def review(self, steps: Sequence[Step]) -> None:
        for step in (step for step in steps if step.differs and not step.undo):
            if step.entry.original is None and step.found["digest"]:
                step.block("someone else's table has that name", "table-taken", "use another name")
                continue
            try:
                self._check(step)
            except HostundoError as error:
                if not self._lacks_planned_link(str(error)):
                    until = Stage.PACKAGES if error.code == "missing-program" else None
                    step.block(str(error), error.code, error.fix, until)

    def _check(self, step: Step) -> None:
        if is_dormant("nf_tables"):
            nft.require_nft()
            message = "nft has not checked it, since that would load the nf_tables module"
            step.warn(message, "table-unchecked", "an apply checks it")
        else:
            nft.check(body.commands(step.id, step.target["body"]))

    def write_all(self, stage: Stage, steps: Sequence[Step]) -> None:
        if stage is Stage.LIVE:
            super().write_all(stage, steps)
        elif self.context.action == "apply" and not self._awaits_netfilter_keys():
            for step in (step for step in steps if step.differs and not step.undo):
                with step.trying():
                    self._dry_run(step)

    def _dry_run(self, step: Step) -> None:
        """Have the kernel check the table. That may load modules, so is done in the run."""
        try:
            with self._recording_modules(step):
                nft.execute(body.commands(step.id, step.target["body"]), dry=True)
        except HostundoError as error:
            if error.code != "missing-program" and not self._lacks_planned_link(str(error)):
                raise

    def _awaits_netfilter_keys(self) -> bool:
        """Whether netfilter sysctls are yet to appear. A dry run must not load their module."""
        keys = self.context.steps_of("sysctl")
        return any(s.id.startswith(_NETFILTER_KEYS) and s.found.get("value") is None for s in keys)

    def _lacks_planned_link(self, message: str) -> bool:
        """Whether nft's error is only about a link that this run is about to make."""
        links = (s.id for s in self.context.steps_of("link") if s.differs)
        missing = "Interface does not exist" in message or "No such file" in message
        return missing and any(link in message for link in links)

    def _live(self, step: Step) -> Tables:
        return live.read(step.id.__eq__)

    def save(self, step: Step) -> None:
        if step.found["digest"] and "body" not in step.found:
            step.found["saved"] = saved.store(self.context, self._live(step))

    def contents_of(self, state: State) -> Iterable[str | None]:
        return [state.get("saved")]

    def rescue(self, step: Step) -> str | None:
        if not (step.found["digest"] and step.entry.is_finished) or self.context.action == "boot":
            return None  # at boot it came from a file, which still has it
        text = nft.execute(body.list_command(step.id))
        return rescue.keep_bytes(f"table/{step.id}.nft", text.encode())

    def write(self, step: Step) -> None:
        if "body" not in step.target:
            tables = saved.load(self.context, step.target.get("saved"))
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
        """Record the modules that the kernel loads for the rules, which cannot be predicted."""
        loaded = set(removable())
        try:
            yield
        finally:
            new = (Key("module", name) for name in removable() if name not in loaded)
            if keys := [key for key in new if key not in self.context.entries]:
                ours, absent = self.context.entries[step.key], {"loaded": False}
                effect = ours._replace(wants={}, effects=[], last_written={"loaded": True})
                records = dict.fromkeys(keys, effect._replace(original=absent, before=absent))
                step.effects += keys
                self.context.record({**records, step.key: ours._replace(effects=step.effects)})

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
