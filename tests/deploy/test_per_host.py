import pytest
from pyinfra.api import Inventory

from hostundo.deploy.spec.loading import load_spec
from hostundo.facts.transport.engine import Engine
from hostundo.operations.base.section import expand
from hostundo.undo.model.errors import HostundoError

DATA = {"zone": "east", "mtu": 1400, "held": ["systemd", "libcap2"], "trick": "1\n{{ 7 * 7 }}"}


class Offline(Engine):
    """Has a host's data, and fails any call to the host."""

    @property
    def variables(self):
        inventory = Inventory(([("a", DATA), "b"], {}))
        return {"host": inventory.get_host("a"), "inventory": inventory}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "spec.yaml").write_text(text)
        return load_spec(str(tmp_path / "spec.yaml"))

    return load


def texts(spec):
    changes, payload = expand(spec.sections, Offline())
    read = {change.id: change.wanted.get("content") for change in changes}
    return {name: b"".join(payload._pieces(at)).decode() for name, at in read.items() if at}


@pytest.mark.parametrize(
    ("written", "rendered"),
    [
        ("{{ host.name }}.{{host.data.zone}}", "a.east"),
        ("{{ host.data.mtu }}", "1400"),
        ("{% for h in inventory %}{{ h.name }} {{ .Go }} {% endfor %}", "a {{ .Go }} b {{ .Go }} "),
        ("{{ host.name }} {{ .Name }}{{ end }} ${#x} {%s", "a {{ .Name }}{{ end }} ${#x} {%s"),
        ("{{{ host.name }}}", "{a}"),
        ("{% raw %}{{ host.name }} {{ .Go }}{% endraw %}", "{{ host.name }} {{ .Go }}"),
        ("{{ host.data.trick }}", "1\n{{ 7 * 7 }}"),
        ('{{ .Values.host }} {{ $host }} {{ get "host" }} ${host} {{ hostname }}', None),
    ],
)
def test_only_braces_about_hosts_are_rendered(load, written, rendered):
    spec = load(f"files: {{/etc/a: {{content: '{written}'}}}}")
    assert texts(spec) == {"/etc/a": rendered or written}


def test_any_section_takes_values_keys_and_types(load, tmp_path):
    (tmp_path / "east.conf.j2").write_bytes(b"\xef\xbb\xbf{% include 'part' %}{{ host.name }}\r\n")
    (tmp_path / "part").write_text("name=")
    spec = load("""
        sysctl: {net.core.somaxconn: "{{ host.data.mtu * 2 }}", vm.x: "{{ host.data.get('x') }}"}
        apt: {no_unattended_upgrade: "{{ host.data.held }}"}
        edits: {/etc/d.json: {json: {mtu: "{{ host.data.mtu }}"}}}
        files:
          /etc/{{ host.name }}.conf: {source: "{{ host.data.zone }}.conf.j2"}
          /etc/as-is: {content: "{{ host.name }}", template: false}
          /etc/all: {content: "{{ 6 * 7 }}{# note #}\\n", template: true}
    """)
    changes = expand(spec.sections, Offline())[0]
    assert [c.wanted for c in changes if c.kind == "sysctl"] == [{"value": "2800"}]
    found = list(texts(spec).values())
    assert found[2:] == ["1400", "name=a\n", "{{ host.name }}", "42\n"]
    assert "libcap2" in found[1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sysctl:\n  a.b: '{{ host.data.nope }}'", "spec.yaml:2: for a: host.data has no nope"),
        ("sysctl:\n  a.b: '{{ host.data.trick }}'", "spec.yaml:2: sysctl > a.b: for a: .*one line"),
        (
            "files:\n  /a:\n    content: |\n      x\n      {{ host.data.no }}\n",
            "spec.yaml:5: for a",
        ),
        ("files:\n  /a: {source: leak.j2}", "leak.j2:1: for a: it includes key, which others"),
        ("files:\n  /a: {source: t.j2}", r"t.j2:2: for a: 'typo' is undefined"),
        ("files:\n\n  '{{ host.name }}': {content: x}", "spec.yaml:3: .*relative path"),
        ("files:\n  /a: {content: x}\n  /{{ host.name }}: {content: y}", ":3: .*both come to /a"),
    ],
)
def test_errors_name_the_file_line_and_host(load, tmp_path, text, said):
    (tmp_path / "t.j2").write_text("fine\n{{ typo }}\n")
    (tmp_path / "leak.j2").write_text("{% include 'key' %}")
    (tmp_path / "key").touch(0o600)
    spec = load(text)
    with pytest.raises(HostundoError, match=said):
        texts(spec)


def test_the_rest_is_validated_before_any_host(load):
    with pytest.raises(HostundoError) as raised:
        load("""files:
          /a: {content: "{{ host.name }}", mode: rw, onwer: me}
          /b: {content: "{{ host.name | }}"}
          /{{ host.name }}: {mode: "{{ host.data.mode }}", secret: maybe}
        """)
    said = str(raised.value)
    assert said.startswith("4 problems")
    for part in (":2: files > /a > mode", "did you mean owner", ":3: files > /b", "> secret"):
        assert part in said


def test_group_and_host_data_reach_real_hosts(bare, sandbox, tmp_path):
    (tmp_path / "group_data").mkdir()
    (tmp_path / "group_data/workers.py").write_text("zone = 'east'\nqueue = 1\n")
    (tmp_path / "hosts.py").write_text(f"workers = [({bare.name!r}, {{'queue': 777}})]\n")
    (tmp_path / "spec.yaml").write_text("""
        sysctl: {net.core.somaxconn: "{{ host.data.queue }}"}
        files: {/etc/zone: {content: "{{ host.data.zone }} {{ os_release.ID }}"}}
    """)
    done = sandbox.run(["hostundo", "apply", "spec.yaml", "-i", "hosts.py", "-y"], cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert bare.run("sysctl -n net.core.somaxconn; cat /etc/zone").stdout == "777\neast debian"
