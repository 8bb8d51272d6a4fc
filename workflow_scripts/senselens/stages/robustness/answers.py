"""A model's answers to both halves of each pair."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from senselens.files import write_csv, write_provenance
from senselens.items import Item, read_items, require_choices
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.scored import Scored, Scorer, options_alone, with_groups
from senselens.scoring.scores_file import open_scorer

from .pairs.pair import Pair, read_pairs

SIDES = ("before", "after")
SIDE_COLUMNS = ("gold", "prediction", "probability", "alone", "truncated")
COLUMNS = [
    "method",
    "row",
    "answer",
    *(f"{name}_{side}" for side in SIDES for name in SIDE_COLUMNS),
    *(f"{name}_{side}" for name in ("margin", "place") for side in SIDES),
    "edit",
]


def score_once(scorer: Scorer, items: Sequence[Item], label: str) -> list[Scored]:
    """Each distinct item is scored once, beside the others of its row, with which it shares prefixes."""
    distinct = {item.choices: item for item in sorted(items, key=lambda item: item.row)}
    scored = dict(zip(distinct, scorer.score(list(distinct.values()), label=label), strict=True))
    return [scored[item.choices] for item in items]


def answer_pairs(scorer: Scorer, pairs: Sequence[Pair]) -> pd.DataFrame:
    """One line per pair. `probability` and `margin` are the right choice's, or else the old right one's."""
    items = [item for pair in pairs for item in (pair.original, pair.changed)]
    scored = score_once(scorer, items, "pairs")
    alone = (
        score_once(scorer, list(map(options_alone, items)), "choices alone") if scorer.scores_alone else []
    )
    lines = []
    for number, pair in enumerate(pairs):
        line = {"method": pair.method, "row": pair.original.row, "answer": pair.answer, "edit": pair.edit}
        for index, side in enumerate(SIDES, start=2 * number):
            item, scores = items[index], scored[index].scores
            watched = pair.original.gold if item.gold is None else item.gold
            listing = list(item.listing or range(len(scores)))
            place = int(scores[listing].argmax())  # a tie goes to the option that is listed first
            found = {
                "gold": item.gold,
                "prediction": listing[place],
                "probability": None if watched is None else softmax(scores)[watched],
                "alone": alone[index].scores.argmax() if alone else None,
                "truncated": int(scored[index].truncated),
                "margin": None if watched is None else scores[watched] - np.delete(scores, watched).max(),
                "place": place,
            }
            line |= {f"{name}_{side}": value for name, value in found.items()}
        lines.append(line)
    return pd.DataFrame(lines, columns=COLUMNS)


def score_pairs(out: Path, model: Path, items: Path, pairs: list[Path], precision: Precision) -> None:
    """Only pairs whose two rows are in `items` count, so that none is one that the model was trained on."""
    resolved, measured = read_resolved(model), read_items(items)
    require_choices(measured)
    refuse_trained(resolved, measured)
    rows = {item.row for item in measured}
    every = [pair for path in pairs for pair in read_pairs(path)]
    usable = [pair for pair in every if {pair.original.row, pair.changed.row} <= rows]
    scorer = open_scorer(resolved, precision)
    answers = with_groups(answer_pairs(scorer, usable), measured)
    write_provenance(
        out,
        model=scorer.provenance,
        counts={
            "pairs": len(usable),
            "used_in_training": len(every) - len(usable),
            "truncated": int((answers["truncated_before"] | answers["truncated_after"]).sum()),
        },
    )
    write_csv(out, answers)
