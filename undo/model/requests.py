"""What a host is asked to do, and the marks that frame it on the way there and back."""

from typing import Any

Request = dict[str, Any]

REVERSIBLE = ("apply", "record")  # the actions that a rollback takes back
REPORT_MARK = "hostundo-report "
ANSWERED_MARK = "hostundo-answered"
END_MARK = "end"
