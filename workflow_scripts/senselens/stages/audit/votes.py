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

from .copies import has_own_options

SURE, LEANING = 0.9, 0.6  # confidences
MOST_SUSPECTS, AT_LEAST = 0.05, 10  # the reading list's share of the items, and its length in a small task


def beats(outcomes: Outcomes, chance: Outcomes) -> bool:
    found = compare(outcomes, chance)
    return found.difference > 0 and found.p < SIGNIFICANCE_LEVEL


def need_no_question(voters: Sequence[GradedScores], items: dict[int, Item]) -> Iterator[tuple[int, str]]:
    """A choice must win both by its sum and for each character, or being the shortest would be enough.

    Models are also sure of wrong choices, such as a common word. So no item is flagged unless their sure
    choices are right more often than by chance, and luck explains less than half of the right ones.
    """
    voters = [x for x in voters if {"option_alone", "option_chars"} <= set(x.scores)]
    if not voters or not has_own_options(items.values()):
        return
    alone = (
        x.scores.drop(columns="marks", errors="ignore").assign(
            score=x.scores["option_alone"], scored_chars=x.scores["option_chars"]
        )
        for x in voters
    )
    graded = [grade(scores, metric) for scores in alone for metric in ("acc", "acc_norm")]
    answers = pd.concat([x.answers for x in graded]).groupby("row")
    least = answers["confidence"].min()
    is_agreed = (answers.size() == len(graded)) & (answers["prediction"].nunique() == 1)
    if (sure := least.index[is_agreed & (least >= SURE)]).empty:
        return
    outcomes, chance = graded[0].outcomes.on(sure), graded[0].measures["chance"].on(sure)
    right = sure[outcomes.values]
    # Among four choices, a guesser is right once for every three times that it is wrong.
    lucky = (chance.values / (1 - chance.values)).drop(right).sum()
    if not beats(outcomes, chance) or lucky >= len(right) / 2:
        return
    models = "the model gives" if len(voters) == 1 else "every model gives"
    by_luck = chance.values.sum()
    record = f"Of {len(sure)} such sure choices, {len(right)} are right. Luck would give {by_luck:.0f}."
    for row in right:
        share = math.floor(100 * least[row])
        yield row, f"With no question, {models} at least {share}% to the right choice. {record}"


def suspect_answers(voters: Sequence[GradedScores], items: dict[int, Item]) -> Iterator[tuple[int, str]]:
    """The most suspect first: by the log-odds of the agreed choice against the right one, over the models."""
    if not voters:
        return
    rows = sorted(set.intersection(*(set(x.graded.answers.index) for x in voters)))
    width = max(len(items[row].options) for row in rows)
    logs = np.array(
        [log_softmax(x.graded.logits, -1)[x.graded.answers.index.get_indexer(rows), :width] for x in voters]
    )
    chosen = logs.mean(0).argmax(-1)
    golds = np.array([items[row].gold for row in rows])
    places = np.arange(len(rows))
    confidence = np.exp(logs[:, places, chosen])  # [model, item]
    agreeing = (logs.argmax(-1) == chosen).sum(0)
    odds = (logs[:, places, chosen] - logs[:, places, golds]).clip(max=10).mean(0)
    is_suspect = (chosen != golds) & (agreeing >= 0.75 * len(voters)) & (confidence.mean(0) >= LEANING)
    ranked = [at for at in np.argsort(-odds, kind="stable") if is_suspect[at]]
    for rank, at in enumerate(ranked[: max(AT_LEAST, math.ceil(MOST_SUSPECTS * len(rows)))], start=1):
        other, right = (shortened(items[rows[at]].options[x], 100) for x in (chosen[at], golds[at]))
        yield (
            rows[at],
            (
                f"Rank {rank}. Of {counted(len(voters), 'model')} above chance, {agreeing[at]} chose "
                f"“{other}” "
                f"with {confidence[:, at].mean():.0%} on average. The answer is given as “{right}”."
            ),
        )
