"""The command that hosts and controllers share, and reports for people."""
