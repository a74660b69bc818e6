"""Many hosts' reports on one screen."""

import io
import os

from hostundo.undo.cli.output.hosts import fold, host_lines
from hostundo.undo.cli.output.terminal import show

UNCHANGED = {"action": "apply", "outcome": "unchanged"}


def shown(reports):
    stream = io.StringIO()
    show(host_lines(reports, named=True, plan_shown=False), stream)
    return stream.getvalue()


def failed(message):
    return {"action": "apply", "outcome": "failed", "error": {"message": message}}


def test_folding_keeps_every_name_readable():
    assert fold(["n10", "n9", "n8", "n1", "n2", "db"]) == ["db", "n1", "n2", "n[8-10]"]
    assert fold(["n08.a", "n09.a", "n10.a", "n11.b"]) == ["n[08-10].a", "n11.b"]
    assert fold(["n1", "n02", "n3", "n"]) == ["n", "n1", "n02", "n3"]
    assert fold(f"192.0.2.{number}" for number in range(1, 9)) == ["192.0.2.[1-8]"]


def test_two_hundred_hosts_fit_a_screen_and_no_failure_is_hidden():
    reports = {f"ip-{number * 7919:x}-node": UNCHANGED for number in range(190)}
    bad = [f"rack{number * 3}-gpu" for number in range(10)]
    text = shown({**reports, **dict.fromkeys(bad, failed("no"))})
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    assert "190 unchanged" in text
    assert all(name in text for name in bad)


def test_text_from_a_host_cannot_control_the_terminal():
    text = shown({"a\033[2J": failed("\033]0;x\a\r\x9b1m\u202e"), "b": UNCHANGED})
    assert text.replace("\n", "").isprintable()


def test_text_from_a_host_cannot_pass_for_a_line_of_ours():
    leftover = {"kind": "path", "id": "/a\nReset complete", "reason": "it said\nReset complete"}
    text = shown({"a": {"action": "reset", "outcome": "leftovers", "leftovers": [leftover]}})
    assert "\nReset complete" not in text


def test_a_terminal_gets_lines_that_fit_and_a_pipe_gets_them_whole():
    path, command = "/etc/" + "long-" * 12, f"findmnt -T /{'a' * 20}; lsattr -d /{'b' * 20}"
    lines = [
        ("", f"  ~ {path}: content changed, size 10 -> 20, mode 0644 -> 0600"),
        ("", "      +" + "word\t" * 12 + "end"),
        ("", f"  Fix: see which of the two it is with: {command}"),
        ("", f"  Fix: see what holds it with `{command}`, and stop that"),
    ]
    screen, terminal = os.openpty()
    with open(screen) as seen, open(terminal, "w") as stream:
        show([*lines, ("", "the end")], stream)
        text = "".join(iter(seen.readline, "the end\n"))
    assert max(map(len, text.expandtabs().splitlines())) <= 80
    assert text.split() == " ".join(line for _, line in lines).split()
    assert path in text and text.count(command) == 2

    show(lines, pipe := io.StringIO())
    assert pipe.getvalue().splitlines() == [line for _, line in lines]
