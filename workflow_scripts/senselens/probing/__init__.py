"""Probing: whether attention holds the reasoning tree."""
