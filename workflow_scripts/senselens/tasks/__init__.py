"""Tasks: where items come from. Nothing here imports torch."""
