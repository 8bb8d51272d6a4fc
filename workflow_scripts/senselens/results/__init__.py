"""The typed model of results: what was evaluated, how it was asked, and the outcome of each item."""
