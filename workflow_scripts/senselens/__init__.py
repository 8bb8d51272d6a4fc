"""senselens."""
