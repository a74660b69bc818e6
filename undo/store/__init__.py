"""What hostundo keeps on a host: the log, saved contents, the lock and rescued files."""
