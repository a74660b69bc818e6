"""Turns a spec into each host's request, once, and holds it to a saved plan if there is one."""

from hostundo.deploy.spec import saved_plan
from hostundo.deploy.spec.loading import Spec
from hostundo.deploy.spec.saved_plan import HostPlan, SavedPlan
from hostundo.facts.transport.payload import Payload
from hostundo.facts.transport.pyinfra_engine import PyinfraEngine
from hostundo.operations.base.section import expand
from hostundo.undo.model import Change, Report, Request


class SpecRequests:
    def __init__(self, spec: Spec, *, saved: SavedPlan | None = None, saving: bool = False) -> None:
        self.plans: dict[str, HostPlan] = {}  # filled when saving
        self._spec, self._saved, self._saving = spec, saved, saving
        self._expanded: dict[str, tuple[list[Change], Payload]] = {}

    def fill(self, request: Request, engine: PyinfraEngine) -> tuple[Request, Payload]:
        host = engine.host.name
        if host not in self._expanded:
            expanded = expand(self._spec.sections, engine)
            # Contents are named by hash, so hosts with the same changes can share one copy.
            same = (other for other in self._expanded.values() if other[0] == expanded[0])
            self._expanded[host] = next(same, expanded)
        changes, payload = self._expanded[host]
        request = {**request, "changes": changes}
        if self._saved:
            wanted = saved_plan.summarise(changes, payload)
            request["approved"] = self._saved.approval(host, self._spec.name, wanted)
        return request, payload

    def planned(self, host: str, report: Report) -> None:
        if self._saving and report["outcome"] in ("planned", "unchanged"):
            wanted = saved_plan.summarise(*self._expanded[host])
            self.plans[host] = HostPlan.model_validate({**report, "wanted": wanted})
        if report["outcome"] != "planned":
            del self._expanded[host]
