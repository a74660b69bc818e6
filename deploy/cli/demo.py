"""`hostundo demo`: the whole story, on a disposable host."""

import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from hostundo.inventories.sandbox import Host, Sandbox
from hostundo.undo.cli.output.terminal import show
from hostundo.undo.model import HostundoError

SPEC = Path(__file__).with_name("demo.yaml")


def demo(*, keep: bool) -> int:
    with Sandbox() as sandbox:
        _say("Booting a disposable host that has a firewall, Docker and settings of its own")
        host = sandbox.container(name="node1", lived_in=True)
        shutil.copy(SPEC, sandbox.home / "node.yaml")
        _on_controller(sandbox, "snapshot", "--deep", "--out", "before.json")
        _say("The spec")
        print(SPEC.read_text("utf-8"), end="")
        _say("The plan, which changes nothing")
        _on_controller(sandbox, "plan", "node.yaml")
        _say("The apply, over SSH")
        _on_controller(sandbox, "apply", "node.yaml", "--yes")
        _say("A second apply")
        _on_controller(sandbox, "apply", "node.yaml", "--yes")
        if keep:
            _wait_for_user(sandbox, host)
        _say("The reset, on the host itself: it needs no controller, spec or network")
        _run(sandbox, ["ssh", "-F", str(sandbox.ssh_config), host.name], "hostundo reset --yes")
        _say("The host, compared with a snapshot from before all this")
        _on_controller(sandbox, "diff", "before.json")
    return 0


def _say(heading: str) -> None:
    show([("", ""), ("bold", f"== {heading}")], sys.stdout)


def _on_controller(sandbox: Sandbox, *words: str) -> None:
    _run(sandbox, [], "hostundo", *words, "-i", "node1")


def _run(sandbox: Sandbox, prefix: list[str], *words: str) -> None:
    shown = " ".join(words)
    show([("dim", f"{'node1# ' if prefix else '$ '}{shown}")], sys.stdout)
    if sandbox.popen([*prefix, *words], cwd=sandbox.home, stdout=None, stderr=None).wait():
        raise HostundoError(f"the demo stopped, because `{shown}` failed")


def _wait_for_user(sandbox: Sandbox, host: Host) -> None:
    _say("The prepared host is yours to explore. From another terminal, as root:")
    print(shlex.join(["ssh", "-F", str(sandbox.outside_ssh_config), host.name]))
    with suppress(KeyboardInterrupt):
        print("Try `hostundo status`, `log` and `check`. Press Ctrl-C here to go on.", flush=True)
        signal.pause()
