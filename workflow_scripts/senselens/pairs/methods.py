"""The ways to change an item. A new one is a module beside this with a function `change`, and a line here."""

# The tools that each method needs.
METHODS: dict[str, tuple[str, ...]] = {
    "addition": ("judge", "proposer"),
    "subtraction": ("judge", "proposer"),
    "swap": ("judge", "proposer"),
    "replace": ("judge", "proposer"),
    "twins": (),
}

JUDGE = "cross-encoder/nli-deberta-v3-small"
PROPOSER = "FacebookAI/roberta-base"
