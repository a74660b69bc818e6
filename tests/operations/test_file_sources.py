import hashlib
import io
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from hostundo.deploy.spec.loading import load_spec
from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.facts.transport.engine import Engine
from hostundo.operations.base.section import expand
from hostundo.undo.model.errors import HostundoError

# Serves the folder that it runs in, on the controller's own loopback, to one login only.
SERVER = """
import http.server
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        print(self.path, file=open("requests", "a"), flush=True)
        known = self.headers["Authorization"] == "Basic bWU6aHVudC9lcjI="
        super().do_GET() if known else self.send_error(401)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
# Stands in for python3, and notes the most MiB that the real one held.
MEASURED = """#!/usr/bin/python3
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
with open("/srv/peaks", "a") as peaks:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, file=peaks)
"""
# Set HOSTUNDO_TEST_MEGABYTES=500 for the full size.
MEGABYTES = int(os.environ.get("HOSTUNDO_TEST_MEGABYTES", "120"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/hostundo/downloads"


def put(path, text="x", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def wanted(folder, entry):
    spec = load_spec(str(put(folder / "spec.yaml", f"files:\n  /opt/x: {entry}\n")))
    return {change.id: change.wanted for change in expand(spec.sections, Engine())[0]}


def tar(path, *members):
    """Each member is a name, and its bytes or else the attributes that make it no plain file."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members:
            info, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else b""
            info.size, info.mode = len(data), 0o755
            for attribute, value in ({} if data else content).items():
                setattr(info, attribute, value)
            archive.addfile(info, io.BytesIO(data))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def test_a_tree_converges_and_private_sources_stay_private(bare, tmp_path):
    tree, engine = tmp_path / "tree", Direct(bare)
    put(tree / "bin/run", mode=0o755)
    put(tree / "old/gone.conf")
    put(tree / "key", "hunter2", 0o600)
    put(tree / "vault/inner", "hunter3").parent.chmod(0o700)
    put(tree / "os.conf.j2", "{{ os_release.ID }}\n")
    (tree / "current").symlink_to("bin/run")
    (tree / "empty").mkdir()
    bare.write("/opt/real/theirs", "kept")
    bare.run("ln -s real /opt/app")
    before, spec = observe(bare), f"files: {{/opt/app: {{source: {tree}, group: admin}}}}"

    assert "hunter" not in repr(engine.apply(spec))
    listing = "cd /opt/app; find . -mindepth 1 ! -type d -printf '%P %m %l\\n' | sort; cat os.conf"
    assert [line.strip() for line in bare.run(listing).stdout.splitlines()] == [
        *("bin/run 755", "current 777 bin/run", "key 600", "old/gone.conf 644", "os.conf 644"),
        *("theirs 644", "vault/inner 600", "debian"),
    ]
    bare.run("test -L /opt/app && [ $(stat -c %G /opt/real/empty) = admin ]")
    engine.apply(spec, "unchanged")

    (tree / "old/gone.conf").unlink()
    (tree / "old").rmdir()
    (tree / "bin/run").chmod(0o644)
    engine.apply(spec)
    bare.run("test ! -e /opt/app/old && test ! -x /opt/app/bin/run && hostundo reset --yes")
    assert_same(before, observe(bare))


def test_a_url_is_fetched_once_verified_and_never_shown(sandbox, cli, tmp_path, cache):
    hosts = sandbox.containers(2)
    checksum = tar(tmp_path / "tool.tgz", ("./tool-1/tool", b"#!/bin/sh\necho works\n"))
    server = sandbox.popen(["python3", "-c", SERVER], cwd=tmp_path)
    address = f"127.0.0.1:{server.stdout.readline().strip()}/tool.tgz"

    def apply(login, sha256, status):
        entry = f"url: 'http://{login}@{address}?sig=hunt', sha256: {sha256}, member: tool-1/tool"
        done = cli(hosts, "apply", f"files: {{/opt/tool: {{{entry}}}}}", "-y", status=status)
        assert "hunt" not in done.stdout + done.stderr
        return done.stdout

    try:
        assert "status 401" in apply("me:hunted", checksum, 1)
        assert checksum in apply("me:hunt%2Fer2", "f" * 64, 1)
        assert not list(cache.iterdir())
        apply("me:hunt%2Fer2", checksum, 0)
        assert [host.run("/opt/tool").stdout for host in hosts] == ["works\n"] * 2
        assert len((tmp_path / "requests").read_text().split()) == 3
        assert cache.stat().st_mode & 0o777 == 0o700

        (cache / checksum).write_text("damaged")
        apply("me:hunt%2Fer2", checksum, 0)
        assert len((tmp_path / "requests").read_text().split()) == 4
    finally:
        server.kill()
        server.communicate()
    assert "No changes" in apply("me:hunt%2Fer2", checksum, 0)
    for host in hosts:
        host.discard()


