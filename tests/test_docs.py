"""The manual is current: its reference, its specs and its links."""

import re
import runpy
from pathlib import Path

import pytest
import yaml

from hostundo.deploy.spec.loading import load_spec
from hostundo.operations.base.section import SECTIONS

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
SPECS = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in sorted(PAGES)
    for number, text in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text()))
    if yaml.safe_load(text).keys() & {*SECTIONS, "extends"}
]


def test_the_spec_reference_is_current():
    generated = runpy.run_path(str(ROOT / "docs/write_spec_reference.py"))["reference"]()
    assert (ROOT / "docs/spec.md").read_text() == generated, "run: make docs"


def test_the_engines_copy_of_the_profiles_lists_is_current():
    generated = runpy.run_path(str(ROOT / "docs/write_products.py"))["products"]()
    assert (ROOT / "undo/node/products.txt").read_text() == generated, "run: make docs"


@pytest.mark.parametrize("text", SPECS)
def test_every_spec_in_the_manual_is_valid(text, tmp_path):
    folder = tmp_path / "site"
    named = re.findall(r"(?:source|template|corefile): ([\w.][\w./-]*)|([\w./]+\.yaml)[],]", text)
    for name in {"spec.yaml", *map("".join, named)} - {"true", "false"}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).mkdir() if name.endswith("/") else (folder / name).write_text(
            "version: 1\n"
        )
    (folder / "spec.yaml").write_text(text)
    assert load_spec(str(folder / "spec.yaml")).sections


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
                anchors = {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings}
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
