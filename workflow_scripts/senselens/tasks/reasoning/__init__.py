"""Tasks whose items have a known reasoning tree, which the probes need."""
