"""A spec as people type and save it either works, or is refused with its file and line."""

import re

import pytest

from hostundo.deploy.spec.loading import load_spec
from hostundo.undo.model.errors import HostundoError

CLEAN = """\
name: node
files:
  /etc/café.conf:
    content: |
      größe=1
      b=2
    mode: "0644"
units:
  docker.socket: {masked: true}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec("s.yaml")

    return load


@pytest.fixture
def refusal(load):
    def refusal(text):
        with pytest.raises(HostundoError) as caught:
            load(text)
        return f"{caught.value} {caught.value.fix}"

    return refusal


def test_every_problem_is_told_at_once_before_any_host_is_contacted(cli):
    spec = (
        "sysctls: {a.b: 1}\n"
        "files:\n"
        "  etc/a: {content: x}\n"
        "  /etc/b: {contnet: x}\n"
        "  /etc/c: {content: x}\n"
        "  /etc/c: {content: y}\n"
        "units:\n"
        "  a.service: {running: [1]}\n"
    )
    done = cli("never-made", "apply", spec, "--yes", status=1)
    told = dict(
        re.findall(r"spec1\.yaml:(\d+):\s(.*?)(?=\s\S*spec1|$)", " ".join(done.stderr.split()))
    )
    assert told.keys() == {"1", "3", "4", "6", "8"}
    assert "did you mean sysctl?" in told["1"]
    assert "relative path" in told["3"]
    assert "did you mean content?" in told["4"]
    assert "duplicate key, also on line 5" in told["6"]
    assert "expected true or false, found a list" in told["8"]
    assert "never-made" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip("\n"),
        f"---\n{CLEAN}...\n",
        f"{CLEAN}---\n",
        f'version: "1"\n{CLEAN}',
        CLEAN.replace("name: ", "name:\t"),
        CLEAN.replace('"0644"', "644"),
        CLEAN.replace('"0644"', "0644"),
        CLEAN.replace('"0644"', "0o644"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("true", "True"),
        CLEAN.replace("/etc/café", "/etc//./café"),
        "x-mask: &mask {masked: true}\n" + CLEAN.replace("{masked: true}", "*mask"),
        "x-mask: &mask {masked: off}\n" + CLEAN.replace("{masked", "{<<: *mask, masked"),
    ],
)
def test_the_same_spec_saved_another_way(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (CLEAN.encode("cp1252"), "s.yaml:3: this is not UTF-8"),
        (CLEAN.replace("  docker", "\tdocker"), "s.yaml:9: a tab is used to indent"),
        (CLEAN.replace("name: ", "name:\xa0"), "s.yaml:1: it has a no-break space"),
        (CLEAN.replace('"0644"', "420"), 'write "0420" or "0644"'),
        (CLEAN.replace('"0644"', "rw-r--r--"), "s.yaml:7: files > /etc/café.conf > mode"),
        (CLEAN + "---\nname: other\n", "a second YAML document"),
        (CLEAN.replace(".socket", ""), "a unit name, such as docker.service"),
        ("", "expected a spec"),
        ("# all gone\n", "expected a spec"),
        ("version: 2\n", "s.yaml:1: version: expected 1"),
        ("sysctl: {net.ipv4.ip_forward: true}\n", "write 1"),
        ("edits: {/a: {json: {iptables: no}}}\n", 'write "no" for text'),
        ("edits: {/a: {json: {a: {b: [off]}}}}\n", 'write "off" for text'),
        ("edits: {/a: {json: {a: 1e3}}}\n", "edits > /a > json > a: this is ambiguous"),
        ("edits: {/a: {json: {a: {b: [1.30]}}}}\n", "json > a > b[0]: this is ambiguous"),
        ("edits: {/a: {json: {a:\xa01}}}\n", "s.yaml:1: it has a no-break space"),
        ("edits:\n  /a:\n    json:\n      a: false\xa0\n", "s.yaml:4: it has a no-break space"),
        (f"```yaml\n{CLEAN}```\n", "s.yaml:1: this is a Markdown fence"),
        ("files: {/a: {content: 1.1}}\n", "put quotes round it"),
        ("files: {/a: {content: x, link: y}}\n", "exactly one of"),
        ("files: {/a/../b: {content: x}}\n", "has .. in it"),
        ("files: {/a: {content: x}, /a/: {content: y}}\n", "the same path"),
        ("files: {/a: {content: !vault x}}\n", "has a tag that is not known"),
        ("files: {/a: *missing}\n", "names no earlier anchor"),
        ("files:\n  /a:\n", "s.yaml:2: files > /a: "),
    ],
)
def test_what_is_wrong_or_ambiguous_names_its_cause(refusal, text, told):
    assert told in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        'sysctl: {net.ipv4.ip_forward: "1\\nkernel.panic = 1"}',
        'sysctl: {"net.ipv4.ip_forward = 1\\nkernel.panic": 1}',
        'sysctl: {"-net.ipv4.ip_forward": 1}',
        'sysctl: {"net.ipv4.conf.*.rp_filter": 1}',
        'sysctl: {"net/../../../etc/passwd": 1}',
        'units: {"--now.service": {running: true}}',
        'units: {"*.service": {running: false}}',
        'units: {"../a.service": {masked: true}}',
        'units: {"a.service\\n": {masked: true}}',
        'edits: {/etc/hosts: {lines: ["a\\nb"]}}',
        'edits: {/etc/hosts: {lines: ["a\\rb"]}}',
        'edits: {"/etc/a#json:/b": {lines: [a]}}',
        'files: {"/etc/a\\n/etc/b": {content: a}}',
        'units: {"%n.service": {before_node: true}}',
        'units: {"a.service\\n[Service]": {before_node: true}}',
        "apt: {no_unattended_upgrade: ['a\"; APT::Get::Assume-Yes \"true']}",
        'name: "a\\nb"',
    ],
)
def test_text_that_could_become_something_else_is_refused(refusal, text):
    assert refusal(text).startswith("s.yaml:1: ")


def test_input_past_a_limit_is_refused(refusal):
    assert "over 16 MiB" in refusal("# " + "x" * (16 << 20))
    assert "nested more than 64 deep" in refusal("x-a: " + "[" * 65 + "]" * 65)
    assert "nest" in refusal("x-a: " + "[" * 100_000)
    doubling = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
    assert "over 1,000,000 values" in refusal(f"x-0: &a0 [x]\n{doubling}")
    deepening = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))
    assert "nested more than 64 deep" in refusal(f"x-0: &a0 [x]\n{deepening}")
    assert "256 MiB" in refusal(f"x-0: &a {'x' * (1 << 20)}\nx-1: [{'*a, ' * 300}]")
