"""Commands on many hosts at once."""
