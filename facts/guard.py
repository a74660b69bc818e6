"""The controller's half of the guard: confirm over a fresh login, or learn what the host did."""

import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hostundo.undo import guard
from hostundo.undo.errors import HostundoError
from hostundo.undo.requests import Request, failure
from hostundo.undo.resource import Report

if TYPE_CHECKING:
    from hostundo.facts.engine import Engine

LOGIN_PATIENCE = 8  # seconds of failed logins before the apply is given up: sshd may be restarting
_PAUSE = 1
_FINISHED = "the apply finished, but its report was lost; these steps are from the host's log"


def guarded(engine: "Engine", request: Request, send: Callable[[Request], Report]) -> Report:
    token = secrets.token_hex(16)
    arming = request["action"] == "apply" and request.get("guard", True)
    request = {**request, "token": token} if arming else request
    report = send(request)
    if _code(report) == "guard-pending" and _confirm_earlier(engine):
        report = send(request)
    if arming and (report.get("guard") == "armed" or report["outcome"] == "unknown"):
        return _Confirmation(engine, token).settle(report)
    return report


def _code(report: Report) -> str:
    return str(report.get("error", {}).get("code", ""))


def _confirm_earlier(engine: "Engine") -> bool:
    """An apply whose controller died is waiting. A fresh login is all that it lacks."""
    try:
        with engine.fresh_login() as fresh:
            return "error" not in fresh.call({"action": "confirm"})
    except HostundoError:
        return False


class _Confirmation:
    def __init__(self, engine: "Engine", token: str) -> None:
        self._engine = engine
        self._token = token
        self._refusal = ""  # why the last fresh login was of no use
        self._ended = False  # only a login made after the apply has ended proves anything
        self._logged: Report = {}

    def settle(self, report: Report) -> Report:
        heard = self._ended = report["outcome"] != "unknown"
        verdict = self._keep_trying(LOGIN_PATIENCE) if heard else None
        if verdict is None and heard:
            answer = self._ask(self._engine, give_up=True)
            verdict = answer if "fate" in answer else None
        verdict = verdict or self._keep_trying(self._engine.return_patience)
        if verdict is None:
            return {**report, **failure(self._out_of_reach(), "unknown"), "guard": "unknown"}
        if verdict["fate"] != "kept":
            return self._undone(report, verdict, heard)
        if not heard:
            logged = self._logged or verdict
            report = {"action": "apply", "outcome": "done", "notes": [{"message": _FINISHED}]}
            report.update(run=logged["run"], steps=logged["steps"], leftovers=[])
        return {**report, "guard": "confirmed"}

    def _keep_trying(self, patience: float) -> Report | None:
        deadline = time.monotonic() + patience
        while True:
            try:
                with self._engine.fresh_login() as fresh:
                    verdict = self._try(fresh)
            except HostundoError as error:
                self._refusal = str(error)
                if error.code == "locked":  # still at work
                    deadline = time.monotonic() + patience
                if time.monotonic() > deadline:
                    return None
                time.sleep(_PAUSE)
                continue
            if verdict["fate"] != "waiting":
                return verdict
            if self._ended and time.monotonic() > deadline:
                self._refusal = "the command that confirms failed on the host"
                return None
            self._ended, self._logged = True, verdict

    def _try(self, fresh: "Engine") -> Report:
        if self._ended:
            output, _ = fresh.run(guard.confirm_script(self._token), lambda: iter(()))
            if guard.CONFIRMED in output.split():
                return {"fate": "kept"}
        answer = self._ask(fresh)
        if "fate" not in answer:
            raise HostundoError(answer["error"]["message"], code=_code(answer))
        return answer

    def _ask(self, engine: "Engine", *, give_up: bool = False) -> Report:
        return engine.call({"action": "verdict", "token": self._token, "give_up": give_up})

    def _undone(self, report: Report, verdict: Report, heard: bool) -> Report:
        if not heard and verdict["fate"] == "absent":
            lost = report["error"]["message"]
            message = f"{lost}; the host holds nothing of this apply, or has rolled it back"
            error = HostundoError(message, code="no-report", fix="run this again")
        elif not heard:
            error = HostundoError(report["error"]["message"], code="no-report", fix="run it again")
        elif self._refusal:
            error = HostundoError(
                f"after the apply a fresh login failed: {self._refusal}",
                code="locked-out",
                fix="find what in the spec cuts off SSH or sudo; if that is meant, add --no-guard",
            )
        else:
            error = HostundoError(
                "the host rolled the apply back before the confirmation reached it",
                code="confirmed-too-late",
                fix="run this again",
            )
        outcome = "failed" if verdict["fate"] == "half-undone" else "rolled-back"
        if outcome == "failed":
            error.fix = "it is only partly undone: finish that with `hostundo rollback`"
        told = {name: verdict.get(name, []) for name in ("leftovers", "rescued", "notes")}
        return {**report, **told, **failure(error, outcome), "guard": "fired"}

    def _out_of_reach(self) -> HostundoError:
        return HostundoError(
            f"no fresh login could confirm the apply ({self._refusal}); "
            "unconfirmed, the host rolls it back by itself, at the latest when it next boots",
            code="unconfirmed",
            fix="when the host answers again, see how it stands with `hostundo status`",
        )
