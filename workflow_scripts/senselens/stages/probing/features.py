"""All that a probe needs from a model, so that the probes themselves run none."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from senselens.errors import UserError
from senselens.files.roles import Input, Output
from senselens.interpret.archive import write_arrays
from senselens.interpret.pooling import pool
from senselens.items import Item, read_items, sample_items
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.graders import answer_items
from senselens.scoring.scorer import LocalScorer, local_scorer
from senselens.tasks.shots import with_fixed_shots

RANDOM_DRAWS = 3  # of untrained weights, which differ in how much they give away


def with_noise(item: Item, seed: int) -> Item | None:
    """Return the item with one useless statement negated, or None if it has none that can be."""
    useless = [
        (at, statement.negated)
        for at, statement in enumerate(item.statements)
        if statement.height is None and statement.negated
    ]
    if not useless:
        return None
    at, negated = random.Random(f"{seed} {item.row}").choice(useless)
    statements = list(item.statements)
    statements[at] = statements[at]._replace(text=negated, negated=statements[at].text)
    return replace(item, statements=tuple(statements))


def correctness(scorer: LocalScorer, items: Sequence[Item], metric: str, seed: int) -> dict[str, NDArray]:
    """Return [item]: whether the model is right, on the item as it is and with noise.

    An item that admits no noise gets NaN for that.
    """
    versions: list[Item] = []
    places = []  # of each version in `correct`
    for at, item in enumerate(items):  # a noisy copy follows its item, because they share a prefix
        for is_noisy, version in enumerate((item, with_noise(item, seed))):
            if version:
                versions.append(replace(version, row=len(versions)))
                places.append((is_noisy, at))
    graded = answer_items(scorer, versions, metric, label="noise test")
    correct = np.full((2, len(items)), np.nan)
    correct[tuple(np.transpose(places))] = graded.outcomes.values
    return {"correct": correct[0], "correct_noisy": correct[1], "metric": np.array(graded.metric)}


def save_features(
    out: Output,
    model: Input,
    items: Input,
    count: int,
    seed: int,
    training: Input | None = None,
    shots: int = 0,
    precision: Precision = "float32",
    metric: str = "acc",
) -> None:
    """Save the attention that each statement gets, from the model and from untrained copies of it."""
    resolved, probed = read_resolved(model, items), sample_items(read_items(items), count, seed)
    if not probed or not probed[0].statements:
        raise UserError(f"{items} has no items with a reasoning tree. Leave this task out of probing.tasks.")
    refuse_trained(resolved, probed)
    if training:  # one set for all items, so that the probes see the items' differences alone
        probed = with_fixed_shots(probed, read_items(training), shots, seed)
    # Seed 0 would be tiny-neo's own weights.
    draws = range(seed + 1, seed + 1 + RANDOM_DRAWS)
    load_eager = partial(load, resolved, precision, eager=True)
    untrained = np.stack([pool(load_eager(random_seed=draw), probed)["features"] for draw in draws])
    loaded = load_eager()
    arrays = {**pool(loaded, probed), "features_random": untrained}
    scorer = local_scorer(loaded, cached=True)
    write_arrays(
        out,
        arrays | correctness(scorer, probed, metric, seed),
        model=scorer.provenance,
        settings={"items": count, "shots": shots, "seed": seed, "metric": metric},
        items=str(items),
        counts={"items": len(probed), "lost_shots": int((arrays["shots"] < shots).sum())},
    )
