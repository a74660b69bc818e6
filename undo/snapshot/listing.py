"""Folds a long listing into its length and hash."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from hostundo.undo.system.programs import encode

LINE_LIMIT = 2000


def digest(lines: list[str]) -> dict[str, Any]:
    return {"count": len(lines), "sha256": sha256(encode("\n".join(lines))).hexdigest()}


def listed(lines: list[str]) -> dict[str, Any]:
    return {"lines": lines} if len(lines) <= LINE_LIMIT else digest(lines)
