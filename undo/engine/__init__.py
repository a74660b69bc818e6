"""Planning and running. The engine knows no kind by name."""
