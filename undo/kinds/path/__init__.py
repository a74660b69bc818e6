"""Whole files, folders and symbolic links."""
