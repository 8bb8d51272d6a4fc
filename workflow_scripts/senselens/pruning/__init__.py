"""Pruning: accuracy as heads are switched off in some order."""
