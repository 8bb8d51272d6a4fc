"""Attention: full maps, pooled features, and what kind of head each head is."""
