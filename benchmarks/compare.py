"""Times one job through hostundo and its peers, side by side. Run it as root: `make bench`."""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks import job
from benchmarks.tools import shell
from hostundo.deploy.testing.stock import differences, observe
from hostundo.inventories.sandbox import Sandbox

TOOLS = Path(__file__).with_name("tools")
PHASES = ("first apply", "unchanged re-run", "reset")
PEERS = ("stock pyinfra", "Ansible with Mitogen", "Ansible with pipelining")
RUN_ONCE = ("Ansible with pipelining",)  # it takes minutes, and is never near the faster peer
ONE_AT_A_TIME = ("hostundo in pytest",)


def hostundo(sandbox, names):
    apply = ["hostundo", "apply", "spec.yaml", "--yes", "-i", names]
    return apply, ["hostundo", "reset", "--yes", "-i", names]


def operations(sandbox, names):
    apply = ["pyinfra", "-y", names, TOOLS / "hostundo_operations.py"]
    return apply, ["pyinfra", "-y", names, "hostundo.deploy.reset"]


def deploy(sandbox, names):
    apply = ["pyinfra", "-y", names, "hostundo.deploy.prepare", "spec=spec.yaml"]
    return apply, operations(sandbox, names)[1]


def plugin(sandbox, names):
    hosts = ",".join(f"paramiko://{name}" for name in names.split(","))
    command = ["pytest", "-c/dev/null", "-pno:cacheprovider", f"--ssh-config={sandbox.ssh_config}"]
    tests = (f"{TOOLS}/test_job.py::test_{name}" for name in ("apply", "reset"))
    return [[*command, "--rootdir", TOOLS, f"--hosts={hosts}", test] for test in tests]


def pyinfra(sandbox, names):
    return [["pyinfra", "-y", names, TOOLS / f"pyinfra_{name}.py"] for name in ("apply", "reset")]


def ansible(sandbox, names, *settings):
    # Each run has control sockets of its own, so that its connections start cold.
    ssh = f"-F {sandbox.ssh_config} -o ControlMaster=auto -o ControlPersist=5s"
    settings = [*settings, "ANSIBLE_PIPELINING=1", "ANSIBLE_FORKS=50", f"ANSIBLE_SSH_ARGS={ssh}"]
    cold = ["sh", "-c", 'ANSIBLE_SSH_CONTROL_PATH_DIR=$(mktemp -d -p .) exec "$@"', "sh"]
    options = ["-i", f"{names},", "-e@variables.json", "-eansible_python_interpreter=python3"]
    command = [*cold, "env", *settings, "ansible-playbook", *options]
    return [[*command, TOOLS / f"{name}.yaml"] for name in ("apply", "reset")]


def mitogen(sandbox, names):
    plugins = Path(find_spec("ansible_mitogen").origin).with_name("plugins") / "strategy"
    settings = f"ANSIBLE_STRATEGY_PLUGINS={plugins}", "ANSIBLE_STRATEGY=mitogen_linear"
    return ansible(sandbox, names, *settings)


def script(sandbox, names):
    each = f"echo {names} | tr , '\\n' | xargs -P 0 -I @ ssh -F {sandbox.ssh_config} @ "
    return [["sh", "-c", each + shlex.quote(text)] for text in (shell.APPLY, shell.RESET)]


COMMANDS = {
    "hostundo": hostundo,
    "hostundo deploy": deploy,
    "hostundo operations": operations,
    "hostundo in pytest": plugin,
    "stock pyinfra": pyinfra,
    "Ansible with Mitogen": mitogen,
    "Ansible with pipelining": ansible,
    "shell script": script,
}


def timed(sandbox, command, folder):
    started = time.perf_counter()
    done = sandbox.run(command, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started


def measure(sandbox, tool, host_count, folder):
    """For each phase on fresh hosts, its seconds and a host's processor seconds; and what the
    reset left behind on one of them."""
    hosts = sandbox.containers(host_count, lived_in=True)
    original = observe(hosts[0])
    apply, reset = COMMANDS[tool](sandbox, ",".join(host.name for host in hosts))
    seconds, work = [], []
    for command in (apply, apply, reset):
        for host in hosts if command is reset else ():
            host.run(job.DONE)
        before = statistics.mean(host.processor_seconds() for host in hosts)
        seconds.append(timed(sandbox, command, folder))
        work.append(statistics.mean(host.processor_seconds() for host in hosts) - before)
    left = differences(original, observe(hosts[0]))
    for host in hosts:
        host.discard()
    return seconds, work, left


def compare(tools, host_count, round_trip, runs):
    measured = {tool: [] for tool in tools if host_count == 1 or tool not in ONE_AT_A_TIME}
    with Sandbox(round_trip_ms=round_trip, on_disk=True) as sandbox:
        folder = Path(tempfile.mkdtemp(dir=sandbox.home))
        (folder / "spec.yaml").write_text(json.dumps(job.spec()))
        (folder / "variables.json").write_text(json.dumps(job.variables()))
        for run in range(runs):
            for tool in (tool for tool in measured if not (run and tool in RUN_ONCE)):
                measured[tool].append(measure(sandbox, tool, host_count, folder))
    result = {"hosts": host_count, "round_trip_ms": round_trip}
    result.update(seconds={}, work={}, left={})
    for tool, rows in measured.items():
        seconds, work, left = zip(*rows, strict=True)
        result["seconds"][tool], result["work"][tool] = medians(seconds), medians(work)
        result["left"][tool] = max(left, key=len)
    return result


def medians(rows):
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def show(result):
    print(f"\n{result['hosts']} host(s), {result['round_trip_ms']} ms: {' / '.join(PHASES)}")
    seconds = result["seconds"]
    for tool in seconds:
        times, work = (
            " / ".join(f"{n:5.2f}" for n in result[f][tool]) for f in ("seconds", "work")
        )
        left = len(result["left"][tool])
        print(f"  {tool:26}{times} s, on a host {work} s; {left} lines differ after its reset")
    for ours in (tool for tool in seconds if tool.startswith("hostundo")):
        peers = PEERS[:1] if ours == "hostundo operations" else PEERS
        if rows := [seconds[peer] for peer in peers if peer in seconds]:
            leads = (min(theirs) / mine for mine, *theirs in zip(seconds[ours], *rows, strict=True))
            print(f"  lead of {ours:21}{' / '.join(f'{lead:.1f}x' for lead in leads)}")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cases", nargs="+", default=["1@20", "10@20", "1@150"], help="HOSTS@MS")
    parser.add_argument("--out", type=Path, help="write the results here, as JSON")
    options = parser.parse_args()
    results = []
    for case in options.cases:
        results.append(compare(options.tools, *map(int, case.split("@")), options.runs))
        show(results[-1])
    if options.out:
        options.out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
