"""Which differences an installation explains, with packages built and installed on the host."""

from hostundo.undo.snapshot.compare import compare
from tests.support.probe import Probe, names

POSTINST = """#!/bin/sh
set -e
useradd --system --user-group --home-dir /var/lib/widget widget
mkdir /var/lib/widget; date > /var/lib/widget/made
update-alternatives --install /usr/bin/gadget gadget /usr/bin/widget 10
deb-systemd-helper enable widget.service
"""
UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=widgets.target\n"


def build(host, name, files, fields=""):
    control = f"Package: {name}\nVersion: 1.0\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    for path, content in {"/DEBIAN/control": control + fields, **files}.items():
        host.write(f"/root/{name}{path}", content, mode=0o755)
    host.run(f"dpkg-deb -Znone --build /root/{name}")


def test_an_installation_explains_its_own_traces_and_no_others(bare):
    widget = {"/usr/bin/widget": "", "/etc/widget/a b.conf": "", "/DEBIAN/postinst": POSTINST}
    widget["/lib/systemd/system/widget.service"] = UNIT
    build(bare, "widget", widget, "Depends: libc6 (>= 2), cogs | wheels\n")
    build(bare, "cog", {"/opt/cog/data": ""}, "Provides: cogs\n")
    build(bare, "stranger", {"/etc/stranger": ""})
    probe = Probe(bare)
    before = probe.take()
    bare.run("""
        touch /etc/by-hand
        dpkg -i /root/{cog,widget,stranger}.deb
        sleep 1.1
        touch /etc/widget/by-hand; echo >> /etc/hosts; useradd --no-user-group admin2
    """)
    found = compare(before, probe.take())
    _, found = probe.call("snapshot.explain", "[explain(found, ['widget']), found]", found=found)
    by_package = {f"{f['kind']} {f['id']}": f.get("package") for f in found}
    accounts = {
        f"path /etc/{n}{b}" for n in ("passwd", "shadow", "subuid", "subgid") for b in ("", "-")
    }
    assert names(f for f in found if "package" not in f) - accounts == {
        "package stranger",
        "path /etc/stranger",
        "path /var/lib/dpkg/info/stranger.list",
        "path /var/lib/dpkg/info/stranger.md5sums",
        "path /etc/by-hand",
        "path /etc/widget/by-hand",
        "path /etc/hosts",
    }
    assert by_package["path /etc/passwd"] is None
    assert by_package["package cog"] == by_package["path /opt/cog/data"] == "cog"
    for name in ("unit widget.service", "path /etc/group", "path /etc/alternatives/gadget"):
        assert by_package[name] == "widget"


def test_owners_and_versions_agree_with_dpkg(bare):
    paths = ["/usr/bin/ls", "/bin/ls", "/etc/nftables.conf", "/etc/hosts", "/usr/bin/l*"]
    owners, installed, files = Probe(bare).call(
        "system.packages", "[owners(paths), installed(), files_of(['libc6'])]", paths=paths
    )
    assert owners == {
        "/usr/bin/ls": "coreutils",
        "/bin/ls": "coreutils",
        "/etc/nftables.conf": "nftables",
    }
    rows = bare.run("dpkg-query -Wf '${Package} ${Version}\n'").stdout.splitlines()
    assert installed == dict(row.split() for row in rows)
    assert set(bare.run("dpkg -L libc6 | grep '^/[^.]'").stdout.splitlines()) <= set(files)
