"""The snapshot and diff commands, which also read and write files of the user's."""

import sys

from hostundo.undo.actions.snapshot import differences_report
from hostundo.undo.cli.flow import finish
from hostundo.undo.cli.parser import Arguments
from hostundo.undo.cli.target import Target
from hostundo.undo.model import HostundoError
from hostundo.undo.snapshot import Snapshot
from hostundo.undo.snapshot.compare import compare
from hostundo.undo.snapshot.format import dumps, loads
from hostundo.undo.system import disk
from hostundo.undo.system.programs import decode, encode


def snapshot(arguments: Arguments, target: Target) -> int:
    if len(target.names) > 1 and not (arguments.json or "{host}" in (arguments.out or "")):
        fix = "add --out 'snapshot-{host}.json', or --json"
        raise HostundoError("each host's snapshot needs a file of its own", code="usage", fix=fix)
    reports = target.look({"action": "snapshot", "deep": arguments.deep})
    if arguments.json and not arguments.out:
        return finish(arguments, reports)
    for name, report in reports.items():
        if "snapshot" not in report:
            continue
        text = dumps(report.pop("snapshot"))
        if not arguments.out:
            sys.stdout.write(text)
            return 0
        report["file"] = arguments.out.replace("{host}", name.replace("/", "_"))
        disk.write_for_user(report["file"], encode(text))
    return finish(arguments, reports)


def diff(arguments: Arguments, target: Target) -> int:
    allow = arguments.allow or []
    if arguments.baseline:
        return finish(arguments, target.look({"action": "diff", "baseline": True, "allow": allow}))
    before = _load(arguments.before)
    if arguments.after:
        report = differences_report(compare(before, _load(arguments.after), allow))
        return finish(arguments, {arguments.after: {"action": "diff", **report}})
    return finish(arguments, target.look({"action": "diff", "snapshot": before, "allow": allow}))


def _load(path: str) -> Snapshot:
    with open(path, "rb") as file:
        return loads(decode(file.read()), path)
