"""The orders in which heads can be switched off. A new one is named here, and ranked in orders.py."""

from typing import Literal

Order = Literal[
    "random",
    "position-entropy",
    "size-entropy",
    "least-important",
    "most-important",
    "previous-token",
    "first-token",
    "diagonal",
    "duplicate-token",
    "induction",
]
