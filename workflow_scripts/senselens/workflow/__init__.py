"""The plan of a study: its config, the jobs that make each result, and what makes them stale."""
