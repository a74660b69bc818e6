"""A null in a host's data never becomes text. No host is contacted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hostundo.undo.model.errors import HostundoError
from tests.support.offline import contents, rendered

INVENTORY = """
hosts:
  a:
    token:
    names: [x, null]
    login: {user: me, key: null}
    users: [{name: u, key: null}]
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "expression",
    [
        *("T", "[1, T]", "{'k': T}", "{T: 1}", "(T,)", "'a' ~ T", "'a' + T", "T if true else 1"),
        *("'%s' % T", "'%s:%r' % (1, T)", "'%(k)s' % {'k': T}", "'%s' | format(T)"),
        *("'%(k)s' | format(k=T)", "'{}'.format(T)", "'{k!r:>9}'.format(k=T)", "'' or T"),
        *("[1, T] | join(',')", "[1, 2] | join(T)", "','.join(['a', T])", "T.upper()"),
        *("'a' | replace('a', T)", "'a' | replace(old='a', new=T)", "[T] | map('string') | list"),
        *("['a'] | map('replace', 'a', T) | first", "[T] | first", "dict(k=T)", "([T] + [1])"),
        *(f"T | {name}" for name in ("string", "upper", "trim", "e", "safe", "urlencode", "int")),
        *(f"T | {name}" for name in ("pprint", "center", "title", "striptags", "float", "indent")),
    ],
)
def test_a_null_is_named_with_its_line(expression):
    with pytest.raises(
        HostundoError, match=r"t.j2:2: for a: .*host.data.token.* (is|holds a) null"
    ):
        rendered("\nx={{ " + expression.replace("T", "host.data.token") + " }}", INVENTORY)


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ host.data.names }}", "host.data.names holds a null"),
        ("{{ host.data.names | join }}", "host.data.names holds a null"),
        ("{{ ','.join(host.data.names) }}", "host.data.names holds a null"),
        ("{{ host.data.login | urlencode }}", "host.data.login holds a null"),
        ("{{ host.data.login.values() | join }}", "host.data.login.values() holds a null"),
        ("{{ '{key}'.format(**host.data.login) }}", "host.data.login holds a null"),
        ("{{ host.data.users | join(',', attribute='key') }}", "(attribute='key') holds a null"),
        ("{{ inventory | join(',', 'data.token') }}", "(attribute='data.token') holds a null"),
        ("{{ host.data['token'] }}", "host.data['token'] is null"),
        ("{{ host.data.get('other') }}", "host.data.get('other') is null"),
        ("{% for name in host.data.names %}{{ name }}{% endfor %}", "name is null"),
        ("{% for name in host.data.token %}{% endfor %}", "host.data.token is null"),
        ("{% set t %}{{ host.data.token }}{% endset %}", "host.data.token is null"),
        ("{% macro m(key) %}{{ key }}{% endmacro %}{{ m(host.data.token) }}", "key is null"),
        ("{% include 'part' %}", "part:1: for a: host.data.token is null"),
        ("{{ [host.data.other] }}", "host.data has no other"),
    ],
)
def test_a_null_inside_or_passed_on_is_refused(template, said):
    Path("part").write_text("{{ host.data.token }}")
    with pytest.raises(HostundoError, match=re.escape(said)):
        rendered(template, INVENTORY)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ T | default('d') }} {{ T | d('d', true) }} {{ 0 | default(1) }}", "d d 0"),
        ("{{ T is none }} {{ T == none }} {{ T is defined }}", "True True True"),
        ("{% if T %}yes{% else %}no{% endif %} {{ T or 'x' }}{{ T if T }}", "no x"),
        ("{{ T | tojson }} {{ host.data.names | tojson }}", 'null ["x", null]'),
        ("{{ (host.data.names + [T]) | tojson }}", '["x", null, null]'),
        ("{{ host.data.names | select | join }} {{ host.data.names | length }}", "x 2"),
        ("{{ host.data.names | map('default', 'y') | join }} {{ T | int(5) }}", "xy 5"),
        ("{{ '%(user)s' % host.data.login }} {{ '{user}'.format(**host.data.login) }}", "me me"),
        ("{{ host.data.users | join(',', attribute='name') }}", "u"),
        ("{{ host.data.login | xmlattr }} {{ 'a b'.split(none, 1)[1] }}", ' user="me" b'),
        ("{% set _ = [].append(1) %}{% filter upper %}None{% endfilter %}", "NONE"),
    ],
)
def test_what_asks_about_a_null_still_works(template, text):
    assert rendered(re.sub(r"\bT\b", "host.data.token", template), INVENTORY) == text


@pytest.mark.parametrize(
    "section",
    [
        "files: {/a: {secret: true, content: 'token={{ host.data.token }}'}}",
        "files: {/a: {content: '{{ host.data.token }}'}}",
        "files: {/a: {content: x, mode: '{{ host.data.token }}'}}",
        "files: {'/{{ host.data.token }}': {content: x}}",
        "edits: {/a: {lines: ['{{ host.data.token }}']}}",
        "edits: {/a: {json: {k: '{{ {host.data.token: 1} }}'}}}",
        "sysctl: {a.b: '{{ host.data.token | string }}'}",
    ],
)
def test_a_null_in_a_value_of_the_spec(section):
    with pytest.raises(HostundoError, match=r"spec.yaml:2: for a: .*host.data.token.* is null"):
        contents(f"name: n\n{section}", INVENTORY)


def test_a_none_that_is_asked_for_leaves_the_entry_out():
    lines = """[kept, "{{ host.data.token | default(none) }}", "{{ host.data.get('other') }}"]"""
    found = contents(f"edits: {{/a: {{lines: {lines}}}}}", INVENTORY)
    assert list(found.values()) == ["kept"]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("ssh_user: ", "ssh_user: it has no value"),
        ("_sudo_password: ~", "_sudo_password: it has no value"),
        ("_env: {A: x, TOKEN: }", "_env: TOKEN has no value"),
    ],
)
def test_a_null_among_the_login_settings(data, said):
    with pytest.raises(HostundoError, match=f"hosts.yaml:2: data > {said}"):
        contents("name: n", f"hosts: [a]\ndata: {{{data}}}")


def test_a_none_in_the_environment_of_a_python_inventory():
    """In a process of its own, because pyinfra's reader patches the standard library."""
    Path("i.py").write_text("hosts = [('a', {'_env': {'A': 'x', 'TOKEN': None}})]")
    code = "from hostundo.inventories.reader import *; read_inventory('i.py')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "i.py: a > _env: TOKEN has no value" in done.stderr
