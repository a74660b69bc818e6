"""Edits change our part of a text, and no other byte."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostundo.deploy.testing.direct import Direct
from hostundo.undo.kinds.edit import json_text
from hostundo.undo.kinds.edit.parts import JsonValue, Line, json_selector, line_selector, split_id
from hostundo.undo.model.errors import HostundoError

seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)
keys = st.text('ab/~#"\\é\n{', max_size=3)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def json_files(draw):
    text = json.dumps(
        draw(st.dictionaries(keys, values, min_size=1, max_size=4)),
        indent=draw(st.sampled_from([None, 0, 2, "\t"])),
        separators=draw(st.sampled_from([(",", ":"), (", ", ": "), (" ,", " : ")])),
        ensure_ascii=draw(st.booleans()),
    )
    ending = draw(st.sampled_from(["", "\n", " \n\n"]))
    return (text + ending).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@seeded
@given(json_files(), keys, values)
def test_setting_a_key_changes_only_it_and_can_be_taken_back(text, key, value):
    part = split_id(f"/a#b#json:{json_selector([key])}")[1]
    edited = part.put(text, json_text.canonical(value))
    assert json.loads(edited) == {**json.loads(text), key: value}
    assert part.put(edited, part.get(text)) == text


@seeded
@given(json_files(), st.data())
def test_any_key_can_be_removed(text, data):
    expected = json.loads(text)
    key = data.draw(st.sampled_from(sorted(expected)))
    del expected[key]
    assert json.loads(json_text.put(text, [key], None)) == expected


@seeded
@given(st.lists(keys, min_size=1, max_size=4), st.sampled_from(["", "{}", "{ }\n", " \n"]))
def test_missing_objects_are_made(path, text):
    document = json.loads(JsonValue(json_selector(path)).put(text, "1"))
    for key in path:
        document = document[key]
    assert document == 1


@seeded
@given(st.lists(st.text("a #\té\x0c\udcff"), max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_a_line_is_added_once_and_taken_back(lines, newline):
    text, part = "".join(line + newline for line in lines), Line(line_selector("ours"))
    edited = part.put(text, "ours")
    assert edited == text + "ours" + (newline if lines else "\n")
    assert part.put(edited, "ours") == edited
    assert part.put(edited, None) == text


@seeded
@given(st.lists(st.sampled_from("abcd")), st.dictionaries(st.sampled_from("abcdef"), st.booleans()))
def test_many_lines_are_put_at_once(lines, wanted):
    expected = [*lines, *(line for line in wanted if wanted[line] and line not in lines)]
    for line in (line for line in wanted if not wanted[line] and line in lines):
        expected.remove(line)
    values = {Line(line_selector(line)): line if wanted[line] else None for line in wanted}
    edited = Line.put_all("".join(f"{line}\n" for line in lines), values)
    assert edited == "".join(f"{line}\n" for line in expected)


def test_a_new_key_follows_the_style_of_its_file():
    assert json_text.put('{\r\n\t"a": 1\r\n}', ["b", "c"], "2") == (
        '{\r\n\t"a": 1,\r\n\t"b": {\r\n\t\t"c": 2\r\n\t}\r\n}'
    )
    assert json_text.put('{"a":1}', ["b"], "2") == '{"a":1,"b":2}'


@pytest.mark.parametrize(
    ("text", "told"), [('{"a": 1,\n"a": 2}', "lines 1 and 2"), ('{\n"a": []}', "a on line 2")]
)
def test_an_ambiguous_key_names_its_line(text, told):
    with pytest.raises(HostundoError, match=told):
        json_text.get(text, ["a", "b"])


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{"a": 1,\n}', "comma"),
        ('{\n// why\n"a": 1}', "line 2, column 1: JSON has no comments"),
        ('{"a":\xa01}', "no-break space"),
        ("\xa0", "no-break space"),
        ("{\u201ca\u201d: 1}", "straight double quotes"),
        ("{}".encode("utf-16-le").decode(), "UTF-16"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        ("[]", "not an object"),
    ],
    ids=range(8),
)
def test_json_that_cannot_be_edited_names_its_cause(text, told):
    with pytest.raises(HostundoError, match=told):
        JsonValue("/a").check(text)


def test_shared_files_as_people_save_them(bare):
    mark = b"\xef\xbb\xbf"
    files = {
        "/etc/mark.json": (mark + b'{\r\n\t"a": "caf\xc3\xa9"\r\n}', b',\r\n\t"k": 1'),
        "/etc/latin.json": (b'{"a": "caf\xe9"}', b', "k": 1'),
        "/etc/mark.txt": (mark + b"had\r\ncaf\xe9\t1\r\n", b"new\r\n"),
    }
    for path, (data, _) in files.items():
        bare.write(path, data)
    bare.write("/etc/wide.txt", "had\n".encode("utf-16"))
    engine = Direct(bare)
    assert "UTF-16" in str(engine.blockers("edits: {/etc/wide.txt: {lines: [x]}}")["not-text"])

    def read(path):
        return bytes.fromhex(bare.run(f"od -An -v -tx1 {path}").stdout)

    engine.apply("""
        edits:
          /etc/mark.json: {json: {k: 1}}
          /etc/latin.json: {json: {k: 1}}
          /etc/mark.txt: {lines: [had, new]}
    """)
    for path, (data, added) in files.items():
        assert read(path) != data == read(path).replace(added, b"")
    engine.ask("reset", strict=True)
    assert [read(path) for path in files] == [data for data, _ in files.values()]


def test_a_link_in_the_place_of_a_shared_file_stays_and_blocks_no_undo(bare):
    bare.run("""
        cd /etc; echo first | tee moved masked guests > folder
        echo '{"k": 0}' | tee moved.json > other.json; echo '{"k": 2}' > /srv/theirs.json
    """)
    moved = "edits:\n  /etc/moved: {lines: [ours]}\n  /etc/moved.json: {json: {k: 1}}\n"
    spec = moved + "  /etc/other.json: {json: {k: 1}}\n"
    spec += "".join(
        f"  /etc/{name}: {{lines: [ours]}}\n" for name in ("masked", "guests", "folder")
    )
    engine = Direct(bare)
    engine.apply(spec)
    bare.run("""
        cd /etc; mv moved moved.json guests /srv; ln -s /srv/moved /srv/moved.json /srv/guests .
        echo later >> moved; chown -h guest guests
        ln -sf /srv/theirs.json other.json; ln -sf /dev/null masked; rm folder; mkdir folder
    """)
    blockers = engine.apply(spec, "blocked")["blockers"]
    assert [found["message"] for found in blockers] == [
        "/etc/masked is a link, not a file",
        "/etc/guests is a link, not a file",
        "/etc/folder is a directory, not a file",
    ]
    assert len(engine.apply(moved)["notes"]) == 4
    assert bare.read("/etc/moved") == "first\nours\nlater\n"
    bare.run("! strace -f -e inject=renameat,renameat2:signal=KILL hostundo reset --yes")
    engine.ask("reset")
    assert bare.run("cd /etc; cat moved moved.json other.json guests").stdout == (
        'first\nlater\n{"k": 0}\n{"k": 2}\nfirst\nours\n'
    )
    bare.run("cd /etc; readlink moved moved.json other.json guests masked && test -d folder")
