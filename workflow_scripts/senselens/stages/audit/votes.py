"""The flags that come from the models' answers: items that need no question, and suspect answers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from senselens.errors import shortened
from senselens.items import Item
from senselens.report.wording import counted
from senselens.scoring.evaluation import GradedScores
from senselens.scoring.graders import grade
from senselens.statistics.compare import compare
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.outcomes import Outcomes

from .copies import options_differ_by_item

SURE, LEANING = 0.9, 0.6  # confidences
MOST_SUSPECTS, SHORTEST_LIST = (
    0.05,
    10,
)  # the reading list's share of the items, and its length in a small task


def beats_chance(outcomes: Outcomes, chance: Outcomes) -> bool:
    comparison = compare(outcomes, chance)
    return comparison.difference > 0 and comparison.p < SIGNIFICANCE_LEVEL


def need_no_question(voters: Sequence[GradedScores], items: dict[int, Item]) -> Iterator[tuple[int, str]]:
    """Yield the row of each item that the models answer surely and rightly with no question, and the
    evidence.

    A choice must win both by its sum and for each character, or being the shortest would be enough. Models
    are also sure of wrong choices, such as a common word. So no item is flagged unless their sure choices are
    right more often than by chance, and luck explains less than half of the right ones.
    """
    voters = [voter for voter in voters if {"option_alone", "option_chars"} <= set(voter.scores)]
    if not voters or not options_differ_by_item(items.values()):
        return
    alone = (
        voter.scores.drop(columns="marks", errors="ignore").assign(
            score=voter.scores["option_alone"], scored_chars=voter.scores["option_chars"]
        )
        for voter in voters
    )
    graded = [grade(scores, metric) for scores in alone for metric in ("acc", "acc_norm")]
    answers = pd.concat([grading.answers for grading in graded]).groupby("row")
    least_confidence = answers["confidence"].min()
    is_agreed = (answers.size() == len(graded)) & (answers["prediction"].nunique() == 1)
    if (sure := least_confidence.index[is_agreed & (least_confidence >= SURE)]).empty:
        return
    outcomes, chance = graded[0].outcomes.on(sure), graded[0].measures["chance"].on(sure)
    right = sure[outcomes.values]
    # Among four choices, a guesser is right once for every three times that it is wrong.
    lucky = (chance.values / (1 - chance.values)).drop(right).sum()
    if not beats_chance(outcomes, chance) or lucky >= len(right) / 2:
        return
    models = "the model gives" if len(voters) == 1 else "every model gives"
    by_luck = chance.values.sum()
    record = f"Of {len(sure)} such sure choices, {len(right)} are right. Luck would give {by_luck:.0f}."
    for row in right:
        share = math.floor(100 * least_confidence[row])
        evidence = f"Without the question, {models} the correct choice a probability of at least {share}%."
        yield row, f"{evidence} {record}"


def suspect_answers(voters: Sequence[GradedScores], items: dict[int, Item]) -> Iterator[tuple[int, str]]:
    """Yield the row of each item whose label may be wrong, and the evidence.

    The most suspect comes first, by the models' mean log-odds of their agreed choice against the label.
    """
    if not voters:
        return
    rows = sorted(set.intersection(*(set(voter.graded.answers.index) for voter in voters)))
    width = max(len(items[row].options) for row in rows)
    log_probs = np.array(
        [
            log_softmax(voter.graded.logits, -1)[voter.graded.answers.index.get_indexer(rows), :width]
            for voter in voters
        ]
    )
    chosen = log_probs.mean(0).argmax(-1)
    golds = np.array([items[row].gold for row in rows])
    places = np.arange(len(rows))
    confidence = np.exp(log_probs[:, places, chosen])  # [model, item]
    agreeing = (log_probs.argmax(-1) == chosen).sum(0)
    odds = (log_probs[:, places, chosen] - log_probs[:, places, golds]).clip(max=10).mean(0)
    is_suspect = (chosen != golds) & (agreeing >= 0.75 * len(voters)) & (confidence.mean(0) >= LEANING)
    ranked = [at for at in np.argsort(-odds, kind="stable") if is_suspect[at]]
    for rank, at in enumerate(ranked[: max(SHORTEST_LIST, math.ceil(MOST_SUSPECTS * len(rows)))], start=1):
        other, label = (shortened(items[rows[at]].options[choice], 100) for choice in (chosen[at], golds[at]))
        evidence = (
            f"Rank {rank}. The label is “{label}”. Of {counted(len(voters), 'model')} above chance, "
            f"{agreeing[at]} chose “{other}”, with a mean probability of {confidence[:, at].mean():.0%}."
        )
        yield rows[at], evidence
