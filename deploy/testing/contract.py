"""The contract that every kind must keep, a plugin's too. Stock tools judge it on a real host."""

from dataclasses import dataclass

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.inventories.sandbox import Host


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    spec: str
    holds: str  # a script of stock tools that succeeds only while the spec holds
    drift: str  # a script that makes it stop holding
    setup: str = "true"  # run first, to make what the spec changes
    ignore: str = "hostundo-rescued"  # a pattern of the differences that a reset may leave


def holds(case: Case, host: Host) -> bool:
    return host.run(case.holds, check=False).returncode == 0


def keep_contract(case: Case, host: Host) -> None:
    """Take a case through apply, apply again, drift, undo and undo again."""
    engine = Direct(host)
    host.run(case.setup)
    original = observe(host)
    assert not holds(case, host), "`holds` succeeds before the apply"

    applied = engine.apply(case.spec)
    kinds = {step["kind"] for step in applied["steps"]}
    assert case.kind in kinds, f"the apply changed only {kinds}"
    host.run(case.holds)

    prepared = observe(host)
    engine.apply(case.spec, "unchanged")
    host.run("hostundo check")
    assert_same(prepared, observe(host))

    host.run(case.drift)
    assert not holds(case, host), "`holds` succeeds after `drift`"
    assert host.run("hostundo check", check=False).returncode == 2, "`check` misses the drift"
    engine.apply(case.spec)
    host.run(case.holds)

    host.run("hostundo reset --yes")
    assert_same(original, observe(host), ignore=case.ignore)
    engine.ask("reset", "unchanged")
    assert_same(original, observe(host), ignore=case.ignore)
