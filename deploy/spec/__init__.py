"""Specs and saved plans, as files on the controller."""
