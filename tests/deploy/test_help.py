"""--help, --version and bad usage. Only the parser runs here, so no host is acted on."""

import shlex
import sys

import pytest

from hostundo.undo import VERSION
from hostundo.undo.cli.parser import COMMANDS, parse


@pytest.fixture
def typed(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def typed(line):
        monkeypatch.setattr(sys, "argv", ["hostundo", *shlex.split(line)])
        return parse()

    return typed


@pytest.fixture
def exits(typed, capsys):
    def exits(line):
        with pytest.raises(SystemExit) as ended:
            typed(line)
        return ended.value.code, *capsys.readouterr()

    return exits


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_the_terminal_and_has_an_example_that_parses(typed, exits, command):
    status, shown, _ = exits(f"{command} --help")
    assert status == 0
    assert [line for line in shown.splitlines() if len(line) > 80] == []
    example = shown.partition("example:\n  hostundo ")[2].partition(">")[0]
    assert typed(example).command == command


def test_the_main_help_names_every_command_and_has_an_example(exits):
    status, shown, _ = exits("--help")
    assert status == 0
    assert [name for name in COMMANDS if f"\n    {name} " not in shown] == []
    assert "example:\n  hostundo plan" in shown
    assert [line for line in shown.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "required: COMMAND"),
        ("aply node.yaml", "did you mean apply?"),
        ("plan", "required: spec"),
        ("apply", "give a spec"),
        ("reset --yess", "see `hostundo reset --help`"),
        ("reset --ye", "unrecognized arguments: --ye"),
        ("reset -i ''", "--inventory is empty"),
        ("reset --limit gpu", "name them with -i"),
        ("status -i a -i b", "given twice"),
        ("status -i a --port x", "expected a port number"),
        ("demo --json", "unrecognized arguments: --json"),
        ("diff", "a snapshot file or --baseline"),
        ("diff a.json --baseline", "a snapshot file or --baseline"),
        ("check '' -i a", "the name of the spec is empty"),
        ("check --local -i a", "either -i"),
        ("check node.yaml --limit gpu", "name them with -i"),
        ("cleanup all", "invalid choice"),
    ],
)
def test_bad_usage_exits_with_1_and_says_why(exits, line, said):
    status, shown, error = exits(line)
    assert (status, shown) == (1, "")
    assert said in error


def test_the_installed_command_gives_its_version_and_status(sandbox):
    assert sandbox.run(["hostundo", "--version"]).stdout == f"hostundo {VERSION}\n"
    assert sandbox.run(["hostundo", "status", "--nonsense", "-i", "never-made"]).returncode == 1
