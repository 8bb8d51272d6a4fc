"""Scoring: from items to one log-probability per choice."""
