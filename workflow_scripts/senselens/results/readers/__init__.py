"""Readers of results that were made outside the workflow. Planning imports them, so they are light."""
