"""The pytest plugin, and the contract suite for kinds."""
