"""Small reasoning items for the tests of attention."""

import numpy as np

from senselens.items import Item, Statement


def reasoning(row, *numbers):
    ranks = np.argsort(np.argsort(numbers)).tolist()
    statements = tuple(
        Statement(f"It is {number}.", rank if rank < 2 else None, rank)
        for number, rank in zip(numbers, ranks, strict=True)
    )
    fields = {"question": "Is it é?"}
    return Item(row, "{statements}\nQ: {question}\nA:", fields, ("no", "yes"), 1, statements=statements)
