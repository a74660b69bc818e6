"""Reading inventories. No host is contacted."""

import subprocess
import sys
from pathlib import Path

import pytest

from hostundo.inventories.reader import read_inventory, select
from hostundo.undo.model.errors import HostundoError

YAML = """
data: {a: file, b: file, c: file, d: file, ssh_key: keys/id}
hosts:
  - solo
  - web2: {d: host}
groups:
  web:
    hosts: [web1, web2]
    data: {c: group, d: group}
  db: [admin@db1:2222]
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(hosts):
    return [host.name for host in hosts]


def refusal(text):
    with pytest.raises(HostundoError) as raised:
        read_inventory(text)
    return str(raised.value)


def test_yaml_data_goes_from_the_general_to_the_particular():
    Path("site/group_data").mkdir(parents=True)
    Path("site/prod.yaml").write_bytes(b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode())
    Path("site/group_data/all.yaml").write_text("b: all\nc: all\n")
    inventory = read_inventory("site/prod.yaml", {"e": "option"})
    assert names(inventory) == ["solo", "web2", "web1", "admin@db1:2222"]
    data = inventory.get_host("web2").data
    assert [data.get(key) for key in "abcde"] == ["file", "all", "group", "host", "option"]
    assert data.ssh_key == str(Path("site/keys/id").absolute())
    data = inventory.get_host("admin@db1:2222").data
    assert (data.ssh_user, data.ssh_hostname, data.ssh_port) == ("admin", "db1", 2222)

    assert names(select(inventory, ["web"])) == ["web2", "web1"]
    assert names(select(inventory, ["*1, solo", "web1"])) == ["solo", "web1"]
    assert len(select(inventory, ["prod"])) == len(select(inventory, ["all"])) == 4
    for limit in ("wbe", "", "web,"):
        with pytest.raises(HostundoError, match="matches no host"):
            select(inventory, [limit])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "i.yaml:1: it names no host"),
        ("- a\n- b", "i.yaml:1: expected a mapping"),
        ("hosts: [a]\ngroup: {}", "i.yaml:2: group: unknown key; did you mean groups?"),
        ("hosts: a b", "i.yaml:1: hosts: expected a list of hosts"),
        ("hosts:\n- a\n- b c", "i.yaml:3: hosts[1]: expected a host"),
        ("hosts:\n- a:\n  ssh_user: b", "i.yaml:2: hosts[0]: indent a host's data"),
        ("hosts:\n  a:\n  ssh_user: b", "i.yaml:3: hosts > ssh_user: expected a mapping"),
        ("hosts:\n  a:\n    ssh_port: x", "i.yaml:3: hosts > a > ssh_port: expected a whole"),
        ("hosts: [a]\ndata: {ssh_usr: b}", "i.yaml:2: data > ssh_usr: unknown key; did you"),
        ("hosts: [a]\ndata: {_sudo: yes}", "i.yaml:2: data > _sudo: expected true or false"),
        ("hosts: [a]\ndata: {ssh_password: 123}", "ssh_password: expected text"),
        ("hosts: {a: {x: 1}}\ngroups: {g: [a: {x: 2}]}", "i.yaml:2: groups > g > hosts[0] > a > x"),
        ("hosts: [a]\ndata: {gpu: no}", "i.yaml:2: data > gpu: this is ambiguous"),
        ("hosts: [a]\ndata:\n  k:\n  - 1.30", "i.yaml:4: data > k[0]: this is ambiguous"),
        ("hosts: [a]\ndata:\n\xa0\xa0k: a", "i.yaml:3: it has a no-break space"),
        ("groups:\n  all: [a]", "i.yaml:2: groups > all: this name is reserved"),
        ("all:\n  hosts: {a: }", "i.yaml:1: all: unknown key; use data, groups, hosts"),
    ],
)
def test_bad_yaml_is_refused_at_its_line(text, message):
    Path("i.yaml").write_text(text)
    assert message in refusal("i.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["yml", "YAML"])
def test_inventories_and_group_data_as_people_save_them(encoding, suffix):
    Path("group_data").mkdir()
    for name, text in {
        f"i.{suffix}": "hosts:\n  a:\t{zone: zürich, ssh_strict_host_key_checking: no}",
        f"group_data/all.{suffix}": "version: '1.30'\nshare: 0.5\ngpu: False\n",
    }.items():
        Path(name).write_text(text, encoding, newline="\r\n")
    data = read_inventory(f"i.{suffix}").get_host("a").data
    assert (data.zone, data.version, data.share, data.gpu) == ("zürich", "1.30", 0.5, False)
    Path("group_data/all.PY").touch()
    assert "would be passed over" in refusal(f"i.{suffix}")


def test_host_lists():
    listed = read_inventory("a, b.example.com,192.0.2.1,2001:db8::1,a,")
    assert names(listed) == ["a", "b.example.com", "192.0.2.1", "2001:db8::1"]
    assert listed.get_host("2001:db8::1").data.get("ssh_port") is None
    assert names(read_inventory("hosts.py,")) == ["hosts.py"]


def test_a_file_is_never_taken_for_a_host():
    Path("hosts").write_text("[web]\nweb1\n")
    for missing in ("hosts.py", "prod.yaml", "prod.YML", "./prod", "site/prod", "a,prod.yaml"):
        assert "does not exist" in refusal(missing)
    assert "cannot be the inventory" in refusal("hosts")
    assert "has no hosts" in refusal(",")
    assert "expected a host" in refusal("a b")
    assert "Invalid connector" in refusal("@locl")


def test_errors_in_python_inventories_name_their_line():
    """In a process of its own, because pyinfra's reader patches the standard library."""
    Path("a.py").write_text("print('hello')\nhosts = [missing]\n")
    Path("b.py").write_text("\nhosts = [\n")
    Path("c.py").write_text("host = 'a'\n")
    Path("d.py").write_text("hosts = [\n\t'zürich',\n]", "utf-8", newline="\r\n")
    Path("e.py").write_text("hosts = ['a']", "utf-8-sig")
    code = """
from hostundo.inventories.reader import HostundoError, read_inventory
for name in "abcde":
    try:
        print(*read_inventory(f"{name}.py").hosts)
    except HostundoError as error:
        print(error, error.fix)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    starts = ["a.py:2: NameError", "b.py:2: SyntaxError", "c.py has no hosts", "zürich", "e.py:1"]
    lines = done.stdout.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert "with no byte-order mark" in lines[-1]
