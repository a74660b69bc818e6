"""Templates and archives past a limit are refused, and large ones within the limits work."""

import gzip
import random
import resource
import signal
import tarfile
from functools import partial
from pathlib import Path

import gevent
import pytest
from pyinfra.api import Inventory

from hostundo.deploy.spec.loading import load_spec
from hostundo.operations.base.section import expand
from hostundo.undo.model.errors import HostundoError
from tests.support import bombs
from tests.support.bombs import END, MIB, filled, header, member
from tests.support.offline import Offline, contents, rendered

TIME, MEMORY = "limit of 1 s of processor time", "limit of 192 MiB of memory"
TOKENS = "limit of 60,000 tokens"
LOOP = "{% for a in range(10**6) %}{% for b in range(10**6) %}{% endfor %}{% endfor %}"
TEMPLATES = {
    "range": ("{% for n in range(10**10) %}{% endfor %}", "range is over the limit of 10,000,000"),
    "idle loops": (LOOP, TIME),
    "repeat": ("{{ 'x' * 10**10 }}", MEMORY),
    "repeat a list": ("{{ ([0] * 10**9) | length }}", MEMORY),
    "power": ("{{ 10**(10**10) }}", TIME),
    "center": ("{{ 'x' | center(10**9) }}", MEMORY),
    "indent": ("{{ 'x\ny' | indent(10**9) }}", MEMORY),
    "percent": ("{{ '%1000000000s' % 'x' }}", MEMORY),
    "format": ("{{ '{:>1000000000}'.format('x') }}", MEMORY),
    "doubling": ("{% set s = 'x' %}" + "{% set s = s ~ s %}" * 40, MEMORY),
    "sum of lists": ("{{ ([[0] * 9] * 10**6) | sum(start=[]) | length }}", TIME),
    "macro": ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself without end"),
    "include": ("{% include 't.j2' %}", "calls itself without end"),
    "brackets": ("{{ " + "(" * 5000 + " }}", "nested too deeply"),
    "blocks": ("{% for a in [1] %}" * 30 + "{% endfor %}" * 30, "nested too deeply"),
    "500 MB": ("{% for n in range(500) %}{{ 'x' * 10**6 }}{% endfor %}", MEMORY),
    "70 MB": ("{{ 'x' * 70 * 10**6 }}", "output is over the limit of 64 MiB"),
    "tags": ("{{ 1 }}" * 100_000, TOKENS),
    "tags and a loop": ("{{ host.name }}" * 20_000 + LOOP, TOKENS),
    "fewer tags and a loop": ("{{ host.name }}" * 2000 + LOOP, TIME),
    "one long tag": ("{{ [" + "1," * 8_000_000 + "] }}", TOKENS),
    "one long number": ("{{ " + "1" * 16_000_000 + " }}", MEMORY),
    "comments": ("{##}" * 100_000, TOKENS),
    "raw": ("{% raw %}" * 20_000, "Missing end of raw"),
}
FILE, NAME, PAX = tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE
TOO_MUCH, HEADER = "limit of 2 GiB or 100,000 files", "limit of 128 KiB for a header"
ARCHIVES = {
    "long name": (partial(filled, "gz", ("n", 1500, NAME), byte=b"n"), HEADER),
    "pax header": (partial(filled, "gz", ("n", 1500, PAX), byte=b"n"), HEADER),
    "name": (lambda: member("n" * 5000, b"x") + END, "4,096 characters for a name"),
    "entries": (partial(bombs.many, "gz", 150_000), TOO_MUCH),
    "entries in xz": (partial(bombs.many, "xz", 150_000), TOO_MUCH),
    "sparse": (partial(bombs.sparse, 1 << 40, 1), TOO_MUCH),
    "sparse map": (partial(bombs.sparse, 1, 10**8), "limit of .* of (processor time|memory)"),
    **{
        f"one large in {form}": (partial(filled, form, ("big", 3000, FILE)), TOO_MUCH)
        for form in ("gz", "bz2", "xz")
    },
    **{
        f"many large in {form}": (partial(filled, form, *[("big", 50, FILE)] * 60), "200 times")
        for form in ("gz", "bz2", "xz")
    },
    **{
        f"ten of 1 GB in {form}": (partial(filled, form, *[("big", 1000, FILE)] * 10), "200 times")
        for form in ("gz", "bz2", "xz")
    },
    "dictionary": (bombs.xz_with_dictionary_of_1_5_gib, MEMORY),
    "zip entries": (partial(bombs.zip_listing, 150_000, 0), f"{TOO_MUCH}|{TIME}"),
    "zip sizes": (partial(bombs.zip_listing, 30, 100 * MIB), TOO_MUCH),
    "negative size": (lambda: member("a", b"x") + header("b", -512) + END, "not an archive"),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    yield
    assert resource.getrlimit(resource.RLIMIT_DATA) == usual
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def unpack(data, name="."):
    path = Path("archive").absolute()
    path.write_bytes(data)
    return contents(f"files: {{/x: {{source: {path}, member: {name}}}}}")


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_past_a_limit_is_refused(name):
    template, said = TEMPLATES[name]
    with pytest.raises(HostundoError, match=rf"t\.j2:\d: .*{said}"):
        rendered(template)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("{{ host.name * 10**10 }}", MEMORY),
        ("{{ [host.name * 10**6] * 500 }}", "output is over the limit of 64 MiB"),
        ("{{ host.name }}" + "{% raw %}" * 20_000, "Missing end of raw"),
    ],
    ids=["repeat", "list", "raw"],
)
def test_a_value_of_the_spec_past_a_limit_is_refused(value, said):
    with pytest.raises(HostundoError, match=f"spec.yaml:1: .*{said}"):
        contents(f"edits: {{/a: {{json: {{k: '{value}'}}}}}}")


