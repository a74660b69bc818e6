"""Failures that hostundo expects, and reports without a traceback."""


class HostundoError(Exception):
    """A sentence that says what went wrong, a stable reason code, and how to fix it."""

    def __init__(self, message: str, *, code: str = "failed", fix: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.fix = fix


EXPECTED = (HostundoError, OSError)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        name = error.filename
        return f"{error.strerror}: {name}" if isinstance(name, str) else error.strerror
    return str(error) if isinstance(error, EXPECTED) else f"{type(error).__name__}: {error}"
