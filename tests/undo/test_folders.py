"""Resolving links, and removing empty folders."""

import os

from hostundo.undo.system.folders import resolve
from tests.support.probe import Probe


def test_links_resolve_as_realpath_has_them_and_a_loop_ends(tmp_path):
    def target_of(path):
        return os.readlink(path) if os.path.islink(path) else None

    top = tmp_path.resolve()
    (top / "a/b").mkdir(parents=True)
    for name, target in {"in": "a/b", "whole": f"{top}/in/", "a/up": "..", "loop": "loop"}.items():
        (top / name).symlink_to(target)
    for path in ("in/..", "whole/x/y", "a/up/a/up/in", "a//./b/", "loop/x"):
        assert resolve(f"{top}/{path}", target_of) == os.path.realpath(f"{top}/{path}")


def test_an_empty_folder_goes_through_no_link_and_only_a_real_error_is_raised(bare):
    bare.run("""
        cd /srv; mkdir -p empty full/kept real/kept ro; ln -s real alias; ln -s real/kept link
        mount -t tmpfs tmpfs ro; mkdir -p ro/empty ro/full/kept; mount -o remount,ro ro
    """)
    said = Probe(bare).python(
        "from hostundo.undo.system.disk import remove_if_empty\n"
        "for name in 'empty full alias/kept link no/such ro ro/none ro/full ro/empty'.split():\n"
        "    try: remove_if_empty('/srv/' + name)\n"
        "    except OSError as error: print(error.filename, error.strerror)\n"
    )
    assert said == "/srv/ro/empty Read-only file system\n"
    bare.run("cd /srv && test ! -e empty && test -d full/kept && test -d link")
