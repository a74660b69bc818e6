"""The full `hostundo` command: all that the host's copy does, plus specs and fleets."""

import gc
import json
import os
import sys
from contextlib import closing, suppress

from hostundo.undo.actions.dispatch import open_host
from hostundo.undo.cli import commands, flow
from hostundo.undo.cli.parser import Arguments, parse
from hostundo.undo.cli.target import ThisHost
from hostundo.undo.engine.host import Host
from hostundo.undo.runtime.libraries import PYROUTE2


def main() -> int:
    arguments = parse()
    status = flow.guarded(arguments, _run)
    if arguments.inventory:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)  # taking the interpreter and its connections apart is slow
    return status


def _run(arguments: Arguments) -> int:
    # Imports wait until here, so that commands for this host start at once.
    if arguments.command == "record" and not arguments.inventory:
        return commands.run(arguments, ThisHost(_host_with_engine))
    if not arguments.needs_controller and not arguments.inventory:
        return commands.run(arguments, ThisHost())
    if arguments.command == "demo":
        from hostundo.deploy.cli.demo import demo

        return demo(keep=arguments.keep)
    if arguments.command == "profile":
        from hostundo.deploy.spec.built_in import show_profile

        return show_profile(arguments.profile, as_json=arguments.json)
    if arguments.command == "schema":
        from hostundo.deploy.spec.schema import spec_schema

        print(json.dumps(spec_schema(), indent=2))
        return 0
    _import_pyinfra()
    if arguments.needs_controller:
        from hostundo.deploy.cli.spec_commands import apply, check, plan

        return {"plan": plan, "apply": apply, "check": check}[arguments.command](arguments)
    from hostundo.deploy.fleet.target import Fleet

    with closing(Fleet(arguments)) as fleet:
        return commands.run(arguments, fleet)


def _host_with_engine() -> Host:
    """`record` on the machine of a full install must leave an engine there for the undo."""
    from hostundo.facts.transport import bundle

    host = open_host(bundle.engine().encode())
    host.contents.receive(PYROUTE2, bundle.library())
    return host


def _import_pyinfra() -> None:
    """Imports are most of the time of a command that finds nothing to do."""
    gc.set_threshold(100_000)  # they make many objects, and no garbage
    from gevent import events, monkey

    # gevent would search all installed packages for plugins, twice for each module that it patches.
    events.notify_and_call_entry_points = events.notify
    monkey.patch_all()  # before paramiko is imported, or hosts would be served one at a time
    # paramiko can do without this large package, and pyinfra replaces its one use.
    sys.modules["invoke"] = None  # type: ignore[assignment]
    import paramiko  # noqa: F401

    del sys.modules["invoke"]
