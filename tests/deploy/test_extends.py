import pytest

from hostundo.deploy.spec.loading import load_spec
from hostundo.undo.model.errors import HostundoError


@pytest.fixture
def load(tmp_path):
    """Writes the files, and loads the last."""

    def load(**texts):
        for name, text in texts.items():
            path = tmp_path / f"{name.replace('_', '/')}.yaml"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return load_spec(str(path))

    return load


def test_later_wins_null_drops_and_lists_add_up(load):
    spec = load(
        base="""
            name: base
            sysctl: {a.x: 1, a.y: 1, a.z: 1}
            apt: {no_unattended_upgrade: [one, two], needrestart: list}
            files: {/a: {content: a, mode: "0600"}}
            edits: {/d.json: {json: {dns: [a], keep: 1}}}
            units: {a.service: {masked: true}}
        """,
        middle="extends: base.yaml\nsysctl: {a.x: 2, a.y: 2}",
        other="extends: [base.yaml]",  # base is not read again, over middle
        top="""
            extends: [middle.yaml, other.yaml]
            sysctl: {a.x: 3, a.z: null}
            apt: {no_unattended_upgrade: [two, three]}
            files: {/a: {link: b}}
            edits: {/d.json: {json: {dns: [b]}}}
            units: null
        """,
    )
    sections = spec.sections
    assert spec.name == "default" and "units" not in sections
    assert sections["sysctl"] == {"a.x": "3", "a.y": "2"}
    assert sections["apt"].no_unattended_upgrade == ["one", "two", "three"]
    assert sections["apt"].needrestart == "list"
    assert sections["files"]["/a"].model_dump(exclude_defaults=True) == {"link": "b"}
    assert sections["edits"]["/d.json"].json_ == {"dns": ["b"], "keep": 1}


def test_a_source_is_relative_to_the_file_that_names_it(load, tmp_path):
    spec = load(
        lib_data="x", lib_base="files: {/a: {source: data.yaml}}", top="extends: [lib/base.yaml]"
    )
    assert spec.sections["files"]["/a"].source == tmp_path / "lib/data.yaml"


def test_each_problem_is_blamed_on_its_own_file_and_line(load):
    with pytest.raises(HostundoError) as raised:
        load(
            base="sysctl:\n  a.b: true\n  a.cured: true\napt:\n  no_unattended_upgrade:\n  - B!\n",
            top="extends: [base.yaml, nowhere]\nsysctl: {a.cured: 1}\n"
            "apt:\n  no_unattended_upgrade:\n  - fine\n  - T!\nsysclt: {}\n",
        )
    places = [line.split(": ")[0].rpartition("/")[2] for line in str(raised.value).splitlines()]
    assert places[1:] == ["base.yaml:2", "base.yaml:6", "top.yaml:1", "top.yaml:6", "top.yaml:7"]


def test_a_cycle_is_named(load):
    with pytest.raises(HostundoError, match=r"b\.yaml:2: extends\[0\]: a\.yaml extends itself"):
        load(b="version: 1\nextends: [a.yaml]", a="extends: [b.yaml]")
