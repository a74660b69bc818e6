"""Container Device Interface specs on a host."""
