"""Swap: the areas in use, and the lines of fstab that name them."""
