"""Sends a command's requests to many hosts at once, over pyinfra's connections."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import gevent

from hostundo.deploy.fleet.connections import chosen_hosts
from hostundo.deploy.fleet.last_rollout import outside_rollout
from hostundo.deploy.fleet.pool import HostPool
from hostundo.deploy.fleet.progress import Progress
from hostundo.deploy.fleet.rollout import Rollout
from hostundo.facts.transport import bundle, wire
from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.facts.transport.rollout import carry_out
from hostundo.undo.cli.output.hosts import fold
from hostundo.undo.cli.parser import SUDO_PASSWORD_VARIABLE, Arguments
from hostundo.undo.cli.target import Reports
from hostundo.undo.model import HostundoError, Report, Request
from hostundo.undo.model.reports import Outcome, ShownStep
from hostundo.undo.store.contents import digest

if TYPE_CHECKING:
    from hostundo.deploy.fleet.spec_requests import SpecRequests

_FAREWELL = 3  # seconds, for pyinfra to take its sudo helper off the hosts
_PASSWORD_FIX = f"add --ask-sudo-password, or put it in the variable {SUDO_PASSWORD_VARIABLE}"


class Fleet:
    def __init__(self, arguments: Arguments, spec: SpecRequests | None = None) -> None:
        self._arguments = arguments
        self._spec = spec
        hosts = chosen_hosts(arguments)
        self._engines = {host.name: PyinfraEngine(host, arguments.timeout) for host in hosts}
        self.names = list(self._engines)
        self._interrupted = False
        self._steps: dict[str, list[ShownStep]] = {}
        self._warming: dict[str, gevent.Greenlet] = {}
        # A real thread, which works while the hosts are being connected.
        gevent.get_hub().threadpool.spawn(bundle.pack_ahead, whole=spec is not None)

    def look(self, request: Request) -> Reports:
        left: Reports = {}
        if request["action"] == "rollback" and (len(self.names) > 1 or self._arguments.rollout):
            left = outside_rollout(self.look({"action": "status"}), self._arguments.rollout)
        names = [name for name in self.names if name not in left]
        with HostPool(Progress("Looking", len(names)), patience=0) as pool:
            pool.start(names, partial(self._serve, request, self._look))
            pool.wait()
        self._interrupted |= bool(pool.interrupts)
        reports = pool.reports | left
        interrupted = _untouched(request, "interrupted", "the command was interrupted")
        if self._interrupted and request.get("dry"):  # so that nothing goes on to be changed
            reports = {name: r for name, r in reports.items() if r["outcome"] != "planned"}
        return {name: reports.get(name, interrupted) for name in self.names}

    def change(self, request: Request, approved: Mapping[str, Report] | None) -> Reports:
        if approved is not None:
            return self._roll_out(request, approved, as_planned=True)
        if len(self.names) == 1 and not getattr(self._arguments, "rollout", None):
            return self._roll_out(request, {self.names[0]: {}}, as_planned=False)
        # Planning first finishes unchanged hosts at once, and finds a canary that will change.
        plans = self.look({**request, "dry": True, "glance": True})
        pending = {name: plan for name, plan in plans.items() if plan["outcome"] == "planned"}
        return {**plans, **self._roll_out(request, pending, as_planned=False)}

    def close(self) -> None:
        hosts = [engine.host for engine in self._engines.values() if engine.connected]
        gevent.wait([gevent.spawn(host.disconnect) for host in hosts], timeout=_FAREWELL)

    def _roll_out(
        self, request: Request, plans: Mapping[str, Report], *, as_planned: bool
    ) -> Reports:
        def change(engine: PyinfraEngine, request: Request, payload: Payload | None) -> Report:
            plan = plans[engine.host.name]
            if as_planned:
                request = {**request, "approved": plan["fingerprints"]}
            return carry_out(engine, request, payload, plan.get("missing", ()))

        with HostPool(Progress("Changing", len(plans)), patience=1) as pool:
            rollout = Rollout(self._arguments, list(plans), pool.reports)
            for batch in rollout.batches():
                pool.start(batch, partial(self._serve, request, change))
                for name in rollout.coming():
                    if "steps" not in plans[name] and name not in self._warming:
                        self._warming[name] = gevent.spawn(self._warm_up, request, name)
                pool.wait(is_overdue=lambda name: self._engines[name].out_of_reach)
                if rollout.is_stopped:
                    pool.wait()  # a host that is out of reach may yet turn out well
                if pool.interrupts:
                    break
            pool.wait()
        gevent.killall(list(self._warming.values()), block=False)
        reports = dict.fromkeys(pool.busy, wire.lost(request, "we stopped waiting for it"))
        reports |= pool.reports
        if pool.interrupts:
            rest = _untouched(request, "interrupted", "the command was interrupted")
        else:
            why = f"the rollout stopped after it failed on {', '.join(fold(rollout.failed))}"
            rest = _untouched(request, "stopped", why)
        return {name: reports.get(name, rest) for name in plans}

    def _warm_up(self, request: Request, name: str) -> None:
        """Start the engine of a host whose turn comes next. It changes nothing, and may fail."""
        engine = self._engines[name]
        changes = self._spec.fill(request, engine)[0]["changes"] if self._spec else ()
        kinds = list({kind for kind, _, _ in changes})
        engine.call({"action": "warm-up", "coming": request["action"], "kinds": kinds})

    def _serve(
        self,
        request: Request,
        send: Callable[[PyinfraEngine, Request, Payload | None], Report],
        name: str,
    ) -> Report:
        """Whatever goes wrong with one host ends in that host's report, and nowhere else."""
        engine = self._engines[name]
        deadline = self._arguments.deadline
        outcome: Outcome = "unreachable"
        try:
            with gevent.Timeout(deadline):
                if name in self._warming:
                    self._warming[name].join()
                engine.connect()
                outcome = "failed"
                whole, payload = self._spec.fill(request, engine) if self._spec else (request, None)
                outcome = "failed" if send == self._look else "unknown"
                report = send(engine, whole, payload)
        except gevent.Timeout:
            if name in self._warming:
                self._warming[name].kill()
            engine.hang_up()
            late = f"it had not finished at the deadline, after {deadline:g} s"
            report = wire.lost(request, late)
            if outcome != "unknown":
                return {**report, "outcome": "unreachable"}
        except Exception as error:
            return wire.failed(request, error, outcome)
        problem = report.get("error", {})
        if problem.get("code") == "not-root" and _wants_password(problem["message"]):
            problem["fix"] = _PASSWORD_FIX
        if report["outcome"] == "unknown" and send == self._look:
            report["outcome"], problem["fix"] = "unreachable", ""  # it cannot have been changed
        if "steps" in report:  # diffs can be long, and most hosts have the same
            key = digest(json.dumps(report["steps"]).encode())
            report["steps"] = self._steps.setdefault(key, report["steps"])
        return report

    def _look(self, engine: PyinfraEngine, request: Request, payload: Payload | None) -> Report:
        report = (engine.glance if request.get("glance") else engine.call)(request, payload)
        if self._spec:
            self._spec.planned(engine.host.name, report)
        return report


def _wants_password(refusal: str) -> bool:
    return "password is required" in refusal or "authentication is required" in refusal


def _untouched(request: Request, code: str, why: str) -> Report:
    error = HostundoError(why, code=code, fix="run the command again to carry on")
    return wire.failed(request, error, "untouched")
