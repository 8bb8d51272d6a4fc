"""Robustness: whether answers survive the changes in a pairs file."""
