"""Engines turn tokens into log-probabilities, by a prefix tree, a copied cache, padding or a server."""
