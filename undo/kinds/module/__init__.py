"""Kernel modules: what the kernel has, and what relies on it."""
