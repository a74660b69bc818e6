from pathlib import Path

from hostundo.deploy.testing.contract import Case, keep_contract


def test_xattr(sandbox_container):
    case = Case(
        kind="xattr",
        name="new-attribute",
        spec=Path(__file__).with_name("spec.yaml").read_text(),
        holds='[ "$(getfattr --only-values -n user.team /etc/passwd)" = ops ]',
        drift="setfattr -n user.team -v dev /etc/passwd",
    )
    keep_contract(case, sandbox_container)
