"""Reports of real runs that have much to tell: many packages of others, and many files."""

import pytest

from hostundo.deploy.testing.direct import Direct
from tests.support.specs import TAKE_OVER

SPEC = """
name: node
sysctl: {net.ipv4.ip_forward: 1, net.core.somaxconn: 9000, net.ipv4.conf.all.rp_filter: 1}
files:
  /etc/node.d/role.conf: {content: "role=worker\\nzone=a\\n"}
  /etc/node.d/limits.conf: {content: "pods=110\\n"}
"""
SPEC += TAKE_OVER
# Each has a program and a conffile; some have a unit, a user with a home, or an alternative.
PACKAGES = r"""
mkdir /root/debs; cd /root/debs
put() { mkdir -p "${1%/*}"; cat > "$1"; chmod "${2:-644}" "$1"; }
for n in $(seq COUNT); do
    p=tool$n
    printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n' $p |
        put $p/DEBIAN/control
    echo '#!/bin/sh' | put $p/usr/bin/$p 755
    echo setting | put $p/etc/$p/$p.conf
    echo /etc/$p/$p.conf | put $p/DEBIAN/conffiles
    printf '#!/bin/sh -e\ngrep -q localhost /etc/hosts\n' | put $p/DEBIAN/postinst 755
    if ((n % 10 == 0)); then
        printf '[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n' |
            put $p/lib/systemd/system/$p.service
        echo "useradd --system --user-group --create-home --home-dir /var/lib/$p $p
            deb-systemd-helper enable $p.service; systemctl start $p.service
            update-alternatives --install /usr/bin/any$n any$n /usr/bin/$p 10" >> $p/DEBIAN/postinst
    fi
    dpkg-deb -Znone --build $p > /dev/null
done
dpkg -i *.deb > /dev/null
"""
BY_HAND = """
echo mine > /etc/node.d/role.conf
echo '192.0.2.9 printer' >> /etc/hosts
useradd --create-home --home-dir /var/lib/alice alice
mkdir -p /opt/data/{a,b}; touch /opt/data/{a,b}/{1..200}
"""


def journal(host):
    return host.run("journalctl --sync; journalctl -t hostundo -o cat").stdout


def test_after_150_packages_of_others_a_reset_fits_one_screen(lived_in, cli):
    Direct(lived_in).apply(SPEC)
    lived_in.run(BY_HAND + PACKAGES.replace("COUNT", "150"), timeout=300)

    whole = cli(lived_in, "diff", "--baseline", "--verbose", status=2).stdout
    assert all(f"+ tool{number} (1)" in whole for number in range(1, 151))
    assert "+ /etc/tool77/tool77.conf (file) [package tool77]" in whole
    [report] = cli.json(lived_in, "diff", "--baseline", status=2)["hosts"].values()
    causes = {found["id"]: found.get("cause") for found in report["differences"]}
    for name in ("tool10.service", "/etc/alternatives/any10", "/var/lib/tool10/.profile"):
        assert causes[name] == {"kind": "package", "names": ["tool10"]}
    assert causes["/var/lib/alice"] == {"kind": "user", "names": ["alice"]}
    assert causes["/etc/hosts"] is None  # although every install script names it

    shown = cli(lived_in, "reset", "--yes", "--strict", status=3).stdout
    assert len(shown.splitlines()) <= 24
    assert max(map(len, shown.splitlines())) <= 80
    [place] = lived_in.run("grep -rl mine /var/lib/hostundo-rescued").stdout.split()
    for text in (shown, journal(lived_in)):
        for told in ("150 packages installed", "16 users added: alice", "/etc/hosts", "/opt/data"):
            assert told in text
        assert place in "".join(text.splitlines()[-8:])


@pytest.mark.parametrize("verbose", [False, True])
def test_strict_fails_on_a_package_of_others_alone(bare, cli, verbose):
    Direct(bare).apply("name: node\nfiles: {/etc/ours: {content: x}}")
    bare.run(PACKAGES.replace("COUNT", "1"))
    shown = cli(bare, "reset", "--yes", "--strict", *["--verbose"] * verbose, status=3).stdout
    assert "tool1" in shown
    assert ("/var/lib/dpkg/info/tool1.list" in shown) == verbose
    assert shown.splitlines()[-1] == "With --strict, that is a failure."


def test_a_large_tree_is_folded_and_its_rescued_files_reach_the_journal(bare, cli, tmp_path):
    for number in range(600):
        (tmp_path / f"tree/d{number % 30}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"tree/d{number % 30}/f{number}").write_text("a line\n" * 20)
    spec = "name: big\nfiles: {/opt/app: {source: tree}, /etc/app.conf: {content: 'port=1'}}"
    for words in (["plan", spec], ["apply", spec, "--yes"]):
        shown = cli(bare, *words).stdout
        assert len(shown.splitlines()) <= 24
        assert "+ path /opt/app (600 paths" in shown and "+port=1" in shown

    bare.run("for file in /opt/app/*/*; do echo mine > $file; done")
    assert cli(bare, "check", "--verbose", status=2).stdout.count("~ path /opt/app/") == 600
    shown = cli(bare, "reset", "--yes").stdout
    assert len(shown.splitlines()) <= 24
    [folder] = bare.run("ls -d /var/lib/hostundo-rescued/*").stdout.split()
    for text in (shown, journal(bare)):
        assert f"Rescued to {folder}/opt/app" in text
        assert text.splitlines()[-1] == "The host matches its snapshot."
