"""A model's answers to both halves of each pair."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from senselens.files import write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import Item, read_items, require_choices
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.graders import grade
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import scores_table, with_groups
from senselens.tasks.pairs import Pair, read_pairs

SIDES = ("before", "after")
SIDE_COLUMNS = ("gold", "prediction", "probability", "alone", "truncated")
COLUMNS = [
    "method",
    "row",
    "answer",
    *(f"{name}_{side}" for side in SIDES for name in SIDE_COLUMNS),
    *(f"{name}_{side}" for name in ("margin", "place") for side in SIDES),
    "edit",
    "metric",
]


def as_listed(item: Item, watched: int) -> Item:
    """Return the item with its options in the order of their letters, and with `watched` as its right one.

    A tie then goes to the option that is listed first.
    """
    listing = list(item.listing or range(len(item.options)))
    return replace(
        item, options=tuple(item.options[at] for at in listing), listing=(), gold=listing.index(watched)
    )


def answer_pairs(scorer: Scorer, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
    """Return a line for each pair, with the model's answers before and after the edit.

    `probability` and `margin` are those of the right choice. If that is unknown after the edit, they are
    those of the choice that was right before it.
    """
    if not pairs:
        return pd.DataFrame(columns=COLUMNS)
    lines = [
        {"method": pair.method, "row": pair.original.row, "answer": pair.answer, "edit": pair.edit}
        for pair in pairs
    ]
    sides = [
        (line, side, item, pair.original.gold if item.gold is None else item.gold)
        for line, pair in zip(lines, pairs, strict=True)
        for side, item in zip(SIDES, (pair.original, pair.changed), strict=True)
    ]
    sides.sort(key=lambda side: side[2].row)  # the versions of one item share prefixes, and many are equal
    listed_items = [as_listed(item, watched or 0) for _, _, item, watched in sides]
    table = scores_table(scorer, listed_items, choices_alone=True, label="pairs")
    table = table.assign(row=(table["choice"] == 0).cumsum())  # here, several items come from one row
    graded = grade(table, metric)
    answers = graded.answers.assign(truncated=table.groupby("row")["truncated"].first())
    for (line, side, item, watched), answer, logits in zip(
        sides, answers.itertuples(), graded.logits, strict=True
    ):
        listing = item.listing or range(len(item.options))
        cells = {"gold": item.gold, "prediction": listing[answer.prediction], "place": answer.prediction}
        cells["truncated"] = answer.truncated
        cells["alone"] = listing[answer.alone] if "alone" in answers else None
        if watched is not None:
            cells["probability"] = softmax(logits)[answer.gold]
            cells["margin"] = logits[answer.gold] - np.delete(logits, answer.gold).max()
        line |= {f"{name}_{side}": value for name, value in cells.items()} | {"metric": graded.metric}
    return pd.DataFrame(lines, columns=COLUMNS)


def score_pairs(
    out: Output, model: Input, items: Input, pairs: list[Input], metric: str, precision: Precision
) -> None:
    """Answer both items of each pair. Only the rows in --items count, so the model was trained on none."""
    resolved, measured = read_resolved(model, items), read_items(items)
    require_choices(measured)
    refuse_trained(resolved, measured)
    rows = {item.row for item in measured}
    all_pairs = [pair for path in pairs for pair in read_pairs(path)]
    usable = [pair for pair in all_pairs if {pair.original.row, pair.changed.row} <= rows]
    scorer = open_scorer(resolved, precision)
    answers = with_groups(answer_pairs(scorer, usable, metric), measured)
    write_provenance(
        out,
        model=scorer.provenance,
        counts={
            "pairs": len(usable),
            "used_in_training": len(all_pairs) - len(usable),
            "truncated": int((answers["truncated_before"] | answers["truncated_after"]).sum()),
        },
    )
    write_csv(out, answers)
