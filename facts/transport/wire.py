"""One request as a command and its input, and the report in its output. It knows no connector."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from shlex import quote

from hostundo.facts.transport import bundle
from hostundo.facts.transport.payload import Payload
from hostundo.undo.model import HostundoError, Report, Request
from hostundo.undo.model.reports import Outcome, failure
from hostundo.undo.model.requests import ANSWERED_MARK, END_MARK, REPORT_MARK
from hostundo.undo.store import places

_TOO_OLD = 86
_NO_PYTHON = "hostundo-no-python"
_STARTED = "hostundo-started"
_PYTHONS = " ".join(["python3", *(f"python3.{minor}" for minor in range(15, 8, -1))])
NO_ENGINE = "hostundo-no-engine"
PROBE = f"#\n{END_MARK}\n"  # no engine has that heading, so the stub tells of the one that is there
# Its input starts with an installed engine's heading, or with two lengths: engine, and bytecode.
_STUB = f"""\
import sys
sys.version_info<(3,9)and sys.exit({_TOO_OLD})
i=sys.stdin.buffer;print("{_STARTED}",flush=True)
for h in i:
 c=b""
 try:t,c=(open("{places.ENGINE}","rb").read(),c)if h[:1]==b"#"else[i.read(int(n))for n in h.split()]
 except OSError:t=c
 if h[:1]!=b"#"or t.startswith(h):exec(t,{{"SENT":(t,c),"__name__":"hostundo"}})
 b"{END_MARK}\\n"in i
 p=sys.implementation.cache_tag+"-"+sys.version_info[3]
 print("\\n{NO_ENGINE}",len(t),p+"\\n{ANSWERED_MARK}",flush=True)"""

# The same for every request, so nothing of the user's is ever on a command line.
COMMAND = (
    f"for p in {_PYTHONS}; do command -v $p >/dev/null || continue; "
    f"$p -I -S -B -c {quote(_STUB)}; s=$?; [ $s = {_TOO_OLD} ] || exit $s; done; "
    f"grep -qx {END_MARK}; echo {_NO_PYTHON}"
)


def request_lines(
    request: Request,
    payload: Payload,
    asked_for: Collection[str],
    *,
    with_engine: bool = True,
    python: str = "",
) -> Iterator[str]:
    """`python` is how the host has described its own."""
    start = f"{bundle.heading()}\n"
    if with_engine:
        engine, bytecode = bundle.engine(), bundle.bytecode() if python == bundle.PYTHON else ""
        start = f"{len(engine.encode())} {len(bytecode)}\n{engine}{bytecode}"
    yield f"{start}{json.dumps(request, separators=(',', ':'))}\n"
    yield from payload.lines(asked_for)
    yield f"{END_MARK}\n"


def read_report(request: Request, output: str, errors: str) -> Report:
    # A login script may print too, so only marked lines count.
    pieces = re.findall(rf"(?m)^{REPORT_MARK}(.*)\|\r?$", output)
    with suppress(ValueError):
        report: Report = json.loads("".join(pieces))
        return report
    if _NO_PYTHON in output:
        fix = "apt-get install python3 (or dnf install python3.11)"
        error = HostundoError("this host has no Python 3.9 or later", code="no-python", fix=fix)
        return failed(request, error)
    said = "\n".join(errors.strip().splitlines()[-12:])
    by_sudo = said.startswith(("sudo", "Sorry")) or "sudo" in said.rpartition("\n")[2]
    if by_sudo and _STARTED not in output:  # or it only warned
        fix = "check the user's sudo rights on the host with: sudo -l"
        return failed(request, HostundoError(f"sudo refused: {said}", code="not-root", fix=fix))
    return lost(request, said or "the connection closed")


def failed(request: Request, error: BaseException, outcome: Outcome = "failed") -> Report:
    return {"action": request["action"], **failure(error, outcome)}


def lost(request: Request, reason: str) -> Report:
    fix = "see how the host stands with `hostundo status`, then run this again"
    error = HostundoError(f"no report came back: {reason}", code="no-report", fix=fix)
    return failed(request, error, "unknown")
