"""The way from a controller to a host's engine."""