def test_a_large_file_streams_and_is_sent_once(bare, sandbox, cli, tmp_path):
    with open(tmp_path / "big", "wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(MEGABYTES))
    bare.write("/usr/local/bin/python3", MEASURED, 0o755)
    (tmp_path / "measured").write_text(MEASURED.replace("/srv/peaks", "peaks"))
    command = cli.command(bare, "apply", "files: {/srv/big: {source: big}}", "--yes")

    def received():
        return int(bare.read("/sys/class/net/eth0/statistics/rx_bytes")) >> 20

    measured = [sys.executable, "measured", Path(sys.executable).with_name("hostundo")]
    done = sandbox.run([*measured, *command[1:]], cwd=tmp_path, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    peaks = [
        max(map(int, text.split()))
        for text in ((tmp_path / "peaks").read_text(), bare.read("/srv/peaks"))
    ]
    print("peak MiB on the controller and on the host:", peaks)
    assert peaks[0] < 115 and peaks[1] < 70
    stock = sandbox.run(["sha256sum", tmp_path / "big"]).stdout.split()[0]
    assert bare.run("sha256sum /srv/big").stdout.split()[0] == stock

    first = received()
    assert "No changes" in sandbox.run(command, cwd=tmp_path, timeout=900).stdout
    assert first > MEGABYTES and received() - first < 5
    (tmp_path / "big").unlink()


def test_a_folder_of_an_archive_keeps_its_links_and_modes(tmp_path):
    hard = {"type": tarfile.LNKTYPE, "linkname": "bin/a"}
    tar(tmp_path / "a.tgz", ("bin/a", b"a"), ("bin/b", link("a")), ("bin/c", hard), ("no", b"n"))
    found = wanted(tmp_path, "{source: a.tgz, member: bin/, mode: '0640'}")
    assert list(found) == ["/opt/x/a", "/opt/x/b", "/opt/x/c"]
    assert found["/opt/x/a"] == found["/opt/x/c"] and found["/opt/x/a"]["mode"] == "0750"

    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("d/a.j2", "{{ theirs }}")
    content = wanted(tmp_path, "{source: a.zip, member: d/a.j2}")["/opt/x"]["content"]
    assert content == hashlib.sha256(b"{{ theirs }}").hexdigest()


@pytest.mark.parametrize(
    ("members", "member", "said"),
    [
        ([("../up", b"x")], ".", "no name inside a folder"),
        ([("/etc/passwd", b"x")], ".", "no name inside a folder"),
        ([("d/out", link("../../etc"))], "d", "leaves the member"),
        ([("out", link("/etc"))], ".", "leaves the member"),
        ([("d/top", link("..")), ("out", link("d/top/.."))], ".", "leaves the member"),
        ([("in", link("d")), ("in/a", b"x")], ".", "below a link"),
        ([("tty", {"type": tarfile.CHRTYPE})], "tty", "device"),
        ([("v1/tool", b"x")], "tool", "such as v1/tool"),
    ],
)
def test_a_member_cannot_leave_its_destination(tmp_path, members, member, said):
    tar(tmp_path / "a.tgz", *members)
    with pytest.raises(HostundoError, match=f"spec.yaml:2: .*{said}"):
        wanted(tmp_path, f"{{source: a.tgz, member: {member}}}")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{source: nowhere}", "does not exist"),
        ("{source: ''}", "empty"),
        ("{source: pipe}", "not a file"),
        ("{source: huge}", "over the limit"),
        ("{source: bomb.tar, member: bomb}", "over the limit"),
        ("{source: spec.yaml, member: a}", "not an archive"),
        ("{source: twins}", "both a and a.j2"),
        ("{source: broken.j2}", r"broken.j2:2: .*endif"),
        ("{url: 'https://example.invalid/a'}", "url needs sha256"),
        (f"{{url: 'file:///etc/shadow', sha256: {'a' * 64}}}", "http"),
        (f"{{url: 'https://me:hun/ter@example.invalid', sha256: {'a' * 64}}}", "percent-encoded"),
        ("{content: a, source: twins}", "exactly one"),
    ],
)
def test_bad_sources_are_refused_before_any_host(tmp_path, entry, said):
    os.mkfifo(tmp_path / "pipe")
    os.truncate(put(tmp_path / "huge"), 3 << 30)
    bomb = tarfile.TarInfo("bomb")
    bomb.size = 3 << 30
    (tmp_path / "bomb.tar").write_bytes(bomb.tobuf())
    put(tmp_path / "twins/a")
    put(tmp_path / "twins/a.j2")
    put(tmp_path / "broken.j2", "fine\n{% endif %}\n")
    with pytest.raises(HostundoError, match=said) as raised:
        load_spec(str(put(tmp_path / "spec.yaml", f"files:\n  /opt/x: {entry}\n")))
    assert "hun" not in str(raised.value)
