"""The controller's half of the guard: confirm over a fresh login, or learn what the host did."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from hostundo.undo.model import HostundoError, Report, Request, failure
from hostundo.undo.model.requests import REVERSIBLE, UNDOING
from hostundo.undo.model.verdict import concluded, taken_back
from hostundo.undo.runtime import guard

if TYPE_CHECKING:
    from hostundo.facts.transport.engine import Engine

LOGIN_PATIENCE = 8  # seconds of failed logins before a run is given up: sshd may be restarting
_PAUSE = 1
_MEND = "mend it through a session that is still open, or the host's console"
_GUARDED = (*REVERSIBLE, *UNDOING)
_OTHERS_PATIENCE = guard.WINDOW + 20  # seconds, for the host to take back another's run


def guarded(engine: "Engine", request: Request, send: Callable[[Request], Report]) -> Report:
    closing = request.get("close")
    request = {**request, "login": engine.login}
    if request["action"] in _GUARDED and request.get("guard", True) and closing is not True:
        request["token"] = request.get("open") or closing or secrets.token_hex(16)
    report = _send_when_none_pending(engine, lambda: send(request))
    if "token" not in request or "open" in request:
        return report
    # The operations of a recording may have cut us off before we could close it.
    cut_off = closing and _code(report) in ("not-root", "recording-closed")
    if report.get("guard") == "armed" or report["outcome"] == "unknown" or cut_off:
        return _Confirmation(engine, request).conclude(report)
    return report


def _code(report: Report) -> str:
    return report.get("error", {}).get("code", "")


def _send_when_none_pending(engine: "Engine", send: Callable[[], Report]) -> Report:
    """An earlier run may be waiting. If it is our own, a login after its end is all it lacks."""
    report, deadline, tried = send(), time.monotonic() + _OTHERS_PATIENCE, set()
    while _code(report) == "guard-pending":
        ended = report.pop("ended", "")
        if time.monotonic() > deadline:
            break
        if ended in tried:
            time.sleep(_PAUSE)
        else:  # with no token, this can only take back a run that was killed
            tried.add(ended)
            request = Request(action="confirm", if_own=True, ended=ended, login=engine.login)
            with suppress(HostundoError), engine.fresh_login() as fresh:
                fresh.call(request)
        report = send()
    return report


class _Confirmation:
    def __init__(self, engine: "Engine", request: Request) -> None:
        self._engine = engine
        self._token, self._action = request["token"], request["action"]
        self._closing = "close" in request
        self._refusal = ""  # why the last fresh login was of no use
        self._report: Report = {}  # once the run has ended; only a login after that proves anything

    def conclude(self, report: Report) -> Report:
        heard = report.get("guard") == "armed"
        self._report = report if heard else {}
        verdict = self._keep_trying(LOGIN_PATIENCE) if heard else None
        if verdict is None and heard:
            verdict = self._give_up()
        verdict = verdict or self._keep_trying(self._engine.return_patience)
        if verdict is None:
            return {**report, **failure(self._out_of_reach(), "unknown"), "guard": "unknown"}
        if verdict["fate"] == "absent" and self._action in UNDOING:
            if not heard:
                return report  # it never began, or had no need of the guard
            verdict["fate"] = "kept"  # hostundo has left, which it does only once confirmed
        if verdict["fate"] != "kept":
            self._report = self._report or verdict.get("report", {})
            return self._undone(self._report or report, verdict)
        if not self._report:
            return report  # someone else has confirmed it, and its report has gone
        report = concluded(self._report, verdict)
        return {**report, **failure(self._kept_but_out())} if verdict.get("still_out") else report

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
            if self._report and time.monotonic() > deadline:
                self._refusal = "the command that confirms failed on the host"
                return None
            self._report = self._report or verdict["report"]

    def _try(self, fresh: "Engine") -> Report:
        if self._report:
            script = guard.confirm_script(self._token, self._action)
            if guard.CONFIRMED in fresh.run(script, lambda: iter(()))[0].split():
                return {**self._conclude(), "fate": "kept"}
        answer = self._ask(fresh)
        if "fate" not in answer:
            raise HostundoError(answer["error"]["message"], code=_code(answer))
        return answer

    def _conclude(self) -> Report:
        """Have the host tidy up, over the first connection, whose engine is still running."""
        answer: Report = {} if self._action == "apply" else self._ask(self._engine)
        if "error" in answer:
            raise HostundoError(answer["error"]["message"])  # the next fresh login asks again
        return answer

    def _give_up(self) -> Report | None:
        verdict, refusal = self._ask(self._engine, give_up=True), self._refusal
        if "fate" not in verdict:
            return None
        verdict["still_out"] = self._keep_trying(LOGIN_PATIENCE) is None
        self._refusal = refusal
        return verdict

    def _ask(self, engine: "Engine", *, give_up: bool = False) -> Report:
        request: Request = {"action": "verdict", "token": self._token, "give_up": give_up}
        if self._report and self._action in UNDOING:
            request["undo"] = {"giving_up": self._report.get("giving_up", False)}
        return engine.call(request)

    def _undone(self, report: Report, verdict: Report) -> Report:
        error, undone = self._why_undone(report, verdict), verdict.get("undone", {})
        if verdict["fate"] == "half-undone" and not undone:
            undone = {"partly": True}
            error.fix = "it is only partly taken back: see how it stands with `hostundo status`"
        if error.code == "recording-closed":
            undone = {**undone, "partly": True}
        if verdict.get("still_out"):
            account = f"{undone.get('account', '')} Even so, no fresh login works yet.".strip()
            undone = {**undone, "account": account, "partly": True}
            error.fix = _MEND
        return {**taken_back(report, undone, error), "guard": "fired"}

    def _why_undone(self, report: Report, verdict: Report) -> HostundoError:
        action = "recording" if self._action == "record" else self._action
        if _code(report) == "recording-closed":
            message = (
                "the host has taken the recording back; an operation under way may have gone on"
            )
            return HostundoError(message, code="recording-closed", fix=report["error"]["fix"])
        if self._refusal and (self._report or self._closing):
            return HostundoError(
                f"after the {action} a fresh login failed: {self._refusal}",
                code="locked-out",
                fix=f"find what in the {action} cuts off SSH or sudo; "
                "if that is meant, add --no-guard",
            )
        if self._report:
            message = f"the host took the {action} back before the confirmation reached it"
            return HostundoError(message, code="confirmed-too-late", fix="run this again")
        message = report["error"]["message"]
        if verdict["fate"] == "absent":
            message += f"; the host holds nothing of this {action}, or has rolled it back"
        return HostundoError(message, code="no-report", fix="run this again")

    def _kept_but_out(self) -> HostundoError:
        return HostundoError(
            f"someone else has confirmed the {self._action}, so it stays, "
            f"but a fresh login fails: {self._refusal}",
            code="locked-out",
            fix=_MEND,
        )

    def _out_of_reach(self) -> HostundoError:
        return HostundoError(
            f"no fresh login could confirm the {self._action} ({self._refusal}); "
            "unconfirmed, the host takes it back by itself, at the latest when it next boots",
            code="unconfirmed",
            fix="when the host answers again, see how it stands with `hostundo status`",
        )
