"""The `files` section."""

import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, WithJsonSchema, model_validator

from hostundo.operations.base.native import OWNER, Commands, add, host_operation
from hostundo.operations.base.section import Expansion, section
from hostundo.operations.base.templates import Template
from hostundo.operations.base.values import AbsolutePath, Mode, NonEmptyLine, optional
from hostundo.operations.sources.items import Item, refusal
from hostundo.operations.sources.origin import Origin
from hostundo.undo.model import EXPECTED, Change, State, explain

_FORMS = ("content", "source", "url", "link", "directory", "absent")
_NOT_ALLOWED_WITH = {
    "link": ("mode", "secret", "template"),
    "directory": ("secret", "template"),
    "absent": ("mode", "owner", "group", "secret", "template"),
}


def _account(value: object) -> str | int:
    if isinstance(value, str) and value.isascii() and value.isdigit():
        value = int(value)
    if type(value) is int and 0 <= value < 2**32 - 1:
        return value
    if isinstance(value, str) and value and value.isprintable():
        return str(value)
    raise ValueError("expected a name or a number")


Account = Annotated[
    str | int, PlainValidator(_account), WithJsonSchema({"type": ["string", "integer"]})
]


class File(Origin):
    content: str | None = optional("The file's text.")
    link: NonEmptyLine | None = optional("Makes it a symbolic link to this.")
    directory: Literal[True] | None = optional("Makes it a folder.")
    absent: Literal[True] | None = optional("Removes it, saving it for undo.")
    mode: Mode | None = optional("Octal. Left out: as it is, else 0644 or 0755.")
    owner: Account | None = optional("Left out: as it is, else root.")
    group: Account | None = optional("Left out: as it is, else root.")
    secret: bool | None = optional(
        "Never show its content, and default to mode 0600. "
        "Left out: true for a source that others cannot read."
    )
    template: bool | None = optional(
        "Render it with Jinja2 for each host. Left out: true for a source named *.j2."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> "File":
        given = [sort for sort in _FORMS if getattr(self, sort) is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of {', '.join(_FORMS)}")
        for name in _NOT_ALLOWED_WITH.get(given[0], ()):
            if getattr(self, name) not in (None, False):
                raise ValueError(f"{name} has no meaning with {given[0]}; remove it")
        try:  # all that needs no download fails here, before any host is contacted
            _ = (self.source and self.parts, self.template and self.inline_template)
        except EXPECTED as error:
            fix = getattr(error, "fix", "")
            raise ValueError(explain(error) + (f"; {fix}" if fix else "")) from None
        return self

    @cached_property
    def inline_template(self) -> Template:
        private = self.secret is not None
        return Template(self.content or "", "content", private=private, secret=self._may_be_secret)

    @property
    def _may_be_secret(self) -> bool:
        return bool(self.secret or (self.mode and not int(self.mode, 8) & stat.S_IROTH))

    @cached_property
    def parts(self) -> list[tuple[Item, Template | None]]:
        """The source's items with their templates, named as they will be on the host."""
        parts: dict[str, tuple[Item, Template | None]] = {}
        for item in self.items:
            template = None
            if item.file:
                marked = (item.name or item.file.name).endswith(".j2")
                marked = marked and not (self.url or self.member)  # those are others' templates
                if self.template or (marked and self.template is None):
                    private = item.private or self.secret is not None
                    secret = item.private or self._may_be_secret
                    template = Template.read(item.file, private=private, secret=secret)
                    if marked and not f"/{item.name}".endswith("/.j2"):
                        item = item._replace(name=item.name.removesuffix(".j2"))
            if item.name in parts:
                raise refusal(f"the tree has both {item.name} and {item.name}.j2", "remove one")
            parts[item.name] = item, template
        return list(parts.values())


def file_changes(path: str, file: File, expansion: Expansion) -> Iterator[Change]:
    given = {"mode": file.mode, "owner": file.owner, "group": file.group}
    wanted: State = {name: value for name, value in given.items() if value is not None}
    if file.source or file.url:
        yield from _source_changes(path, file, wanted, expansion)
    elif file.content is not None:
        text = file.inline_template.render(expansion.variables) if file.template else file.content
        yield expansion.file(path, text, **wanted, **({"secret": True} if file.secret else {}))
    elif file.link:
        yield Change("path", path, {"type": "link", "link": file.link, **wanted})
    else:
        yield Change("path", path, {"type": "absent" if file.absent else "directory", **wanted})


def _source_changes(path: str, file: File, wanted: State, expansion: Expansion) -> Iterator[Change]:
    owners = {name: value for name, value in wanted.items() if name != "mode"}
    filled = {item.name.rpartition("/")[0] for item, _ in file.parts if item.name}
    for item, template in file.parts:
        place = f"{path}/{item.name}" if item.name else path
        if item.file:
            content = template.render(expansion.variables) if template else item.file
            yield expansion.file(place, content, **owners, **_permissions(file, item))
        elif item.link:
            yield Change("path", place, {"type": "link", "link": item.link, **owners})
        elif owners or item.name not in filled:  # the rest are made with what is in them
            # With the slash, a link in its place, such as /lib, is followed and not replaced.
            yield Change("path", f"{place}/", {"type": "directory", **owners})


def _permissions(file: File, item: Item) -> State:
    """A tree's `mode` is for its plain files; executables add x wherever it gives r."""
    secret = item.private if file.secret is None else file.secret
    access: State = {"secret": True} if secret else {}
    if item.executable and (item.name or not file.mode):
        mode = int(file.mode or ("0600" if secret else "0644"), 8)
        access["mode"] = f"{mode | (mode & 0o444) >> 2:04o}"
    elif file.mode:
        access["mode"] = file.mode
    return access


@section("files", dict[AbsolutePath, File], whole_entries=True)
def expand(entries: Mapping[str, File], expansion: Expansion) -> Iterator[Change]:
    """Whole files, trees, folders and links, by absolute path. Missing folders are made."""
    for path, file in entries.items():
        yield from file_changes(path, file, expansion)


@host_operation
def files(paths: Mapping[str, Mapping[str, Any]], owner: str = OWNER) -> Commands:
    """Manage whole paths: `files(paths={"/etc/a.conf": {"content": "a=1\\n"}})`."""
    yield from add({"files": paths}, owner)
