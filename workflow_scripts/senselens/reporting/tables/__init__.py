"""The tables under results/tables, each stage's made from its per-task and per-model files."""
