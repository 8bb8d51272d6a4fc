"""Models: their names, where their weights lie, and how they load."""
