"""Installs packages, by apt, dnf or tdnf."""
