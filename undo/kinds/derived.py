"""Files that kinds derive, so that what is wanted holds after a reboot."""

from hostundo.undo.model import Change, Context


def derived_file(context: Context, path: str, text: str, mode: int = 0o644) -> Change:
    content = text.encode()
    wanted = {"type": "file", "content": context.contents.hold(content), "size": len(content)}
    return Change("path", path, {**wanted, "mode": f"{mode:04o}"})
