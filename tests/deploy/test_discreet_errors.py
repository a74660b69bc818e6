"""No error quotes a secret. A marked one is put, badly, in many places, and then looked for."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hostundo.undo.model.errors import HostundoError
from tests.support.offline import contents

MARK = "Zq9Xw"  # every piece of the secret has it
SUM = "a" * 64
GLUE = [
    *(*"*!&,{}[]:#%@|>?'\"\\`/=-~<", ", ", " ,", " #", " ", "\\x", "\\u", "!!", "!<", "%ff", "\t"),
    *("\n", "\n  ", "\n      ", "{{", "}}", "{%", "%}", "{#", "{{ ", " }}", "{{ 1|", "://", "\0"),
]
# S is where the secret goes, as it is, with no quoting.
SPECS = [
    "files: {/a: {secret: true, content: S}}",
    "files: {/a: {content: S, secret: true}}",
    "files: { /a: { secret: true, content: S } }",
    "files:\n  /a: {secret: true, content: S}",
    "files:\n  /a:\n    secret: true\n    content: S",
    "files:\n  /a:\n    secret: true\n    content: 'S'",
    'files:\n  /a:\n    secret: true\n    content: "S"',
    "files:\n  /a:\n    secret: true\n    template: true\n    content: |\n      S",
    "files:\n  /a:\n    mode: '0600'\n    template: true\n    content: 'S'",
    "files:\n  /a:\n    secret: true\n    content: |\n      {% if host.name %}S{% endif %}",
    "files:\n  /a:\n    secret: true\n    content: '{{ host.name ~ S }}'",
    "files:\n  /a:\n    source: https://me:S@example.invalid/a",
    "files:\n  /a:\n    source: 'https://example.invalid/a?token=S'",
    "files:\n  /a: {url: https://me:S@example.invalid/a}",
    "files:\n  /a: {url: 'ftp://me:S@example.invalid/a', sha256: " + SUM + "}",
    "files:\n  /a: {url: https://example.invalid, sha256: 'https://me:S@example.invalid'}",
    "files:\n  'https://me:S@example.invalid': {content: x}",
    "extends: 'https://me:S@example.invalid/base.yaml'",
    "edits:\n  /a: {lines: [password=S]}",
    'edits:\n  /a:\n    lines: ["S\\nS"]',
    "edits:\n  /a: {json: {password: S}}",
    "edits:\n  /a:\n    json:\n      password: S",
    "units:\n  a.service: {content: S}",
    "commands:\n  a: {check: x, undo: x, do: login S}",
    "localdns: {cluster_dns: 10.0.0.10, corefile: 'S'}\nswap: refused-so-that-no-host-is-asked",
]
INVENTORIES = [
    "hosts: [a]\ndata: {_sudo_password: S}",
    "hosts: [a]\ndata:\n  _sudo_password: S",
    'hosts: [a]\ndata:\n  ssh_password: "S"',
    "hosts:\n  a: {token: S, ssh_port: 22}",
    "hosts:\n  a:\n    token: S",
    "hosts:\n  'me:S@a': {}",
    'hosts: [a]\ndata: {ssh_key: "-----BEGIN\\nS"}',
]
# A template that anyone may read, given a secret as data.
EXPRESSIONS = [
    *("{}[P]", "host.data[P]", "[1].index(P)", "P % 1", "('{' ~ P ~ '}').format()", "P + 1"),
    *(
        "'a'.encode(P)",
        "('{:' ~ P ~ '}').format(1)",
        "[1] | map(P) | list",
        "[1] | select(P) | list",
    ),
    *("[{}] | map(attribute=P) | join", "[{}] | sort(attribute=P) | first | attr(P)", "range(P)"),
    *(
        "P | filesizeformat",
        "1.5 | round(1, P)",
        "'a'.upper(**{P: 1})",
        "{P: 1} | dictsort(by=P) | x",
    ),
    *("{P ~ ' ': 1} | xmlattr", "inventory.get_host(P)", "inventory.get_group(P)", "{}.pop(P)"),
    *("{P: none}", "('%(' ~ P ~ ')s') % {}", "P | urlize(extra_schemes=[P])", "P.nothing"),
]
PYTHON = [
    *("x = S", "x = 'S", "x = 'S' + 1", "x = int('S')", "x = {}['S']", "x = 'S'('S')", "x = 1S"),
    *("raise ValueError('S')", "x = f'{1:S}'", "x = 'a'.S", "x = f'{S!S}'", "x = dict(S=1, S=2)"),
    "import subprocess; subprocess.check_call(['false', 'S'])",
    "x = open('https://me:S@example.invalid')",
    "hosts = ['me:S@a']",
    "hosts = [('a', {'ssh_key': '-----BEGIN\\nS'})]",
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def secrets(seed, count):
    """First each sort of glue alone, before and inside the secret, and then mixtures."""
    chance = random.Random(seed)
    yield from (f"{start}{glue}{MARK}b" for glue in GLUE for start in ("", f"{MARK}a"))
    for _ in range(count):
        pieces = (
            chance.choice(GLUE) * chance.randint(0, 1) + f"{MARK}{chance.randint(1, 2)}"
            for _ in range(chance.randint(1, 4))
        )
        yield "".join(pieces) + chance.choice(GLUE) * chance.randint(0, 1)


def error_of(spec="name: n", inventory="hosts: [a]"):
    try:
        contents(spec, inventory)
    except HostundoError as error:
        return f"{error} {error.fix}"
    return ""


def assert_discreet(errors):
    leaks = {given: said for given, said in errors.items() if MARK.lower() in said.lower()}
    assert not leaks, list(leaks.items())[:5]
    assert any(errors.values())
    for said in filter(None, errors.values()):
        assert re.search(r"\.(yaml|j2|py)\b|content:\d", said), f"it has no place: {said}"


@pytest.mark.parametrize("spec", SPECS)
def test_a_secret_in_a_spec(spec):
    assert_discreet({each: error_of(spec.replace("S", each)) for each in secrets(spec, 100)})


@pytest.mark.parametrize("text", INVENTORIES)
def test_a_secret_in_an_inventory(text):
    spec = "files: {/a: {content: '{{ host.data.token }}.'}}"
    assert_discreet({each: error_of(spec, text.replace("S", each)) for each in secrets(text, 100)})


def test_a_secret_in_group_data():
    Path("group_data").mkdir()
    errors = {}
    for secret in secrets(1, 100):
        Path("group_data/all.yaml").write_text(f"{{_sudo_password: {secret}}}")
        errors[secret] = error_of()
    assert_discreet(errors)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("frame", ["S", "{{S}}", "{% S %}", "{{ 1 S }}", "{% include 'S' %}"])
def test_a_secret_in_a_private_template(frame):
    Path("t.j2").touch(0o600)
    errors = {}
    for secret in secrets(frame, 50):
        Path("t.j2").write_text(frame.replace("S", secret))
        errors[secret] = error_of("files: {/a: {source: t.j2}}")
    assert_discreet(errors)


def test_secret_data_that_an_expression_trips_over():
    errors = {}
    for text in [*(f"{{{{ {each} }}}}" for each in EXPRESSIONS), "{% include P %}"]:
        Path("t.j2").write_text(text.replace("P", "host.data.password"))
        errors[text] = error_of(
            "files: {/a: {source: t.j2}}", f"hosts: {{a: {{password: {MARK}}}}}"
        )
    assert all(errors.values())
    assert_discreet(errors)


@pytest.mark.parametrize(
    "spec",
    ["files: {/a: {content: x, mode: 'P'}}", "packages: ['P']", "edits: {/a: {lines: ['P']}}"],
)
def test_secret_data_in_the_wrong_place(spec):
    spec = spec.replace("P", "{{ host.data.password }}")
    assert_discreet({spec: error_of(spec, f'hosts: {{a: {{password: "{MARK} \\r"}}}}')})


def test_a_secret_of_digits():
    for said in (
        error_of("edits: {/a: {json: {pin: 0471100}}}"),
        error_of(inventory="hosts: {a: {pin: 0471100}}"),
    ):
        assert "pin: this is ambiguous" in said and "4711" not in said


def test_a_secret_in_a_python_inventory():
    """In a process of its own, because pyinfra's reader patches the standard library."""
    for number, line in enumerate(PYTHON):
        Path(f"i{number}.py").write_text(line.replace("S", MARK))
    code = f"""
from hostundo.inventories.reader import HostundoError, read_inventory
for name in [*(f"i{{number}}.py" for number in range({len(PYTHON)})), "me:{MARK},{MARK}@a"]:
    try:
        read_inventory(name)
    except HostundoError as error:
        print(error, error.fix)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len(PYTHON) + 1
    assert MARK not in done.stdout + done.stderr


def test_a_password_that_a_comma_cuts_short_is_not_used():
    said = error_of(inventory=f"hosts: [a]\ndata: {{_sudo_password: ab,{MARK}}}")
    assert "hosts.yaml:2: a comma ends an unquoted value" in said


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("files: {/a: {content: x, onwer: me}}", "/a > onwer: unknown key; did you mean owner?"),
        ("files:\n  /a:\n    content: x\n    colour: red", "/a > colour: unknown key; use"),
        ("files: {/a: {secret: true, content: x, mode: rw}}", "mode: 'rw' is not a mode"),
        ("sysctl: {a.b: 1, ip forward: 1}", "'ip forward' is not a sysctl key"),
        ("sysctl: {a.b: 1, c.d: }", "sysctl > c.d: it has no value"),
        ("sysctl: {a.b: '{{ host.name | uper }}'}", "No filter named 'uper'"),
        ("files: {/a: {template: true, content: '{{ typo }}'}}", "'typo' is undefined"),
        ("files: {/a: {secret: true, content: '{{ host.data.tokn }}'}}", "host.data has no tokn"),
        ("files: {/a: {content: '{{ host.name + 1 }}'}}", "can only concatenate str"),
    ],
)
def test_what_cannot_be_a_secret_is_still_named(spec, said):
    assert said in error_of(spec)


# Redirects to the address in the query, with the secret in each part of its answer.
SERVER = f"""
import http.server, urllib.parse
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302, "{MARK}")
        self.send_header("Location", urllib.parse.unquote(self.path.partition("?")[2]))
        self.end_headers()
    def do_CONNECT(self):
        self.send_error(407, "{MARK}")
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def test_no_command_shows_a_secret(bare, sandbox, cli, tmp_path):
    server = sandbox.popen(["python3", "-c", SERVER])
    here = f"127.0.0.1:{server.stdout.readline().strip()}"
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "no_proxy": ""}

    def plan(entry, **variables):
        done = cli(
            bare, "plan", f"files: {{/a: {entry}}}", "--json", status=1, env=cache | variables
        )
        assert MARK not in done.stdout + done.stderr
        return json.dumps(json.loads(done.stdout))

    def download(url, **variables):
        return plan(f"{{url: '{url}', sha256: {SUM}}}", **variables)

    try:
        assert "names no earlier anchor" in plan(f"{{content: *{MARK} }}")
        assert "status 302" in download(f"http://me:{MARK}@{here}/a;{MARK}?gopher://{MARK}/")
        assert "broke down" in download(f"http://{here}/a?http://me:{MARK}/")
        proxy = f"http://me:{MARK}@{here}"
        assert "status 407" in download(f"https://{here}/a?{MARK}", https_proxy=proxy)
        assert "proxy's setting" in download(f"http://{here}/a", http_proxy=f"{MARK}://{here}")
    finally:
        server.kill()
        server.communicate()

    for entry in (
        {"secret": True, "template": True, "content": f"{{{{{MARK}}}}}"},
        {"secret": True, "template": True, "content": f"{{% {MARK} %}}"},
        {"source": f"https://me:{MARK}@example.invalid"},
    ):
        deploy = f"from hostundo.operations import files\nfiles(paths={{'/a': {entry}}})\n"
        Path("deploy.py").write_text(deploy)
        Path("spec.yaml").write_text(json.dumps({"files": {"/a": entry}}))
        for words in (["deploy.py"], ["hostundo.deploy.prepare", "spec=spec.yaml"]):
            done = sandbox.run(["pyinfra", "-y", "-vvv", bare.name, *words], cwd=tmp_path)
            assert done.returncode == 1, done.stderr
            assert re.search("content:1: |use url", done.stderr), done.stderr
            assert MARK not in done.stdout + done.stderr
