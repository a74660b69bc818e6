"""Finds what a cleanup would take down with the node. Each is a blocker."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hostundo.undo.model import Context, Key
from hostundo.undo.node.bounds import unit_objection
from hostundo.undo.node.claims import KIND, PROCESSES, Claim, of_sort
from hostundo.undo.node.image_store import NODE_NAMESPACE, TASK_FOLDER
from hostundo.undo.node.stop import find_cgroups
from hostundo.undo.system import disk, processes, systemd
from hostundo.undo.system.folders import within

CONTAINERD = "containerd.service"
TASKS = f"/run/containerd/{TASK_FOLDER}"
_USER_PROPERTIES = ("SubState", "TriggeredBy", "UnitFileState")


def review_processes(context: Context, claims: Sequence[Claim]) -> None:
    claims = of_sort(claims, *PROCESSES)
    if not claims:
        return
    if not processes.has_cgroup_v2():
        fix = "boot with systemd.unified_cgroup_hierarchy=1"
        claims[0].step.block("a node can only be stopped for sure on cgroup v2", "cgroup-v1", fix)
        return
    units = of_sort(claims, "unit")
    shown = systemd.show([claim.name for claim in units], "WantedBy", *systemd.STOPS_WITH)
    for claim in units:
        if objection := unit_objection(shown[claim.name]["Id"]):
            claim.step.block(f"it is an alias, and {objection}", "reserved-unit", "drop it")
        for user in _users(context, claim, shown[claim.name]):
            fix = f"mask {user} under `units`, claim it too, or list {claim.name} and its paths "
            fix += "under `without`"
            if context.action != "apply":
                fix = f"stop and disable {user} if its data may go, or else take {claim.name} "
                fix += "and its paths out of the claim"
            claim.step.block(f"{user} uses it too", "shared-runtime", fix)
        if claim.name == CONTAINERD and not claim.step.blockers:
            for namespace in _other_namespaces(context):
                message = f"it runs containers that are not the node's, in namespace {namespace}"
                fix = f"see them with: ctr --namespace {namespace} tasks list"
                claim.step.block(message, "shared-runtime", fix)
    ours = processes.cgroup_of("self")
    for claim, cgroup in find_cgroups(claims).items():
        if context.action != "apply" and within(ours, cgroup):
            fix = "run it from a login, or outside the pod with: systemd-run --wait --pipe"
            claim.step.block("hostundo itself is running in it", "inside-node", fix)
        elif context.action == "apply" and claim.sort == "slice" and processes.is_populated(cgroup):
            message = "pods run already: a cleanup will stop them, but leave what they have made"
            claim.step.warn(message, "node-running", "take the node down before claiming it")


def _users(context: Context, claim: Claim, unit: systemd.Properties) -> Iterator[str]:
    """The units outside the claim that need this one, and run, or would on demand or at boot."""
    needing = {name for relation in systemd.STOPS_WITH for name in unit.get(relation, "").split()}
    wanting = () if claim.name.startswith("kubelet") else unit.get("WantedBy", "").split()
    services = (name for name in sorted({*needing, *wanting}) if name.endswith(".service"))
    names = [n for n in services if not _is_claimed(context, n) and not _is_masked(context, n)]
    for name, user in systemd.show(names, "ActiveState", *_USER_PROPERTIES).items():
        sockets = [s for s in user.get("TriggeredBy", "").split() if s.endswith(".socket")]
        if name not in needing and user["SubState"] == "exited":
            continue
        states = {name: user, **systemd.show(sockets, "ActiveState")}
        runs = any(systemd.is_running(states[n]) and not _will_stop(context, n) for n in states)
        step = context.steps.get(Key("unit", name))
        if runs or (step.target.get("enabled") if step else user["UnitFileState"] == "enabled"):
            yield name


def _is_claimed(context: Context, unit: str) -> bool:
    return Key(KIND, f"unit {unit}") in context.steps


def _is_masked(context: Context, unit: str) -> bool:
    step = context.steps.get(Key("path", f"{systemd.UNIT_FOLDER}/{unit}"))
    return bool(step and step.target.get("link") == "/dev/null" and _will_stop(context, unit))


def _will_stop(context: Context, unit: str) -> bool:
    step = context.steps.get(Key("unit", unit))
    if step is None:
        return False
    # A unit that is only an effect of stopping another has no target of its own.
    return step.target.get("running") is False or (step.effect and step.found["running"])


def _other_namespaces(context: Context) -> Iterator[str]:
    """containerd's namespaces with a live container, read from its files in case it is down."""
    for namespace in disk.list_folder(TASKS):
        stops_with_docker = namespace == "moby" and _will_stop(context, "docker.service")
        if namespace == NODE_NAMESPACE or stops_with_docker:
            continue
        with suppress(FileNotFoundError, NotADirectoryError):
            tasks = os.listdir(f"{TASKS}/{namespace}")
            pids = (disk.read(f"{TASKS}/{namespace}/{task}/init.pid") or b"" for task in tasks)
            if any(pid.strip().isdigit() and os.path.exists(f"/proc/{int(pid)}") for pid in pids):
                yield namespace


def units_that_would_start(context: Context, names: Sequence[str]) -> list[Key]:
    """The units in this run whose start would bring up one of these."""
    steps = (step for step in context.steps.values() if step.key.kind == "unit" and step.due)
    starting = [step.id for step in steps if step.target.get("running")]
    relations = ("Wants", "Requires", "BindsTo", "Triggers")
    shown, reached = systemd.show(starting, *relations), set(names)
    for _ in starting:
        reached.update(
            name
            for name, unit in shown.items()
            if any(reached.intersection(unit.get(relation, "").split()) for relation in relations)
        )
    return [Key("unit", name) for name in starting if name in reached]
