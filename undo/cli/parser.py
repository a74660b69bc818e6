"""Every command and option, for both the host's copy and the full install."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from hostundo.undo import VERSION
from hostundo.undo.cli.output.terminal import show

Arguments = argparse.Namespace
Option = tuple[list[str], dict[str, Any]]  # the flags and settings for argparse's add_argument
SUDO_PASSWORD_VARIABLE = "HOSTUNDO_SUDO_PASSWORD"


def option(flags: str, explanation: str, **settings: Any) -> Option:
    if flags.startswith("-") and "metavar" not in settings:
        settings.setdefault("action", "store_true")
    return flags.split(), {"help": explanation, **settings}


class Command(NamedTuple):
    summary: str
    example: str
    options: tuple[Option, ...] = ()
    needs_controller: bool = False
    on_fleets: bool = True
    has_json: bool = True


class _Once(argparse.Action):
    """argparse would keep the last value, and silently drop the hosts of the others."""

    def __call__(self, parser: Any, given: Arguments, value: Any, flag: str | None = None) -> None:
        if getattr(given, self.dest) is not None:
            parser.error(f"{flag} is given twice; put commas between hosts")
        setattr(given, self.dest, value)


def _matching(pattern: str, what: str, convert: Callable[[str], object]) -> Callable[[str], object]:
    def read(text: str) -> object:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"expected {what}, not {text!r}")
        return convert(text)

    return read


_SECONDS = _matching(r"(?=.*[1-9])[0-9]{1,6}(\.[0-9]+)?", "a number of seconds above 0", float)
_PORT = _matching(r"[1-9][0-9]{0,4}", "a port number", int)
_SOME = _matching(r"all|100%|[1-9][0-9]?%|[1-9][0-9]{0,8}", "1 or more, a percentage or all", str)
_ANY = _matching(r"all|100%|[0-9]{1,2}%|[0-9]{1,9}", "a number, a percentage or all", str)
_TIME = _matching(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "a rollout's id, as `status` shows it", str)

YES = option("-y --yes", "do not ask first")
DRY_RUN = option("--dry-run", "show the plan and stop")
JSON = option("--json", "report as JSON")
VERBOSE = option("-v --verbose", "list everything, with nothing folded")
LOCAL = option("--local", "act on this machine")
NO_GUARD = option("--no-guard", "keep the change even if no new SSH login works afterwards")
WIPING = (
    option("--no-rescue", "under a claim, delete even what the node did not make"),
    option("--control-plane", "delete a control plane's CA keys and etcd data too"),
)
FLEET = (
    option(
        "-i --inventory",
        "a pyinfra or YAML inventory, or hosts with commas",
        metavar="HOSTS",
        action=_Once,
    ),
    option("--limit", "only these groups, hosts or patterns", metavar="NAMES", action="append"),
    option("--user", "the SSH user", metavar="NAME"),
    option("--key", "the SSH private key", metavar="FILE"),
    option("--port", "the SSH port", metavar="NUMBER", type=_PORT),
    option("--sudo", f"become root with sudo; its password may be in ${SUDO_PASSWORD_VARIABLE}"),
    option("--ask-sudo-password", "become root with sudo, asking once for its password"),
    option(
        "--timeout",
        "give up on a host that is silent for this long (default: 30)",
        metavar="SECONDS",
        type=_SECONDS,
        default=30.0,
    ),
    option("--deadline", "stop waiting for a host that works on", metavar="SECONDS", type=_SECONDS),
)
ROLLING = (  # for every command that changes hosts
    option("--batch", "most hosts at once: N, N%% or all, for no canary", metavar="N", type=_SOME),
    option("--max-failures", "go on until more than N, or N%%, fail", metavar="N", type=_ANY),
)

COMMANDS = {
    "plan": Command(
        "show what an apply would change",
        "plan node.yaml -i node1,node2",
        (
            option("spec", "the YAML spec"),
            LOCAL,
            option("--out", "save the plan, for apply --plan", metavar="FILE"),
            option("--detailed-exitcode", "exit with 2 if there is something to change"),
        ),
        needs_controller=True,
    ),
    "apply": Command(
        "bring hosts to a spec, recording how to undo it",
        "apply node.yaml -i inventory.yaml",
        (
            option("spec", "the YAML spec", nargs="?"),
            option("--plan", "carry out a saved plan, without asking", metavar="FILE"),
            LOCAL,
            YES,
            NO_GUARD,
        ),
        needs_controller=True,
    ),
    "status": Command("show what is applied", "status -i inventory.yaml"),
    "log": Command("show every run and record", "log"),
    "check": Command(
        "find drift from what was applied, and from a spec",
        "check node.yaml -i inventory.yaml",
        (option("spec", "also compare with this YAML spec", nargs="?"), LOCAL),
    ),
    "rollback": Command(
        "undo the last apply only",
        "rollback -i inventory.yaml",
        (
            YES,
            DRY_RUN,
            option("--rollout", "with -i: this rollout, not the last", metavar="ID", type=_TIME),
            NO_GUARD,
        ),
    ),
    "confirm": Command("keep a remote change that is still waiting for a fresh login", "confirm"),
    "cleanup": Command(
        "take the claimed node down, and leave the host prepared",
        "cleanup wipe --dry-run",
        (
            option(
                "level",
                "stop its processes; also unmount; also wipe its state and network",
                choices=("stop", "unmount", "wipe"),
            ),
            YES,
            DRY_RUN,
            *WIPING,
            NO_GUARD,
        ),
    ),
    "reset": Command(
        "undo everything, and check the host against its snapshot",
        "reset --dry-run",
        (
            option("--name", "undo only what this spec or owner wants", metavar="NAME"),
            YES,
            DRY_RUN,
            option("--strict", "fail on differences that hostundo did not make, too"),
            option("--forget", "give up on leftovers, and take hostundo off the host"),
            *WIPING,
            NO_GUARD,
        ),
    ),
    "record": Command(
        "run any command, and log what it changes so that it can be undone",
        "record --name app --path /etc --path /opt/app -- sh install.sh",
        (
            option("words", "the command, after --", nargs="*", metavar="COMMAND"),
            option("--path", "save and watch this (default: /etc)", metavar="P", action="append"),
            option("--name", "for reset --name (default: recorded-DATE-TIME)", metavar="NAME"),
            option("--close", "run nothing: close a recording that was cut short"),
            YES,
            DRY_RUN,
            NO_GUARD,
        ),
    ),
    "snapshot": Command(
        "capture the state of a host",
        "snapshot --deep --out before.json",
        (
            option("--deep", "hash every file, bulk data too"),
            option("--out", "write it to this file, not to the output", metavar="FILE"),
        ),
    ),
    "diff": Command(
        "compare two snapshots, or one with the live host",
        "diff before.json",
        (
            option("before", "a snapshot file", nargs="?"),
            option("after", "another; the live host if left out", nargs="?"),
            option("--baseline", "compare with the host's snapshot from before the first change"),
            option("--allow", "one more allowlist entry", metavar="ENTRY", action="append"),
        ),
    ),
    "schema": Command(
        "print the JSON Schema of the spec",
        "schema > hostundo.schema.json",
        needs_controller=True,
        on_fleets=False,
    ),
    "profile": Command(
        "list the built-in profiles, or print one",
        "profile kubernetes-node",
        (option("profile", "its name", nargs="?"),),
        needs_controller=True,
        on_fleets=False,
    ),
    "demo": Command(
        "tell the whole story on a disposable host",
        "demo --keep",
        (option("--keep", "keep the host for you to explore, until Ctrl-C"),),
        needs_controller=True,
        on_fleets=False,
        has_json=False,
    ),
    "guard": Command(
        "take back an unconfirmed change; the guard runs it", "guard", on_fleets=False
    ),
    "boot": Command("restore what a reboot loses; the boot unit runs it", "boot", on_fleets=False),
}


_EPILOG = """\
example:
  hostundo plan node.yaml -i node1
  hostundo apply node.yaml -i node1
  hostundo reset -i node1

