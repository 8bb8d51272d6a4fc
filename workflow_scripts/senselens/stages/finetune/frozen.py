"""The control for a fine-tune: the base model, frozen, with its scores weighed anew on the training items.

A blend's three numbers can raise accuracy a lot, for example if the right choice is often the longest. That
takes no training, so training is credited only with the rest.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from senselens.errors import NotApplicable
from senselens.files import read_csv, read_provenance, write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import Item, read_items
from senselens.models.blend import length_features
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import scores_table
from senselens.study.recipes import Recipe

from .examples import divide
from .fit_blend import ITEMS, fitted_mix


def features_of(scores: pd.DataFrame) -> NDArray:
    """Return [line, 3]: what a blend weighs, for each line of a scores table."""
    columns = scores["score"], scores["scored_chars"].clip(lower=1)
    return length_features(*(torch.tensor(column.to_numpy(float)) for column in columns)).numpy()


def rescored(scores: pd.DataFrame, scorer: Scorer, training: Sequence[Item]) -> pd.DataFrame:
    """Return a base model's scores table as step 0 of the recipe `auto` would give it."""
    fitted = training[:ITEMS]
    features = features_of(scores_table(scorer, fitted, label="fitting"))
    by_item = np.split(features, np.cumsum([len(item.options) for item in fitted])[:-1])
    mix = fitted_mix(by_item, [item.gold or 0 for item in fitted])
    labels = scores.filter(["row", "choice", "gold", "kind", "group", "subject"])
    return labels.assign(score=features_of(scores) @ mix)


def score_frozen(
    out: Output, model: Input, scores: Input, training: Input, recipe: Recipe, seed: int, precision: Precision
) -> None:
    """Weigh the base model's --scores anew, on the training items that this recipe and seed take."""
    if "scored_chars" not in (table := read_csv(scores)):
        raise NotApplicable("the base model answers through a fine-tuned head already")
    scorer = open_scorer(read_resolved(model, training), precision)
    write_provenance(out, items=read_provenance(scores)["items"])
    write_csv(out, rescored(table, scorer, divide(read_items(training), recipe, seed)[0]))
