"""What the Snakefile needs to plan a study: its config, its targets and what makes them stale."""