Without -i, a command acts on this machine. Each command has its own --help.
Exit status: 0 done, 1 failed or refused, 2 differences found, 3 leftovers."""

_ONLY_FOR_FLEETS = (
    *("limit", "user", "key", "port", "sudo", "ask_sudo_password", "deadline"),
    *("batch", "max_failures", "rollout"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        show([("bad", f"Error: {message}"), ("", f"  Fix: see `{self.prog} --help`")], sys.stderr)
        self.exit(1)  # 2, which argparse would give, means "differences found"


def parse() -> Arguments:
    parser = _Parser(
        prog="hostundo",
        description="Change a Linux host, and change it back.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"hostundo {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        sub = commands.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog=f"example:\n  hostundo {command.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.set_defaults(needs_controller=command.needs_controller, inventory=None, json=False)
        sub.set_defaults(verbose=False)
        if name not in sys.argv[1:2]:
            continue
        shared = [JSON] * command.has_json + [VERBOSE] * command.on_fleets
        for flags, settings in (*command.options, *shared):
            sub.add_argument(*flags, **settings)
        fleet = sub.add_argument_group("other hosts")
        rolling = ROLLING if YES in command.options else ()
        for flags, settings in (*FLEET, *rolling) if command.on_fleets else ():
            fleet.add_argument(*flags, **settings)
    if sys.argv[1:] and (typed := sys.argv[1]) not in COMMANDS and not typed.startswith("-"):
        from difflib import get_close_matches

        close = "".join(f"; did you mean {c}?" for c in get_close_matches(typed, COMMANDS, 1))
        parser.error(f"there is no command {typed!r}{close}")
    arguments, unknown = parser.parse_known_args()
    chosen = commands.choices[arguments.command]  # its errors point at its own help
    if unknown:
        chosen.error(f"unrecognized arguments: {' '.join(unknown)}")
    _check(chosen, vars(arguments))
    arguments.needs_controller |= bool(getattr(arguments, "spec", None))
    return arguments


def _check(parser: _Parser, given: dict[str, Any]) -> None:
    """A slip in a script must not turn a command for a fleet on this machine."""
    for name in ("inventory", "name", "plan", "out", "user", "key"):
        if given.get(name) is not None and not given[name].strip():
            parser.error(f"--{name} is empty")
    if "plan" in given and not (given["plan"] or given["spec"]):
        parser.error("give a spec, or a saved plan with --plan")
    if given.get("spec") == "":
        parser.error("the name of the spec is empty")
    if given.get("local") and given["inventory"]:
        parser.error("give either -i with the hosts, or --local for this machine")
    if "baseline" in given and given["baseline"] == (given["before"] is not None):
        parser.error("give either a snapshot file or --baseline")
    if not (given["inventory"] or given["needs_controller"]):
        for name in _ONLY_FOR_FLEETS:
            if given.get(name):
                parser.error(f"--{name.replace('_', '-')} is for other hosts; name them with -i")
