"""A saved plan that has been through an editor, or is no plan. No host is contacted."""

import os
from argparse import Namespace

import pytest

from hostundo.deploy.spec import saved_plan
from hostundo.undo.model.errors import HostundoError


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "plan.json"
    login = {"user": None, "key": None, "port": None, "sudo": False, "ask_sudo_password": False}
    given = Namespace(out=str(path), spec="nöde.yaml", inventory=None, limit=None, **login)
    saved_plan.save(given, "node", {})
    return path


def load(file):
    return saved_plan.load(Namespace(plan=str(file), spec=None, local=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_same_plan_saved_another_way(file, encoding):
    clean = load(file)
    text = file.read_text().replace("\\u00f6", "ö").replace(" ", "\t")
    file.write_text(text, encoding, newline="\r\n")
    assert load(file) == clean


def test_what_is_no_plan_or_too_large_is_refused(file):
    for text, told in (
        ("\nname: node", "plan.json:2: this is not JSON"),
        ('{"hostundo_plan": 2}', "not a plan that this version"),
        ("[" * 100_000, "not a plan that this version"),
    ):
        file.write_text(text)
        with pytest.raises(HostundoError, match=told):
            load(file)
    os.truncate(file, 2 << 30)
    with pytest.raises(HostundoError, match="over 1 GiB"):
        load(file)
