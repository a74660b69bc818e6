"""The commands that read a spec: plan, apply and check."""

import shlex
import sys
from contextlib import closing

from hostundo.deploy.fleet.spec_requests import SpecRequests
from hostundo.deploy.fleet.target import Fleet
from hostundo.deploy.spec import saved_plan
from hostundo.deploy.spec.loading import load_spec
from hostundo.undo.cli import flow
from hostundo.undo.cli.output.terminal import show
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.model import HostundoError, count


def plan(arguments: Arguments) -> int:
    _require_hosts(arguments)
    if arguments.out:
        saved_plan.require_replaceable(arguments.out)
    spec = load_spec(arguments.spec)
    requests = SpecRequests(spec, saving=bool(arguments.out))
    with closing(Fleet(arguments, requests)) as fleet:
        reports = fleet.look({"action": "apply", "name": spec.name, "dry": True})
    if arguments.out:  # even with no host in it, or an older plan would pass for this one
        saved_plan.save(arguments, spec.name, requests.plans)
    status = flow.finish(arguments, reports)
    if requests.plans and not arguments.json:
        command = ["hostundo", "apply", "--plan", arguments.out, *["--local"] * arguments.local]
        saved = f"Saved the plan for {count(len(requests.plans), 'host')}. Carry it out with:"
        show([("", ""), ("", saved), ("bold", f"  {shlex.join(command)}")], sys.stdout)
    return status


def apply(arguments: Arguments) -> int:
    saved = None
    if arguments.plan:
        saved = saved_plan.load(arguments)
        arguments.yes = True
    _require_hosts(arguments)
    spec = load_spec(arguments.spec)
    with closing(Fleet(arguments, SpecRequests(spec, saved=saved))) as fleet:
        return flow.change(arguments, fleet, {"action": "apply", "name": spec.name})


def check(arguments: Arguments) -> int:
    _require_hosts(arguments)
    spec = load_spec(arguments.spec)
    with closing(Fleet(arguments, SpecRequests(spec))) as fleet:
        return flow.finish(arguments, fleet.look({"action": "check", "name": spec.name}))


def _require_hosts(arguments: Arguments) -> None:
    if arguments.local == bool(arguments.inventory):
        fix = "give either -i with the hosts, or --local for this machine"
        raise HostundoError("which hosts is this for?", code="usage", fix=fix)
