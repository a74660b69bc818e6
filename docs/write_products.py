"""Prints undo/node/products.txt, the engine's copy of the built-in profiles' `makes`."""

from itertools import product

import yaml

from hostundo.deploy.spec.built_in import PROFILES
from hostundo.undo.node.products import GROUPS

HEADING = """\
# Written by `make docs` from the profiles: a path, a group, and its patterns.
# A claim that hostundo 0.1.0 logged has no lists of its own, and goes by these."""


def products() -> str:
    lists: dict[tuple[str, str], set[str]] = {}
    for profile in PROFILES.glob("*.yaml"):
        makes = yaml.safe_load(profile.read_text()).get("node", {}).get("makes", {})
        for path, group in product(makes, GROUPS):
            lists.setdefault((path, group), set()).update(makes[path].get(group, ()))
    lines = (" ".join([*key, *sorted(lists[key])]) for key in sorted(lists))
    return "\n".join([HEADING, *lines, ""])


if __name__ == "__main__":
    print(products(), end="")
