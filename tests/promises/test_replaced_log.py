"""A log that does not explain what is on the host is never trusted into a success."""

import pytest

from hostundo.deploy.testing.direct import Direct

HOME, LAUNCHER = "/var/lib/hostundo", "/usr/local/sbin/hostundo"
FIRST = "{name: a, files: {/etc/a: {content: ours}}}"
SECOND = "{name: b, files: {/etc/b: {content: ours}}}"
COPY_OVER = f"cp -a /root/copy/. {HOME}"
# What 0.1.0 left: no witness, and no list of contents.
AS_BEFORE_WITNESSES = f"sed -i '/^# witness/d' {LAUNCHER}; rm -f {HOME}/contents.list"


def apply_twice(host, after_each="true"):
    host.run("echo first original > /etc/a; echo only original > /etc/b")
    Direct(host).apply(FIRST)
    host.run(f"{after_each}; cp -a {HOME} /root/copy")
    Direct(host).apply(SECOND)
    host.run(f"{after_each}; cp -a {HOME} /root/latest")


def assert_distrusted(host, why):
    engine = Direct(host)
    for _ in range(2):  # a reset's own records must not paper over it
        assert engine.apply(FIRST, "failed")["error"]["code"] == "damaged-log"
        assert engine.ask("check", "failed")["error"]["code"] == "damaged-log"
        assert engine.ask("status", "unchanged")["damage"]
        leftovers = engine.ask("reset", "leftovers")["leftovers"]
        assert why in leftovers[0]["reason"]
        why = ""


def forget(host):
    host.run(f"hostundo reset --yes --forget && [ ! -e {HOME} ] && [ ! -e {LAUNCHER} ]")


@pytest.mark.parametrize("after_each", ["true", AS_BEFORE_WITNESSES], ids=["new", "upgraded"])
def test_an_older_copy_over_the_folder_loses_no_original(bare, after_each):
    apply_twice(bare, after_each)
    bare.run(COPY_OVER)
    assert_distrusted(bare, "older copy")
    assert bare.run("cat /etc/a /etc/b").stdout == "first original\nours"
    assert bare.run("cat /var/lib/hostundo-rescued/*/contents/*").stdout == "only original\n"
    forget(bare)
    Direct(bare).apply(FIRST)


@pytest.mark.parametrize(
    ("mishap", "why"),
    [(f"rm -r {HOME}; cp -r /root/copy {HOME}", "older copy"), (f"rm -r {HOME}", "deleted")],
)
def test_a_folder_that_is_replaced_or_deleted(bare, mishap, why):
    apply_twice(bare)
    bare.run(mishap)
    assert_distrusted(bare, why)
    done = bare.run("hostundo reset --yes", check=False)
    assert (done.returncode, why in done.stdout + done.stderr) == (3, True)
    forget(bare)


def test_over_ssh_with_the_guard(bare, cli):
    apply_twice(bare)
    bare.run(COPY_OVER)
    assert "older copy" in cli(bare, "reset", "--yes", status=3).stdout
    assert bare.run("cat /var/lib/hostundo-rescued/*/contents/*").stdout == "only original\n"
    cli(bare, "reset", "--yes", "--forget")
    bare.run(f"[ ! -e {HOME} ] && [ ! -e {LAUNCHER} ]")


def test_the_latest_copy_mends_it(bare):
    apply_twice(bare)
    assert bare.run(f"{COPY_OVER}; hostundo reset --yes", check=False).returncode == 3
    bare.run(f"cp -a /root/latest/. {HOME}")
    Direct(bare).ask("reset")
    assert bare.run("cat /etc/a /etc/b").stdout == "first original\nonly original\n"


def test_the_engine_in_an_older_copy_is_not_run(bare):
    apply_twice(bare)
    bare.run(f"{COPY_OVER}; echo '# hostundo 0.0.1, which finds nothing wrong' > {HOME}/engine.py")
    assert bare.run("hostundo reset --yes", check=False).returncode == 3
    forget(bare)
    bare.run("grep -rq 'only original' /var/lib/hostundo-rescued")


def test_a_copy_from_before_an_undo(bare):
    apply_twice(bare)
    bare.run(f"hostundo rollback --yes && cp -a /root/latest/. {HOME}")
    assert_distrusted(bare, "older copy")
    forget(bare)
    bare.run(f"cp -a /root/latest {HOME}")
    assert_distrusted(bare, "a copy")


@pytest.mark.parametrize("prepared", [True, False])
def test_the_originals_of_another_host_are_never_written(sandbox, bare, prepared):
    other = sandbox.container()
    apply_twice(other)
    packed = other.run(f"tar -cz --exclude=reserve -C {HOME} . | base64").stdout
    other.discard()
    bare.run("echo -n ours > /etc/b")
    if prepared:
        Direct(bare).apply(FIRST)
    bare.run(f"mkdir -p {HOME}; base64 -d | tar -xz -C {HOME}", stdin=packed)
    assert_distrusted(bare, "another host")
    assert bare.read("/etc/b") == "ours"


@pytest.mark.parametrize(
    "harmless",
    [
        f"rm -r {HOME}; cp -a /root/latest {HOME}; echo {'1' * 32} > /etc/machine-id",
        f"rm {LAUNCHER}",
        AS_BEFORE_WITNESSES,
    ],
    ids=["clone", "no-launcher", "upgraded"],
)
def test_no_false_alarm(bare, harmless):
    apply_twice(bare)
    bare.run(harmless)
    Direct(bare).apply(SECOND.replace("ours", "newer"))
    bare.run(f"grep -q '^# witness' {LAUNCHER} && hostundo reset --yes")
    bare.run(f"[ ! -e {HOME} ] && [ ! -e {HOME}-rescued ] && [ ! -e {LAUNCHER} ]")


@pytest.mark.parametrize("sweep", ["apply", "reset"])
def test_a_content_that_nothing_explains_is_rescued(bare, sweep):
    Direct(bare).apply(FIRST)
    bare.run(f"""
        mkdir -p {HOME}/contents; echo stray > {HOME}/contents/$(echo stray | sha256sum | cut -c-64)
    """)
    report = Direct(bare).apply(SECOND) if sweep == "apply" else Direct(bare).ask("reset")
    assert [found["code"] for found in report["warnings"]] == ["unexplained-content"]
    assert bare.run("cat /var/lib/hostundo-rescued/*/contents/*").stdout == "stray\n"


def test_the_launcher_runs_the_engine_that_a_guard_relies_on(bare):
    apply_twice(bare)
    bare.run(f"{COPY_OVER} && sed -i '/^# witness/s/$/ and another engine/' {LAUNCHER}")
    assert Direct(bare).ask("reset", "leftovers", token="abc")["guard"] == "armed"
    assert "older copy" in bare.run("hostundo status", check=False).stdout


def test_what_is_said_of_an_older_copy(bare):
    apply_twice(bare)
    bare.run(COPY_OVER)
    assert "put the latest copy" in Direct(bare).ask("check", "failed")["error"]["fix"]
    for _ in range(2):
        assert len(Direct(bare).ask("reset", "leftovers")["leftovers"]) == 1
    told = " ".join(bare.run("hostundo reset --yes --forget").stdout.split())
    assert told.count("older copy") == 1 and "/etc/b" in told
    for untrue in ("not by hostundo", "did not make", "--forget", "someone else", "damaged"):
        assert untrue not in told
