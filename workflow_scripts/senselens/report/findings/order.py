"""The order in which a reader needs to hear the findings on a study's verdicts."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from senselens.report.section import Finding


class Order(IntEnum):
    MISSING_FIGURES = auto()
    RANKING = auto()
    NOT_ASKED_ALIKE = auto()
    LOSS = auto()  # a break, or an entry that is worse than the reference
    WORSE_TREND = auto()
    BETTER_SEEDS = auto()
    OTHER_SEEDS = auto()
    BROKEN_SEEDS = auto()
    BETTER_RUN = auto()
    OTHER_RUN = auto()
    TREND = auto()
    BETTER_WEIGHTS = auto()
    OTHER_WEIGHTS = auto()
    SHORT_RUN = auto()
    FEW_ITEMS = auto()
    NOISY_TASKS = auto()


class Ranked(NamedTuple):
    order: Order
    place: float  # among those of the same order, the lowest goes first. A loss has its negative size.
    finding: Finding


def in_order(findings: Iterable[Ranked]) -> list[Finding]:
    return [ranked.finding for ranked in sorted(findings, key=lambda ranked: ranked[:2])]
