"""Which entry is the best on each figure, and which others it is not shown to beat."""

from collections.abc import Iterable
from typing import Literal

from senselens.grouping import group_by
from senselens.results.subjects import Subject
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import BETTER, WORSE

Rank = Literal["best", "tied"]


def ranks(headlines: Iterable[Headline], all_pairs: Iterable[Change]) -> dict[tuple[Subject, str, int], Rank]:
    """Return the ranks by subject, task and study shots. An entry that the best one beats has none."""
    pairs_by_figure = group_by(all_pairs, lambda pair: (pair.scope.task, pair.scope.study_shots))
    merit = {
        (x.subject, x.scope.task, x.scope.study_shots): round(x.estimate.value, 9)
        * (-1 if x.is_in_bits else 1)
        for x in headlines
    }
    ranked: dict[tuple[Subject, str, int], Rank] = {}
    for figure, pairs in pairs_by_figure.items():
        subjects = dict.fromkeys(subject for pair in pairs for subject in (pair.subject, pair.reference))
        merits = {subject: merit[subject, *figure] for subject in subjects}
        best = max(merits, key=merits.__getitem__)
        for pair in pairs:
            if pair.subject == best and pair.difference.verdict != BETTER:
                ranked[pair.reference, *figure] = "tied"
            if pair.reference == best and pair.difference.verdict != WORSE:
                ranked[pair.subject, *figure] = "tied"
        ranked |= {(subject, *figure): "best" for subject in subjects if merits[subject] == merits[best]}
    return ranked