def test_large_templates_within_the_limits_work():
    text = "a line of plain text\n" * 790_000
    assert rendered(text + "{{ host.name }}") == text + "a"
    assert rendered("{{ host.name }}\n" * 5000) == "a\n" * 5000
    assert len(rendered("{% for n in range(60) %}{{ 'x' * 2**20 }}{% endfor %}")) == 60 * MIB
    assert rendered("{% for n in range(100_000) %}{{ n }}\n{% endfor %}").endswith("\n99999\n")


@pytest.mark.parametrize("line", ["\n", "x\n", "plain text, and \N{ROCKET}\n"])
def test_a_template_of_16_mib_works_whatever_its_lines(line):
    text = line * ((16 * MIB - 20) // len(line.encode()))
    is_same = rendered(text + "{{ host.name }}") == text + "a"
    assert is_same


@pytest.mark.parametrize("fault", ["{{ nothing }}", "{{ ? }}", "{% nothing %}", "{# open"])
@pytest.mark.parametrize("odd", ["", "\x1c"])
def test_an_error_names_its_line_after_stripped_space(fault, odd):
    with pytest.raises(HostundoError, match=r"t\.j2:8: "):
        rendered(odd + "a\n\n{%- if 1 -%}\r\n\n{{ 'b\nc'\n}}{% endif %}{#\n#}" + fault)


def test_a_fleet_pays_for_a_runaway_template_once():
    tried = []
    Path("t.j2").write_text("{{ host.data.note(host.name) or '' }}\n" + LOOP)
    Path("spec.yaml").write_text("files: {/a: {source: t.j2}}")
    spec = load_spec("spec.yaml")
    for host in Inventory((["a", "b", "c"], {"note": lambda name: tried.append(name)})):
        with pytest.raises(HostundoError, match=f"t.j2:2: for a: .*{TIME}"):
            expand(spec.sections, Offline(host))
    assert tried == ["a"]


def test_other_hosts_are_not_limited_while_a_template_waits():
    def limit():
        return resource.getrlimit(resource.RLIMIT_DATA)[0]

    Path("t.j2").write_text("{{ host.data.elsewhere() }} {{ host.data.here() }}")
    Path("spec.yaml").write_text("files: {/a: {source: t.j2}}")
    data = {"elsewhere": lambda: gevent.spawn(limit).get(), "here": limit}
    [host] = Inventory((["a"], data))
    [change], payload = expand(load_spec("spec.yaml").sections, Offline(host))
    elsewhere, here = map(int, payload.source(change.wanted["content"]).split())
    assert elsewhere == limit() != here


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_past_a_limit_is_refused(name):
    make, said = ARCHIVES[name]
    with pytest.raises(HostundoError, match=f"spec.yaml:1: .*({said})"):
        unpack(make())
    assert sum(file.stat().st_size for file in Path().glob("cache/*/*/*")) < 64 * MIB


@pytest.mark.parametrize(
    "make",
    [
        lambda: bombs.many("gz", 99_000)[: -len(gzip.compress(END))] + filled("gz"),
        partial(filled, "gz", ("image", 500, FILE)),
        partial(filled, "bz2", ("one", 60, FILE), ("two", 60, FILE)),
    ],
    ids=["99,000 entries", "an empty image", "two empty images"],
)
def test_large_archives_within_the_limits_work(make):
    assert unpack(make(), "a") == {"/x": "x"}


@pytest.mark.parametrize("form", ["gz", "bz2", "xz"])
def test_an_empty_image_may_be_followed_by_real_data(form):
    pack, data = bombs.PACKERS[form], random.Random(0).randbytes(MIB)
    image = filled(form, ("image", 150, FILE))[: -len(pack(member("a", b"x") + END))]
    assert unpack(image + pack(member("program", data)) + filled(form), "a") == {"/x": "x"}


def test_hard_links_to_files_outside_the_member():
    files = b"".join(member(f"lib/{n}", b"%d" % n) for n in range(3))
    links = b"".join(header(f"bin/{n}", 0, tarfile.LNKTYPE, f"lib/{n}") for n in (2, 0, 1))
    found = unpack(gzip.compress(files + links + member("bin/1", b"later") + END), "bin")
    assert found == {"/x/0": "0", "/x/1": "later", "/x/2": "2"}
