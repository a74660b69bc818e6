"""Container Device Interface specs as they lie on a host."""
