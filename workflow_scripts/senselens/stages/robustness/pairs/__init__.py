"""Pairs of an item and a changed copy of it, for tests of robustness."""
