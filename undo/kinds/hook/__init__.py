"""Users' own programs, run before and after hostundo's work."""
