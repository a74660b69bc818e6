"""The full `hostundo` command."""
