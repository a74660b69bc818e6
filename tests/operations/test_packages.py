import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support import repository

TRACES = ("/var/cache/apt", "/var/log/apt")
WITH_SOURCE = f"""
files:
  /etc/apt/sources.list.d/local.list: {{content: "{repository.SOURCE}\\n"}}
"""


def installed(host):
    listing = host.run("dpkg-query --show --showformat '${Package} ${db:Status-Abbrev}\n'").stdout
    return {line.split()[0] for line in listing.splitlines() if line.split()[1] == "ii"}


def remarks(report, field):
    return {(found["id"], found.get("code") or found["message"]) for found in report[field]}


def test_an_install_starts_nothing_keeps_settings_and_is_listed_at_reset(bare):
    bare.run(f"{repository.BUILD}\necho mine > /etc/greeter.conf; rm -f /usr/sbin/policy-rc.d")
    engine, before = Direct(bare), installed(bare)

    plan = engine.plan(f"packages: [greeter]{WITH_SOURCE}")
    assert remarks(plan, "warnings") == {("greeter", "package-stays")}
    engine.apply(f"packages: [greeter]{WITH_SOURCE}")
    assert installed(bare) - before == {"greeter", "greeter-data"}
    assert bare.run("cat /etc/greeter.conf").stdout == "mine\n"
    state = bare.run("systemctl show --value -p LoadState -p ActiveState greeter").stdout
    assert state.split() == ["loaded", "inactive"]

    assert ("greeter", "it stays installed") in remarks(engine.apply(WITH_SOURCE), "notes")
    report = engine.ask("reset")
    assert report["packages"] == ["greeter"]
    assert [found for found in report["differences"] if "package" not in found] == []


def test_what_cannot_be_installed_is_refused_without_a_trace(bare):
    bare.run(repository.LISTED)
    engine, before = Direct(bare), observe(bare, paths=TRACES)
    assert engine.blockers("packages: [extra, gr.eter]")["unknown-package"]["id"] == "gr.eter"
    assert "remove strace" in engine.blockers("packages: [rival]")["package-conflict"]["message"]
    assert_same(before, observe(bare, paths=TRACES))

    bare.run("touch -d '2 days ago' /var/lib/apt/lists/partial")
    assert ("absent", "unlisted-package") in remarks(engine.plan("packages: [absent]"), "warnings")
    assert "absent" in engine.apply("packages: [absent]", "rolled-back")["error"]["message"]

    report = engine.apply("packages: [extra, broken]", "rolled-back")
    assert "no luck" in report["error"]["message"]
    assert remarks(report, "notes") == {
        ("extra", "it stays installed"),
        ("broken", "it stays, though its install failed"),
    }


def test_an_install_waits_for_the_lock_and_a_killed_one_is_finished(bare):
    bare.run(repository.LISTED)
    engine = Direct(bare)
    bare.run("""
        touch /tmp/hold
        systemd-run --unit=killed apt-get install --yes slow
        until [ -s /tmp/held ]; do sleep 0.1; done
        rm /tmp/hold
        systemd-run --unit=killer sh -c '
            until [ -s /var/lib/hostundo/log.jsonl ]; do sleep 0.1; done
            sleep 1; systemctl kill --signal=KILL killed'
    """)
    engine.apply("packages: [slow, extra]")
    assert {"slow", "extra"} <= installed(bare)
    assert bare.run("dpkg --audit").stdout == ""


@pytest.fixture
def rpm_host(sandbox):
    """Debian with its dpkg database emptied, so that only rpm and dnf are left to use."""
    host = sandbox.container(extra_packages=("dnf", "rpm", "createrepo-c"))
    host.run(r"""
        : > /var/lib/dpkg/status
        mkdir -p /etc/dnf/vars /srv/repository; echo 1 > /etc/dnf/vars/releasever
        package() {
            printf "Name: $1\nVersion: 1\nRelease: 1\nSummary: t\nLicense: MIT\nBuildArch: noarch
            \n$2\n%%description\nt\n%%files\n$3" > /tmp/$1.spec
            rpmbuild --quiet -bb --define '_rpmdir /srv/repository' /tmp/$1.spec
        }
        package shell 'Provides: /bin/sh, any-shell'
        package greeter 'Requires: shell\nRecommends: extra' '%%post\nsystemctl start greeter\n'
        package extra
        package rival 'Conflicts: greeter'
        createrepo_c --quiet /srv/repository
        printf '[Service]\nExecStart=/bin/sleep infinity\n' > /etc/systemd/system/greeter.service
    """)
    yield host
    host.discard()


def test_dnf_installs_from_a_repository_in_the_same_spec(rpm_host):
    source = r"""
files:
  /etc/yum.repos.d/local.repo: {content: "[local]\nbaseurl=file:///srv/repository\ngpgcheck=0\n"}
"""
    # As dnf 5 answers while another holds its lock.
    busy = """#!/bin/sh
        [ "$(echo >> /tmp/tries; wc -l < /tmp/tries)" -gt 1 ] && exec /usr/bin/dnf "$@"
        echo 'Transaction failed: Failed to obtain rpm transaction lock.' >&2; exit 1
    """
    rpm_host.write("/usr/local/bin/dnf", busy, 0o755)
    engine = Direct(rpm_host)
    engine.apply(f"packages: [greeter, any-shell]{source}")
    engine.apply(f"packages: [greeter, any-shell]{source}", "unchanged")
    assert rpm_host.run("systemctl is-active greeter", check=False).stdout == "inactive\n"

    report = engine.apply(f"packages: [greeter, any-shell, rival]{source}", "rolled-back")
    assert "conflicts" in report["error"]["message"]
    assert engine.ask("reset")["packages"] == ["greeter"]
    assert rpm_host.run("rpm -qa --qf '%{NAME}\n' | sort").stdout.split() == ["greeter", "shell"]
