"""hostundo's own presence on a host: loading, installing, the guard and the boot unit."""
