"""The rules of the architecture that import-linter cannot state."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from hostundo import undo
from hostundo.undo.actions.dispatch import open_host

pytestmark = pytest.mark.unit
UNDO = Path(undo.__file__).parent


def files_matching(pattern, *folders):
    paths = (path for folder in folders for path in (UNDO / folder).rglob("*.py"))
    return [str(path.relative_to(UNDO)) for path in paths if re.search(pattern, path.read_text())]


def test_the_engine_names_no_kind():
    kinds = "|".join(open_host().registry.references)
    naming = rf'(?:\.kind (?:==|!=|in) \(?|\.(?:kind|reader|steps_of)\()"(?:{kinds})"'
    assert files_matching(naming, "kinds")
    assert files_matching(naming, "model", "system", "store", "engine") == []


def test_only_a_run_writes_the_log():
    assert files_matching(r"\blog\.append\(", ".") == ["engine/run_log.py"]


def test_no_module_of_the_engine_is_in_an_import_cycle():
    graph = grimp.build_graph("hostundo", cache_dir=None)
    modules = graph.find_descendants("hostundo.undo")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert modules <= set(TopologicalSorter(imports).static_order())
