"""The keys that say where a content comes from."""

from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, model_validator

from hostundo.operations.base.values import LocalPath, Model, NonEmptyLine, matching, optional
from hostundo.operations.sources.download import checked_url, download, shown
from hostundo.operations.sources.items import Item, local_items

Sha256 = Annotated[
    str,
    BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text),
    matching(r"[0-9a-f]{64}", "a SHA-256: 64 hexadecimal digits, as sha256sum prints them"),
]


class Origin(Model):
    source: LocalPath | None = optional(
        "A file or tree on this machine, relative to the spec file."
    )
    url: Annotated[str, AfterValidator(checked_url)] | None = optional(
        "Downloaded once, on this machine. Needs sha256.", repr=False
    )
    sha256: Sha256 | None = optional("The checksum of what url gives.")
    member: NonEmptyLine | None = optional(
        "The file or folder to take, if that is a tar or zip archive."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> "Origin":
        if self.url and not self.sha256:
            raise ValueError("url needs sha256, so that the download can be verified")
        if self.sha256 and not self.url:
            raise ValueError("sha256 has no meaning without url; remove it")
        if self.member and not (self.url or (self.source and self.source.is_file())):
            raise ValueError("member needs an archive, as url or source")
        return self

    @cached_property
    def items(self) -> list[Item]:
        """Listed once, however many hosts it goes to."""
        if self.source:
            what, whole = str(self.source), local_items(self.source)
        else:
            assert self.url and self.sha256
            what, whole = shown(self.url), [Item("", download(self.url, self.sha256))]
        if not self.member:
            return whole
        from hostundo.operations.sources.archive import member_items

        assert whole[0].file
        inside = member_items(whole[0].file, self.member, what)
        return [item._replace(private=item.private or whole[0].private) for item in inside]
