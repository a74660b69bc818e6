"""This side runs on the controller, and turns the `xattrs` section into changes."""

from typing import Annotated

from pydantic import Field

from hostundo.operations.plugin import Change, Expansion, register_kind, section
from hostundo_xattrs.kind import Xattr

Path = Annotated[str, Field(pattern=r"^/")]
Name = Annotated[str, Field(pattern=r"^user\.\S+$")]

register_kind("xattr", Xattr)


@section("xattrs", dict[Path, dict[Name, str]])
def expand(files: dict[str, dict[str, str]], expansion: Expansion) -> list[Change]:
    """Extended attributes, by file."""
    wanted = ((path, name, files[path][name]) for path in files for name in files[path])
    return [Change("xattr", f"{path} {name}", {"value": value}) for path, name, value in wanted]
