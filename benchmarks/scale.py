"""Times large specs, large hosts, a long log and the commands on a host. Run it as root."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import job, snapshot
from benchmarks.compare import medians, timed
from hostundo.deploy.testing.direct import Direct
from hostundo.inventories.sandbox import Sandbox

RUNS = 3
SMALL = {"name": "small", "files": {"/etc/small": {"content": "x"}}}
PEAK = """python3 -c '
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
assert status == 0
print(time.perf_counter() - started, usage.ru_maxrss / 1024)' """
# Each run changes five sysctls, through the engine itself.
MANY_RUNS = """python3 -I - <<'END'
import re, sys, base64
text = open("/var/lib/hostundo/engine.py").read()
exec(text[: text.rindex("text, bytecode =")])
packed = base64.b64decode(re.search(r'start[(]"(.*?)"', text[text.rindex("start(") :])[1])
sys.meta_path.insert(0, Pack("hostundo", packed))
from hostundo.undo.actions.dispatch import dispatch, open_host
for run in range(1000):
    names = ("keepalive_probes", "orphan_retries", "retries1", "retries2", "synack_retries")
    changes = [["sysctl", f"net.ipv4.tcp_{name}", {"value": str(3 + run % 2)}] for name in names]
    report = dispatch({"action": "apply", "name": "busy", "changes": changes}, open_host())
    assert report["outcome"] == "done", report
END"""


def through_ssh(sandbox, spec, setup="true", earlier=None):
    """Median seconds of a first apply, an unchanged re-run and a reset, as whole commands."""
    folder, rows = Path(tempfile.mkdtemp(dir=sandbox.home)), []
    (folder / "spec.yaml").write_text(json.dumps(spec))
    host = sandbox.container(lived_in=True)
    if earlier:
        Direct(host).apply(json.dumps(earlier))
    host.run(f"{setup}\nsync", timeout=1800)
    apply = ["hostundo", "apply", "spec.yaml", "--yes", "-i", host.name]
    reset = [
        "hostundo",
        "reset",
        "--yes",
        "-i",
        host.name,
        *["--name", spec["name"]] * bool(earlier),
    ]
    for _ in range(RUNS):
        rows.append([timed(sandbox, command, folder) for command in (apply, apply, reset)])
    seconds = " / ".join(f"{median:.2f}" for median in medians(rows))
    megabytes = engine_peak(host, spec)
    host.discard()
    return f"{seconds} s, engine {megabytes:.0f} MB"


class Measured(Direct):
    peak = 0

    def run(self, command, lines):
        self.host.write("/dev/shm/command", command)
        measure = "import os, sys; print(os.wait4(os.spawnlp(1, 'sh', 'sh', '/dev/shm/command'), 0)"
        script = f'python3 -c "{measure}[2].ru_maxrss, file=sys.stderr)"'
        output, errors = super().run(script, lines)
        self.peak = max(self.peak, int(errors.split()[-1]) / 1024)
        return output, errors


def engine_peak(host, spec):
    engine = Measured(host)
    engine.apply(json.dumps(spec))
    return engine.peak


def on_host(sandbox):
    host = sandbox.container(lived_in=True)
    Direct(host).apply(json.dumps(job.spec()))
    for label, setup in (("", "true"), (" after 1,000 runs", MANY_RUNS)):
        host.run(setup, timeout=1800)
        for command in ("status", "check"):
            rows = [host.run(f"{PEAK} hostundo {command}").stdout.split() for _ in range(9)]
            seconds, megabytes = (statistics.median(map(float, c)) for c in zip(*rows, strict=True))
            say(f"hostundo {command}{label}", f"{seconds * 1000:.0f} ms, {megabytes:.0f} MB")
    before = host.processor_seconds()
    host.run("for _ in 1 2 3 4 5 6 7 8 9 10; do systemctl daemon-reload; done")
    say("daemon-reload, in processor time", f"{(host.processor_seconds() - before) * 100:.0f} ms")
    seconds = statistics.median(timed(sandbox, ["hostundo", "--help"], "/") for _ in range(9))
    say("hostundo --help, on the controller", f"{seconds * 1000:.0f} ms")
    host.discard()


def say(label, figures):
    print(f"{label:44}{figures}", flush=True)


def main(parts):
    with Sandbox(round_trip_ms=20, on_disk=True) as sandbox:
        if "host" in parts:
            on_host(sandbox)
        print("first apply / unchanged re-run / reset")
        for count in (20, 1_000, 10_000) if "files" in parts else ():
            say(f"the job with {count:,} files", through_ssh(sandbox, job.spec(count)))
        if "large" in parts:
            say("one file", through_ssh(sandbox, SMALL))
            for label in ("100,000 routes", "20,000 iptables rules", list(snapshot.HOSTS)[-1]):
                say(f"one file, {label}", through_ssh(sandbox, SMALL, snapshot.HOSTS[label][0]))
            say("one file, after 1,000 runs", through_ssh(sandbox, SMALL, MANY_RUNS, job.spec()))


if __name__ == "__main__":
    main(sys.argv[1:] or ["host", "files", "large"])
