"""Engines take tokens and give log-probabilities: a prefix tree, a copied cache, padded batches, or a server."""
